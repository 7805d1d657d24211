"""A recommender and the baselines on events that its caller held out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from recsys_assets import progress
from recsys_assets.dataset.log import NEVER, Log
from recsys_assets.dataset.reading import read_log_with
from recsys_assets.dataset.splits import EvaluationSet, with_validation
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.errors import RecsysError
from recsys_assets.evaluation.baselines import best_recent_share
from recsys_assets.evaluation.methods import FINAL, Methods
from recsys_assets.evaluation.personal import tune
from recsys_assets.evaluation.scores import FEWEST_USERS, MAIN, Estimate, K, by_user
from recsys_assets.ingest.sources import Source, by_kind
from recsys_assets.ingest.throwaway import throwaway_warehouse
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.settings.root import Settings


def holdout_table(pipeline: Pipeline, later_events: Source | Sequence[Source], settings: Settings) -> pa.Table:
    """A row for each method. The baselines are tuned on the end of the pipeline's own log."""
    log, seed = pipeline.log, settings.seed
    held_out = _held_out(log, _read(later_events, settings), settings)
    past = with_validation(log, settings.split, seed)
    methods = Methods(pipeline, best_recent_share(past, K), tune(past, K, seed).choices, seed)
    scores = {method: by_user(held_out, items) for method, items in methods.lists(held_out.requests).items()}
    rows = []
    for method, found in scores.items():
        gain = Estimate.of(scores[FINAL][MAIN] - found[MAIN])
        means = {name: float(values.mean()) for name, values in found.items()}
        rows.append({"method": method, "users": len(held_out), **means, "gain": gain.mean, "margin": gain.margin})
    return pa.Table.from_pylist(rows)


def _read(events: Source | Sequence[Source], settings: Settings) -> Log:
    sources = by_kind(events)
    if not sources["events"]:
        raise RecsysError("Give the held-out events: a path, or a pandas, Polars or Arrow table.")
    with throwaway_warehouse(sources, settings.input, settings.memory_gb) as (db, _):
        return read_log_with(db, settings, NEVER, impressions=False)


def _held_out(log: Log, later: Log, settings: Settings) -> EvaluationSet:
    """One request for each user with a history. An item that the log lacks is a target that every method misses."""
    users, items = log.users.rows(later.users), log.items.rows(later.items)
    items[items == UNKNOWN] = len(log.items) + np.arange(np.count_nonzero(items == UNKNOWN))
    returning = np.flatnonzero(log.histories.take(users).lengths)
    events = later.events.take(returning)
    held_out = EvaluationSet.of(log.requests(users[returning]), replace(events, values=items[events.values]))
    if len(held_out) < 2:
        raise RecsysError(
            "Fewer than two users have both a history and a held-out engagement with an item that is new to them. "
            "Check that both tables have the same user ids, and that the model wasn't trained on these events."
        )
    if log.timed and later.timed and (early := np.mean(events.times < log.end - 1)):
        progress.say(
            f"Warning: {early:.0%} of the held-out events are older than the newest training event, so every method "
            "has seen part of their future. Only a cut in time says what production will see."
        )
    if len(labelled := held_out.labelled()) >= min(FEWEST_USERS, len(held_out)):
        held_out = labelled
    return held_out.sample(settings.split.most_users, np.random.default_rng(settings.seed))
