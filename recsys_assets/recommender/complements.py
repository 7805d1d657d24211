"""What is chosen together, counted over baskets."""

import numpy as np
from scipy import sparse

from recsys_assets.dataset.log import DAY, Log

_POPULARITY_DISCOUNT = 0.25  # or what is in every basket would go with everything


class Complements:
    def __init__(self, log: Log) -> None:
        """A basket is a user's items with one basket or session id or, where they have none, of one day."""
        anonymous = log.anonymous.where((log.anonymous.levels > 0) & (log.anonymous.baskets > 0))
        known = log.events.where(log.events.levels > 0)
        owners = np.append(known.owners, np.full(len(anonymous.values), len(known))).astype(np.int64)
        items, times, ids = (
            np.append(getattr(known, name), getattr(anonymous, name)) for name in ("values", "times", "baskets")
        )
        days = times // DAY % 2**31 if log.timed else 0
        keys = owners << 33 | np.where(ids > 0, ids.astype(np.int64), 2**32 + days)
        distinct, rows = np.unique(keys, return_inverse=True)
        pairs = sparse.csr_array((np.ones(len(rows), np.float32), (rows, items)), (len(distinct), len(log.items)))
        pairs.data[:] = 1
        self._baskets = pairs[np.flatnonzero(np.diff(pairs.indptr) > 1)]
        self._by_item = self._baskets.T.tocsr()
        self._sizes, self._counts = np.diff(self._baskets.indptr), np.diff(self._by_item.indptr).clip(1)

    def scores(self, items: np.ndarray) -> np.ndarray:
        """For every item, the log of a walk from `items` through their baskets; minus infinity where none leads."""
        weights = (1 / self._counts[items]) @ self._by_item[items]
        reached = np.flatnonzero(weights)
        # A large basket says less about each of its pairs.
        walk = (weights[reached] / np.sqrt(self._sizes[reached] - 1)) @ self._baskets[reached]
        walk[items] = 0
        with np.errstate(divide="ignore"):
            return np.log(walk / self._counts**_POPULARITY_DISCOUNT).astype(np.float32)
