"""PCR-CA at work: a network over the items and counters of one log."""

from functools import cached_property

import numpy as np
import torch
from torch.nn import functional

from recsys_assets import progress
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.ranking.attention import Vectors
from recsys_assets.ranking.features import Features
from recsys_assets.ranking.groups import GROUP_SIZE, Groups, Rows
from recsys_assets.ranking.model import PcrCaModel
from recsys_assets.ranking.network import PcrCa, Prediction
from recsys_assets.training.layers import id_vectors, long

_ROWS_AT_ONCE = 2048
_ITEMS_AT_ONCE = 16_384


class Ranker:
    """The log may be newer than the network: items it adds are scored by their text."""

    def __init__(self, model: PcrCaModel, network: PcrCa, log: Log, text: np.ndarray) -> None:
        self.model, self.network, self.log, self.text = model, network, log, text
        self.model_rows = model.items.rows(log.items)

    @cached_property
    def features(self) -> Features:
        return Features(self.log, self.model.reference, self.text * self.model.settings.text_features)

    @cached_property
    @torch.no_grad()
    def table(self) -> Vectors:
        """Every item's vectors, after a row of zeros for `UNKNOWN`."""
        ids = id_vectors(self.network.ids, self.model_rows)
        chunks = torch.as_tensor(self.text).split(_ITEMS_AT_ONCE)
        content = self.network.settings.content
        semantic = torch.cat([self.network.autoencoder.semantic(chunk) for chunk in chunks]) if content else ids[:, :0]
        return Vectors(functional.pad(ids, (0, 0, 1, 0)), functional.pad(semantic, (0, 0, 1, 0)))

    def forget_vectors(self) -> None:
        """Call it when the network has been trained further."""
        vars(self).pop("table", None)

    def attended(self, groups: Groups) -> np.ndarray:
        """The part of the histories that attention reads."""
        return groups.history[:, : self.model.settings.history]

    def forward(self, groups: Groups, history: Vectors, candidates: Vectors) -> Prediction:
        network, extras = self.network, None
        if network.settings.features:
            user = network.tokens(take_known(self.log.user_tokens, groups.users))
            parts = [
                torch.as_tensor(self.features.of(groups)),
                network.tokens(take_known(self.log.catalogue.tokens, groups.items)),
                network.tokens(groups.tokens),
                user[:, None].expand(-1, groups.items.shape[1], -1),
            ]
            extras = torch.cat(parts, dim=2)
        return network(history, candidates, self._present(groups), extras)

    @torch.no_grad()
    def parts(self, groups: Groups) -> np.ndarray:
        """[groups, candidates, 2]: the logits' parts before calibration."""
        return torch.stack(self.forward(groups, *self._vectors(groups)), dim=2).numpy(force=True)

    def of_groups(self, groups: Groups) -> np.ndarray:
        """[groups, candidates] logits."""
        return self.model.calibration.logits(self.parts(groups))

    @torch.no_grad()
    def attention(self, groups: Groups) -> np.ndarray:
        """[groups, candidates, history]"""
        return self.network.attention(*self._vectors(groups), self._present(groups)).numpy(force=True)

    def logits(self, rows: Rows) -> np.ndarray:
        logits = np.empty(len(rows.items), np.float32)
        order, step = np.argsort(rows.lengths, kind="stable"), _ROWS_AT_ONCE // GROUP_SIZE
        for start in progress.track(range(0, len(order), step), "scoring"):
            groups, places = rows.take(order[start : start + step])
            logits[places[places != UNKNOWN]] = self.of_groups(groups)[places != UNKNOWN]
        return logits

    def _vectors(self, groups: Groups) -> tuple[Vectors, Vectors]:
        return look_up(self.table, self.attended(groups) + 1), look_up(self.table, groups.items + 1)

    def _present(self, groups: Groups) -> torch.Tensor:
        return torch.as_tensor(self.attended(groups) != UNKNOWN)


def look_up(table: Vectors, rows: np.ndarray) -> Vectors:
    ids, semantic = (part.index_select(0, long(rows.ravel())).unflatten(0, rows.shape) for part in table)
    return Vectors(ids, semantic)
