"""`@asset` and `@check`. As in Dagster, a function's arguments name the assets that it reads.

`graph.py` makes one multi-asset of them all. Were each a step of its own, Dagster would have to record a reused asset
as newly built, or else skip everything below it. One step also holds the home's lock, and imports torch, only once.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar, get_args

import dagster as dg

from recsys_assets.home import Home
from recsys_assets.settings.root import Settings

T = TypeVar("T")
Setting = str | Callable[[Settings], object]
"""A setting's or a section's dotted name, or a function of the settings."""

_GIVEN = ("project", "warehouse")


@dataclass(frozen=True)
class Built(Generic[T]):
    """An asset's result. A table in the warehouse has the value None."""

    value: T
    metadata: Mapping[str, Any]
    """For people, in Dagster's UI. No code reads it."""
    record: object = None
    """For code: a dataclass of `lineage.py`, kept in the pointer."""
    version: str | None = None
    """Only from an asset that runs `always`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Reader:
    compute: Callable[..., Any]
    ins: Mapping[str, str] = field(default_factory=dict)
    """The assets of those arguments that aren't named after them."""

    @cached_property
    def inputs(self) -> dict[str, str]:
        """By argument, the assets whose values it takes."""
        names = inspect.signature(self.compute).parameters
        return {argument: self.ins.get(argument, argument) for argument in names if argument not in _GIVEN}

    @property
    def description(self) -> str:
        return " ".join((inspect.getdoc(self.compute) or "").split())

    def call(self, home: Home, **given: object) -> Any:
        kinds = self.compute.__annotations__
        values = {argument: home.load(kinds[argument], name) for argument, name in self.inputs.items()}
        return self.compute(**values, **{name: value for name, value in given.items() if name in kinds})


@dataclass(frozen=True, kw_only=True, eq=False)
class Asset(Reader):
    name: str
    group: str
    kind: str | None = None
    settings: Sequence[Setting] = ()
    """With its code, they are its code version."""
    state: Callable[[Home], object] | None = None
    """Whatever else it is built again for."""
    deps: Sequence[str] = ()
    """Assets that it depends on without taking their values."""
    ignoring: Sequence[str] = ()
    """Inputs whose changes wait until it is built for another reason."""
    always: bool = False
    """It runs whenever it is selected, and gives its own version."""
    table: str | None = None
    """The table that it writes. It is built again if the warehouse lacks that."""
    on_reuse: Callable[[Any, Home], None] | None = None

    @cached_property
    def parents(self) -> list[str]:
        return sorted({*self.inputs.values(), *self.deps} - set(self.ignoring))

    @property
    def value_type(self) -> type | None:
        [kind] = get_args(self.compute.__annotations__["return"])
        return None if kind is type(None) else kind


@dataclass(frozen=True, kw_only=True, eq=False)
class Check(Reader):
    asset: str
    after: str
    """The asset after which it is run."""
    blocking: bool = False

    @property
    def name(self) -> str:
        return self.compute.__name__


def asset(*, prefix: str = "", **options: Any) -> Callable[[Callable[..., Built[Any]]], Asset]:
    return lambda compute: Asset(name=prefix + compute.__name__, compute=compute, **options)


def check(
    of: Asset, *, after: Asset | None = None, blocking: bool = False
) -> Callable[[Callable[..., dg.AssetCheckResult]], Check]:
    return lambda compute: Check(compute=compute, asset=of.name, after=(after or of).name, blocking=blocking)
