"""Initialising the auto-encoder, and reinitialising dead codes."""

import warnings

import torch
from torch import Tensor

from recsys_assets.content.aspects import independent_aspects
from recsys_assets.content.autoencoder import AutoEncoder

_LEAST_DEVIATION = 1e-3  # texts that are all the same have none to divide by
_RANDOM_WEIGHT = 0.1  # of a projection's random start that stays, to fill the rows that no aspect does


@torch.no_grad()
def seed_network(network: AutoEncoder, texts: Tensor, seed: int) -> None:
    """Fit the standardisation, point each projection at an aspect of its own, and place the codes by k-means."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    network.centre.copy_(texts.mean(0))
    network.spread.copy_((texts - network.centre).square().mean().sqrt().clamp(min=_LEAST_DEVIATION))
    if network.projection is not None:
        latents = network.width // network.latent_dimension
        aspects = independent_aspects(
            network.standardise(texts).numpy(force=True), latents, network.latent_dimension, seed
        )
        network.projection.weight.mul_(_RANDOM_WEIGHT).add_(torch.as_tensor(aspects), alpha=network.width**0.5)
    for number, book in enumerate(network.quantizer.books):  # in order: a residual book sees what the last one left
        means = KMeans(min(len(book), len(texts)), n_init=1, max_iter=20, random_state=(seed + number) % 2**32)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct texts than codes
            centres = torch.as_tensor(
                means.fit(network.quantize(texts).inputs[:, number].numpy(force=True)).cluster_centers_
            )
        _place(network, number, torch.arange(len(centres)), centres)


@torch.no_grad()
def revive_codes(network: AutoEncoder, texts: Tensor) -> None:
    """Move each code that none of `texts` uses onto one of them, the likelier the worse it is matched."""
    quantized = network.quantize(texts)
    errors = (quantized.inputs - quantized.outputs).square().sum(2) + 1e-12  # [items, books]
    for number, book in enumerate(network.quantizer.books):
        uses = quantized.codes[:, number].flatten().bincount(minlength=len(book))
        dead = torch.where(uses == 0)[0][: len(texts)]
        if len(dead):
            _place(network, number, dead, quantized.inputs[errors[:, number].multinomial(len(dead)), number])


def _place(network: AutoEncoder, book: int, codes: Tensor, latents: Tensor) -> None:
    """K codes are summed, so each holds a Kth of a latent."""
    network.quantizer.books[book, codes] = latents / network.quantizer.top_k
