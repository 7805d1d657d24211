"""Whether a challenger may replace the champion: a paired test of their backtests, user by user."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import Dataset, cases_after
from recsys_assets.evaluation.backtest import MAIN, Estimate, Evaluation, K, evaluate, in_service
from recsys_assets.ranking.model import PcrCaModel
from recsys_assets.retrieval.model import UicModel
from recsys_assets.settings.operation import OperationSettings
from recsys_assets.settings.root import Settings

Outcome = Literal["promoted", "held", "refused"]


@dataclass(frozen=True)
class Backtested:
    """A version's backtest models. Its live ones have seen the recent past, so these stand in for them."""

    uic: UicModel
    pcr_ca: PcrCaModel
    cut: int


@dataclass(frozen=True)
class Evidence:
    users: np.ndarray  # uint64: hashes of their ids
    scores: np.ndarray  # [users, 3]: the main metric of the challenger, the champion and popularity

    @classmethod
    def none(cls) -> "Evidence":
        return cls(np.zeros(0, np.uint64), np.zeros((0, 3)))

    def after(self, earlier: "Evidence") -> "Evidence":
        """Both together. Held-out stretches overlap from day to day, so a user counts once, by their newest scores."""
        others = ~np.isin(earlier.users, self.users)
        return Evidence(np.append(self.users, earlier.users[others]), np.vstack([self.scores, earlier.scores[others]]))


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    reason: str
    evidence: Evidence


def compare(
    log: Log,
    backtest: Dataset,
    challenger: Backtested,
    evaluation: Evaluation,
    texts: ItemTexts,
    champion: Backtested,
    champion_texts: ItemTexts,
    settings: Settings,
) -> Evidence:
    """On the events after both their cuts."""
    split, seed, cut = settings.split, settings.seed, max(challenger.cut, champion.cut)
    if cut >= log.end:  # the events that the champion was cut in are gone, so it can't have seen those held out now
        cut = challenger.cut
    cases = cases_after(log, cut, split, seed)
    if len(cases) < 2:
        return Evidence.none()
    if cut != evaluation.cut:
        evaluation = evaluate(log, backtest, challenger.uic, challenger.pcr_ca, texts, settings, cut)
    lists = in_service(champion.uic, champion.pcr_ca, log.before(cut), champion_texts, settings).lists(cases.queries, K)
    keys = b"".join(
        hashlib.blake2b(name.encode(), digest_size=8).digest() for name in log.users.names(cases.queries.users)
    )
    scores = np.column_stack([evaluation.final, cases.quality(lists.items)[1], evaluation.baseline])
    return Evidence(np.frombuffer(keys, np.uint64), scores)


def decide(evidence: Evidence, settings: OperationSettings) -> Decision:
    """Promote what is surely within the margin of both rivals, refuse what is surely not, and hold the rest."""
    count, margin = len(evidence.users), settings.gate_margin
    if count < settings.gate_users:
        reason = f"The gate needs {settings.gate_users:,} users (operation.gate_users), and has {count:,} so far."
        return Decision("held", reason, evidence)
    challenger, champion, baseline = evidence.scores.T
    rivals = {"the champion": champion, "popularity": baseline}
    slack = {name: Estimate.of(challenger - (1 - margin) * scores) for name, scores in rivals.items()}
    figures = (
        f"{MAIN} on {count:,} users is {challenger.mean():.3f}, beside the champion's {champion.mean():.3f} "
        f"and popularity's {baseline.mean():.3f}"
    )
    if ahead := [name for name, found in slack.items() if found.mean + found.margin < 0]:
        return Decision("refused", f"It is more than {margin:.0%} behind {' and '.join(ahead)}: {figures}.", evidence)
    if unsure := [name for name, found in slack.items() if found.mean - found.margin < 0]:
        reason = f"It takes more users to tell whether it is within {margin:.0%} of {' and '.join(unsure)}: {figures}."
        return Decision("held", reason, evidence)
    return Decision("promoted", f"It is no more than {margin:.0%} behind either rival: {figures}.", evidence)
