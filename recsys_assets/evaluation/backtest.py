"""How the backtest's models did on what happened after their cut."""

from dataclasses import dataclass

import numpy as np

from recsys_assets import metrics
from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import Cases, Dataset, cases_after
from recsys_assets.evaluation.baselines import best_recent_share, popular
from recsys_assets.ranking.model import PcrCaModel
from recsys_assets.recommender.stages import Stages
from recsys_assets.retrieval.fit import caught_up
from recsys_assets.retrieval.model import UicModel
from recsys_assets.settings.root import Settings

K = 50
SHORT_K = 10
MAIN = f"ndcg@{K}"
FINAL = "UIC + PCR-CA"
BASELINES = ("Popular", "Recent popular")


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float
    """Half the width of the 95% interval, over users."""

    @classmethod
    def of(cls, values: np.ndarray) -> "Estimate":
        return cls(float(values.mean()), metrics.margin(values))


@dataclass(frozen=True)
class Evaluation:
    cut: int
    end: int
    timed: bool
    users: int
    lists: dict[str, dict[str, Estimate]]
    """By method, then by metric."""
    best_baseline: str
    final: np.ndarray
    """The main metric of each user's final list."""
    baseline: np.ndarray
    """The same of the best baseline's."""
    clicks: dict[str, float]
    """The ranker's figures on the held-out impressions; empty without any."""

    @property
    def gain(self) -> Estimate:
        return Estimate.of(self.final - self.baseline)

    @property
    def verdict(self) -> str:
        if abs(self.gain.mean) <= self.gain.margin:
            return f'No clear difference from the best baseline, "{self.best_baseline}"'
        return f'{"Better" if self.gain.mean > 0 else "Worse"} than the best baseline, "{self.best_baseline}"'

    def figures(self) -> dict[str, float]:
        """Flat, under names that MLflow accepts."""
        flat = {
            f"{method}/{name}".lower().replace(" + ", "_").replace(" ", "_").replace("@", "_at_"): estimate.mean
            for method, found in self.lists.items()
            for name, estimate in found.items()
        }
        return flat | {f"clicks/{name}": figure for name, figure in self.clicks.items()}


def evaluate(
    log: Log,
    backtest: Dataset,
    uic: UicModel,
    pcr_ca: PcrCaModel,
    texts: ItemTexts,
    settings: Settings,
    cut: int | None = None,
) -> Evaluation:
    """Every method makes one list a user at the backtest's cut, or at a later `cut`, from the same events."""
    cut, text = backtest.log.end if cut is None else cut, texts.on(log.items)
    cases, past = cases_after(log, cut, settings.split, settings.seed), log.before(cut)
    stages = in_service(uic, pcr_ca, past, texts, settings)
    lists = {
        BASELINES[0]: popular(past, cases.queries, K),
        BASELINES[1]: popular(past, cases.queries, K, best_recent_share(backtest, K)),
        "UIC": stages.lists(cases.queries, K, "retrieval").items,
        FINAL: stages.lists(cases.queries, K).items,
    }
    by_user = {method: _by_user(cases, items) for method, items in lists.items()}
    best = max(BASELINES, key=lambda method: by_user[method][MAIN].mean())
    return Evaluation(
        cut,
        log.end,
        log.timed,
        len(cases),
        {method: {name: Estimate.of(values) for name, values in found.items()} for method, found in by_user.items()},
        best,
        by_user[FINAL][MAIN],
        by_user[best][MAIN],
        _clicks(Stages(uic, pcr_ca, log, text), cut) if pcr_ca.on_impressions else {},
    )


def in_service(uic: UicModel, pcr_ca: PcrCaModel, past: Log, texts: ItemTexts, settings: Settings) -> Stages:
    """Backtest models at the end of `past`. A live retriever is never a stretch behind, so this one catches up."""
    text = texts.on(past.items)
    return Stages(caught_up(uic, past, text, settings.graph, settings.seed), pcr_ca, past, text)


def _by_user(cases: Cases, items: np.ndarray) -> dict[str, np.ndarray]:
    found = {}
    for k in (SHORT_K, K):
        found[f"recall@{k}"], found[f"ndcg@{k}"] = cases.quality(items[:, :k])
    return found


def _clicks(stages: Stages, cut: int) -> dict[str, float]:
    """Each row sees counters as of the daily refresh before it, as it would have in service."""
    held_out = stages.log.impressions.where(stages.log.impressions.shown.times >= cut)
    shown, clicked = held_out.shown, held_out.clicked
    if clicked.all() or not clicked.any():
        return {}
    chances = stages.score(shown.owners, shown.values, shown.times, held_out.tokens)
    requests = shown.owners.astype(np.int64) << 32 | held_out.requests
    figures = {
        "auc": metrics.auc(clicked, chances),
        "auc_per_request": metrics.auc(clicked, chances, requests),
        "log_loss": metrics.log_loss(clicked, chances),
        "calibration": float(chances.sum() / clicked.sum()),
    }
    return {name: figure for name, figure in figures.items() if np.isfinite(figure)}
