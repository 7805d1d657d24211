"""The one training that UIC and every baseline get."""

import math
from collections.abc import Iterator

import numpy as np

from recsys_assets.dataset.sequences import ranges
from recsys_assets.dataset.splits import Dataset
from recsys_assets.experiments.uic.backbone import Backbone
from recsys_assets.experiments.uic.search import FullSearch, lists_of
from recsys_assets.retrieval.uic.id_towers import Pairs
from recsys_assets.retrieval.uic.space import Space
from recsys_assets.training.loop import Curve, shuffled_batches, train

_FEWEST_STEPS = 20
_MOST_USERS_IN_A_STEP = 512
_USERS_FOR_STOPPING = 2000


class WholeUsers(Pairs):
    """The same pairs, with all of a user's in one step, so that the user tower runs once for them in an epoch."""

    def batches(self) -> Iterator[np.ndarray]:
        histories = self.log.histories
        users = np.flatnonzero(histories.lengths)
        steps = max(_FEWEST_STEPS, len(histories.values) / self.towers.settings.batch_size)
        for rows in shuffled_batches(len(users), min(math.ceil(len(users) / steps), _MOST_USERS_IN_A_STEP), self.rng):
            yield ranges(histories.offsets[users[rows]], histories.lengths[users[rows]])


def fit_towers(towers: Backbone, space: Space, dataset: Dataset, rng: np.random.Generator) -> Curve:
    """Train until Recall@50 on the validation tenth stops rising."""
    log, held_out = dataset.training, dataset.validation
    held_out = held_out.take(np.arange(min(len(held_out), _USERS_FOR_STOPPING)))
    rows = WholeUsers(towers, space, log, None, 0, rng)

    def recall() -> float:
        search = FullSearch(towers, space, log)
        return float(held_out.quality(lists_of(search, held_out.requests, held_out.requests.histories))[0].mean())

    return train(towers, towers.settings, name="retrieval", batches=rows.batches, losses=rows.losses, validate=recall)
