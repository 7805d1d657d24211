"""Assets as versioned artifacts in the home, computed only when an input or a setting of theirs has changed."""

import functools
import hashlib
import importlib.metadata
import time
import warnings
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

import dagster as dg

from recsys_assets import progress
from recsys_assets.defs.project import Project
from recsys_assets.home import Home, Pointer

Compute = Callable[..., dg.Output]


class Artifacts(dg.ConfigurableIOManager):
    """Stores an asset's value in the home, and makes it current. A table in the warehouse has no value here."""

    root: str

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        Home(self.root).store(context.asset_key.to_user_string(), context.output_metadata["version"].value, obj)
        record(Home(self.root), context.asset_key, context.output_metadata)

    def load_input(self, context: dg.InputContext) -> Any:
        return Home(self.root).load(context.dagster_type.typing_type, context.asset_key.to_user_string())


def record(home: Home, key: dg.AssetKey, metadata: Mapping[str, Any]) -> None:
    """Point at a version. Its metadata is kept for the runs that reuse it."""
    home.point(
        key.to_user_string(), Pointer(metadata["version"].value, {"metadata": dg.serialize_value(dict(metadata))})
    )


def versioned(project: Project, version: str, value: Any, metadata: Mapping[str, Any]) -> dg.Output:
    labels = {"data": "SIMULATED app store"} if project.settings.simulated else {}
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return dg.Output(
            value, metadata={**labels, **metadata, "version": version}, data_version=dg.DataVersion(version)
        )


def build_of(project: Project, *settings: object) -> str:
    """A digest of the running asset's inputs and of `settings`."""
    context = dg.AssetExecutionContext.get()
    inputs = sorted(key.to_user_string() for key in context.assets_def.dependency_keys)
    parts = [
        importlib.metadata.version("recsys-assets"),
        [project.home.require(name).version for name in inputs],
        settings,
    ]
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def unless_current(*settings: str | Callable[[Any], object]) -> Callable[[Compute], Compute]:
    """Reuse the asset's last result if its inputs and these settings, by name or by function, are as they were."""
    getters = [attrgetter(setting) if isinstance(setting, str) else setting for setting in settings]

    def decorate(compute: Compute) -> Compute:
        @functools.wraps(compute)
        def run(**inputs: Any) -> dg.Output:
            project, context = inputs["project"], dg.AssetExecutionContext.get()
            home, name = project.home, context.asset_key.to_user_string()
            version = build_of(project, *(get(project.settings) for get in getters))
            kind = context.op_def.output_defs[0].dagster_type
            if (last := home.pointer(name)) and last.version == version:
                value = None if kind.is_nothing else home.load(kind.typing_type, name)
                return versioned(
                    project, version, value, {**dg.deserialize_value(last.facts["metadata"], dict), "reused": True}
                )
            progress.say(f"Building {name}")
            started, result = time.perf_counter(), compute(**inputs)
            metadata = {**result.metadata, "seconds": round(time.perf_counter() - started, 2), "reused": False}
            output = versioned(project, version, result.value, metadata)
            if kind.is_nothing:  # Dagster passes these to no IO manager
                record(home, context.asset_key, output.metadata)
            return output

        return run

    return decorate
