"""The graph, the split and both stages."""

from typing import Literal

from pydantic import Field

from recsys_assets.settings.section import Schedule, Section


class SplitSettings(Section):
    """The backtest's held-out windows: a few for validation, and then one for the test."""

    users: int = Field(2500, ge=1)
    """A window is long enough once this many returning users engage with something new in it."""
    windows: int = Field(4, ge=1, le=8)
    """Validation windows, on which the final ranker learns. A small log gets fewer."""
    share: float = Field(0.05, gt=0, le=0.25)
    """A window stops growing at about this fraction of the engagements, unless it has very few users."""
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


class RetrievalSettings(Schedule):
    """UIC's two towers, their search, and the other candidate sources."""

    epochs: int = Field(20, ge=1)
    patience: int = Field(2, ge=1)
    least_gain: float = Field(0.005, ge=0)
    batch_size: int = Field(512, ge=2)
    learning_rate: float = Field(0.005, gt=0)
    weight_decay: float = Field(0.1, ge=0)
    averaging: float = Field(0.5, ge=0)
    towers: str = "history"
    """`history` towers read recent items, text and features, and learn by softmax. `ids` are the paper's: an ID vector
    on each side, binary cross-entropy, and interests drawn by weight for the search. A plugin may add others."""
    select_by: Literal["ndcg", "recall"] = "ndcg"
    """The validation figure, at 50, that picks the best epoch."""
    fusion: Literal["concatenation", "attention", "none"] = "concatenation"
    """How `ids` towers use the interests: joined to the user's vector, as a weight on each cluster, or not at all."""
    width: int = Field(64, ge=4)
    """The length of a user's and an item's vector."""
    history: int = Field(50, ge=1)
    """How many recent items the user tower reads."""
    targets: int = Field(16, ge=1)
    """How many following items a training row predicts."""
    rows_per_event: float = Field(0.2, gt=0)
    """The length of an epoch. A row has several targets, so well under 1 still meets every event."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """Dropout in the user tower."""
    id_dropout: float = Field(0.2, ge=0, lt=1)
    """How often training hides an item's id, so that its text has to serve."""
    negatives: int = Field(2048, ge=1)
    """Items drawn for each step's softmax. A catalogue of up to twice this size is used whole. For `ids` towers,
    items drawn for each engagement."""
    search_share: float = Field(0.05, gt=0, le=1)
    """The share of the catalogue to search, in the clusters that suit the user best."""
    search_at_least: int = Field(4096, ge=1)
    """Search at least this many items, since fewer save no time."""
    blend: bool = True
    """Add the other sources' candidates to the towers'."""
    without: tuple[str, ...] = ()
    """Candidate sources to leave out, by name. Their scores then don't reach the final ranker either."""


class RankingSettings(Schedule):
    """PCR-CA and the final ranker."""

    epochs: int = Field(8, ge=1)
    patience: int = Field(2, ge=1)
    batch_size: int = Field(4096, ge=2)
    learning_rate: float = Field(0.008, gt=0)
    weight_decay: float = Field(0.02, ge=0)
    averaging: float = Field(0.2, ge=0)
    label: str = "any"
    """The event type that lists aim at, and that makes an impression a positive, such as `click` or `purchase`;
    `any` is every engagement."""
    history: int = Field(50, ge=1, le=300)
    """How many recent items attention reads."""
    id_width: int = Field(16, ge=1)
    """The length of an item's ID vector."""
    content: bool = True
    """Use the semantic codes. False is the paper's ID-only Base model."""
    attention: Literal["dual", "id", "cosine", "gated", "single"] = "dual"
    """`dual` averages an ID and a semantic attention network. `id` has only the first, `cosine` replaces the second
    by a cosine, `gated` learns how to mix the two, and `single` is one network over both vectors."""
    attention_width: int = Field(8, ge=1)
    """The hidden layer of an attention network."""
    attention_inputs: int = Field(16, ge=0)
    """A wider vector is projected to this width before an attention network reads it; 0 leaves it whole."""
    features: bool = True
    """Read counters as of the last refresh, item age, and item, user and request features."""
    products: bool = True
    """Give the prediction network the product of the candidate and the attended history, beside both."""
    text_features: bool = True
    """Among those features, cosines between the candidate's text and what the user took or passed over."""
    joint_items: int = Field(192, ge=0)
    """Items that go through the codebook in a step; the batch's others use their last vectors. 0 is all."""
    joint_every: int = Field(4, ge=1)
    """The codebook and alignment are trained in one of this many steps."""
    id_dropout: float = Field(0.3, ge=0, lt=1)
    """How often training hides an item's id, so that its text has to serve."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """Dropout on the vectors that enter the prediction network."""
    reconstruction_weight: float = Field(1.0, ge=0)
    """The weight of the codebook's reconstruction loss."""
    commitment_weight: float = Field(0.25, ge=0)
    """The weight of the codebook's commitment loss."""
    alignment_weight: float = Field(0.01, ge=0)
    """The weight of contrastive alignment; 0 turns it off."""
    alignment_hours: float = Field(24.0, ge=0)
    """Items that a user engaged with one after the other, within this time, are aligned with each other."""
    temperature: float = Field(0.1, ge=0.03)
    """The temperature of contrastive alignment."""
    sampled_rows: int = Field(120_000, ge=1)
    """The most rows in an epoch on a log without impressions."""
    candidates: int = Field(100, ge=1)
    """How many of the towers' best items are ranked."""
    final: Literal["listwise", "pcr_ca"] = "listwise"
    """What orders a list: a small network over the sources' scores, PCR-CA's and the features, or PCR-CA alone."""
    final_epochs: int = Field(6, ge=1)
    """Passes of that network over its examples."""
    popularity_penalty: float = Field(0.2, ge=0)
    """This times the log of an item's popularity is taken off its final score. It trades accuracy for the tail; the
    default costs almost none."""
    without: tuple[str, ...] = ()
    """Features to keep from the final ranker, by the name of their function, such as `pcr_ca`."""
