"""Whether a challenger may replace the champion: a paired test of their lists, user by user."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.log import Log
from recsys_assets.evaluation.backtest import Evaluation, wanted_after
from recsys_assets.evaluation.baselines import popular
from recsys_assets.evaluation.scores import MAIN, Estimate, K
from recsys_assets.recommender.model import Model
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.recommender.training import fine_tuned
from recsys_assets.settings.operation import OperationSettings
from recsys_assets.settings.root import Settings

Outcome = Literal["promoted", "held", "refused"]


@dataclass(frozen=True)
class Evidence:
    users: np.ndarray  # uint64: hashes of their ids
    scores: np.ndarray  # [users, 3]: the main metric of the challenger, the champion and popularity

    @classmethod
    def none(cls) -> "Evidence":
        return cls(np.zeros(0, np.uint64), np.zeros((0, 3)))

    def after(self, earlier: "Evidence") -> "Evidence":
        """Both together. Held-out windows overlap from day to day, so a user counts once, by their newest scores."""
        others = ~np.isin(earlier.users, self.users)
        return Evidence(np.append(self.users, earlier.users[others]), np.vstack([self.scores, earlier.scores[others]]))


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    reason: str
    evidence: Evidence


def can_test(served: Model, log: Log, settings: Settings) -> bool:
    """Whether enough users have come since the served model was trained to judge it as it is."""
    cut = served.trained_through
    return cut < log.end and len(wanted_after(log, cut, settings)) >= settings.operation.gate_users


def compare(
    log: Log,
    challenger: Model,
    evaluation: Evaluation,
    texts: ItemTexts,
    champion: Model,
    champion_texts: ItemTexts,
    settings: Settings,
) -> Evidence:
    """On the events that neither has seen. Only the challenger is fine-tuned up to them: the champion stays as is."""
    cut = max(challenger.trained_through, champion.trained_through)
    if cut >= log.end:  # the events that the champion was cut in are gone, so it can't have seen those held out now
        cut = challenger.trained_through
    held_out, past = wanted_after(log, cut, settings), log.before(cut)
    if len(held_out) < 2:
        return Evidence.none()

    def ndcg(model: Model, text: np.ndarray) -> np.ndarray:
        return held_out.quality(Pipeline(model, past, text).lists(held_out.requests, K).items)[1]

    ours, baseline = evaluation.final, evaluation.baseline
    if cut != evaluation.cut:
        ours = ndcg(fine_tuned(challenger, past, text := texts.on(log.items), settings), text)
        lists = (popular(past, held_out.requests, K, fraction) for fraction in (1, evaluation.details.recent_share))
        baseline = max((held_out.quality(items)[1] for items in lists), key=lambda own: own.mean())
    names = log.users.names(held_out.requests.users)
    keys = b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names)
    scores = np.column_stack([ours, ndcg(champion, champion_texts.on(log.items)), baseline])
    return Evidence(np.frombuffer(keys, np.uint64), scores)


def decide(evidence: Evidence, settings: OperationSettings, *, routine: bool = False) -> Decision:
    """Promote what is within the margin of both rivals, refuse what is surely not, and hold the rest.

    A change of settings has to be surely within it. A `routine` refresh, on the champion's settings, need only seem so:
    holding back fresh models for want of proof costs more than it saves.
    """
    count, margin = len(evidence.users), settings.gate_margin
    if count < settings.gate_users:
        reason = f"The gate needs {settings.gate_users:,} users (operation.gate_users), and has {count:,} so far."
        return Decision("held", reason, evidence)
    challenger, champion, baseline = evidence.scores.T
    if not challenger.any():
        return Decision("refused", f"Its lists held nothing that any of {count:,} users went on to choose.", evidence)
    rivals = {"the champion": champion, "popularity": baseline}
    slack = {name: Estimate.of(challenger - (1 - margin) * scores) for name, scores in rivals.items()}
    figures = (
        f"{MAIN} on {count:,} users is {challenger.mean():.3f}, beside the champion's {champion.mean():.3f} "
        f"and popularity's {baseline.mean():.3f}"
    )
    if ahead := [name for name, found in slack.items() if found.mean + found.margin < 0]:
        return Decision("refused", f"It is more than {margin:.0%} behind {' and '.join(ahead)}: {figures}.", evidence)
    if unsure := [name for name, found in slack.items() if found.mean < (0 if routine else found.margin)]:
        reason = f"It takes more users to tell whether it is within {margin:.0%} of {' and '.join(unsure)}: {figures}."
        return Decision("held", reason, evidence)
    return Decision("promoted", f"It is no more than {margin:.0%} behind either rival: {figures}.", evidence)
