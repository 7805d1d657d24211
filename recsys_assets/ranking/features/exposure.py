"""How often each item was shown and clicked, by period, so that its size doesn't grow with the number of rows."""

import numpy as np
from scipy import sparse

from recsys_assets.dataset.log import DAY, Log
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import take_known

PERIOD = DAY // 4


class Exposure:
    def __init__(self, log: Log) -> None:
        impressions, times = log.impressions, log.impressions.shown.times
        origin = int(log.last_refresh(times.min(initial=log.end)))
        shape = len(log.items), int(times.max(initial=origin) - origin) // PERIOD + 1
        parts = [sparse.csr_array(shape, dtype=np.complex128)]  # shown and clicked, on one pattern of cells
        for block in impressions.blocks():
            cells = impressions.shown.values[block], (times[block] - origin) // PERIOD
            parts.append(sparse.csr_array((1 + 1j * impressions.clicked[block], cells), shape))
            while len(parts) > 1 and parts[-2].nnz <= 2 * parts[-1].nnz:  # a sum costs the size of its larger part
                parts.append(parts.pop() + parts.pop())
        totals = sum(parts[1:], parts[0])
        totals.sort_indices()
        starts = origin + PERIOD * totals.indices.astype(np.int64)
        self._periods = Sequences.of_lengths(np.diff(totals.indptr), totals.indices, starts)
        self._running = np.cumsum(np.insert(totals.data, 0, 0))

    def within(self, items: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Impressions and clicks between the first edge and each other one. Edges are whole periods from a refresh."""
        running = self._running[take_known(self._periods.offsets, items) + self._periods.count_before(items, edges)]
        counts = running[..., :1] - running[..., 1:]
        return counts.real.astype(np.float32), counts.imag.astype(np.float32)
