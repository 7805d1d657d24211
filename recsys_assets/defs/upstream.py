"""Taking events, items and users from a team's own assets into the home's raw folder."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import dagster as dg

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.ingest.raw import keep
from recsys_assets.ingest.sources import Source, by_kind
from recsys_assets.ingest.sql import cause
from recsys_assets.settings.input import InputSettings, Kind

Key = dg.AssetKey | str | Sequence[str]
_RECORDS_AT_ONCE = 1000


@dataclass(frozen=True)
class Upstream:
    """An asset to read. With a `path`, such as `shop.duckdb::orders`, the rows are read there and not through the
    asset's IO manager. That suits a dbt model, which has none."""

    asset: Key
    path: str | os.PathLike[str] | None = None

    @property
    def key(self) -> dg.AssetKey:
        asset = self.asset
        return dg.AssetKey.from_user_string(asset) if isinstance(asset, str) else dg.AssetKey.from_coercible(asset)


@contextmanager
def taken_in(
    context: dg.AssetExecutionContext, source: Upstream, home: Home, kind: Kind, settings: InputSettings
) -> Iterator[None]:
    """For the block that loads the table. If that fails, the copies go, so that the next run starts clean."""
    marks_file, name = home.raw / kind / ".upstream.json", source.key.to_user_string()
    marks: dict[str, float] = {}
    with suppress(storage.Damaged):  # then every partition is read again, and each row still counts once
        marks = storage.read_file(marks_file)
    partitions = {} if source.path else _new_partitions(context.instance, source.key, marks.get(name))
    added: list[Path] = []
    try:
        for rows in _values(context, source, kind, partitions, is_partitioned=name in marks or bool(partitions)):
            added += keep(rows, kind, home.raw, settings)
        yield
    except Exception:
        for path in added:
            path.unlink(missing_ok=True)
        raise
    if partitions:
        storage.write_text(marks_file, json.dumps(marks | {name: max(partitions.values())}))


def _new_partitions(instance: dg.DagsterInstance, key: dg.AssetKey, since: float | None) -> dict[str, float]:
    """When each was last materialized, if that is after `since`."""
    found: dict[str, float] = {}
    wanted, cursor = dg.AssetRecordsFilter(asset_key=key, after_timestamp=since), None
    while True:
        page = instance.fetch_materializations(wanted, _RECORDS_AT_ONCE, cursor)
        for record in page.records:  # the newest first
            if record.partition_key is None:
                return found
            if since is None or record.timestamp > since:
                found.setdefault(record.partition_key, record.timestamp)
        if not page.has_more:
            return found
        cursor = page.cursor


def _values(
    context: dg.AssetExecutionContext,
    source: Upstream,
    kind: Kind,
    partitions: dict[str, float],
    *,
    is_partitioned: bool,
) -> Iterator[Source]:
    if source.path:
        yield os.fspath(source.path)
        return
    name = source.key.to_user_string()
    for partition in sorted(partitions) if is_partitioned else [None]:
        try:
            value = context.load_asset_value(source.key, partition_key=partition)
        except Exception as error:  # each IO manager raises its own kinds
            raise RecsysError(
                f"Can't load the {kind} from the asset {name}: {cause(error)}. Materialize it "
                f'first. If no IO manager holds its value, say where it is: Upstream("{name}", path="FILE::TABLE").'
            ) from error
        if value is None:
            raise RecsysError(
                f'The asset {name} has no value. Return a table or a path from it, or use Upstream("{name}", path=...).'
            )
        yield from by_kind(value)["events"]
