"""What every group of settings shares."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    """Immutable, and strict about names. A field's docstring is its entry in the manual."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class Schedule(Section):
    """How a network is trained."""

    epochs: int = Field(20, ge=1)
    """The most passes over the training rows."""
    patience: int = Field(2, ge=1)
    """Stop after this many passes with no gain on validation."""
    least_gain: float = Field(0.0, ge=0)
    """Those passes count as no gain unless they raise the best figure by more than this share of it."""
    batch_size: int = Field(512, ge=2)
    """Rows in one step."""
    learning_rate: float = Field(0.003, gt=0)
    """AdamW's step size."""
    weight_decay: float = Field(0.0, ge=0)
    """AdamW's decoupled weight decay."""
    averaging: float = Field(0.0, ge=0)
    """Keep a moving average of the weights over about this many epochs; 0 keeps the last weights."""

    def continuing(self, epochs: int) -> Self:
        """For weights that are trained already. A fresh optimiser's first steps are large, and would undo them."""
        return self.model_copy(update={"epochs": epochs, "learning_rate": self.learning_rate / 2})
