"""The models a server answers with, kept in step with the home and with MLflow's aliases."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from recsys_assets import progress, storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.registry.bundles import load_bundle
from recsys_assets.reports.arms import CHALLENGER, CHAMPION
from recsys_assets.serving.experiment import Assignment, assign
from recsys_assets.settings.root import Settings

if TYPE_CHECKING:
    from recsys_assets.registry.ab_tests import AbTest
    from recsys_assets.registry.models import Registry

_RETRY_SECONDS = 30
_log = logging.getLogger(__name__)


class ModelReloader:
    """A new model is built and tried beside the old one, so requests never wait for it, and a broken one gets none."""

    def __init__(self, home: Home, settings: Settings) -> None:
        self.home, self.settings = home, settings
        self._mirrored, self.snapshot_version = home.require(CHAMPION).version, home.require("snapshot").version
        bundle = self._from_home(self._mirrored)
        self._snapshot = storage.load(Snapshot, home.folder("snapshot", self.snapshot_version))
        self.arms = {CHAMPION: self._warmed(bundle, self._snapshot, int(self._mirrored))}
        """Replaced whole and never changed, so that a request sees one consistent state."""
        self.failing = dict.fromkeys(("home", "mlflow", "snapshot", CHAMPION, CHALLENGER), False)
        self.test: AbTest | None = None
        self._challenger_alias: str | None = None
        self._preview: Recommender | None = None
        self._failures: dict[str, tuple[str, float]] = {}
        self._swapping = threading.Lock()

    def assign(self, user_id: str | None) -> Assignment:
        """While the arms at hand are not the test's, everyone gets the champion, and no list counts for the test."""
        arms, test = self.arms, self.test
        versions = {arm: str(recommender.version) for arm, recommender in arms.items()}
        if test and versions == {CHAMPION: test.champion, CHALLENGER: test.challenger}:
            return assign(arms, user_id, test.fraction, test.started)
        return assign(arms, user_id, 0.0)

    def visible(self, user_id: str | None) -> str | None:
        """None for a forgotten user, whom the snapshot at hand may still know."""
        return None if user_id is None or user_id in self.home.tombstones else user_id

    def preview(self) -> Recommender | None:
        """The challenger, to look at. Outside an A/B test it is loaded only now, and gets no traffic."""
        if tested := self.arms.get(CHALLENGER):
            return tested
        wanted, loaded = self._challenger_alias, self._preview
        if wanted is None or (loaded and str(loaded.version) == wanted):
            return loaded if wanted else None
        try:
            bundle = self._registry.bundle(wanted)
        except Exception as error:  # MLflow has many kinds
            raise RecsysError(f"Can't load the challenger, version {wanted}: {error}") from error
        with self._swapping:
            self._preview = loaded = self._warmed(bundle, self._snapshot, int(wanted))
        return loaded

    @contextmanager
    def running(self) -> Iterator[None]:
        """A thread for each source, since an unreachable MLflow can take minutes to say so."""
        stop = threading.Event()

        def poll(follow: Callable[[], None]) -> None:
            while not stop.is_set():
                follow()
                stop.wait(self.settings.serving.poll_seconds)

        threads = [threading.Thread(target=poll, args=[f], daemon=True) for f in (self.follow_home, self.follow_mlflow)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join(timeout=5)

    def follow_home(self) -> None:
        """The champion's pointer counts only when it moves: it may lag behind an alias that was moved in MLflow."""
        with self._surviving("home"):
            snapshot, champion = self.home.require("snapshot").version, self.home.require(CHAMPION).version
            self._change("snapshot", self.snapshot_version, snapshot, partial(self._swap_snapshot, snapshot))
            if champion != self._mirrored:
                self._follow(CHAMPION, champion, self._from_home)
                if self._serving(CHAMPION) == champion:
                    self._mirrored = champion

    def follow_mlflow(self) -> None:
        with self._surviving("mlflow"):
            registry = self._registry
            aliases = registry.aliases()
            champion, challenger = aliases.get(CHAMPION), aliases.get(CHALLENGER)
            self._challenger_alias = None if challenger == champion else challenger
            if self._preview and str(self._preview.version) != self._challenger_alias:
                self._preview = None
            if champion:
                self._follow(CHAMPION, champion, registry.bundle)
            is_test = self.settings.serving.challenger_share and challenger != champion
            self._follow(CHALLENGER, challenger if is_test else None, registry.bundle)
            if champion and challenger and (champion, challenger) == tuple(map(self._serving, (CHAMPION, CHALLENGER))):
                self._join_test(champion, challenger)
            else:
                self.test = None

    def _join_test(self, champion: str, challenger: str) -> None:
        """Start it if no server has. Both arms have been tried by now, so a broken one never holds up promotions."""
        from recsys_assets.registry.ab_tests import running_test, start_test

        fraction, test = self.settings.serving.challenger_share, running_test(self._registry)
        if not test and self._registry.aliases().items() >= {CHAMPION: champion, CHALLENGER: challenger}.items():
            test = start_test(self._registry, champion, challenger, fraction)
        if test and test != self.test:
            progress.say(
                f"A/B test: version {test.challenger} for {test.fraction * 100:g}% of users. Both versions and that "
                "fraction are pinned, and runs promote nothing, until `recsys ab-test --end` or `recsys promote`."
            )
        self.test = test

    @cached_property
    def _registry(self) -> "Registry":
        from recsys_assets.registry.models import Registry  # MLflow takes seconds to import, and lists needn't wait

        registry = Registry(self.home, create=False)
        registry.check_names()
        return registry

    def _from_home(self, version: str) -> Bundle:
        return load_bundle(self.home.folder(CHAMPION, version), version)

    def _serving(self, arm: str) -> str | None:
        recommender = self.arms.get(arm)
        return str(recommender.version) if recommender else None

    def _follow(self, arm: str, wanted: str | None, fetch: Callable[[str], Bundle]) -> None:
        def swap() -> None:
            bundle = fetch(wanted) if wanted else None  # outside the lock: a download may hang
            with self._swapping:
                if self._serving(arm) == wanted:  # the other source was quicker
                    return
                new = {arm: self._warmed(bundle, self._snapshot, int(wanted))} if bundle and wanted else {}
                self.arms = {name: old for name, old in self.arms.items() if name != arm} | new
            progress.say(f"Serving {arm} {wanted}" if wanted else f"Serving no {arm}")

        self._change(arm, self._serving(arm), wanted, swap)

    def _swap_snapshot(self, version: str) -> None:
        snapshot = storage.load(Snapshot, self.home.folder("snapshot", version))
        with self._swapping:
            self.arms = {arm: self._warmed(old.bundle, snapshot, old.version) for arm, old in self.arms.items()}
            self._snapshot, self.snapshot_version, self._preview = snapshot, version, None
        progress.say(f"Serving snapshot {version}")

    def _change(self, part: str, current: str | None, wanted: str | None, swap: Callable[[], None]) -> None:
        """A version that failed is tried again after a pause: it may have been a passing fault."""
        failed, when = self._failures.get(part, ("", 0.0))
        if current == wanted:
            self.failing[part] = False
        elif failed != wanted or time.monotonic() > when + _RETRY_SECONDS:
            with self._surviving(part, f"{part} {wanted}"):
                swap()
            self._failures[part] = (wanted or "", time.monotonic()) if self.failing[part] else ("", 0.0)

    @contextmanager
    def _surviving(self, part: str, label: str | None = None) -> Iterator[None]:
        try:
            yield
            self.failing[part] = False
        except Exception as error:  # whatever is wrong there, the models at hand still work
            if label or not self.failing[part]:
                _log.warning("Can't read %s, so the lists stay as they are: %r", label or part, error)
            self.failing[part] = True

    def _warmed(self, bundle: Bundle, snapshot: Snapshot, version: int | None) -> Recommender:
        """Build the indexes and compile the kernels now, and not under the first request."""
        recommender = Recommender(bundle, snapshot, version, self.settings.text, settings=self.settings)
        recommender.forgotten = self.home.tombstones
        log = recommender.log
        user_id, item_id = log.users.ids[log.histories.lengths.argmax()].as_py(), log.items.ids[0].as_py()
        recommender.recommend(history=[])
        recommender.similar(item_id)
        items = recommender.recommend(user_id, 1, repeats=True).items
        scores = [*(item.score for item in items), *recommender.score_items(user_id, [item_id])]
        if not np.isfinite(scores).all() or (not items and recommender.eligible.any()):
            raise RecsysError(f"Version {version} gives no usable scores. Go back with `recsys rollback`.")
        return recommender
