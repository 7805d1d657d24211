"""How the backtest's models did on what happened after their cut."""

from dataclasses import dataclass

import numpy as np

from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import Cases, Dataset, cases_after
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.evaluation.baselines import best_recent_share
from recsys_assets.evaluation.clicks import MOST_ROWS, Clicks, held_out_clicks
from recsys_assets.evaluation.methods import FINAL, POPULARITY, Methods, gains_of, strongest_rival
from recsys_assets.evaluation.personal import Choice, Tuning
from recsys_assets.evaluation.scores import MAIN, Estimate, K, by_user
from recsys_assets.evaluation.slices import Slice, Spread, engagement_groups, item_slices, new_users, spreads
from recsys_assets.ranking.model import PcrCaModel
from recsys_assets.recommender.stages import Stages
from recsys_assets.retrieval.fit import caught_up
from recsys_assets.retrieval.model import UicModel
from recsys_assets.settings.root import Settings

_MOST_SAMPLED_ROWS = 60_000  # each positive reads a history of its own, so these rows cost more than impressions


@dataclass(frozen=True)
class Fitted:
    """What a personal baseline had to work with."""

    choice: Choice
    items: int
    reach: float
    """The share of the held-out engagements that are with those items."""


@dataclass(frozen=True)
class Details:
    engagements: int
    """Before the cut."""
    engaged_items: int
    unlistable: float
    """The share of the held-out engagements whose item no list could hold at the cut."""
    recent_share: float
    peers: dict[str, Fitted]
    groups: list[Slice]
    slices: list[Slice]
    spreads: dict[str, Spread]
    clicks: Clicks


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
    details: Details | None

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
        clicks = self.details.clicks if self.details else None
        group = "clicks" if clicks and clicks.on_impressions else "sampled"
        return flat | {f"{group}/{name}": figure for name, figure in (clicks.figures if clicks else {}).items()}


def evaluate(
    log: Log,
    backtest: Dataset,
    uic: UicModel,
    pcr_ca: PcrCaModel,
    texts: ItemTexts,
    settings: Settings,
    cut: int | None = None,
    tuning: Tuning | None = None,
) -> Evaluation:
    """Every method makes one list a user at the backtest's cut, or at a later `cut`, from the same events.

    Without `tuning` it leaves out the personal baselines and the details, which is all the same to the gate.
    """
    cut = backtest.log.end if cut is None else cut
    cases = cases_after(log, cut, settings.split, settings.seed)
    stages = in_service(uic, pcr_ca, log.before(cut), texts, settings)
    methods = Methods(stages, best_recent_share(backtest, K), tuning.choices if tuning else {}, settings.seed)
    lists = methods.lists(cases.queries)
    scores = {method: by_user(cases, items) for method, items in lists.items()}
    main = {method: found[MAIN] for method, found in scores.items()}
    return Evaluation(
        cut,
        log.end,
        log.timed,
        len(cases),
        {method: {name: Estimate.of(values) for name, values in found.items()} for method, found in scores.items()},
        gains_of(main),
        main[FINAL],
        max((main[method] for method in POPULARITY), key=lambda own: own.mean()),
        _details(log, methods, cases, lists, settings.seed) if tuning else None,
    )


def in_service(uic: UicModel, pcr_ca: PcrCaModel, past: Log, texts: ItemTexts, settings: Settings) -> Stages:
    """Backtest models at the end of `past`. A live retriever is never a stretch behind, so this one catches up."""
    text = texts.on(past.items)
    return Stages(caught_up(uic, past, text, settings.graph, settings.seed), pcr_ca, past, text)


def _details(log: Log, methods: Methods, cases: Cases, lists: dict[str, np.ndarray], seed: int) -> Details:
    past, stages, wanted = methods.log, methods.stages, cases.truth.values
    peers = {
        name: Fitted(methods.choices[name], len(peer.items), float(np.mean(peer.columns[wanted] != UNKNOWN)))
        for name, peer in methods.peers.items()
    }
    return Details(
        len(past.histories.values),
        int(np.count_nonzero(past.popularity)),
        float(np.mean(~past.eligible(past.end)[wanted])),
        methods.recent_share,
        peers,
        engagement_groups(cases, lists),
        [*new_users(log, methods, seed), *item_slices(past, cases, lists)],
        spreads(past, cases, lists),
        held_out_clicks(stages, log, cases, seed, MOST_ROWS if stages.pcr_ca.on_impressions else _MOST_SAMPLED_ROWS),
    )
