"""The four losses of joint training: clicks, reconstruction, commitment and alignment."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recsys_assets.content.autoencoder import Encoded
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.ranking.pcr_ca.alignment import item_alignment, user_alignment
from recsys_assets.ranking.pcr_ca.attention import Vectors
from recsys_assets.ranking.pcr_ca.examples import Examples
from recsys_assets.ranking.pcr_ca.ranker import Ranker, look_up
from recsys_assets.training.layers import id_vectors, long, padded

_BIAS_SPEED = 10  # so that it gets there before the vectors do
_ROUND_HISTORY = 8  # so that products come in few shapes, each compiled once
_PASSES_BEFORE_REFRESH = 8  # of the catalogue's size in items encoded


class JointLosses:
    """Each distinct item of a batch is looked up once. Only a sample of them goes through the codebook, and only
    every few steps, or it would take most of the time; the rest keep the vectors that they last had."""

    def __init__(self, ranker: Ranker, rng: np.random.Generator) -> None:
        self.ranker, self.rng = ranker, rng
        self.network, self.settings = ranker.network, ranker.network.settings
        self.has_text = np.asarray(ranker.text.any(axis=1))
        self.encoded = self.steps = 0

    def __call__(self, examples: Examples) -> dict[str, Tensor]:
        ranker, settings, groups = self.ranker, self.settings, examples.groups
        attended, times = groups.recent(settings.history, _ROUND_HISTORY)
        items, places = np.unique(np.hstack([attended, groups.items]), return_inverse=True)
        in_history, in_candidates = np.hsplit(places, [attended.shape[1]])
        model_rows = take_known(ranker.model_rows, items, UNKNOWN)
        ids = id_vectors(self.network.ids, model_rows)
        semantic, encoded = self._semantic(items)
        table = Vectors(ids * torch.as_tensor(self.rng.random(len(items)) >= settings.id_dropout)[:, None], semantic)
        history, candidates = look_up(table, in_history), look_up(table, in_candidates)
        # At serving time, an item that nobody had engaged with by the last refresh has no ID vector.
        known = take_known(ranker.log.first_engaged, groups.items) < groups.refreshes[:, None]
        candidates = candidates._replace(ids=candidates.ids * torch.as_tensor(known)[..., None])

        present = torch.as_tensor(attended != UNKNOWN)
        by_features, by_vectors = ranker.forward(groups, examples.features, history, candidates, present)
        labels, weights = (torch.as_tensor(part.astype(np.float32)) for part in (examples.labels, examples.real))
        click = partial(functional.binary_cross_entropy_with_logits, weight=weights / weights.sum(), reduction="sum")
        losses = {}
        if settings.features:
            losses["click_by_features"] = click(by_features, labels)
            by_vectors = by_vectors + by_features.detach()
        if settings.features and ranker.model.on_impressions:
            by_vectors = (
                by_vectors + _BIAS_SPEED * id_vectors(self.network.item_bias, model_rows[in_candidates])[..., 0]
            )
        losses["click"] = click(by_vectors, labels)
        if encoded:
            losses["reconstruction"] = settings.reconstruction_weight * encoded.reconstruction
            losses["commitment"] = settings.commitment_weight * encoded.commitment
        if encoded and settings.alignment_weight:
            usable = (model_rows != UNKNOWN) & take_known(self.has_text, items)
            aligned = Vectors(ids, self.network.to_ids(padded(semantic))[: len(items)])
            near = -np.diff(times) <= settings.alignment_hours * 3600
            losses["alignment"] = settings.alignment_weight * (
                item_alignment(aligned, usable, in_history, near, settings.temperature, self.rng)
                + user_alignment(aligned, usable, in_history, groups.users, settings.temperature)
            )
        return losses

    def _semantic(self, items: np.ndarray) -> tuple[Tensor, Encoded | None]:
        ranker, self.steps = self.ranker, self.steps + 1
        if not self.settings.content or (self.steps - 1) % self.settings.joint_every:
            return ranker.table.semantic.index_select(0, long(items + 1)), None
        chosen = self.rng.permutation(np.flatnonzero(items != UNKNOWN))[: self.settings.joint_items or None]
        encoded = self.network.autoencoder(ranker.text_on_device.index_select(0, long(items[chosen])))
        self.encoded += len(chosen)
        if self.encoded > _PASSES_BEFORE_REFRESH * len(ranker.text):
            ranker.forget_vectors()
            self.encoded = 0
        kept = ranker.table.semantic
        kept[long(items[chosen] + 1)] = encoded.semantic.detach()
        return kept.index_select(0, long(items + 1)).index_copy_(0, long(chosen), encoded.semantic), encoded
