"""What `recsys tune` varies for each stage, and the validation figure that it raises."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from recsys_assets.dataset.lists import Lists
from recsys_assets.evaluation.scores import K
from recsys_assets.experiments.pcr_ca.trial import fit
from recsys_assets.experiments.study import Study
from recsys_assets.retrieval.uic.fit import fit_uic
from recsys_assets.settings.root import Settings

BEFORE_THE_TEST = (
    "item_text_embeddings",
    "pcae_codebook",
    "backtest/dataset",
    "backtest/co_engagement_graph",
    "backtest/interest_clusters",
    "backtest/user_interests",
    "backtest/uic_model",
)


@dataclass(frozen=True)
class Target:
    figure: str
    score: Callable[[Study, int], float]
    reads: Sequence[str]
    grid: Mapping[str, Sequence[float]]

    def space(self, settings: Settings) -> dict[str, list[float]]:
        """Each setting's values in order, with the current one among them."""
        now, idle = settings.flat(), _idle(settings)
        return {name: sorted({now[name], *values}) for name, values in self.grid.items() if name not in idle}


def _idle(settings: Settings) -> list[str]:
    of_history_towers = ["retrieval.history", "retrieval.targets", "retrieval.id_dropout"]
    unaligned = not (settings.ranking.content and settings.ranking.alignment_weight)
    return of_history_towers * (settings.retrieval.towers == "ids") + ["ranking.alignment_weight"] * unaligned


def _retrieval_ndcg(study: Study, seed: int) -> float:
    backtest, text = study.backtest, study.texts.on(study.backtest.log.items)
    model = fit_uic(backtest, study.graph, study.clusters, study.interests, text, study.settings.retrieval, seed)
    search, held_out = model.search(backtest.training, text), backtest.validation
    lists = Lists.in_batches(held_out.requests, K, lambda part: search.retrieve(part, K, part.excluded), "judging")
    return float(held_out.quality(lists.items)[1].mean())


def _ranking_auc(study: Study, seed: int) -> float:
    return max(epoch["validation"] for epoch in fit(study, study.codebook, seed).curve)


TARGETS = {
    "retrieval": Target(
        f"NDCG@{K}",
        _retrieval_ndcg,
        ["retrieval"],
        {
            "retrieval.learning_rate": (0.002, 0.005, 0.01, 0.02),
            "retrieval.weight_decay": (0.01, 0.03, 0.1, 0.3),
            "retrieval.dropout": (0.1, 0.2, 0.35, 0.5),
            "retrieval.id_dropout": (0.05, 0.2, 0.5),
            "retrieval.width": (32, 64, 128),
            "retrieval.history": (20, 50, 100),
            "retrieval.targets": (4, 16, 32),
        },
    ),
    "ranking": Target(
        "AUC",
        _ranking_auc,
        ["ranking", "pcae_codebook"],
        {
            "ranking.learning_rate": (0.002, 0.004, 0.008, 0.016),
            "ranking.weight_decay": (0.005, 0.02, 0.1, 0.3),
            "ranking.dropout": (0.0, 0.1, 0.3),
            "ranking.id_dropout": (0.1, 0.3, 0.6),
            "ranking.id_width": (8, 16, 32),
            "ranking.history": (20, 50, 100),
            "ranking.alignment_weight": (0.003, 0.01, 0.03, 0.1),
        },
    ),
}
