"""Bringing one asset of a home up to date."""

import time
from dataclasses import dataclass, replace
from typing import Any

import dagster as dg

from recsys_assets import progress, storage
from recsys_assets.defs.code import digest
from recsys_assets.defs.declaring import Asset, Built
from recsys_assets.defs.metadata import readable
from recsys_assets.defs.project import Project, Warehouse
from recsys_assets.defs.versions import CHAMPION, lineage_now, out_of_date_above
from recsys_assets.errors import RecsysError
from recsys_assets.home import Pointer
from recsys_assets.lineage import Lineage
from recsys_assets.training.device import computing_on


@dataclass(frozen=True)
class Current:
    version: str
    metadata: dict[str, Any]
    reused: bool


def bring_up_to_date(asset: Asset, project: Project, warehouse: Warehouse) -> Current:
    """Reuse its last result if its settings, code and inputs are as they were, and it can still be read."""
    home, settings, last = project.home, project.settings, project.home.pointer(asset.name)
    # So no selection of assets can mix two models' parts, or promote one on another's figures. The lists are exempt,
    # since a rollback must be able to remake them whatever else is behind.
    if asset.name != "recommendations" and (behind := next(out_of_date_above(asset, home, settings), None)):
        raise RecsysError(
            f"Can't build {asset.name}, since {behind} is missing or out of date. Select that and the assets below it "
            'too: "Materialize unsynced" does so after "Reload definitions", and so does `recsys run`.'
        )
    lineage = lineage_now(asset, home, settings)
    if last and not asset.always and (reused := _reused(asset, last, lineage, project, warehouse)):
        return reused
    if not asset.always:
        progress.say(f"Building {asset.name}")
    started = time.perf_counter()
    with computing_on(settings.device if not asset.always else None):
        built: Built[Any] = asset.call(
            home, project=replace(project, asset=asset.name, lineage=lineage), warehouse=warehouse
        )
    seconds = round(time.perf_counter() - started, 2)
    # A version also follows from the one before, since some assets are warm-started from their last result.
    version = built.version or digest(lineage.build, last and last.version)
    labels = {"data": "SIMULATED app store"} if settings.simulated else {}
    metadata: dict[str, Any] = readable({**labels, **built.metadata, "seconds": seconds, "version": version})
    if lineage.stored:
        storage.remove(home.folder(asset.name, version))  # a killed run's, which never became current
        home.store(asset.name, version, built.value)
    if asset.name != CHAMPION:
        lineage = replace(lineage, seconds=seconds, metadata=dg.serialize_value(metadata))
        home.point(asset.name, Pointer.of(version, lineage, built.record))
    return Current(version, metadata, reused=False)


def _reused(asset: Asset, last: Pointer, now: Lineage, project: Project, warehouse: Warehouse) -> Current | None:
    then = last.read(Lineage)
    if then.build != now.build or not then.metadata or (asset.table and not warehouse.has(asset.table)):
        return None
    if asset.value_type:
        if (value := project.home.last(asset.value_type, asset.name)) is None:
            return None
        if asset.on_reuse:
            asset.on_reuse(value, project.home)
    return Current(last.version, dg.deserialize_value(then.metadata, dict), reused=True)
