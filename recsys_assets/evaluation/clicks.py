"""The ranker by itself, on labelled rows from after the cut."""

import itertools
from dataclasses import dataclass

import numpy as np

from recsys_assets import metrics
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.sequences import ranges
from recsys_assets.dataset.splits import EvaluationSet
from recsys_assets.ranking.pcr_ca.ranker import Ranker

BUCKETS = (0, 50, 100, 200, 300, 400, 500, np.inf)
"""The PCR-CA paper's, by an item's rank in popularity."""
NEGATIVES = 20
MOST_ROWS = 200_000

_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Answers:
    """A row for each scored item."""

    users: np.ndarray
    requests: np.ndarray
    """Tells apart one user's requests. A sampled positive and its negatives are one."""
    items: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    on_impressions: bool
    """Only then are the scores probabilities."""


@dataclass(frozen=True)
class Bucket:
    name: str
    rows: int
    positives: int
    auc: float
    """NaN unless it has both kinds of row."""


@dataclass(frozen=True)
class Clicks:
    on_impressions: bool
    rows: int
    figures: dict[str, float]
    """Without those that the rows can't give."""
    buckets: list[Bucket]
    calibration: list[tuple[float, float]]
    """The predicted and the observed click rate of each tenth of the rows, by score."""

    @classmethod
    def of(cls, answers: Answers, ranks: np.ndarray) -> "Clicks":
        """`ranks` are the items' in popularity before the cut."""
        labels, scores, curve = answers.labels, answers.scores, []
        figures = {
            "auc": metrics.auc(labels, scores),
            "auc_per_user": metrics.auc(labels, scores, answers.users),
            "auc_per_request": metrics.auc(labels, scores, answers.users.astype(np.int64) << 32 | answers.requests),
        }
        if answers.on_impressions and labels.any():
            figures["log_loss"] = metrics.log_loss(labels, scores)
            figures["log_loss_of_constant"] = metrics.log_loss(labels, np.full(len(labels), labels.mean()))
            figures["calibration"] = float(scores.sum() / labels.sum())
            tenths = np.array_split(np.argsort(scores), min(_CALIBRATION_BINS, len(scores)))
            curve = [(float(scores[rows].mean()), float(labels[rows].mean())) for rows in tenths]
        buckets, rank = [], ranks[answers.items]
        for low, high in itertools.pairwise(BUCKETS):
            inside = (low <= rank) & (rank < high)
            name = f"{low + 1} to {high}" if np.isfinite(high) else f"over {low}"
            auc = metrics.auc(labels[inside], scores[inside])
            buckets.append(Bucket(name, int(inside.sum()), int(labels[inside].sum()), auc))
        known = {name: figure for name, figure in figures.items() if np.isfinite(figure)}
        return cls(answers.on_impressions, len(labels), known, buckets, curve)


def popularity_ranks(log: Log) -> np.ndarray:
    """Each item's place by engagements, from 0."""
    return np.argsort(np.argsort(-log.popularity, kind="stable"))


def held_out_clicks(ranker: Ranker, log: Log, held_out: EvaluationSet, seed: int = 0, most: int = MOST_ROWS) -> Clicks:
    """`ranker` stands at the cut, and `log` goes on past it. The seed alone picks the rows: about `most`."""
    rng = np.random.default_rng(seed)
    shown = ranker.model.on_impressions
    answers = on_impressions(ranker, log, rng, most) if shown else on_samples(ranker, held_out, rng, most)
    return Clicks.of(answers, popularity_ranks(ranker.log))


def on_impressions(ranker: Ranker, log: Log, rng: np.random.Generator, most: int) -> Answers:
    """Whole users' impressions. Each sees counters as of the daily refresh before it, as it would have in service."""
    impressions, shown = log.impressions, log.impressions.shown
    counts = shown.lengths - shown.count_before(np.arange(len(shown)), ranker.log.end)
    users = rng.permutation(np.flatnonzero(counts))
    users = np.sort(users[np.cumsum(counts[users]) - counts[users] < most]).astype(np.int32)
    places = ranges(shown.offsets[users + 1] - counts[users], counts[users])
    owners, items = np.repeat(users, counts[users]), shown.values[places]
    live = Ranker(ranker.model, ranker.network, log, ranker.text)
    probabilities = live.score(owners, items, shown.times[places], impressions.tokens[places])
    return Answers(owners, impressions.requests[places], items, impressions.clicked[places], probabilities, True)


def on_samples(ranker: Ranker, held_out: EvaluationSet, rng: np.random.Generator, most: int) -> Answers:
    """Each engagement against items drawn in proportion to their held-out events, so that popularity scores 0.5."""
    wanted = held_out.targets.values
    chosen = rng.permutation(len(wanted))[: most // (1 + NEGATIVES)]
    asked = held_out.take(held_out.targets.owners[chosen])
    items = np.column_stack([wanted[chosen], rng.choice(wanted, (len(chosen), NEGATIVES))])
    labels = np.broadcast_to(np.arange(1 + NEGATIVES) == 0, items.shape)
    fair = labels | ~(asked.targets.contains(items) | asked.requests.excluded.contains(items))
    requests, scores = np.nonzero(fair)[0], ranker.of_requests(asked.requests, items)
    return Answers(asked.requests.users[requests], requests, items[fair], labels[fair], scores[fair], False)
