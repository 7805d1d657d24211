"""Which assets are up to date.

The home decides this, and not Dagster's records, since `recsys run` and a team's own instance may both build it.
Dagster is given the same versions, so its UI agrees.
"""

from collections.abc import Iterator
from functools import cache
from operator import attrgetter

from recsys_assets.defs.assets import ASSETS
from recsys_assets.defs.code import code_version, digest
from recsys_assets.defs.declaring import Asset
from recsys_assets.home import Home
from recsys_assets.lineage import ChampionRecord, Lineage
from recsys_assets.operation.plan import PLAN
from recsys_assets.settings.root import Settings

CHAMPION = "champion"


def code_versions(settings: Settings) -> dict[str, str]:
    """Each covers the assets above it too: Dagster marks only those whose own version changed, and not all below."""

    @cache
    def version(name: str) -> str:
        asset = ASSETS[name]
        above = {*asset.parents, *asset.inputs.values()} - {PLAN}  # its version changes only with a full retrain
        return digest(_settings_digest(asset, settings), code_version(asset.compute), [*map(version, sorted(above))])

    return {name: version(name) for name in ASSETS}


def lineage_now(asset: Asset, home: Home, settings: Settings) -> Lineage:
    """What the asset would be built from."""
    chosen = _settings_digest(asset, settings, *([asset.state(home)] if asset.state else []))
    recipe = digest(chosen, code_version(asset.compute))
    inputs = [(pointer.version, pointer.read(ChampionRecord).run) for pointer in map(home.require, asset.parents)]
    return Lineage(settings=chosen, recipe=recipe, build=digest(recipe, inputs), stored=asset.value_type is not None)


def out_of_date_above(asset: Asset, home: Home, settings: Settings) -> Iterator[str]:
    """Highest first. The champion is whichever version was chosen, so nothing above it counts."""
    above: set[str] = set()
    waiting = set(asset.parents)
    while waiting := waiting - above - {CHAMPION}:
        above |= waiting
        waiting = {parent for name in waiting for parent in ASSETS[name].parents}
    for name in filter(above.__contains__, ASSETS):
        if not home.pointer(name) or home.read(Lineage, name).build != lineage_now(ASSETS[name], home, settings).build:
            yield name


def _settings_digest(asset: Asset, settings: Settings, *more: object) -> str:
    values = [attrgetter(part)(settings) if isinstance(part, str) else part(settings) for part in asset.settings]
    return digest([*values, *more])
