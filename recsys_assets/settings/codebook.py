"""The parallel codebook auto-encoder."""

from typing import Literal, Self

from pydantic import Field, model_validator

from recsys_assets.settings.section import Schedule


class CodebookSettings(Schedule):
    """The parallel codebook auto-encoder (PC-AE) and its pre-training."""

    quantizer: Literal["parallel", "residual", "none"] = "parallel"
    """`parallel` codebooks each quantize the text, and `residual` ones each quantize what the earlier ones left.
    `none` keeps the encoder's output as it is."""
    books: int = Field(4, ge=1)
    """Codebooks."""
    codes: int = Field(32, ge=2)
    """Codes in each book."""
    code_width: int = Field(16, ge=2)
    """A code's dimension. The semantic vector's is `books` times this."""
    top_k: int = Field(2, ge=1)
    """How many of a book's nearest codes an item takes; they are summed."""
    shared_latent: bool = False
    """Parallel books all quantize one latent, as in the paper, instead of a projection of their own."""
    hidden_width: int = Field(128, ge=1)
    """The size of the encoder's and the decoder's hidden layer."""
    beta: float = Field(0.25, ge=0)
    """The weight of the loss that moves codes towards latents, relative to the one that moves latents towards codes."""
    commitment_weight: float = Field(0.25, ge=0)
    """The commitment loss's weight beside reconstruction, in pre-training."""
    epochs: int = Field(30, ge=1)
    """Passes of pre-training. Dead codes are revived before each."""
    patience: int = Field(2, ge=1)
    """No effect here: pre-training holds nothing out, so every pass runs."""
    least_gain: float = Field(0.0, ge=0)
    """No effect here either."""
    items_per_epoch: int = Field(8192, ge=2)
    """A larger catalogue is sampled afresh for each pass."""
    batch_size: int = Field(256, ge=2)
    """The most items in one step."""
    learning_rate: float = Field(0.003, gt=0)
    """AdamW's step size."""

    @model_validator(mode="after")
    def _leaves_a_choice(self) -> Self:
        if self.top_k >= self.codes:
            raise ValueError("top_k must be less than codes, or every item would get the same codes")
        return self
