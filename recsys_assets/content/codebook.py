"""Pre-training the auto-encoder evenly over items, so that popular ones don't claim the codes (PCR-CA, section 4.1)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from recsys_assets.content.autoencoder import AutoEncoder
from recsys_assets.content.codes import Health, health, rows_with_text, sample_texts
from recsys_assets.content.seeding import revive_codes, seed_network
from recsys_assets.content.text import ItemTexts
from recsys_assets.settings.codebook import CodebookSettings
from recsys_assets.storage import Weights
from recsys_assets.training.loop import Curve, seeded, train
from recsys_assets.training.weights import restore, weights_of

_SEEDING_ITEMS = 8192
_LEAST_STEPS = 8  # in an epoch: a small catalogue gets smaller batches, or it would hardly be trained


@dataclass(frozen=True)
class Codebook:
    settings: CodebookSettings
    text_width: int
    weights: Weights
    curve: Curve
    """Empty when no item has text."""
    health: Health

    def network(self) -> AutoEncoder:
        """A copy of its own for each caller, who may train it further."""
        return restore(AutoEncoder(self.text_width, self.settings), self.weights)


def pretrain(texts: ItemTexts, settings: CodebookSettings, seed: int) -> Codebook:
    rng = seeded(seed)
    text_width, rows = texts.vectors.shape[1], rows_with_text(texts)
    network = AutoEncoder(text_width, settings)

    def batches() -> Iterator[Tensor]:
        epoch = sample_texts(texts, rows, settings.items_per_epoch, rng)
        revive_codes(network, epoch[:_SEEDING_ITEMS])
        steps = max(math.ceil(len(epoch) / settings.batch_size), min(_LEAST_STEPS, len(epoch)))
        yield from torch.tensor_split(epoch, steps)

    def losses(batch: Tensor) -> dict[str, Tensor]:
        encoded = network(batch)
        return {"reconstruction": encoded.reconstruction, "commitment": settings.commitment_weight * encoded.commitment}

    curve: Curve = []
    if len(rows):
        seed_network(network, sample_texts(texts, rows, _SEEDING_ITEMS, rng), seed)
        curve = train(network, settings, name="codebook", batches=batches, losses=losses)
    return Codebook(settings, text_width, weights_of(network), curve, health(network, texts))
