"""How the home's last runs ended. It is one small file, so that asking needs neither Dagster nor the lock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from pydantic import TypeAdapter, ValidationError

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.lineage import SnapshotRecord

KILLED = "It was killed before it finished."
INTERRUPTED = "It was interrupted."
_LIVE_SECONDS = 7 * 86_400  # a weekly export is the slowest feed that counts as one


@dataclass(frozen=True)
class Runs:
    """Times are Unix seconds."""

    started: float | None = None
    """Of the run in progress."""
    last_good: float | None = None
    last_failure: float | None = None
    error: str | None = None
    """The last failure's."""
    live: bool = False
    """Whether a run has ever met recent events. Otherwise the home holds a historical data set."""

    @property
    def failing(self) -> bool:
        return self.last_failure is not None and self.last_failure >= (self.last_good or 0)


@dataclass
class Outcome:
    """For a run to fill in. One that builds only some assets, and doesn't fail, leaves both as they are."""

    complete: bool = False
    error: str | None = None


_RUNS = TypeAdapter(Runs)


def last_runs(home: Home) -> Runs:
    """A run that started, and no longer holds the lock, was killed."""
    runs = _read(home)
    with suppress(OSError):  # on a read-only mount the lock can't be tried
        if runs.started and not home.busy and _read(home) == runs:
            return _killed(runs)
    return runs


def last_event(home: Home) -> int | None:
    """The newest one that lists know of. None if the log has no times."""
    return home.read(SnapshotRecord, "snapshot").last_event


def is_live(newest_event: float) -> bool:
    """A log that ended longer ago is a historical data set."""
    return time.time() - newest_event < _LIVE_SECONDS


def has_recent_events(home: Home) -> bool:
    snapshot = home.read(SnapshotRecord, "snapshot")
    return not snapshot.simulated and snapshot.last_event is not None and is_live(snapshot.last_event)


@contextmanager
def recorded(home: Home) -> Iterator[Outcome]:
    """Record the block as a run. Hold the lock."""
    runs, outcome = _read(home), Outcome()
    runs = _killed(runs) if runs.started else runs
    write_runs(home, replace(runs, started=time.time()))
    try:
        yield outcome
    except RecsysError as error:
        outcome.error = str(error)
        raise
    except Exception as error:
        outcome.error = f"{type(error).__name__}: {error}"
        raise
    except KeyboardInterrupt:
        outcome.error = INTERRUPTED
        raise
    finally:
        runs = _read(home)  # a `forget` may have changed its text
        runs = replace(runs, started=None, live=runs.live or has_recent_events(home))
        if outcome.error:
            runs = replace(runs, last_failure=time.time(), error=outcome.error)
        elif outcome.complete:
            runs = replace(runs, last_good=time.time())
        if home.exists:
            write_runs(home, runs)
        else:
            home.runs_file.unlink(missing_ok=True)


def write_runs(home: Home, runs: Runs) -> None:
    with suppress(OSError):  # a full disk must not hide the run's own error. The run then counts as killed.
        storage.write_text(home.runs_file, _RUNS.dump_json(runs).decode())


def _read(home: Home) -> Runs:
    try:
        return _RUNS.validate_json(home.runs_file.read_bytes())
    except (FileNotFoundError, ValidationError):
        return Runs()


def _killed(runs: Runs) -> Runs:
    return replace(runs, started=None, last_failure=runs.started, error=KILLED)
