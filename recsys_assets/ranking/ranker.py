"""PCR-CA at work: a network over the items and counters of one log."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recsys_assets import progress
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.pieces import even_parts, side_by_side
from recsys_assets.ranking.attention import Vectors
from recsys_assets.ranking.features import Features
from recsys_assets.ranking.groups import Groups, Rows
from recsys_assets.ranking.model import PcrCaModel
from recsys_assets.ranking.network import PcrCa, Prediction
from recsys_assets.training.layers import id_vectors, long

_GROUPS_AT_ONCE, _GROUPS_DESCRIBED_AT_ONCE = 128, 2048
_ITEMS_AT_ONCE = 16_384


class Ranker:
    """The log may be newer than the network: items it adds are scored by their text."""

    def __init__(self, model: PcrCaModel, network: PcrCa, log: Log, text: np.ndarray) -> None:
        self.model, self.network, self.log, self.text = model, network, log, text
        self.model_rows = model.items.rows(log.items)

    @cached_property
    def features(self) -> Features:
        return Features(self.log, self.model.reference, self.text if self.model.settings.text_features else None)

    @cached_property
    def text_on_device(self) -> Tensor:
        return torch.as_tensor(self.text)

    @cached_property
    @torch.no_grad()
    def table(self) -> Vectors:
        """Every item's vectors, after a row of zeros for `UNKNOWN`."""
        ids = id_vectors(self.network.ids, self.model_rows)
        chunks = self.text_on_device.split(_ITEMS_AT_ONCE)
        content = self.network.settings.content
        semantic = torch.cat([self.network.autoencoder.semantic(chunk) for chunk in chunks]) if content else ids[:, :0]
        return Vectors(functional.pad(ids, (0, 0, 1, 0)), functional.pad(semantic, (0, 0, 1, 0)))

    def forget_vectors(self) -> None:
        """Call it when the network has been trained further."""
        vars(self).pop("table", None)

    def describe(self, groups: Groups) -> Tensor | None:
        return torch.as_tensor(self.features.of(groups)) if self.network.settings.features else None

    def forward(
        self, groups: Groups, features: Tensor | None, history: Vectors, candidates: Vectors, present: Tensor
    ) -> Prediction:
        network, extras = self.network, None
        if features is not None:
            user = network.tokens(take_known(self.log.user_tokens, groups.users))
            parts = [
                features,
                network.tokens(take_known(self.log.catalogue.tokens, groups.items)),
                network.tokens(groups.tokens),
                user[:, None].expand(-1, groups.items.shape[1], -1),
            ]
            extras = torch.cat(parts, dim=2)
        return network(history, candidates, present, extras)

    @torch.no_grad()
    def parts(self, groups: Groups, features: Tensor | None) -> np.ndarray:
        """[groups, candidates, 2]: the logits' parts before calibration."""
        vectors = self._vectors(groups, groups.recent(self.model.settings.history)[0])
        return torch.stack(self.forward(groups, features, *vectors), dim=2).numpy(force=True)

    def of_groups(self, groups: Groups) -> np.ndarray:
        """[groups, candidates] logits."""
        return self.model.calibration.logits(self.parts(groups, self.describe(groups)))

    @torch.no_grad()
    def most_attended(self, groups: Groups) -> np.ndarray:
        """For each candidate, the history item with its highest attention weight."""
        history = groups.recent(self.model.settings.history)[0]
        places = self.network.attention(*self._vectors(groups, history)).argmax(dim=2).numpy(force=True)
        return np.take_along_axis(history, places, axis=1)

    def logits(self, rows: Rows) -> np.ndarray:
        logits = np.empty(len(rows.items), np.float32)

        def fill(pool: np.ndarray) -> None:
            groups, places = rows.take(pool)
            features, order = self.describe(groups), np.argsort(groups.lengths, kind="stable")
            for batch in even_parts(order, _GROUPS_AT_ONCE):
                parts = self.parts(groups.take(batch), None if features is None else features[long(batch)])
                real = places[batch] != UNKNOWN
                logits[places[batch][real]] = self.model.calibration.logits(parts)[real]

        pools = even_parts(np.arange(len(rows)), _GROUPS_DESCRIBED_AT_ONCE)
        list(progress.track(side_by_side(fill, pools), "scoring", len(pools)))
        return logits

    def _vectors(self, groups: Groups, history: np.ndarray) -> tuple[Vectors, Vectors, Tensor]:
        return (
            look_up(self.table, history + 1),
            look_up(self.table, groups.items + 1),
            torch.as_tensor(history != UNKNOWN),
        )


def look_up(table: Vectors, rows: np.ndarray) -> Vectors:
    ids, semantic = (part.index_select(0, long(rows.ravel())).unflatten(0, rows.shape) for part in table)
    return Vectors(ids, semantic)
