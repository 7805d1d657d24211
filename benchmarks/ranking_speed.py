"""PCR-CA beside torch-rechub's ID-only DIN, on a simulated store of 80,000 items with 50 history items.

    pip install torch-rechub
    python benchmarks/ranking_speed.py

Both start from the same warehouse file, and share the code that turns it into rows with histories.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from simulated import read_warehouse, write_simulated
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.basic.layers import MLP
from torch_rechub.models.ranking import DIN

from recsys_assets.content.codebook import pretrain
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import Dataset, whole
from recsys_assets.ranking.features.groups import Groups
from recsys_assets.ranking.features.rows import Reference
from recsys_assets.ranking.pcr_ca.examples import Describe, Examples, Shown, in_batches
from recsys_assets.ranking.pcr_ca.losses import JointLosses
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.ranking.pcr_ca.network import PcrCa
from recsys_assets.ranking.pcr_ca.ranker import Ranker
from recsys_assets.settings.models import RankingSettings
from recsys_assets.settings.root import Settings
from recsys_assets.settings.simulation import SimulationSettings
from recsys_assets.training.loop import seeded, train

STORE = SimulationSettings(apps=80_000, users=1000, days=28, impressions=2_000_000)
HISTORY, CANDIDATES, USERS = 50, 100, 1200
USERS_AT_ONCE = 10, 60  # each model is timed at whichever suits it


def din(items: int) -> DIN:
    """With ReLU, which is faster than its default Dice."""
    target, user = SparseFeature("item", items + 1, 16), SparseFeature("user", STORE.users, 16)
    history = SequenceFeature("history", items + 1, 16, pooling="concat", shared_with="item")
    network = DIN([user], [history], [target], {"dims": [96, 48, 24]}, {"dims": [32], "activation": "relu"})
    network.mlp = MLP(network.all_dims, dims=[96, 48, 24], activation="relu")
    return network


def flat(groups: Groups, real: np.ndarray) -> dict[str, torch.Tensor]:
    rows = np.nonzero(real)[0]
    columns = {
        "user": groups.users[rows],
        "item": groups.items[real] + 1,
        "history": groups.recent(HISTORY)[0][rows] + 1,
    }
    return {name: torch.from_numpy(values.astype(np.int64)) for name, values in columns.items()}


def epoch(dataset: Dataset, describe: Describe, settings: RankingSettings) -> Callable[[], Iterator[Examples]]:
    source = Shown(dataset, None, settings, rng := seeded(0))
    return lambda: in_batches(source.pools(), describe, source.groups_in_a_step, HISTORY, rng)


def candidate_groups(log: Log, size: int) -> Iterator[Groups]:
    rng, users = seeded(0), np.flatnonzero(log.histories.lengths >= HISTORY)
    for _ in range(USERS // size):
        items = rng.integers(len(log.items), size=(size, CANDIDATES), dtype=np.int32)
        yield Groups.of_requests(log, log.requests(rng.choice(users, size)), items)


def report(name: str, dataset: Dataset, started: float, score: Callable) -> None:
    rows = len(dataset.log.impressions) / (time.perf_counter() - started)
    rates = []
    for size in USERS_AT_ONCE:
        batches = list(candidate_groups(dataset.log, size))
        with torch.no_grad():
            score(batches[0])
            started = time.perf_counter()
            rates.append(sum(len(score(groups).ravel()) for groups in batches) / (time.perf_counter() - started))
    print(f"{name}: {rows:,.0f} training rows/s, {max(rates):,.0f} candidates/s", flush=True)


def time_din(warehouse: Path, settings: RankingSettings) -> None:
    started, dataset = time.perf_counter(), whole(read_warehouse(warehouse))
    network = din(len(dataset.log.items))

    def losses(examples: Examples) -> dict[str, torch.Tensor]:
        labels = torch.from_numpy(examples.labels[examples.real]).float()
        probabilities = network(flat(examples.groups, examples.real))
        return {"click": torch.nn.functional.binary_cross_entropy(probabilities, labels)}

    train(network, settings, name="ranking", batches=epoch(dataset, lambda _: None, settings), losses=losses)
    name = f"DIN, IDs only, batches of {settings.batch_size}"
    report(name, dataset, started, lambda groups: network(flat(groups, groups.items >= 0)))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        warehouse = Path(folder) / "warehouse.duckdb"
        texts = write_simulated(STORE, warehouse)
        print(f"SIMULATED, {torch.get_num_threads()} threads")
        variants = {
            "PCR-CA, default": Settings(ranking={"epochs": 1}),
            "PCR-CA, no features": Settings(ranking={"epochs": 1, "features": False}),
        }
        codebook = pretrain(texts, Settings(codebook={"epochs": 1}).codebook, 0)
        for name, settings in variants.items():
            started, rng, dataset = time.perf_counter(), seeded(0), whole(read_warehouse(warehouse))
            log, text, ranking = dataset.log, texts.on(dataset.log.items), settings.ranking
            model = PcrCaModel(
                ranking, codebook.settings, codebook.text_width, log.items, Reference.of(log, text), 0, True
            )
            ranker = Ranker(model, PcrCa(len(log.items), codebook.network(), ranking), log, text)
            batches = epoch(dataset, ranker.describe, ranking)
            train(ranker.network, ranking, name="ranking", batches=batches, losses=JointLosses(ranker, rng))
            report(name, dataset, started, ranker.of_groups)

        for size in (ranking.batch_size // 2, ranking.batch_size):
            time_din(warehouse, ranking.model_copy(update={"batch_size": size}))


if __name__ == "__main__":
    main()
