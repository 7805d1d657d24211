"""The parallel codebook auto-encoder, PC-AE (PCR-CA, section 3.2)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets.content.quantizers import QUANTIZERS, Quantized, Quantizer
from recsys_assets.settings.codebook import CodebookSettings
from recsys_assets.training.device import full_precision

NO_CODE = -1


class Encoded(NamedTuple):
    """An item with no text has a zero vector, `NO_CODE`s, and no part in the losses."""

    semantic: Tensor  # [items, dimension]
    codes: Tensor  # [items, books, K], nearest first
    reconstruction: Tensor  # the fraction of the texts' variance that is lost
    commitment: Tensor  # summed over books, and divided by the dimension to be on the same scale


class AutoEncoder(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, text_dimension: int, settings: CodebookSettings) -> None:
        super().__init__()
        self.width = settings.books * settings.code_width
        self.beta = settings.beta
        parallel = settings.quantizer == "parallel"
        self.latent_dimension = settings.code_width if parallel else self.width
        shared = parallel and settings.shared_latent
        self.copies = settings.books if shared else 1
        # Text models put all texts in a narrow cone. Standardised, losses mean the same for every model and catalogue.
        self.register_buffer("centre", torch.zeros(text_dimension))
        self.register_buffer("spread", torch.tensor([text_dimension**-0.5]))
        self.encoder = _mlp(text_dimension, settings.hidden_width, self.width // self.copies)
        self.projection = None if shared else nn.Linear(text_dimension, self.width, bias=False)
        self.quantizer: Quantizer = QUANTIZERS[settings.quantizer](settings)
        self.decoder = _mlp(self.width, settings.hidden_width, text_dimension)

    @full_precision()
    def forward(self, text: Tensor) -> Encoded:
        present = text.any(1)
        standard, latent, quantized = self._encode(text)
        semantic = _straight_through(latent, quantized, present)
        inputs, outputs = quantized.inputs, quantized.outputs
        commitment = (inputs - outputs.detach()).square() + self.beta * (outputs - inputs.detach()).square()
        weights = present / present.sum().clamp(min=1)
        return Encoded(
            semantic,
            quantized.codes.masked_fill(~present[:, None, None], NO_CODE),
            reconstruction=(self.decoder(semantic) - standard).square().mean(1) @ weights,
            commitment=commitment.sum((1, 2)) @ weights / self.width,
        )

    def semantic(self, text: Tensor) -> Tensor:
        _, latent, quantized = self._encode(text)
        return _straight_through(latent, quantized, text.any(1))

    @torch.no_grad()
    def quantize(self, text: Tensor) -> Quantized:
        """Each codebook's input and chosen codes, for items that have text."""
        return self._encode(text)[2]

    def standardise(self, text: Tensor) -> Tensor:
        return (text - self.centre) / self.spread

    @full_precision()  # in half precision, training would choose other codes than serving does
    def _encode(self, text: Tensor) -> tuple[Tensor, Tensor, Quantized]:
        standard = self.standardise(text)
        # At unit length, a step on the weights moves the latent as far whatever the text model's dimension.
        unit = standard * text.shape[1] ** -0.5
        latent = self.encoder(unit) if self.projection is None else self.encoder(unit) + self.projection(unit)
        latent = functional.layer_norm(latent.unflatten(1, (-1, self.latent_dimension)), [self.latent_dimension])
        latent = latent.flatten(1).repeat(1, self.copies)
        return standard, latent, self.quantizer(latent)


def _straight_through(latent: Tensor, quantized: Quantized, present: Tensor) -> Tensor:
    """The codes' value with the latent's gradient, since choosing a code has none."""
    return (quantized.vector.detach() + (latent - latent.detach())) * present[:, None]


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
