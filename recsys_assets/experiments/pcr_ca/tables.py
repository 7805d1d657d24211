"""The paper's tables 2, 3 and 4."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from recsys_assets.evaluation.clicks import BUCKETS
from recsys_assets.experiments.pcr_ca.baselines import Mim, Mmdin, SaviorRec
from recsys_assets.experiments.pcr_ca.trial import AUC, NDCG, PER_REQUEST, READS, TAIL_FRACTION, bucket_figure, trial
from recsys_assets.experiments.study import Column, Experiment, Row
from recsys_assets.ranking.pcr_ca.network import PcrCa

# Base reads no text, so no row may get it through its features.
_METHOD = {
    "ranking.text_features": False,
    "ranking.content": True,
    "ranking.attention": "dual",
    "codebook.quantizer": "parallel",
}
_UNALIGNED = {"ranking.alignment_weight": 0}
_RAW = {"codebook.quantizer": "none"}
_RESIDUAL = {"codebook.quantizer": "residual", "codebook.top_k": 1}
_BY_BUCKET = [bucket_figure(number) for number in range(len(BUCKETS) - 1)]
_UNITS = "Figures are in percent; ranges are items' ranks in popularity, and give the AUC among their rows."


def _row(label: str, changes: Mapping[str, Any], kind: type[PcrCa] = PcrCa, lists: bool = True) -> Row:
    key = f"{kind.__name__}{' with lists' * lists}"
    return Row(label, partial(trial, kind=kind, lists=lists), key, READS, {**_METHOD, **changes})


def _with_gains(*figures: str) -> list[Column]:
    return [Column(figure, digits=2, gain=gain) for gain in (False, True) for figure in figures]


def _ablations(name: str, caption: str, variants: Mapping[str, Mapping[str, Any]]) -> Experiment:
    rows = [_PCR_CA, *(_row(label, changes, lists=False) for label, changes in variants.items())]
    return Experiment(name, f"{caption} {_UNITS}", rows, _with_gains(AUC, PER_REQUEST, _BY_BUCKET[-1]), _PCR_CA.label)


_PCR_CA = _row("PCR-CA", {})

EXPERIMENTS = [
    Experiment(
        "pcr-ca",
        f"PCR-CA against five other rankers (the paper's table 2). {_UNITS} The tail is past rank {BUCKETS[-2]}.",
        [
            _row("Base", {"ranking.content": False}),
            _row("MV-DNN", {**_RAW, **_UNALIGNED, "codebook.books": 1, "ranking.attention": "id"}),
            _row("MMDIN", {**_RAW, **_UNALIGNED}, Mmdin),
            _row("MIM", _RAW, Mim),
            _row("SaviorRec", _RESIDUAL, SaviorRec),
            _PCR_CA,
            _row("PCR-CA, with text cosines (our default)", {"ranking.text_features": True}),
        ],
        _with_gains(AUC, PER_REQUEST, *_BY_BUCKET, TAIL_FRACTION, NDCG),
        "Base",
    ),
    _ablations(
        "pcr-ca-codebook",
        "PCR-CA without alignment, and with other codebooks (the paper's table 3).",
        {
            "No alignment": _UNALIGNED,
            "Raw content": _RAW,
            "One codebook": {"codebook.books": 1, "codebook.code_width": 64},
            "K=1": {"codebook.top_k": 1},
            "Residual": _RESIDUAL,
        },
    ),
    _ablations(
        "pcr-ca-attention",
        "PCR-CA with other kinds of attention (the paper's table 4).",
        {
            "ID only": {"ranking.attention": "id"},
            "Cosine": {"ranking.attention": "cosine"},
            "Gated": {"ranking.attention": "gated"},
            "Single": {"ranking.attention": "single"},
        },
    ),
]
