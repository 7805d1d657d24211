"""`fit`: from tables to a recommender, with no home, Dagster or MLflow."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recsys_assets import progress
from recsys_assets.content.text import embed_items
from recsys_assets.content.text_cache import cache_folder
from recsys_assets.dataset.preparing import left_out_columns, read_dataset, read_texts
from recsys_assets.errors import RecsysError
from recsys_assets.ingest.sources import Source, by_kind
from recsys_assets.ingest.throwaway import throwaway_warehouse
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.fitting import fit_models
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.recommender.training import schema_of
from recsys_assets.settings.file import read_settings
from recsys_assets.training.device import computing_on


def fit(
    events: Source | Sequence[Source],
    items: Source | None = None,
    users: Source | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Recommender:
    """Train the model that a first `run` would serve. It takes the same sources, and settings by dotted name."""
    sources = by_kind(events, items, users)
    if not sources["events"]:
        raise RecsysError("Give some events: a path, or a pandas, Polars or Arrow table.")
    with tempfile.TemporaryDirectory() as scratch:
        chosen = read_settings(Path(scratch, "recsys.toml"), settings)[0]
        schema_of(chosen)  # a misspelt part fails before anything is read
        with throwaway_warehouse(sources, chosen.input, chosen.memory_gb) as (db, loaded):
            for kind, table in loaded.items():
                if table.rejected:
                    progress.say(f"{table.rejected:,} rows of the {kind} were rejected. `recsys check` says why.")
            past, log = read_dataset(db, chosen, live=False), read_dataset(db, chosen, live=True).log
            catalogue = read_texts(db)
            for sentence in left_out_columns(db):
                progress.say(sentence)
        with computing_on(chosen.device):
            texts, _ = embed_items(catalogue, chosen.text, cache_folder(Path(scratch)))
            _, model = fit_models(past, log, texts, chosen)
    bundle = Bundle(model, Snapshot.of(log, texts, loaded["events"].rows, chosen.simulated))
    return Recommender(bundle, text_model=chosen.text, device=chosen.device, settings=chosen)
