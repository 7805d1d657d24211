"""Assets as versioned artifacts in the home, computed only when their inputs, settings or code have changed.

An asset's `recipe` is a digest of its settings and code, and its `build` one of those and its inputs. Its version also
follows from the version before, since some assets are warm-started from their last result.
"""

import functools
import hashlib
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from contextvars import ContextVar
from operator import attrgetter
from typing import Any, TypeVar

import dagster as dg

from recsys_assets import progress, storage
from recsys_assets.defs.code import code_version
from recsys_assets.defs.project import Project
from recsys_assets.home import Home, Pointer
from recsys_assets.operation.plan import RECLUSTER
from recsys_assets.training.device import computing_on

T = TypeVar("T")
Compute = Callable[..., dg.Output]
Ingredient = str | Callable[[Project], object]
"""A setting's dotted name, or a function of the project."""

_running: ContextVar[Compute] = ContextVar("running")


class Artifacts(dg.ConfigurableIOManager):
    """Stores an asset's value in the home, and makes it current. A table in the warehouse has no value here."""

    root: str

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        home, name, metadata = Home(self.root), context.asset_key.to_user_string(), context.output_metadata
        if not metadata["reused"].value:
            storage.remove(home.folder(name, metadata["version"].value))  # a killed run's, which never became current
            home.store(name, metadata["version"].value, obj)
            record(home, name, metadata, stored=True)

    def load_input(self, context: dg.InputContext) -> Any:
        return Home(self.root).load(context.dagster_type.typing_type, context.asset_key.to_user_string())


def record(home: Home, name: str, metadata: Mapping[str, Any], **facts: Any) -> None:
    """Point at a version. Its metadata is kept for the runs that reuse it, and the plain values as facts too."""
    plain = dg.TextMetadataValue | dg.IntMetadataValue | dg.FloatMetadataValue | dg.BoolMetadataValue
    facts |= {key: entry.value for key, entry in metadata.items() if isinstance(entry, plain)}
    home.point(name, Pointer(facts.pop("version"), facts | {"metadata": dg.serialize_value(dict(metadata))}))


def versioned(project: Project, version: str, value: Any, metadata: Mapping[str, Any]) -> dg.Output:
    labels = {"data": "SIMULATED app store"} if project.settings.simulated else {}
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return dg.Output(
            value, metadata={**labels, **metadata, "version": version}, data_version=dg.DataVersion(version)
        )


def digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def _settings_digest(project: Project, ingredients: Iterable[Ingredient]) -> str:
    values = [attrgetter(part)(project.settings) if isinstance(part, str) else part(project) for part in ingredients]
    return digest(values)


def recipe_of(project: Project, ingredients: Iterable[Ingredient]) -> str:
    """A digest of these and of the running asset's code."""
    return digest(_settings_digest(project, ingredients), code_version(_running.get()))


def last_made_with(project: Project, kind: type[T], ingredients: Iterable[Ingredient]) -> T | None:
    """The running asset's last result, if these and its code were as they are now."""
    name = dg.AssetExecutionContext.get().asset_key.to_user_string()
    last = project.home.pointer(name)
    return project.home.last(kind, name) if last and last.facts["recipe"] == recipe_of(project, ingredients) else None


def last_clusters(project: Project, kind: type[T], ingredients: Iterable[Ingredient]) -> T | None:
    """As `last_made_with`, but whatever the code was: an edit or an upgrade must not cost the interests their ids."""
    context = dg.AssetExecutionContext.get()
    name, wanted = context.asset_key.to_user_string(), _settings_digest(project, ingredients)
    if RECLUSTER in context.run.tags or not (last := project.home.pointer(name)):
        return None
    # Home format 1 has no digest of the settings alone.
    return project.home.last(kind, name) if last.facts.get("settings", wanted) == wanted else None


def unless_current(
    *ingredients: Ingredient, ignoring: Collection[str] = (), is_table: bool = False
) -> Callable[[Compute], Compute]:
    """Reuse the asset's last result if these, its code and its inputs are as they were, and it can still be read.

    Inputs that it is `ignoring` don't count. One that `is_table` must also still be in the warehouse.
    """

    def decorate(compute: Compute) -> Compute:
        @functools.wraps(compute)
        def run(**inputs: Any) -> dg.Output:
            project, context = inputs["project"], dg.AssetExecutionContext.get()
            home, name = project.home, context.asset_key.to_user_string()
            upstream = sorted({key.to_user_string() for key in context.assets_def.dependency_keys} - set(ignoring))
            _running.set(compute)
            recipe = recipe_of(project, ingredients)
            build = digest(
                recipe, [(pointer.version, pointer.facts.get("run")) for pointer in map(home.require, upstream)]
            )
            kind, last = context.op_def.output_defs[0].dagster_type, home.pointer(name)
            if last and last.facts["build"] == build and (not is_table or inputs["warehouse"].has(name)):
                value = None if kind.is_nothing else home.last(kind.typing_type, name)
                if kind.is_nothing or value is not None:
                    metadata = dg.deserialize_value(last.facts["metadata"], dict)
                    return versioned(project, last.version, value, metadata | {"reused": True})
            progress.say(f"Building {name}")
            with computing_on(project.settings.device):
                started, result = time.perf_counter(), compute(**inputs)
            made = {
                "seconds": round(time.perf_counter() - started, 2),
                "reused": False,
                "settings": _settings_digest(project, ingredients),
                "recipe": recipe,
                "build": build,
            }
            output = versioned(project, digest(build, last and last.version), result.value, {**result.metadata, **made})
            if kind.is_nothing:  # Dagster passes these to no IO manager
                record(home, name, output.metadata)
            return output

        return run

    return decorate
