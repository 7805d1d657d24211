"""The parts of `scale.py` that run in a process of their own. Each imports only what it measures."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from peaks import Steps
from simulated import TEXT_WIDTH, settings_with, write_files

from recsys_assets import storage
from recsys_assets.dataset.splits import Dataset
from recsys_assets.home import Home
from recsys_assets.settings.simulation import SimulationSettings

QUESTIONS = 100_000
REQUESTS = 200


@dataclass(frozen=True)
class Place:
    """One size's inputs and home."""

    folder: Path
    store: SimulationSettings
    assignments: list[str]

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def encoder(self) -> Path:
        return self.folder / "encoder"

    def file(self, kind: str) -> Path:
        return self.folder / f"{kind}.parquet"

    def user_ids(self) -> list[str]:
        """Some users who have a history."""
        log = Home(self.home).load(Dataset, "dataset").log
        return log.users.names(np.random.default_rng(0).choice(np.flatnonzero(log.histories.lengths), REQUESTS))


def write_inputs(place: Place) -> Steps:
    steps = Steps()
    with steps.timing(f"simulating {place.store.impressions:,} impressions"):
        storage.remove(place.folder)
        for kind, path in write_files(place.store, place.folder).items():
            path.replace(place.file(kind))
        _write_encoder(pq.read_table(place.file("items"))["description"].to_pylist(), place.encoder)
        rows = next(pq.ParquetFile(place.file("events")).iter_batches(QUESTIONS))
        pq.write_table(pa.table(rows).drop_columns(["event", "request_id"]), place.file("questions"))
    return steps


def _write_encoder(texts: list[str], folder: Path) -> None:
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel(unk_token="[UNK]"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.train_from_iterator(texts, trainers.WordLevelTrainer(special_tokens=["[PAD]", "[UNK]"]))
    PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]", unk_token="[UNK]").save_pretrained(folder)
    torch.manual_seed(0)
    shape = BertConfig(vocab_size=words.get_vocab_size(), hidden_size=TEXT_WIDTH, num_hidden_layers=0)
    BertModel(shape).save_pretrained(folder)


def in_python(place: Place) -> Steps:
    def load() -> Callable[[str], object]:
        from recsys_assets import Recommender

        return Recommender.load(place.home).recommend

    return _requests("Python", load, place.user_ids())


def through_mlflow(place: Place) -> Steps:
    def load() -> Callable[[str], object]:
        import mlflow.pyfunc
        import pandas as pd

        from recsys_assets.registry.models import RECOMMENDER, Registry

        home = Home(place.home)
        version = Registry(home).client.get_model_version(RECOMMENDER, home.require("champion").version)
        model = mlflow.pyfunc.load_model(version.source)
        return lambda user_id: model.predict(pd.DataFrame({"user_id": [user_id]}))

    return _requests("MLflow pyfunc", load, place.user_ids())


def _requests(name: str, load: Callable[[], Callable[[str], object]], user_ids: list[str]) -> Steps:
    steps, seconds = Steps(), []
    with steps.timing(f"{name}: import, load and first list"):
        recommend = load()
        recommend(user_ids[0])
    with steps.timing(f"{name}: {len(user_ids)} lists, one at a time") as notes:
        for user_id in user_ids:
            start = time.perf_counter()
            recommend(user_id)
            seconds.append(time.perf_counter() - start)
        notes.append(f"p50 {1000 * np.median(seconds):.1f} ms")
    return steps


def bare_read(place: Place) -> Steps:
    steps, database = Steps(), place.folder / "bare.duckdb"
    limit = {"memory_limit": f"{settings_with(place.assignments).memory_gb} GB"}
    with steps.timing("peer of events: DuckDB's bare read into a table"), duckdb.connect(database, config=limit) as db:
        db.execute("create or replace table events as from read_parquet(?)", [str(place.file("events"))])
    database.unlink()
    return steps


def als(place: Place) -> Steps:
    """With its defaults, but as wide as the towers, and with BLAS on one thread as it asks."""
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy import sparse
    from threadpoolctl import threadpool_limits

    steps, settings, log = Steps(), settings_with(place.assignments), Home(place.home).load(Dataset, "dataset").log
    engaged = sparse.csr_matrix(log.histories.matrix(len(log.items)))
    with threadpool_limits(1, "blas"):
        with steps.timing("peer of uic_model: implicit's ALS fit"):
            model = AlternatingLeastSquares(factors=settings.retrieval.width, random_state=0)
            model.fit(engaged, show_progress=False)
        with steps.timing("peer of recommendations: implicit's lists for all, one stage"):
            model.recommend(np.arange(len(log.users)), engaged, settings.list_length)
    return steps
