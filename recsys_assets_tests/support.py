"""What many tests share."""

import shutil
import socket
import subprocess
import sys
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from recsys_assets.content.codebook import Codebook
from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.reading import read_log
from recsys_assets.dataset.splits import Dataset
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.recommender.model import Model
from recsys_assets.recommender.training import Backtested
from recsys_assets.retrieval.uic.model import UicModel

TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SMALL_STORE = {"users": 500, "apps": 240, "days": 21, "impressions": 40_000}
QUICK = {
    "text.model": TEXT_MODEL,
    "codebook.epochs": 5,
    "retrieval.epochs": 3,
    "ranking.epochs": 2,
    "split.windows": 2,
}


class Trained:
    """A built home's artifacts, for tests of the library."""

    def __init__(self, home):
        self.texts = home.load(ItemTexts, "item_text_embeddings")
        self.codebook = home.load(Codebook, "pcae_codebook")
        self.backtest = home.load(Dataset, "backtest/dataset")
        self.backtest_uic = home.load(UicModel, "backtest/uic_model")
        self.backtest_pcr_ca = home.load(PcrCaModel, "backtest/pcr_ca_model")
        self.gated = home.load(Backtested, "backtest/final_ranker").model
        self.log = home.load(Dataset, "dataset").log
        self.model = home.load(Model, "final_ranker")
        self.uic = home.load(UicModel, "uic_model")
        self.pcr_ca = home.load(PcrCaModel, "pcr_ca_model")
        self.text = self.texts.on(self.log.items)


def recsys(*arguments, check=True, **options):
    """Run the installed command in a new process."""
    command = [Path(sys.executable).with_name("recsys"), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert not check or result.returncode == 0, result.stderr
    return result


def log_of(events, items=(), label="any", before=None):
    """A `Log` from dicts with `user_id`, `item_id`, `time` (seconds) and, optionally, `event` and `request_id`."""
    text, number = pa.string(), pa.int64()
    event_schema = pa.schema({"user_id": text, "item_id": text, "time": number, "event": text, "request_id": text})
    db = duckdb.connect()
    db.register("given", pa.Table.from_pylist(list(events), event_schema))
    db.register("listed", pa.Table.from_pylist(list(items), pa.schema({"item_id": text, "published": number})))
    db.execute("""
        create table events as
        select user_id, item_id, make_timestamp(time * 1000000) as timestamp, event, request_id,
            event is distinct from 'impression' as engaged, false as negative, null::double as rating,
            null::double as weight, null::text as basket_id, null::map(text, text) as features from given;
        create table items as
        select item_id, item_id as title, null::text[] as categories, true as available,
            make_timestamp(published * 1000000) as published, null::map(text, text) as features from listed;
        create table listed_items as from items;
        create table users (user_id text, features map(text, text))""")
    return read_log(db, label, before)


def engagements(histories):
    """Events for `log_of` from {user: [(item, time), ...]}."""
    return [
        {"user_id": str(user), "item_id": str(item), "time": int(time)}
        for user, history in histories.items()
        for item, time in history
    ]


def traced_peak(work):
    """The most bytes that Python and numpy held for it."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def no_text(log):
    return np.zeros((len(log.items), 1), np.float32)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def browser_page():
    """A page in Chromium, which has to be on PATH."""
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path).new_page(viewport={"width": 1500, "height": 1000})
