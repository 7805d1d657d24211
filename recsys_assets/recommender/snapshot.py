"""What serving knows of the present: histories, counters and the catalogue."""

import time
from dataclasses import dataclass, replace

import numpy as np

from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.log import Log
from recsys_assets.health.runs import is_live
from recsys_assets.ranking.features.rows import IMPRESSION_WINDOW


@dataclass(frozen=True)
class Snapshot:
    """Replaced on every load, whichever model is the champion."""

    log: Log
    texts: ItemTexts
    events: int
    simulated: bool

    @classmethod
    def of(cls, log: Log, texts: ItemTexts, events: int, simulated: bool) -> "Snapshot":
        recent = log.impressions.between(log.end - IMPRESSION_WINDOW, log.end)
        return cls(replace(log, impressions=recent), texts, events, simulated)

    @property
    def counts(self) -> dict[str, int]:
        return {"events": self.events, "users": len(self.log.users), "items": len(self.log.items)}

    @property
    def text(self) -> np.ndarray:
        return self.texts.on(self.log.items)

    def now(self) -> int:
        """The clock's time for a live log. A historical or simulated one stands at its end."""
        clock, end = int(time.time()), self.log.end
        return clock if self.log.timed and not self.simulated and end <= clock and is_live(end) else end

    def readable_by(self, own: "Snapshot") -> "Snapshot":
        """For a model trained with `own`. It can't read another text model's vectors, so it then keeps its own."""
        return self if self.texts.space == own.texts.space else replace(self, texts=own.texts)
