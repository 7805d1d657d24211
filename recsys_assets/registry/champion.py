"""Moving the aliases, and mirroring the champion into the home so that serving needs no MLflow. Hold the lock.

MLflow is the truth. The home's pointer says how the last run left it, which is how a person's change is noticed.
"""

from contextlib import suppress

from recsys_assets import progress, storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home, Pointer
from recsys_assets.lineage import ChampionRecord
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.registry.ab_tests import OFFER, OPEN, WITHDRAWN, end_test, running_test
from recsys_assets.registry.bundles import UnusableVersion, load_bundle
from recsys_assets.registry.models import CHALLENGER, CHAMPION, LAST_BUILD, Registry

REPLACED = "replaced"
"""A version's tag for the champion that it took over from."""
_ROLLED_BACK = "rolled back"
_TAGS_OFFERS = "tags_offers"


def served(registry: Registry) -> tuple[str, Bundle] | None:
    """The version that a new one has to match: the champion or, if that can't be served, the one that the home kept."""
    for version in filter(None, (registry.champion() or _before_deleted(registry), _mirrored(registry))):
        with suppress(UnusableVersion):
            return version, _copy_in_home(registry, version)
    return None


def settle(registry: Registry, version: str | None, outcome: str, reason: str, decision_id: str) -> None:
    """Act on each of the gate's decisions once, so that with nothing new an alias stays where someone put it.

    `outcome` is "promoted", "held" or "refused". `version` is None if someone has deleted it.
    """
    hold = _follow_hand_moves(registry)
    tags = registry.versions()[version].tags if version else {}
    if version and tags.get("decision") != decision_id:
        if version != registry.champion() and tags.get("gate") != _ROLLED_BACK:
            if not served(registry):
                if outcome != "promoted":
                    outcome, reason = "promoted", f"No other version can be served. {reason}"
            elif test := running_test(registry):
                if outcome == "promoted":
                    outcome = "held"
                    reason = (
                        f"The A/B test of versions {test.champion} and {test.challenger} is running; "
                        "`recsys ab-test --end` ends it."
                    )
            elif outcome == "promoted" and hold and not _has_new_events(registry.home, hold):
                outcome, reason = "held", "A rollback holds until new events arrive."
            registry.tag(version, gate=outcome, reason=reason)
            if outcome == "promoted":
                _promote(registry, version)
                hold = None
        registry.tag(version, decision=decision_id)
    _mirror(registry, hold)


def promote(registry: Registry, version: str | None) -> None:
    """Past the gate. By default, the latest version. It ends an A/B test."""
    versions = registry.versions()
    version = version or max(registry.own_versions(), key=int, default="")
    if version not in versions:
        raise RecsysError(f"There is no version {version}. The registry has {', '.join(versions) or 'none'}.")
    _copy_in_home(registry, version)
    _follow_hand_moves(registry)
    end_test(registry)
    if versions[version].tags.get("gate") == _ROLLED_BACK:
        registry.tag(version, gate="promoted", reason="Someone ran `recsys promote`.")
    _promote(registry, version)
    _mirror(registry, hold=None)


def rollback(registry: Registry) -> None:
    """To the version that the champion replaced. It ends an A/B test."""
    _follow_hand_moves(registry)
    versions, champion = registry.versions(), registry.champion()
    previous = versions[champion].tags.get(REPLACED) if champion else None
    if not champion or previous not in versions:
        raise RecsysError(
            f"The champion has no earlier version to go back to. The registry has {', '.join(versions) or 'none'}; "
            "`recsys promote VERSION` picks any of them."
        )
    _copy_in_home(registry, previous)
    hold = _events_so_far(registry.home)
    end_test(registry)
    registry.tag(champion, gate=_ROLLED_BACK, reason="Someone ran `recsys rollback`.")
    _set_champion(registry, previous)
    _mirror(registry, hold)


def _promote(registry: Registry, version: str) -> None:
    champion = outgoing[0] if (outgoing := served(registry)) else registry.champion()
    if champion and champion != version:
        registry.tag(version, **{REPLACED: champion})
    _set_champion(registry, version)


def _set_champion(registry: Registry, version: str) -> None:
    registry.set_alias(CHAMPION, version)
    if registry.aliases().get(CHALLENGER) == version:
        registry.set_alias(CHALLENGER, None)


def _follow_hand_moves(registry: Registry) -> dict[str, int] | None:
    """Treat what was done in MLflow as `recsys promote` or `rollback` would. Gives the rollback's hold, if any."""
    if earlier := _before_deleted(registry):
        registry.set_alias(CHAMPION, earlier)
    pointer, champion = _pointer(registry), registry.champion()
    if not pointer or not champion:
        return None
    if champion == pointer.version:
        return pointer.read(ChampionRecord).hold
    left = _mirrored(registry)
    if int(champion) > int(pointer.version):
        if left:
            registry.tag(champion, **{REPLACED: left})
        return None
    if left and registry.versions()[left].tags.get("gate") != _ROLLED_BACK:
        registry.tag(left, gate=_ROLLED_BACK, reason="Someone moved the alias `champion` back in MLflow.")
    return pointer.read(ChampionRecord).seen or _events_so_far(registry.home)


def _before_deleted(registry: Registry) -> str | None:
    """If the champion was deleted, and its alias with it, the newest other version that has been champion."""
    pointer, versions = _pointer(registry), registry.own_versions()
    if not pointer or registry.champion() or pointer.version in registry.versions():
        return None
    replaced = {version.tags.get(REPLACED) for version in versions.values()} | {pointer.read(ChampionRecord).replaced}
    for number, version in reversed(versions.items()):
        if (gate := version.tags.get("gate")) == "promoted" or (number in replaced and gate != _ROLLED_BACK):
            return number
    return None


def _pointer(registry: Registry) -> Pointer | None:
    """The home's, unless it is from another registry, whose numbers mean nothing here."""
    pointer = registry.home.pointer(CHAMPION)
    is_from_here = pointer and (
        _mirrored(registry) or any(run.info.run_id == pointer.read(ChampionRecord).run for run in registry.runs())
    )
    return pointer if is_from_here else None


def _mirrored(registry: Registry) -> str | None:
    """The version that the home serves, unless it was deleted or is another registry's."""
    pointer = registry.home.pointer(CHAMPION)
    version = registry.versions().get(pointer.version) if pointer else None
    return pointer.version if pointer and version and version.run_id == pointer.read(ChampionRecord).run else None


def _copy_in_home(registry: Registry, version: str) -> Bundle:
    """Fetch it unless it is there and loads. Raises `UnusableVersion`, having changed nothing."""
    # A number is unique in one registry only, and MLFLOW_TRACKING_URI may have changed.
    folder, mark = registry.home.folder(CHAMPION, version), f"run-{registry.versions()[version].run_id}.txt"
    if (folder / mark).exists():
        with suppress(UnusableVersion):
            return load_bundle(folder, version)
    with registry.fetched_bundle(version) as fetched:
        (fetched / mark).touch()
        folder.parent.mkdir(parents=True, exist_ok=True)
        if folder.exists():
            storage.discard(folder)
        fetched.replace(folder)
    return load_bundle(folder, version)


def _mirror(registry: Registry, hold: dict[str, int] | None) -> None:
    """The other models' aliases and the home's pointer follow the recommender's aliases."""
    home, champion = registry.home, registry.champion()
    try:
        if champion is None:
            raise UnusableVersion(
                "No version has the alias `champion` in MLflow. Give it to one with `recsys promote VERSION`, or "
                "train a new one with `recsys run --retrain`."
            )
        _copy_in_home(registry, champion)
        registry.set_alias(CHAMPION, champion)
    except UnusableVersion as error:
        if not (kept := served(registry)):
            raise
        champion = kept[0]
        progress.say(f"{error} Meanwhile the home stays on version {champion}.")
    latest = max(registry.own_versions(), key=int, default=champion)
    if not running_test(registry):
        end_test(registry)
        _offer_challenger(registry, None if latest == champion else latest)
    registry.set_alias(CHALLENGER, registry.aliases().get(CHALLENGER))
    versions = registry.versions()
    record = ChampionRecord(
        run=versions[champion].run_id,
        latest=int(latest),
        gate=versions[latest].tags.get("gate", ""),
        reason=versions[latest].tags.get("reason", ""),
        hold=hold,
        seen=_events_so_far(home),
        replaced=versions[champion].tags.get(REPLACED),
    )
    home.point(CHAMPION, Pointer.of(champion, record))


def _offer_challenger(registry: Registry, wanted: str | None) -> None:
    """Give `wanted` the alias once. If a person has removed the alias, or put it elsewhere, that stands."""
    offers = {number: version.tags[OFFER] for number, version in registry.versions().items() if OFFER in version.tags}
    current, model_tags = registry.aliases().get(CHALLENGER), registry.model_tags()
    if is_first_time := _TAGS_OFFERS not in model_tags:
        # An earlier release gave its latest version the alias without a tag. This one may have registered one since.
        earlier = list(registry.own_versions())[: -1 if LAST_BUILD in model_tags else None]
        if current and earlier[-1:] == [current]:
            offers[current] = OPEN
    is_ours = offers.get(current) == OPEN if current else wanted not in offers
    if is_ours:
        if wanted:
            registry.tag(wanted, **{OFFER: OPEN})
        registry.set_alias(CHALLENGER, wanted)
    elif wanted and wanted in offers:
        registry.tag(wanted, **{OFFER: WITHDRAWN})
    for number in offers.keys() - {wanted}:
        registry.tag(number, **{OFFER: None})
    if is_first_time:
        registry.tag_model(_TAGS_OFFERS, "true")


def _events_so_far(home: Home) -> dict[str, int]:
    snapshot = home.load(Snapshot, "snapshot")
    return {"events": int(snapshot.events), "end": int(snapshot.log.end)}


def _has_new_events(home: Home, since: dict[str, int]) -> bool:
    return any(now > since[name] for name, now in _events_so_far(home).items())
