"""The four losses of joint training: clicks, reconstruction, commitment and alignment."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.ranking.alignment import info_nce
from recsys_assets.ranking.attention import Vectors
from recsys_assets.ranking.examples import Examples
from recsys_assets.ranking.groups import Groups
from recsys_assets.ranking.ranker import Ranker, look_up
from recsys_assets.training.layers import long

_ALIGNED_PAIRS = 128


def joint_losses(ranker: Ranker, examples: Examples, rng: np.random.Generator) -> dict[str, Tensor]:
    network, groups = ranker.network, examples.groups
    settings = network.settings
    # Each distinct item is encoded once, however often it stands in the batch.
    items, places = np.unique(np.hstack([groups.history, groups.items]), return_inverse=True)
    in_history, in_candidates = np.hsplit(places, [groups.history.shape[1]])
    model_rows = take_known(ranker.model_rows, items, UNKNOWN)
    ids = network.id_vectors(model_rows)
    text = torch.from_numpy(take_known(ranker.text, items))
    encoded = network.autoencoder(text) if settings.content else None
    kept = torch.from_numpy(rng.random(len(items)) >= settings.id_dropout)
    table = Vectors(ids * kept[:, None], encoded.semantic if encoded else ids[:, :0])
    history, candidates = look_up(table, in_history), look_up(table, in_candidates)
    # At serving time, an item that nobody had engaged with by the last refresh has no ID vector.
    known = ranker.log.by_item.count_before(groups.items, groups.refreshes[:, None]) > 0
    candidates = candidates._replace(ids=candidates.ids * torch.from_numpy(known)[..., None])

    logits = ranker.forward(groups, history, candidates)[0]
    real = torch.from_numpy(examples.real)
    labels = torch.from_numpy(examples.labels.astype(np.float32))
    losses = {"click": functional.binary_cross_entropy_with_logits(logits[real], labels[real])}
    if encoded:
        losses["reconstruction"] = settings.reconstruction_weight * encoded.reconstruction
        losses["commitment"] = settings.commitment_weight * encoded.commitment
    if encoded and settings.alignment_weight:
        usable = (model_rows != UNKNOWN) & text.any(dim=1).numpy()
        aligned = Vectors(ids, network.to_ids(encoded.semantic))
        by_item = _item_alignment(
            aligned, usable, in_history, groups, settings.alignment_hours, settings.temperature, rng
        )
        by_user = _user_alignment(aligned, usable, in_history, groups.users, settings.temperature)
        losses["alignment"] = settings.alignment_weight * (by_item + by_user)
    return losses


def _item_alignment(
    table: Vectors,
    usable: np.ndarray,
    history: np.ndarray,
    groups: Groups,
    hours: float,
    temperature: float,
    rng: np.random.Generator,
) -> Tensor:
    """An item's positives are itself and those engaged with just before or after it."""
    near = usable[history[:, 1:]] & usable[history[:, :-1]] & (-np.diff(groups.history_times) <= hours * 3600)
    pairs = np.stack([history[:, 1:][near], history[:, :-1][near]], axis=1)
    pairs = pairs[rng.choice(len(pairs), min(len(pairs), _ALIGNED_PAIRS), replace=False)]
    others = rng.permutation(np.flatnonzero(usable))[:_ALIGNED_PAIRS]
    chosen = np.union1d(pairs, others)
    first, second = np.searchsorted(chosen, pairs).T
    positive = np.eye(len(chosen), dtype=bool)
    positive[first, second] = positive[second, first] = True
    vectors = look_up(table, chosen)
    return info_nce(vectors.semantic, vectors.ids, torch.from_numpy(positive), temperature)


def _user_alignment(
    table: Vectors, usable: np.ndarray, history: np.ndarray, users: np.ndarray, temperature: float
) -> Tensor:
    """A user is the mean of their history, in each space. A cosine makes the sum as good as the mean."""
    rows = np.flatnonzero(usable[history].any(axis=1))
    weights = torch.from_numpy(usable[history[rows]].astype(np.float32))
    ids, semantic = (
        functional.embedding_bag(long(history[rows]), part, mode="sum", per_sample_weights=weights) for part in table
    )
    return info_nce(semantic, ids, torch.from_numpy(users[rows, None] == users[rows]), temperature)
