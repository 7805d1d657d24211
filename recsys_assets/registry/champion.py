"""Moving the `champion` alias, and mirroring it into the home so that serving needs no MLflow. Hold the lock."""

from typing import Any

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.evaluation.gate import Decision
from recsys_assets.home import Pointer
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.registry.models import BUNDLE, CHALLENGER, CHAMPION, REPLACED, Registry


def settle(registry: Registry, version: str, decision: Decision, decision_id: str) -> None:
    """Act on each of the gate's decisions once, so that with nothing new an alias stays where someone put it."""
    if registry.versions()[version].tags.get("decision") != decision_id:
        if version != registry.champion():
            outcome, reason = decision.outcome, decision.reason
            if outcome == "promoted" and _rollback_holds(registry):
                outcome, reason = "held", "A rollback holds until new events arrive."
            registry.tag(version, gate=outcome, reason=reason)
            if outcome == "promoted":
                _crown(registry, version)
        registry.tag(version, decision=decision_id)
    mirror(registry)


def promote(registry: Registry, version: str | None) -> None:
    """Past the gate. By default, the latest version."""
    versions = registry.versions()
    version = version or max(versions, key=int, default="")
    if version not in versions:
        raise RecsysError(f"There is no version {version}. The registry has {', '.join(versions) or 'none'}.")
    _crown(registry, version)
    mirror(registry, hold=None)


def rollback(registry: Registry) -> None:
    """To the version that the champion replaced."""
    versions, champion = registry.versions(), registry.champion()
    previous = versions[champion].tags.get(REPLACED) if champion else None
    if not champion or previous not in versions:
        raise RecsysError(
            f"The champion has no earlier version to go back to. The registry has {', '.join(versions) or 'none'}; "
            "`recsys promote VERSION` picks any of them."
        )
    snapshot = registry.home.load(Snapshot, "snapshot")
    registry.tag(champion, gate="rolled back", reason="Someone ran `recsys rollback`.")
    registry.set_alias(CHAMPION, previous)
    mirror(registry, hold={"events": snapshot.events, "end": snapshot.log.end})


def mirror(registry: Registry, **facts: Any) -> None:
    """The recommender's alias is the truth: the other models' aliases and the home's pointer follow it."""
    home, versions, champion = registry.home, registry.versions(), registry.champion()
    if champion is None:
        raise RecsysError("No version has the alias `champion` in MLflow. Give it to one with `recsys promote`.")
    latest = max(versions, key=int)
    registry.set_alias(CHAMPION, champion)
    registry.set_alias(CHALLENGER, None if latest == champion else latest)
    # A number is unique in one registry only, and MLFLOW_TRACKING_URI may have changed.
    folder, run_id = home.folder(CHAMPION, champion), versions[champion].run_id
    if not (folder / f"run-{run_id}.txt").exists():
        with registry.fetched(champion, BUNDLE) as bundle:
            (bundle / f"run-{run_id}.txt").touch()
            folder.parent.mkdir(parents=True, exist_ok=True)
            if folder.exists():
                storage.discard(folder)
            bundle.replace(folder)
    before, tags = home.pointer(CHAMPION), versions[latest].tags
    hold = before.facts["hold"] if before and before.version == champion else None
    known = {"run": run_id, "latest": int(latest), "gate": tags.get("gate"), "reason": tags.get("reason"), "hold": hold}
    home.point(CHAMPION, Pointer(champion, known | facts))


def _crown(registry: Registry, version: str) -> None:
    if (champion := registry.champion()) and champion != version:
        registry.tag(version, **{REPLACED: champion})
    registry.set_alias(CHAMPION, version)


def _rollback_holds(registry: Registry) -> bool:
    pointer = registry.home.pointer(CHAMPION)
    if not (registry.champion() and pointer and (hold := pointer.facts["hold"])):
        return False
    snapshot = registry.home.load(Snapshot, "snapshot")
    return bool(snapshot.events <= hold["events"] and snapshot.log.end <= hold["end"])
