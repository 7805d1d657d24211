"""The top of the report, in plain words."""

from dataclasses import dataclass

from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.evaluation.methods import FINAL, POPULAR
from recsys_assets.evaluation.scores import FEWEST_USERS, MAIN, SHORT_K, K

_FEW_USERS = 300
_ADVICE = {
    1: "Worth shipping. A backtest can't show how users react to the lists, so confirm it with an A/B test.",
    0: 'This backtest gives no reason to prefer the models to "{}". An A/B test, or more events, may tell them apart.',
    -1: 'Don\'t ship on this evidence: "{}" made better lists.',
}


@dataclass(frozen=True)
class Release:
    """What became of the version that a report is about."""

    version: int
    champion: int
    gate: str
    reason: str


def advice(evaluation: Evaluation, release: Release) -> str:
    standing = evaluation.standing(evaluation.best_baseline)
    if evaluation.users < FEWEST_USERS:
        return f"Too early to decide: {evaluation.users} users could be tested, and a verdict needs {FEWEST_USERS}."
    if standing > 0 and release.version != release.champion:
        return f"It beats the baselines, but version {release.champion} stays in service. The gate's ruling is below."
    return _ADVICE[standing].format(evaluation.best_baseline)


def findings(evaluation: Evaluation) -> list[str]:
    best = evaluation.best_baseline
    found = [_against(evaluation, baseline) for baseline in dict.fromkeys([best, POPULAR])]
    ours, theirs = (evaluation.lists[method] for method in (FINAL, best))
    long, short = f"recall@{K}", f"recall@{SHORT_K}"
    found.append(
        f"The top {SHORT_K} held {ours[short].mean:.1%} of what a user went on to choose, and the top {K} held "
        f'{ours[long].mean:.1%}. For "{best}" it was {theirs[short].mean:.1%} and {theirs[long].mean:.1%}.'
    )
    if (spreads := evaluation.details.spreads).keys() >= {FINAL, best}:
        found.append(
            f"The top {SHORT_K}s covered {spreads[FINAL].coverage:.1%} of the catalogue. "
            f'For "{best}" it was {spreads[best].coverage:.1%}.'
        )
    if FEWEST_USERS <= evaluation.users < _FEW_USERS:
        found.append(f"Only {evaluation.users} users could be tested, so the intervals are wide.")
    return found


def _against(evaluation: Evaluation, baseline: str) -> str:
    """As a fraction of the baseline's score, unless that is too close to 0 to divide by."""
    gain, theirs = evaluation.gains[baseline], evaluation.lists[baseline][MAIN]
    divisible = theirs.mean > 2 * theirs.margin
    scale, form, note = (theirs.mean, "+.0%", "") if divisible else (1, "+.3f", f", which scored {theirs.mean:.3f}")
    mean, low, high = (format((gain.mean + side * gain.margin) / scale, form) for side in (0, -1, 1))
    return f'Against "{baseline}"{note}: {mean} in list quality ({MAIN.upper()}; 95% interval {low} to {high}).'
