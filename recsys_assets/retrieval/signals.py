"""What the blend knows about a candidate besides the towers' and the walk's scores: its timing and its text."""

import numpy as np
import torch

from recsys_assets.dataset.log import NO_TIME, Log, Queries
from recsys_assets.dataset.vocabulary import UNKNOWN

RECENT_SHARES = (0.003, 0.015, 0.06, 0.25)
_AROUND_SHARES = np.array([-0.04, -0.005, 0, 0.005, 0.04])
_TEXTS_COMPARED = 12
_HOUR = 3600


class Signals:
    def __init__(self, log: Log, text: np.ndarray) -> None:
        self.log, self.text = log, torch.as_tensor(text)
        recent = np.stack([log.recent_popularity(share) for share in RECENT_SHARES], axis=1)
        self.trend = recent @ (1 / np.sqrt(RECENT_SHARES)) + log.popularity / (1 + log.popularity.max())
        """Recent engagements, the newest counting most."""
        first_seen, published = log.first_engaged, log.catalogue.published
        self.appeared = np.where(published == NO_TIME, first_seen, np.minimum(published, first_seen))
        counts = np.log1p(np.column_stack([recent, log.popularity]))
        self.of_items = np.column_stack([counts, _hours(log.end - self.appeared)]).astype(np.float32)

    def of(self, queries: Queries, items: np.ndarray) -> list[np.ndarray]:
        """Arrays of [users, candidates, some signals]."""
        log = self.log
        history = queries.recent(_TEXTS_COMPARED)[0]
        last = queries.histories.last_times(log.end)
        then = log.share_before(last)
        # What others engaged with around the user's last visit says what that user would have met next.
        edges = np.where(_AROUND_SHARES == 0, last[:, None], log.time_at(then[:, None] + _AROUND_SHARES))
        edges = np.where(then[:, None] + _AROUND_SHARES >= 1, log.end, edges)
        counts = log.by_item.count_before(items[..., None], edges[:, None])
        around = np.abs(counts[..., [0, 1, 3, 4]] - counts[..., 2:3])
        newer_by = _hours(self.appeared[items] - last[:, None])

        present = torch.as_tensor(history != UNKNOWN)
        likeness = self._texts(items) @ (self._texts(history) * present[..., None]).mT  # [users, candidates, history]
        decay = present * 0.8 ** torch.arange(history.shape[1])
        texts = [
            likeness[..., 0],
            (likeness @ (decay / decay.sum(dim=1, keepdim=True).clamp(min=1))[..., None])[..., 0],
            likeness.amax(dim=2).clamp(min=0),
        ]
        return [
            self.of_items[items],
            np.log1p(around, dtype=np.float32),
            newer_by[..., None],
            torch.stack(texts, 2).numpy(force=True),
        ]

    def of_users(self, queries: Queries) -> np.ndarray:
        """[users, signals]: how long they have been away, how much they did, and how fast."""
        history, times = queries.recent(_TEXTS_COMPARED)
        last = queries.histories.last_times(self.log.end)
        pace = np.where(history != UNKNOWN, last[:, None] - times, 0)
        signals = [
            _hours(queries.now - last),
            np.log(1.001 - self.log.share_before(last)),
            np.log1p(queries.histories.lengths),
            *(_hours(60 * pace[:, :count].max(axis=1)) for count in (2, 4, _TEXTS_COMPARED)),
        ]
        return np.stack(signals, axis=1, dtype=np.float32)

    def _texts(self, items: np.ndarray) -> torch.Tensor:
        return torch.nn.functional.embedding(torch.as_tensor(items.clip(0)), self.text)


def _hours(seconds: np.ndarray) -> np.ndarray:
    """On a log scale that keeps the sign."""
    return np.arcsinh(seconds.astype(np.float32) / _HOUR)
