"""What an experiment is, and what its trials may read."""

import copy
import hashlib
import importlib.metadata
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from recsys_assets import storage
from recsys_assets.content.codebook import Codebook
from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import Dataset
from recsys_assets.home import Home
from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.graph import ItemGraph
from recsys_assets.interests.pagerank import Interests
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.retrieval.uic.model import UicModel
from recsys_assets.settings.file import read_settings

T = TypeVar("T")
Figures = dict[str, float]

ASSETS: dict[str, type] = {
    "dataset": Dataset,
    "item_text_embeddings": ItemTexts,
    "pcae_codebook": Codebook,
    "backtest/dataset": Dataset,
    "backtest/co_engagement_graph": ItemGraph,
    "backtest/interest_clusters": Clusters,
    "backtest/user_interests": Interests,
    "backtest/uic_model": UicModel,
    "backtest/pcr_ca_model": PcrCaModel,
}
_RANKERS = ("pcae_codebook", "backtest/pcr_ca_model")


class Study:
    """A home's settings and stored assets. Each asset is loaded when first read, and then kept."""

    def __init__(self, home: Home, changes: Mapping[str, Any] | None = None) -> None:
        self.home = home
        self.settings, text = read_settings(home.settings_file, changes)
        self._chosen = tomllib.loads(text)  # the file may be edited while trials run
        self.versions = {name: home.require(name).version for name in ASSETS}
        self._kept: dict[Any, Any] = {}

    def changed(self, changes: Mapping[str, Any]) -> "Study":
        """The same assets under other settings, given by their dotted names."""
        other = copy.copy(self)
        other.settings, text = read_settings(Path(os.devnull), self._chosen | dict(changes))
        other._chosen = tomllib.loads(text)
        return other

    @property
    def log(self) -> Log:
        """Every event. Those from `backtest.log.end` on are the test window."""
        return self.asset("dataset").log

    @property
    def backtest(self) -> Dataset:
        return self.asset("backtest/dataset")

    @property
    def texts(self) -> ItemTexts:
        return self.asset("item_text_embeddings")

    @property
    def codebook(self) -> Codebook:
        return self.asset("pcae_codebook")

    @property
    def graph(self) -> ItemGraph:
        return self.asset("backtest/co_engagement_graph")

    @property
    def clusters(self) -> Clusters:
        return self.asset("backtest/interest_clusters")

    @property
    def interests(self) -> Interests:
        return self.asset("backtest/user_interests")

    @property
    def uic(self) -> UicModel:
        return self.asset("backtest/uic_model")

    @property
    def pcr_ca(self) -> PcrCaModel:
        return self.asset("backtest/pcr_ca_model")

    @property
    def folder(self) -> Path:
        """Another one whenever a stored asset changes, except the ranker's two: a row names those in `reads`."""
        data = {name: version for name, version in self.versions.items() if name not in _RANKERS}
        return self.home.experiments / digest(importlib.metadata.version("recsys-assets"), data)

    @property
    def scratch(self) -> Path:
        """A folder for what trials share. It outlasts the process, but not the data."""
        folder = self.folder / "scratch"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def asset(self, name: str) -> Any:
        return self.kept(name, lambda: storage.load(ASSETS[name], self.home.folder(name, self.versions[name])))

    def kept(self, key: object, make: Callable[[], T]) -> T:
        """Make a value once in this process. The key holds whatever it depends on, other than the stored assets."""
        if (name := repr(key)) not in self._kept:
            self._kept[name] = make()
        return self._kept[name]

    def shared(self, kind: type[T], key: object, make: Callable[[], T]) -> T:
        """As `kept`, for a dataclass that is stored in the scratch folder, where a resumed run finds it."""
        folder = self.scratch / digest(key)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                with storage.replacing(folder) as draft:
                    storage.save(make(), draft)
        return storage.load(kind, folder)

    def values(self, names: Iterable[str]) -> list[Any]:
        """Of settings or sections of them. An asset's name gives its version."""
        return [self.versions.get(name) or attrgetter(name)(self.settings) for name in names]


Trial = Callable[[Study, int], Figures]
"""Trains with a seed, and measures."""


@dataclass(frozen=True)
class Row:
    label: str
    trial: Trial
    key: str
    """Rows with the same key and equal values of what they read are one trial, whichever experiment they are in."""
    reads: Sequence[str]
    """The settings, or sections of them, that the trial depends on."""
    changes: Mapping[str, Any] = field(default_factory=dict)
    """Settings that define this row. The trial's study has them, over the home's and `--set`."""


@dataclass(frozen=True)
class Column:
    figure: str
    """A name among a trial's figures. A row that lacks it, or has NaN, gets a dash."""
    scale: float = 100
    digits: int = 1
    gain: bool = False
    """Show the difference from the reference row, paired by seed."""


@dataclass(frozen=True)
class Experiment:
    name: str
    caption: str
    """Its first sentence stands in the list of experiments."""
    rows: Sequence[Row]
    columns: Sequence[Column]
    reference: str | None = None
    """The label of the row that gains are measured from."""


def digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()
