"""The Dagster definitions of one home."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from recsys_assets.defs import automation
from recsys_assets.defs.assets import ASSETS, CHECKS
from recsys_assets.defs.freshness import freshness_policy
from recsys_assets.defs.project import RunOptions
from recsys_assets.defs.reading import HomeIOManager
from recsys_assets.defs.running import run_selected
from recsys_assets.defs.scope import Scope
from recsys_assets.defs.upstream import Key, Upstream
from recsys_assets.defs.versions import code_versions
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home, check_name
from recsys_assets.settings.input import Kind

# As `eager`, but a partition that is missing upstream doesn't hold back the others, and new settings count too.
_CHANGED: Any = dg.AutomationCondition.any_deps_updated() | dg.AutomationCondition.code_version_changed()
_WHEN_OUT_OF_DATE = (
    _CHANGED.since_last_handled()
    & ~dg.AutomationCondition.any_deps_in_progress()
    & ~dg.AutomationCondition.in_progress()
).with_label("out of date")


def build_definitions(
    name: str,
    home: str | os.PathLike[str],
    events: Key | Upstream | None = None,
    items: Key | Upstream | None = None,
    users: Key | Upstream | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dg.Definitions:
    """A recommender to merge into your own definitions. Its keys start with `name`, and so do all its other names.

    A source is an upstream asset whose value is a table or a path. `settings` are by dotted name, as for `--set`.
    """
    check_name(name)
    given: dict[Kind, Key | Upstream | None] = {"events": events, "items": items, "users": users}
    sources = {kind: one if isinstance(one, Upstream) else Upstream(one) for kind, one in given.items() if one}
    scope = Scope(Home(home), name, sources, dict(settings or {}))
    if scope.changes:
        scope.settings()  # a mistake in code is shown where the code is loaded
    return _definitions(scope)


def definitions(home: Home) -> dg.Definitions:
    """For a Dagster that has nothing else. With one step, another process would only cost its imports."""
    own = dg.Definitions(executor=dg.in_process_executor)
    return dg.Definitions.merge(_definitions(Scope(home, home.name)), own)


def _definitions(scope: Scope) -> dg.Definitions:
    reader = HomeIOManager(root=str(scope.home.root), key_prefix=[scope.name] if scope.name else [])

    @dg.multi_asset(
        name=scope.named("recsys"),
        description="Builds those of the selected assets that are out of date.",
        specs=_specs(scope),
        check_specs=[
            dg.AssetCheckSpec(
                check.name, asset=scope.key(check.asset), description=check.description, blocking=check.blocking
            )
            for check in CHECKS
        ],
        can_subset=True,
    )
    def recommender(context: dg.AssetExecutionContext, config: RunOptions) -> Iterator[Any]:
        yield from run_selected(context, scope, config)

    jobs = automation.jobs(scope, recommender)
    return dg.Definitions(
        assets=[recommender],
        jobs=list(jobs.values()),
        sensors=automation.sensors(scope, jobs),
        schedules=[automation.daily_schedule(scope, jobs["refresh"])],
        resources={scope.named("recsys_io_manager"): reader},
    )


def _specs(scope: Scope) -> list[dg.AssetSpec]:
    versions: Mapping[str, str]
    try:
        versions = code_versions(scope.settings())
    except RecsysError:  # a run fails with the message, and the team's other assets still load
        versions = dict.fromkeys(ASSETS, "invalid-settings")
    sources, policy = {str(kind): [source.key] for kind, source in scope.sources.items()}, freshness_policy(scope.home)
    return [
        dg.AssetSpec(
            scope.key(name),
            deps=[*map(scope.key, asset.parents), *sources.get(name, [])],
            description=asset.description,
            group_name=scope.named(asset.group),
            kinds={asset.kind} if asset.kind else None,
            code_version=versions[name],
            skippable=True,
            automation_condition=_WHEN_OUT_OF_DATE if sources else None,
            freshness_policy=policy if asset.group == "serving" else None,
        ).with_io_manager_key(scope.named("recsys_io_manager"))
        for name, asset in ASSETS.items()
    ]
