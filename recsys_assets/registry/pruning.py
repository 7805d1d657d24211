"""Deleting old versions and their files. Hold the lock."""

from recsys_assets.registry.champion import REPLACED
from recsys_assets.registry.location import scoped
from recsys_assets.registry.models import CHAMPION, NAMES, Registry, is_active


def prune(registry: Registry, keep: int) -> None:
    """Runs keep their curves and figures. What was registered by hand stays, with the files that it points at."""
    kept = _runs_to_keep(registry, keep)
    for name in reversed(NAMES):
        for number, version in registry.own_versions(name).items():
            if version.run_id not in kept:
                registry.client.delete_model_version(scoped(registry.home, name), number)
    sources = " ".join(str(version.source) for name in NAMES for version in registry.versions(name).values())
    for run in registry.runs("tags.files = 'kept'"):
        run_id = run.info.run_id
        if run_id not in sources and not registry.client.search_model_versions(f"run_id = '{run_id}'"):
            registry.files(run).delete_artifacts()
            if is_active(run):
                registry.client.set_tag(run_id, "files", "pruned")
    for run in filter(is_active, registry.runs("attributes.status = 'RUNNING'")):  # their processes were killed
        last_epoch = run.info.start_time + int(run.data.metrics.get("seconds", 0) * 1000)
        registry.client.set_terminated(run.info.run_id, "KILLED", last_epoch)


def _runs_to_keep(registry: Registry, keep: int) -> set[str | None]:
    versions, champion = registry.versions(), registry.champion()
    way_back = versions[champion].tags.get(REPLACED) if champion else None
    numbers = {*list(registry.own_versions())[-keep:], way_back, registry.home.require(CHAMPION).version}
    kept = {version.run_id for number, version in versions.items() if number in numbers}
    for name in NAMES:
        aliased = registry.aliases(name).values()
        kept |= {version.run_id for number, version in registry.versions(name).items() if number in aliased}
    return kept
