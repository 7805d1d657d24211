"""The evaluation's figures as charts."""

import numpy as np

from recsys_assets.evaluation.backtest import Details, Evaluation
from recsys_assets.evaluation.clicks import Clicks
from recsys_assets.evaluation.methods import FINAL
from recsys_assets.evaluation.scores import MAIN
from recsys_assets.reports.charts import Bar, Series, bars, lines
from recsys_assets.reports.svg import BLUE, GREY, QUIET

_BY_STANDING = {1: "#6cc3a0", 0: GREY, -1: "#ee9a94"}
FEWEST_POSITIVES = 10
"""A bucket with fewer has an AUC that is mostly noise."""


def gains_plot(evaluation: Evaluation) -> str:
    """Paired by user, as the verdict is. Two methods' own intervals can overlap when one is surely better."""
    rows = [
        Bar(baseline, gain.mean, gain.margin, _BY_STANDING[evaluation.standing(baseline)])
        for baseline, gain in evaluation.gains.items()
    ]
    title = f"The models' gain in {MAIN.upper()}, with 95% intervals"
    return bars(sorted(rows, key=lambda row: row.value), title, form="+.3f")


def groups_plot(details: Details, baseline: str) -> str:
    groups = [group for group in details.groups if group.ndcg]
    if not groups:
        return ""
    series = [
        Series(method, colour, [g.ndcg[method].mean for g in groups], [g.ndcg[method].margin for g in groups])
        for method, colour in ((baseline, QUIET), (FINAL, BLUE))
    ]
    labels = [group.name.split()[0] for group in groups]
    return lines(labels, series, "Shortest history in the group, in items", MAIN.upper())


def buckets_plot(clicks: Clicks) -> str:
    known = [bucket for bucket in clicks.buckets if bucket.positives >= FEWEST_POSITIVES and np.isfinite(bucket.auc)]
    rows = [Bar(f"{bucket.name} ({bucket.positives:,})", bucket.auc) for bucket in known]
    return bars(rows, "AUC by the item's rank in popularity; 0.5 is random", origin=0.5) if rows else ""


def calibration_plot(clicks: Clicks) -> str:
    if not clicks.calibration:
        return ""
    predicted, observed = zip(*clicks.calibration, strict=True)
    series = [Series("Predicted", BLUE, predicted), Series("Observed", QUIET, observed)]
    labels = [str(tenth) for tenth in range(1, len(predicted) + 1)]
    return lines(labels, series, "Tenth of the impressions, by predicted rate", "Click rate")
