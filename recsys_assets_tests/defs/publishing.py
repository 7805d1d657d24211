"""A run's last step alone, so that tests of the registry need no training."""

from dataclasses import replace

from recsys_assets import Recommender
from recsys_assets.home import Pointer
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.registry.champion import settle
from recsys_assets.registry.models import Registry
from recsys_assets.registry.pruning import prune


def publish(home, build, outcome="promoted", *, new_events=0, keep=10, bundle=None):
    """What a run does once its models are trained. Gives the aliases."""
    if new_events:
        snapshot = home.load(Snapshot, "snapshot")
        home.store("snapshot", build, replace(snapshot, events=snapshot.events + new_events))
        home.point("snapshot", Pointer(build))
    registry = Registry(home)
    if registry.lacks(build):
        registry.register(bundle or Recommender.load(home.root).bundle, {}, {}, {}, {"build": build})
    settle(registry, registry.find(build), outcome, "The gate says so.", build)
    prune(registry, keep)
    return registry.aliases()


def idle(home):
    """A run with nothing new."""
    registry = Registry(home)
    last = registry.own_versions().get(registry.find(registry.model_tags()["last_build"]))
    settle(registry, last and str(last.version), "promoted", "", last.tags["decision"] if last else "")
    prune(registry, 10)
    return registry.aliases()
