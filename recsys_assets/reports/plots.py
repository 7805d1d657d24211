"""The evaluation's figures as charts."""

import numpy as np

from recsys_assets.evaluation.backtest import Details, Evaluation
from recsys_assets.evaluation.clicks import Clicks
from recsys_assets.evaluation.methods import FINAL, MODELS
from recsys_assets.evaluation.scores import MAIN
from recsys_assets.reports.charts import Bar, Series, bars, lines
from recsys_assets.reports.svg import BLUE, GREY, QUIET

FEWEST_POSITIVES = 10
"""A bucket with fewer has an AUC that is mostly noise."""


def methods_plot(evaluation: Evaluation) -> str:
    rows = [
        Bar(method, found[MAIN].mean, found[MAIN].margin, "#7fa3ee" if method in MODELS else GREY)
        for method, found in evaluation.lists.items()
    ]
    return bars(sorted(rows, key=lambda row: -row.value), f"{MAIN.upper()}, with 95% intervals; higher is better")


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
