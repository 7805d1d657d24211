"""How items are grouped into interests."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from recsys_assets.settings.section import Section

CDLIB = "cdlib."


class ClusterSettings(Section):
    """How the graph is cut into interests."""

    algorithm: str = "louvain"
    """`louvain` is the built-in one. `cdlib.NAME`, such as `cdlib.louvain` or `cdlib.label_propagation`, is that
    function of `cdlib.algorithms`, which has no size cap and no warm start."""
    neighbours: int = Field(20, ge=0)
    """Cluster on this many of each item's strongest neighbours; 0 uses every edge."""
    resolution: float = Field(0.0, ge=0)
    """Higher gives more and smaller interests. 0 follows `ratio`, or else the size of the catalogue."""
    ratio: float = Field(0.0, ge=0, le=1)
    """Search for the resolution that gives this many interests per item, such as 0.02, 0.05 or 0.1. 0 aims at four
    times the square root of the number of items, without a search."""
    size_cap: float = Field(2.5, ge=0)
    """No interest is more than this many times the average size aimed at; 0 lifts the cap."""
    min_size: int = Field(3, ge=1)
    """A smaller community is dissolved, and its items join the interests nearest to them."""
    inertia: float = Field(0.02, ge=0)
    """An item leaves its previous interest only for a gain above this fraction of its edges' weight."""

    @field_validator("algorithm")
    @classmethod
    def _is_known(cls, algorithm: str) -> str:
        if algorithm != "louvain" and not algorithm.startswith(CDLIB):
            raise ValueError(f'use "louvain", or one of cdlib\'s with its prefix, such as "{CDLIB}louvain"')
        return algorithm

    @field_validator("size_cap")
    @classmethod
    def _leaves_room(cls, size_cap: float) -> float:
        if 0 < size_cap < 1:
            raise ValueError("it is a multiple of the average size: use 1 or more, or 0 for no cap")
        return size_cap

    @model_validator(mode="after")
    def _has_one_aim(self) -> Self:
        if self.resolution and self.ratio:
            raise ValueError("clusters.resolution and clusters.ratio both set the number of interests: set one to 0")
        return self


class InterestSettings(Section):
    """How a history becomes a weight for each interest."""

    method: Literal["item_pagerank", "user_item_pagerank", "counts"] = "item_pagerank"
    """Personalized PageRank on the item graph, the same on the graph of users and items, or a count of the history's
    items in each interest."""
    per_item: int = Field(8, ge=1)
    """Each item keeps this many of its strongest interests."""
    restart: float = Field(0.4, ge=0.01, le=1)
    """The probability at each step that the walk returns to the history. Lower reaches further, and takes longer."""
    debias: float = Field(0.5, ge=0, le=1)
    """An interest's PageRank is divided by everyone's to this power; 0 leaves popular interests their advantage."""
    tolerance: float = Field(0.05, gt=0, lt=1)
    """Stop when no more than this fraction of the walks is still going."""
