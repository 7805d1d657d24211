"""Both trainers on a device, beside a plain DIN and a plain SASRec, on a simulated log of 80,000 items.

    PYTHONPATH=. python benchmarks/gpu.py [--device cuda] [--impressions 10000000] [--batch-size 32768]

It needs torch, numpy, numba and pyarrow, and the library's small imports: scipy, pydantic, safetensors and tqdm.
The peers are written here in plain torch, and go through the same loop in the same precision.
"""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets import metrics
from recsys_assets.content.autoencoder import AutoEncoder
from recsys_assets.content.basis import TextBasis
from recsys_assets.dataset.events import Events
from recsys_assets.dataset.log import DAY, NO_TIME, Catalogue, Impressions, Log
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.splits import whole
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.ranking.features.rows import Reference
from recsys_assets.ranking.pcr_ca.examples import Examples, Shown, in_batches
from recsys_assets.ranking.pcr_ca.losses import JointLosses
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.ranking.pcr_ca.network import PcrCa
from recsys_assets.ranking.pcr_ca.ranker import Ranker
from recsys_assets.retrieval.uic.next_items import NextItems
from recsys_assets.retrieval.uic.protocol import Sizes
from recsys_assets.retrieval.uic.space import Space, counts_at
from recsys_assets.retrieval.uic.towers import HistoryTowers
from recsys_assets.settings.codebook import CodebookSettings
from recsys_assets.settings.models import RankingSettings, RetrievalSettings
from recsys_assets.settings.section import Schedule
from recsys_assets.training.device import computing_on, device_of
from recsys_assets.training.layers import long
from recsys_assets.training.loop import seeded, shuffled_batches, train
from recsys_assets.training.weights import weights_of

ITEMS, TOPICS, TEXT_WIDTH, HISTORY, SHOWN_EACH = 80_000, 64, 384, 50, 1600


def planted(impressions: int) -> tuple[Log, np.ndarray]:
    """Each user clicks far more in one topic. An item's topic is its row modulo `TOPICS`, and shows in its text."""
    rng, users = seeded(0), impressions // SHOWN_EACH
    items = (ITEMS * rng.random((users, SHOWN_EACH)) ** 3).astype(np.int32)
    favourite = rng.integers(TOPICS, size=(users, 1))
    items = np.where(rng.random(items.shape) < 0.2, items - items % TOPICS + favourite, items)
    clicked = (rng.random(items.shape) < np.where(items % TOPICS == favourite, 0.2, 0.02)).ravel()
    times = np.tile(np.arange(SHOWN_EACH) // 64 * DAY, users)
    shown = Sequences.of_lengths(np.full(users, SHOWN_EACH), items.ravel(), times)
    item_ids, user_ids = (Vocabulary.of(map(str, range(count))) for count in (ITEMS, users))
    topics, blank = np.arange(ITEMS) % TOPICS, pa.nulls(ITEMS)
    catalogue = Catalogue(
        item_ids,
        blank,
        blank,
        np.full(ITEMS, NO_TIME),
        np.ones(ITEMS, bool),
        np.ones(ITEMS, bool),
        np.zeros(ITEMS, np.int64),
        (1 + topics[:, None]).astype(np.int16),
    )
    rows = Impressions(shown, clicked, np.zeros(len(times), np.uint32), np.zeros((len(times), 0), np.int16))
    events, anonymous = Events.plain(shown.where(clicked)), Events.plain(Sequences.empty(1))
    log = Log(catalogue, user_ids, np.zeros((users, 0), np.int16), events, anonymous, rows, times[-1] + DAY, True)
    text = rng.standard_normal((TOPICS, TEXT_WIDTH), np.float32)[topics]
    text += rng.standard_normal(text.shape, np.float32)
    return log, text / np.linalg.norm(text, axis=1, keepdims=True)


def epoch_seconds(network: nn.Module, schedule: Schedule, batches: Callable[[], Iterable], losses: Callable) -> float:
    """The second epoch's, since the first compiles kernels. The loop waits for the device at the end of each."""
    first, second = train(
        network, schedule.model_copy(update={"epochs": 2}), name="benchmark", batches=batches, losses=losses
    )
    return second["seconds"] - first["seconds"]


class Din(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ids = nn.Embedding(ITEMS + 1, 16, padding_idx=0)
        self.attend = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1))
        self.predict = nn.Sequential(nn.Linear(32, 96), nn.ReLU(), nn.Linear(96, 48), nn.ReLU(), nn.Linear(48, 1))

    def forward(self, examples: Examples) -> dict[str, Tensor]:
        groups, real = examples.groups, examples.real
        history = self.ids(long(groups.recent(HISTORY)[0] + 1)[long(np.nonzero(real)[0])])
        item = self.ids(long(groups.items[real] + 1))
        beside = item[:, None].expand_as(history)
        weights = self.attend(torch.cat([beside, history, beside - history, beside * history], dim=2))
        logits = self.predict(torch.cat([item, (weights * history).sum(dim=1)], dim=1))[:, 0]
        return {"click": functional.binary_cross_entropy_with_logits(logits, long(examples.labels[real]).float())}


class SasRec(nn.Module):
    """64 wide, two blocks, and a softmax over as many sampled items as the towers draw."""

    def __init__(self, log: Log, negatives: int) -> None:
        super().__init__()
        self.ids, self.places = nn.Embedding(ITEMS + 1, 64, padding_idx=0), nn.Parameter(torch.zeros(100, 64))
        self.blocks = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 2, 256, batch_first=True), 2)
        self.negatives, self.rows = negatives, long(log.requests(np.arange(len(log.users))).recent(101)[0][:, ::-1] + 1)

    def forward(self, users: np.ndarray) -> dict[str, Tensor]:
        given, wanted = self.rows[long(users), :-1], self.rows[long(users), 1:]
        mask = nn.Transformer.generate_square_subsequent_mask(given.shape[1])
        states = self.blocks(self.ids(given) + self.places[: given.shape[1]], mask, is_causal=True)
        own = (states * self.ids(wanted)).sum(dim=2, keepdim=True)
        logits = torch.cat([own, states @ self.ids(torch.randint(ITEMS, [self.negatives]) + 1).T], dim=2)
        return {"items": -(logits.log_softmax(dim=2)[..., 0] * (given > 0)).mean()}


def rankers(log: Log, text: np.ndarray, settings: RankingSettings, device: str) -> None:
    rng, codebook = seeded(0), CodebookSettings()
    model = PcrCaModel(settings, codebook, TEXT_WIDTH, log.items, Reference.of(log, text), 0, True)
    source = Shown(whole(log), None, settings, rng)
    checked = source.checked[0].take(np.arange(min(256, len(source.checked[0].groups))))

    def batches(describe: Callable) -> Callable[[], Iterable[Examples]]:
        return lambda: in_batches(source.pools(), describe, source.groups_in_a_step, HISTORY, rng)

    with computing_on(device):
        ranker = Ranker(model, PcrCa(ITEMS, AutoEncoder(TEXT_WIDTH, codebook), settings), log, text)
        ours = epoch_seconds(ranker.network, settings, batches(ranker.describe), JointLosses(ranker, rng))
        ranker.forget_vectors()
        there, model = ranker.of_groups(checked.groups), replace(model, weights=weights_of(ranker.network))
        theirs = epoch_seconds(din := Din(), settings, batches(lambda _: None), din)
    here, rows = Ranker(model, model.network(), log, text).of_groups(checked.groups), len(log.impressions)
    print(f"PCR-CA {rows / ours:,.0f} rows/s, DIN {rows / theirs:,.0f} ({theirs / ours:.1f} times)")
    for name, logits in ((device, there), ("cpu", here)):
        print(
            f"  AUC of those weights on {name}: {metrics.auc(checked.labels[checked.real], logits[checked.real]):.4f}"
        )
    print(f"  largest difference in a logit: {np.abs(there - here).max():.2g}")


def retrievers(log: Log, text: np.ndarray, settings: RetrievalSettings, device: str) -> None:
    rng, rows, projected = seeded(0), np.arange(ITEMS), TextBasis.of(text).project(text)
    interests = sparse.eye_array(TOPICS, dtype=np.float32, format="csr")[rows % TOPICS]
    counts = counts_at(log, rows, 1)
    space = Space(
        rows, projected, log.catalogue.tokens, rows % TOPICS, interests, log.popularity, counts, log.user_tokens, rows
    )
    with computing_on(device):
        towers = HistoryTowers(Sizes(len(log.users), ITEMS, TOPICS, projected.shape[1]), settings)
        source = NextItems(towers, space, log, None, 0, rng)
        ours = epoch_seconds(towers, settings, source.batches, source.losses)
        peer = SasRec(log, settings.negatives)
        theirs = epoch_seconds(peer, settings, lambda: shuffled_batches(len(log.users), 128, rng), peer)
    print(f"An epoch of the towers {ours:.1f} s, of SASRec {theirs:.1f} s ({theirs / ours:.1f} times)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--impressions", type=int, default=10_000_000)
    parser.add_argument("--batch-size", type=int, default=32_768, help="the ranker's")
    asked = parser.parse_args()
    print(f"SIMULATED, on {device_of(asked.device)}")
    log, text = planted(asked.impressions)
    rankers(log, text, RankingSettings(batch_size=asked.batch_size), asked.device)
    retrievers(log, text, RetrievalSettings(), asked.device)


if __name__ == "__main__":
    main()
