"""The one step of a run: it holds the home's lock, builds what is selected, and tells Dagster what is new."""

from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from typing import Any

import dagster as dg

from recsys_assets import storage
from recsys_assets.defs.assets import ASSETS, CHECKS
from recsys_assets.defs.building import Current, bring_up_to_date
from recsys_assets.defs.declaring import Check
from recsys_assets.defs.instance import as_the_writer
from recsys_assets.defs.project import Project, RunOptions, Warehouse
from recsys_assets.defs.scope import Scope
from recsys_assets.defs.upstream import taken_in
from recsys_assets.defs.versions import CHAMPION
from recsys_assets.errors import RecsysError
from recsys_assets.health.runs import INTERRUPTED
from recsys_assets.lineage import Lineage
from recsys_assets.operation.access import claim_warehouse
from recsys_assets.operation.upkeep import managed_run
from recsys_assets.parts import import_plugins
from recsys_assets.scratch import scratch_in
from recsys_assets.settings.file import read_settings

COMMAND_START = "recsys/command_start"
_DATA_VERSION = "dagster/data_version"

Event = dg.MaterializeResult[Any] | dg.AssetCheckResult


def run_selected(context: dg.AssetExecutionContext, scope: Scope, options: RunOptions) -> Iterator[Event]:
    home = scope.home
    with ExitStack() as stack:
        stack.enter_context(as_the_writer(context.instance, context.run.run_id, home))
        outcome = stack.enter_context(managed_run(home))
        stack.enter_context(scratch_in(home.root))
        try:
            project = _prepared(context, scope, options)
            warehouse = Warehouse(database=str(home.warehouse), memory_gb=project.settings.memory_gb)
            for name in ASSETS:
                if scope.key(name) in context.selected_asset_keys:
                    yield from _build(context, scope, name, project, warehouse)
                    outcome.complete |= name == CHAMPION
                for check in CHECKS:
                    key = dg.AssetCheckKey(scope.key(check.asset), check.name)
                    if check.after == name and key in context.selected_asset_check_keys:
                        yield from _checked(check, key, project, warehouse)
        except dg.DagsterExecutionInterruptedError:
            outcome.error = INTERRUPTED
            raise


def _prepared(context: dg.AssetExecutionContext, scope: Scope, options: RunOptions) -> Project:
    home = scope.home
    if scope.name:
        home.take_name(scope.name)
    settings, text = read_settings(home.settings_file, scope.changes)
    if scope.changes and settings != (read_settings(home.settings_file)[0] if home.settings_file.exists() else None):
        storage.write_text(home.settings_file, text)
    import_plugins(settings.plugins)
    home.prepare()
    claim_warehouse(home)
    run = context.run
    command_start = None if run.parent_run_id else run.tags.get(COMMAND_START)  # a re-execution inherits the tags
    return Project(home, settings, options, run.run_id, command_start, asset="", lineage=Lineage())


def _build(
    context: dg.AssetExecutionContext, scope: Scope, name: str, project: Project, warehouse: Warehouse
) -> Iterator[Event]:
    key, kind = scope.key(name), next((kind for kind in scope.sources if kind == name), None)
    context.log.info(f"Bringing {key.to_user_string()} up to date")
    with taken_in(context, scope.sources[kind], scope.home, kind, project.settings.input) if kind else nullcontext():
        current = bring_up_to_date(ASSETS[name], project, warehouse)
    if (metadata := _news(context, key, current)) is not None:
        yield dg.MaterializeResult(asset_key=key, metadata=metadata, data_version=dg.DataVersion(current.version))


def _news(context: dg.AssetExecutionContext, key: dg.AssetKey, current: Current) -> dict[str, Any] | None:
    """The metadata to record, or None if Dagster knows all there is. A version's figures are recorded only once."""
    if _recorded_version(context.instance, key) != current.version:
        return current.metadata
    if _is_synced(context, key) and not _has_a_reader_in_this_run(context, key):
        return None
    if not current.reused:
        return current.metadata
    texts = {name: entry for name, entry in current.metadata.items() if not isinstance(entry.value, int | float)}
    return texts | {"reused": "Nothing was built: this is the same version as before."}


def _recorded_version(instance: dg.DagsterInstance, key: dg.AssetKey) -> str | None:
    event = instance.get_latest_materialization_event(key)
    return (
        (event.asset_materialization.tags or {}).get(_DATA_VERSION) if event and event.asset_materialization else None
    )


def _is_synced(context: dg.AssetExecutionContext, key: dg.AssetKey) -> bool:
    """As Dagster's UI judges it."""
    provenance, spec = context.get_asset_provenance(key), context.assets_def.get_asset_spec(key)
    if not provenance or provenance.code_version != spec.code_version:
        return False
    then = {parent: version.value for parent, version in provenance.input_data_versions.items()}
    now = {dep.asset_key: _recorded_version(context.instance, dep.asset_key) for dep in spec.deps}
    return then.keys() == now.keys() and all(now[parent] in (then[parent], None) for parent in now)


def _has_a_reader_in_this_run(context: dg.AssetExecutionContext, key: dg.AssetKey) -> bool:
    """Dagster would skip a team's asset whose input was not materialized. It has no public call that says so."""
    layer = context.job_def.asset_layer
    return bool((layer.get(key).child_keys & set(layer.executable_asset_keys)) - context.selected_asset_keys)


def _checked(check: Check, key: dg.AssetCheckKey, project: Project, warehouse: Warehouse) -> Iterator[Event]:
    found: dg.AssetCheckResult = check.call(project.home, project=project, warehouse=warehouse)
    yield dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=found.passed,
        severity=found.severity,
        description=found.description,
        metadata=found.metadata,
    )
    if check.blocking and not found.passed:
        raise RecsysError(found.description or f"The check {check.name} failed.")
