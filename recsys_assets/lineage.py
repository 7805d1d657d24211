"""What a pointer records of its artifact: how it was made, and the few facts that are wanted without loading it.

`Pointer.of` writes these, and `Pointer.read` gives one back. A field that an earlier release didn't write has its
default.
"""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Lineage:
    """Every asset has one, but the champion, whose pointer is the registry's."""

    settings: str | None = None
    """A digest of its settings."""
    recipe: str | None = None
    """Of those and its code."""
    build: str | None = None
    """Of those and its inputs' versions. The asset is up to date for as long as this stays the same."""
    stored: bool = False
    """Whether it has a folder. A table in the warehouse has none."""
    seconds: float = 0.0
    metadata: str | None = None
    """What Dagster showed of it, for an instance that hasn't seen this version."""


@dataclass(frozen=True)
class TableRecord:
    arrivals: str | None = None
    """The raw files and the settings, as they were at the load."""
    batches: list[dict[str, Any]] = field(default_factory=list)
    reading: str | None = None
    """A digest of how the rows were read, and of which batches were left out."""
    origin: str | None = None


@dataclass(frozen=True)
class DatasetRecord:
    users: int = 0
    items: int = 0
    engagements: int = 0
    impressions: int = 0


@dataclass(frozen=True)
class TrainingRecord:
    continued: bool = False
    """Whether it was warm-started."""
    trained_through: int | None = None


@dataclass(frozen=True)
class ClusteringRecord(TrainingRecord):
    engagements: int = 0
    modularity: float = 0.0
    engagements_when_fresh: int = 0
    """At the last clustering from scratch, as is the next."""
    modularity_when_fresh: float = 0.0


@dataclass(frozen=True)
class StabilityRecord:
    intent: str | None = None
    """A digest of the choices that may rightly change the number of interests."""


@dataclass(frozen=True)
class GateRecord:
    contest: str | None = None
    """A digest of the two sides. Evidence is gathered over several runs for as long as it stays the same."""


@dataclass(frozen=True)
class SnapshotRecord:
    events: int = 0
    users: int = 0
    items: int = 0
    simulated: bool = False
    eligible: int | None = None
    last_event: int | None = None
    """None if the log has no times."""


@dataclass(frozen=True)
class ChampionRecord:
    run: str | None = None
    """Its MLflow run. A version's number is unique in one registry only."""
    latest: int = 0
    gate: str = ""
    """The outcome for the latest version, and next the reason for it."""
    reason: str = ""
    hold: dict[str, int] | None = None
    """The events at the time of a rollback that still holds."""
    seen: dict[str, int] | None = None
    """The events when this was written."""
    replaced: str | None = None


@dataclass(frozen=True)
class ListsRecord:
    champion: int | None = None
    made: int | None = None
    """The end of the log that they were made from."""
