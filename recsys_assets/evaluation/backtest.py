"""How the backtest's models did on what happened after their cut."""

from dataclasses import dataclass

import numpy as np

from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import Dataset, EvaluationSet, evaluation_set
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.evaluation.baselines import best_recent_share
from recsys_assets.evaluation.clicks import MOST_ROWS, Clicks, held_out_clicks
from recsys_assets.evaluation.methods import FINAL, POPULARITY, Methods, gains_of, strongest_rival
from recsys_assets.evaluation.personal import Choice, Tuning
from recsys_assets.evaluation.scores import FEWEST_USERS, MAIN, Estimate, K, by_user
from recsys_assets.evaluation.slices import Slice, Spread, engagement_groups, item_slices, new_users, spreads
from recsys_assets.evaluation.sources import Found, feature_gains, source_recalls
from recsys_assets.recommender.examples import has_repeats
from recsys_assets.recommender.model import Model
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.settings.root import Settings

_MOST_SAMPLED_ROWS = 60_000  # each positive reads a history of its own, so these rows cost more than impressions


@dataclass(frozen=True)
class Fitted:
    """What a personal baseline had to work with."""

    choice: Choice
    items: int
    reach: float
    """The fraction of the held-out engagements that are with those items."""


@dataclass(frozen=True)
class Details:
    engagements: int
    """Before the cut."""
    engaged_items: int
    unlistable: float
    """The fraction of the held-out engagements whose item no list could hold at the cut."""
    recent_share: float
    peers: dict[str, Fitted]
    groups: list[Slice]
    slices: list[Slice]
    spreads: dict[str, Spread]
    clicks: Clicks
    sources: dict[str, Found]
    features: dict[str, float]


@dataclass(frozen=True)
class Evaluation:
    """It names no user, so that `recsys forget` has nothing to take out."""

    cut: int
    end: int
    timed: bool
    users: int
    lists: dict[str, dict[str, Estimate]]
    """By method, then by metric."""
    gains: dict[str, Estimate]
    """The final lists' in the main metric over each baseline, paired by user."""
    final: np.ndarray
    """The main metric of each user's final list."""
    baseline: np.ndarray
    """The same of the better popularity baseline, which is the one that the gate goes by."""
    details: Details

    @property
    def best_baseline(self) -> str:
        return strongest_rival(self.gains)

    @property
    def gain(self) -> Estimate:
        return self.gains[self.best_baseline]

    def standing(self, baseline: str) -> int:
        """1 if the final lists are surely better, -1 if they are surely worse, and else 0."""
        return self.gains[baseline].sign(self.users)

    @property
    def verdict(self) -> str:
        words = {1: "Better than", 0: "No clear difference from", -1: "Worse than"}
        return f'{words[self.standing(self.best_baseline)]} the best baseline, "{self.best_baseline}"'

    def figures(self) -> dict[str, float]:
        """Flat, under names that MLflow accepts."""
        flat = {
            f"{method}/{name}".lower().replace(" + ", "_").replace(" ", "_").replace("@", "_at_"): estimate.mean
            for method, found in self.lists.items()
            for name, estimate in found.items()
        }
        clicks = self.details.clicks
        group = "clicks" if clicks.on_impressions else "sampled"
        return flat | {f"{group}/{name}": figure for name, figure in clicks.figures.items()}


def evaluate(
    log: Log, backtest: Dataset, model: Model, texts: ItemTexts, settings: Settings, tuning: Tuning
) -> Evaluation:
    """Every method makes one list a user at the backtest's cut, from the same events."""
    cut = backtest.log.end
    held_out = wanted_after(log, cut, settings)
    pipeline = Pipeline(model, log.before(cut), texts.on(log.items))
    methods = Methods(pipeline, best_recent_share(backtest, K), tuning.choices, settings.seed)
    lists = methods.lists(held_out.requests)
    scores = {method: by_user(held_out, items) for method, items in lists.items()}
    main = {method: found[MAIN] for method, found in scores.items()}
    return Evaluation(
        cut=cut,
        end=log.end,
        timed=log.timed,
        users=len(held_out),
        lists={
            method: {name: Estimate.of(values) for name, values in found.items()} for method, found in scores.items()
        },
        gains=gains_of(main),
        final=main[FINAL],
        baseline=max((main[method] for method in POPULARITY), key=lambda own: own.mean()),
        details=_details(log, methods, held_out, lists, settings),
    )


def wanted_after(log: Log, cut: int, settings: Settings, *, repeats: bool = False) -> EvaluationSet:
    """The targets are of the label's type, unless too few users have any."""
    held_out = evaluation_set(log, cut, settings.split, settings.seed, repeats=repeats)
    return labelled if len(labelled := held_out.labelled()) >= min(FEWEST_USERS, len(held_out)) else held_out


def _details(
    log: Log, methods: Methods, held_out: EvaluationSet, lists: dict[str, np.ndarray], settings: Settings
) -> Details:
    past, pipeline, wanted, seed = methods.log, methods.pipeline, held_out.targets.values, settings.seed
    peers = {
        name: Fitted(methods.choices[name], len(peer.items), float(np.mean(peer.columns[wanted] != UNKNOWN)))
        for name, peer in methods.peers.items()
    }
    repeats = []
    if has_repeats(past) and len(again := wanted_after(log, past.end, settings, repeats=True)):
        repeats = [Slice.of("Lists with repeats", again, methods.repeat_lists(again.requests))]
    most_rows = MOST_ROWS if pipeline.model.pcr_ca.on_impressions else _MOST_SAMPLED_ROWS
    return Details(
        engagements=len(past.histories.values),
        engaged_items=int(np.count_nonzero(past.popularity)),
        unlistable=float(np.mean(~past.eligible(past.end)[wanted])),
        recent_share=methods.recent_share,
        peers=peers,
        groups=engagement_groups(held_out, lists),
        slices=[*repeats, *new_users(log, methods, seed), *item_slices(past, held_out, lists)],
        spreads=spreads(past, held_out, lists),
        clicks=held_out_clicks(pipeline.pcr_ca, log, held_out, seed, most_rows),
        sources=source_recalls(pipeline, held_out, seed),
        features=feature_gains(pipeline.model.ranker),
    )
