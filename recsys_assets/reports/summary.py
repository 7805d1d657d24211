"""The few lines that end a run."""

from collections.abc import Sequence

import numpy as np

from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.evaluation.scores import MAIN
from recsys_assets.recommender.api import Recommender
from recsys_assets.reports.text import SIMULATED, list_lines, moment, printable, table

_SHOWN = 5


def quality(evaluation: Evaluation) -> str:
    """As Markdown, which also reads well in a terminal."""
    names = [name for name in next(iter(evaluation.lists.values())) if not name.startswith("precision")]
    rows = [
        [method, *(f"{found[name].mean:.3f} ± {found[name].margin:.3f}" for name in names)]
        for method, found in evaluation.lists.items()
    ]
    window = (
        f"from {moment(evaluation.cut)} to {moment(evaluation.end)} UTC"
        if evaluation.timed
        else "in a random split, as the log has no times"
    )
    lines = [
        f"{evaluation.verdict}: {evaluation.gain.mean:+.3f} ± {evaluation.gain.margin:.3f} {MAIN}.",
        f"Backtest on what {evaluation.users:,} users did {window}, with 95% intervals:",
        "",
        table(["method", *names], rows),
    ]
    if (clicks := evaluation.details.clicks).on_impressions and clicks.figures:
        figures = ", ".join(f"{name} {figure:.3f}" for name, figure in clicks.figures.items())
        lines += ["", f"PCR-CA on the held-out impressions: {figures}."]
    return "\n".join(lines)


def summary(evaluation: Evaluation, recommender: Recommender, notes: Sequence[str], next_steps: Sequence[str]) -> str:
    log = recommender.log
    engaged = np.flatnonzero(log.histories.lengths)
    # A user with a longer history than most, but not an outlier.
    user = engaged[np.argsort(log.histories.lengths[engaged], kind="stable")[len(engaged) * 3 // 4]][None]
    [user_id], recent = log.users.names(user), log.histories.take(user).values[-3:]
    titles = log.catalogue.titles.take(recent).to_pylist()
    latest = "; ".join(title or item_id for title, item_id in zip(titles, log.items.names(recent), strict=True))
    lines = [
        *([SIMULATED, ""] if recommender.snapshot.simulated else []),
        quality(evaluation),
        "",
        printable(f"Version {recommender.version} is the champion. For user {user_id} (lately: {latest}):"),
        *list_lines(recommender.recommend(user_id, _SHOWN).items),
        *(["", *notes] if notes else []),
        "",
        "Next:",
        *(f"  {step}" for step in next_steps),
    ]
    return "\n".join(lines)
