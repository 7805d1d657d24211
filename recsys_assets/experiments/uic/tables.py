"""The UIC paper's tables as experiments."""

from collections.abc import Mapping
from typing import Any

from recsys_assets.experiments.study import Column, Experiment, Figures, Row, Study

_PAPER = {"preset": "paper"}
_NO_FUSION = _PAPER | {"retrieval.fusion": "none"}
_FUSED = _PAPER | {"retrieval.fusion": "concatenation"}
_TOWERS = ("retrieval",)
_CLUSTERED = (*_TOWERS, "graph", "clusters")
_FIRST_CUT = 95
_SPLIT = "Each user's engagements are split 80/10/10 by time, and a list leaves out the first 90%."


def _row(label: str, name: str, reads: tuple[str, ...], changes: Mapping[str, Any], *arguments: str) -> Row:
    """`name` is a function in `trials`, which is slow to import."""

    def trial(study: Study, seed: int) -> Figures:
        from recsys_assets.experiments.uic import trials

        return getattr(trials, name)(study, seed, *arguments)

    return Row(label, trial, " ".join(["uic", name, *arguments]), reads, changes)


def _uic(label: str, changes: Mapping[str, Any]) -> Row:
    return _row(label, "uic", (*_CLUSTERED, "interests"), _PAPER | dict(changes))


def _clustered(method: str) -> Row:
    return _row(f"Vanilla, {method}", "vanilla_in_clusters", _CLUSTERED, _NO_FUSION, method)


def _cut(percent: int) -> Row:
    def trial(study: Study, seed: int) -> Figures:
        from recsys_assets.experiments.uic import stability

        return stability.trial(study, seed, _FIRST_CUT, percent)

    return Row(f"{percent}% to {percent + 1}%", trial, f"uic stability {percent}", ("graph", "clusters"), _PAPER)


def _plain(digits: int, *figures: str) -> list[Column]:
    return [Column(figure, 1, digits) for figure in figures]


_VANILLA = _row("Vanilla", "exhaustive", _TOWERS, _NO_FUSION, "Vanilla")
_UIC = _uic("UIC", {})
_ACCURACY = _plain(4, "Precision@50", "Recall@50", "NDCG@50")
_GAIN = Column("Recall@50", 1, 4, gain=True)
_INFERENCE = Column("Inference (s)", 1, 2)
_SEARCHED = Column("Items searched (%)", 100, 0)

EXPERIMENTS = [
    Experiment(
        "uic",
        f"UIC and its baselines, with their times. These are the paper's tables 3 and 8. {_SPLIT}",
        [
            _row("Most Popular", "most_popular", (), {}),
            _VANILLA,
            *map(_clustered, ("KMeans", "Agglomerative", "BIRCH")),
            _row("Item-level attention", "exhaustive", _TOWERS, _NO_FUSION, "ItemAttention"),
            _row("Multi-level attention", "exhaustive", _TOWERS, _FUSED, "MultiLevelAttention"),
            _row("CSR", "exhaustive", _TOWERS, _FUSED, "Csr"),
            _row("KAR", "kar", (*_TOWERS, "text.language_model"), _FUSED),
            _UIC,
            _row("Default retriever", "default_retriever", (), {}),
        ],
        [*_ACCURACY, _GAIN, _INFERENCE, *_plain(0, "Epochs", "Training (s)"), *_plain(2, "Epoch (s)")],
        "Vanilla",
    ),
    Experiment(
        "uic-ratio",
        f"UIC by its number of clusters for each item. This is the paper's table 4 and figure 4. {_SPLIT}",
        [
            _VANILLA,
            *(
                _uic(f"UIC, {ratio:.0%}", {"clusters.ratio": ratio, "clusters.resolution": 0.0})
                for ratio in (0.02, 0.05, 0.1)
            ),
        ],
        [*_plain(0, "Clusters"), *_ACCURACY, _GAIN, _INFERENCE],
        "Vanilla",
    ),
    Experiment(
        "uic-search",
        f"One UIC model by the number of clusters searched. This is the paper's table 5. {_SPLIT}",
        # The paper searches 50 to 300 of about 370 clusters, in steps of 50.
        [
            _uic(f"{share:.0%} of clusters", {"retrieval.search_share": share})
            for share in (0.01, 0.03, 0.135, 0.27, 0.405, 0.54, 0.675, 0.81, 1.0)
        ],
        [*_plain(0, "Clusters searched"), _SEARCHED, *_ACCURACY, _GAIN, _INFERENCE],
        "100% of clusters",
    ),
    Experiment(
        "uic-engagement",
        "NDCG@50 by how much users engage. Tenth 1 has the shortest histories. This is the paper's figure 3. " + _SPLIT,
        [_VANILLA, _clustered("KMeans"), _UIC],
        [Column(f"Tenth {number}", 1, 4, gain) for gain in (False, True) for number in range(1, 11)],
        "Vanilla",
    ),
    Experiment(
        "uic-fusion",
        f"UIC's two ways to fuse interests. The paper describes both, and reports one. {_SPLIT}",
        [_VANILLA, *(_uic(f"UIC, {way}", {"retrieval.fusion": way}) for way in ("concatenation", "attention"))],
        [*_ACCURACY, _GAIN, _INFERENCE],
        "Vanilla",
    ),
    Experiment(
        "uic-stability",
        "Interests from the earliest 95% to 99% of the log, against those from 1% more. ARI is the adjusted Rand "
        "index. Ours is the default graph, clustered afresh (cold) or from the cut before (warm).",
        [_cut(percent) for percent in range(_FIRST_CUT, 100)],
        [
            *_plain(3, "ARI, paper's graph", "ARI, ours, cold", "ARI, ours, warm", "Modularity, warm over cold"),
            Column("Items that keep their interest, warm (%)"),
        ],
    ),
]
