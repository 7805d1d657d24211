"""PCR-CA at work: a network over the items and counters of one log."""

from functools import cached_property

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from recsys_assets import progress
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.pieces import even_parts, side_by_side
from recsys_assets.ranking.features.groups import Groups, Rows
from recsys_assets.ranking.features.rows import Features
from recsys_assets.ranking.pcr_ca.attention import Vectors
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.ranking.pcr_ca.network import PcrCa, Prediction
from recsys_assets.training.layers import id_vectors, long

_GROUPS_AT_ONCE, _GROUPS_DESCRIBED_AT_ONCE = 128, 2048
_ITEMS_AT_ONCE = 16_384
_PAIRS_AT_ONCE = 300_000  # of a candidate and a history item; more would fall out of the CPU's cache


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
        length = int(np.clip(groups.lengths.max(initial=0), 8, self.model.settings.history))
        step, parts = max(1, _PAIRS_AT_ONCE // (length * groups.items.shape[1])), []
        for start in range(0, len(groups), step):
            rows = slice(start, start + step)
            some = groups.take(rows)
            vectors = self._vectors(some, some.recent(self.model.settings.history)[0])
            parts.append(torch.stack(self.forward(some, None if features is None else features[rows], *vectors), dim=2))
        return torch.cat(parts).numpy(force=True)

    def of_groups(self, groups: Groups) -> np.ndarray:
        """[groups, candidates] logits."""
        return self.model.calibration.logits(self.parts(groups, self.describe(groups)))

    def of_requests(self, requests: Requests, items: np.ndarray) -> np.ndarray:
        """Logits for any number of requests, with [requests, candidates] items."""
        logits = np.empty(items.shape, np.float32)
        for rows in requests.batches(_GROUPS_AT_ONCE):
            logits[rows] = self.of_groups(Groups.of_requests(self.log, requests.take(rows), items[rows]))
        return logits

    def score(self, users: np.ndarray, items: np.ndarray, times: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Each row by itself: a click probability if the network saw impressions, and else a logit."""
        order = np.lexsort((times, users))
        logits = np.empty(len(users))
        logits[order] = self.logits(Rows(self.log, users[order], items[order], times[order], tokens[order]))
        return expit(logits) if self.model.on_impressions else logits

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
