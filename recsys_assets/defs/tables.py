"""The raw files as warehouse tables, and the checks on them."""

from collections.abc import Callable
from dataclasses import asdict

import dagster as dg

from recsys_assets import progress
from recsys_assets.defs.code import digest
from recsys_assets.defs.declaring import Built, asset, check
from recsys_assets.defs.project import Project, Warehouse
from recsys_assets.health.problems import quarantined
from recsys_assets.ingest import holding
from recsys_assets.ingest.load import Intake, Loaded, load_events, load_items, load_users
from recsys_assets.lineage import (
    TableRecord,
)
from recsys_assets.operation.arrivals import settled_arrivals
from recsys_assets.operation.simulation import origin_of, provide_events

_MOST_UNLISTED = 0.5


@asset(group="tables", kind="duckdb", settings=["input"], always=True)
def events(project: Project, warehouse: Warehouse) -> Built[None]:
    """Every event in the home's raw files, once: who was shown or engaged with what, and when."""
    provide_events(project.home, project.settings)
    return _table("events", load_events, project, warehouse)


@asset(group="tables", kind="duckdb", deps=["events"], always=True)
def items(project: Project, warehouse: Warehouse) -> Built[None]:
    """The catalogue: each item's title, description, categories, date and availability."""
    return _table("items", load_items, project, warehouse)


@asset(group="tables", kind="duckdb", deps=["events"], always=True)
def users(project: Project, warehouse: Warehouse) -> Built[None]:
    """Each user's features. It is empty without a users file."""
    return _table("users", load_users, project, warehouse)


def _table(name: str, load: Callable[..., Loaded], project: Project, warehouse: Warehouse) -> Built[None]:
    home, settings = project.home, project.settings
    arrived = settled_arrivals(home, name, settings.operation)
    for path in arrived.unfinished:
        progress.say(f"Not reading {path} yet: it is still being written.")
    intake = Intake(settings.operation.quarantine, arrived.unfinished, project.command_start)
    with warehouse.connect() as db:
        loaded = load(db, home.raw, settings.input, intake)
        batches, reading = [row for row in holding.listing(db) if row["kind"] == name], digest(holding.reading(db))
        columns = [dg.TableColumn(column, kind) for column, kind, *_ in db.sql(f"describe {name}").fetchall()]
    if loaded.read:
        progress.say(
            f"Loaded {name}: {loaded.kept:,} kept, {loaded.duplicates:,} duplicates, {loaded.rejected:,} rejected"
        )
    counts = {key: value for key, value in asdict(loaded).items() if key not in ("version", "rows")}
    schema = dg.MetadataValue.table_schema(dg.TableSchema(columns))
    metadata = {"dagster/row_count": loaded.rows, "dagster/column_schema": schema, **counts}
    record = TableRecord(arrivals=arrived.stamp, batches=batches, reading=reading, origin=origin_of(settings))
    return Built(None, metadata, record, version=loaded.version)


@check(events, blocking=True)
def events_have_engagements(warehouse: Warehouse) -> dg.AssetCheckResult:
    """There is something to learn from."""
    engagements, engaged_users = _row(warehouse, "select count(*), count(distinct user_id) from events where engaged")
    return dg.AssetCheckResult(passed=engagements > 0, metadata={"engagements": engagements, "users": engaged_users})


@check(events, after=users)
def nothing_is_quarantined(project: Project) -> dg.AssetCheckResult:
    """No file of events, items or users is waiting for someone to correct, drop or release it."""
    reasons = {
        f"{batch['kind']}/{batch['file']} ({batch['batch']})": batch["reason"] for batch in quarantined(project.home)
    }
    advice = (
        "Correct or delete each file. Or dismiss it with `recsys run --drop BATCH`, or load it all the same with "
        "`recsys run --release BATCH`, where BATCH is its name or the id in brackets."
    )
    return dg.AssetCheckResult(
        passed=not reasons,
        severity=dg.AssetCheckSeverity.WARN,
        description=advice if reasons else None,
        metadata=reasons,
    )


@check(items)
def events_find_their_items(warehouse: Warehouse) -> dg.AssetCheckResult:
    """Most events' items are in the catalogue. If not, the two files may use different ids."""
    return _coverage(warehouse, "item")


@check(users)
def events_find_their_users(warehouse: Warehouse) -> dg.AssetCheckResult:
    """Most events' users are in the users file, if there is one."""
    return _coverage(warehouse, "user")


def _coverage(warehouse: Warehouse, kind: str) -> dg.AssetCheckResult:
    listed, total, found = _row(
        warehouse,
        f"""select (select count(*) from {kind}s), count(*), count(listed.{kind}_id)
        from events left join {kind}s listed on events.{kind}_id = listed.{kind}_id""",
    )
    passed = not listed or found >= (1 - _MOST_UNLISTED) * total
    if not passed:
        progress.say(f"Warning: only {found / total:.0%} of the events find their {kind} in the {kind}s file.")
    return dg.AssetCheckResult(
        passed=passed, severity=dg.AssetCheckSeverity.WARN, metadata={"found": round(found / total, 4)}
    )


def _row(warehouse: Warehouse, query: str) -> tuple[int, ...]:
    with warehouse.connect() as db:
        return db.sql(query).fetchall()[0]
