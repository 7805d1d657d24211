"""The co-engagement graph: items joined by the users they share."""

from dataclasses import dataclass

from scipy import sparse

from recsys_assets.dataset.vocabulary import Vocabulary


@dataclass(frozen=True)
class ItemGraph:
    items: Vocabulary
    neighbours: sparse.csr_array
    """[items, items], float32. A row holds an item's strongest neighbours, so the matrix need not be symmetric."""
