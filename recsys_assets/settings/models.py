"""The text model, the graph, the split and both stages."""

from pydantic import Field

from recsys_assets.settings.section import Section


class TextSettings(Section):
    """How item texts become vectors."""

    model: str = Field("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", min_length=1)
    """A sentence-transformers model: its name on huggingface.co, or a folder."""
    max_tokens: int = Field(128, ge=8)
    """Longer texts are cut here."""


class SplitSettings(Section):
    """The backtest's two held-out stretches: validation, then test."""

    users: int = Field(1000, ge=1)
    """A stretch is long enough once this many returning users engage in it."""
    share: float = Field(0.05, gt=0, le=0.25)
    """A stretch stops growing at about this share of the engagements, unless it has very few users."""
    most_users: int = Field(4000, ge=10)
    """With more users than this, a sample is asked."""


class GraphSettings(Section):
    """The co-engagement graph."""

    neighbours: int = Field(100, ge=0)
    """Edges kept for each item; 0 keeps all."""
    window: int = Field(50, ge=0)
    """Items are joined when at most this far apart in a history; 0 is any distance."""
    closeness: float = Field(5.0, gt=0)
    """A pair this far apart counts half."""
    backward: float = Field(0.6, gt=0, le=1)
    """The weight of an edge to an earlier item, where one to a later item has 1."""
    user_damping: float = Field(0.25, ge=0)
    """A user's pairs are divided by their history's length to this power."""
    shrinkage: float = Field(3.0, ge=0)
    """Added to each item's number of users before normalising, so that one shared user is weak evidence."""
    weighted: bool = True
    """False gives every edge the weight 1."""
