"""A warehouse for one call, for those who have no home."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from recsys_assets.ingest.load import Loaded, load_table
from recsys_assets.ingest.raw import keep
from recsys_assets.ingest.sources import Source
from recsys_assets.ingest.sql import limit_memory
from recsys_assets.settings.input import InputSettings, Kind


@contextmanager
def throwaway_warehouse(
    sources: dict[Kind, Sequence[Source]], settings: InputSettings, memory_gb: float
) -> Iterator[tuple[duckdb.DuckDBPyConnection, dict[Kind, Loaded]]]:
    """The sources, read exactly as a run would read them."""
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect(Path(scratch, "throwaway.duckdb")) as db:
        limit_memory(db, memory_gb)
        raw = Path(scratch, "raw")
        for kind, given in sources.items():
            for source in given:
                keep(source, kind, raw, settings)
        kinds = [kind for kind, given in sources.items() if kind != "events" or len(given)]
        yield db, {kind: load_table(db, raw, kind, settings) for kind in kinds}
