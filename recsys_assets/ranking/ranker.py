"""PCR-CA at work: a network over the items and counters of one log."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recsys_assets import progress
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.vocabulary import UNKNOWN, Vocabulary, take_known
from recsys_assets.ranking.attention import Vectors
from recsys_assets.ranking.features import Features
from recsys_assets.ranking.groups import GROUP_SIZE, Groups, Rows
from recsys_assets.ranking.network import PcrCa
from recsys_assets.training.layers import long

_ROWS_AT_ONCE = 2048
_ITEMS_AT_ONCE = 16_384


class Ranker:
    """The log may be newer than the network: items it adds are scored by their text."""

    def __init__(self, network: PcrCa, items: Vocabulary, log: Log, text: np.ndarray) -> None:
        self.network, self.log, self.text = network, log, text
        self.model_rows = items.rows(log.items)

    @cached_property
    def features(self) -> Features:
        return Features(self.log)

    @cached_property
    @torch.no_grad()
    def table(self) -> Vectors:
        """Every item's vectors, after a row of zeros for `UNKNOWN`."""
        ids = self.network.id_vectors(self.model_rows)
        chunks = torch.from_numpy(self.text).split(_ITEMS_AT_ONCE)
        content = self.network.settings.content
        semantic = torch.cat([self.network.autoencoder.semantic(chunk) for chunk in chunks]) if content else ids[:, :0]
        return Vectors(functional.pad(ids, (0, 0, 1, 0)), functional.pad(semantic, (0, 0, 1, 0)))

    def forget_vectors(self) -> None:
        """Call it when the network has been trained further."""
        vars(self).pop("table", None)

    def forward(self, groups: Groups, history: Vectors, candidates: Vectors) -> tuple[Tensor, Tensor]:
        network, extras = self.network, []
        if network.settings.features:
            user = network.tokens(take_known(self.log.user_tokens, groups.users))
            extras = [
                torch.from_numpy(self.features.of(groups)),
                network.tokens(take_known(self.log.catalogue.tokens, groups.items)),
                network.tokens(groups.tokens),
                user[:, None].expand(-1, groups.items.shape[1], -1),
            ]
        return network(history, candidates, torch.from_numpy(groups.history != UNKNOWN), extras)

    @torch.no_grad()
    def explain(self, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
        """Logits, and the attention on each history item."""
        history, candidates = (look_up(self.table, items + 1) for items in (groups.history, groups.items))
        logits, weights = self.forward(groups, history, candidates)
        return logits.numpy(), weights.numpy()

    def logits(self, rows: Rows, chosen: np.ndarray | None = None) -> np.ndarray:
        """One for each row; NaN outside the `chosen` groups."""
        logits = np.full(len(rows.items), np.nan, np.float32)
        order = np.arange(len(rows)) if chosen is None else chosen
        order, step = order[np.argsort(rows.lengths[order], kind="stable")], _ROWS_AT_ONCE // GROUP_SIZE
        for start in progress.track(range(0, len(order), step), "scoring"):
            groups, places = rows.take(order[start : start + step], self.network.settings.history)
            logits[places[places != UNKNOWN]] = self.explain(groups)[0][places != UNKNOWN]
        return logits


def look_up(table: Vectors, rows: np.ndarray) -> Vectors:
    ids, semantic = (part.index_select(0, long(rows.ravel())).unflatten(0, rows.shape) for part in table)
    return Vectors(ids, semantic)
