"""Which users are forgotten, and for whom that work is unfinished. Both are kept in `raw/`, and so outlive all else."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from recsys_assets.storage import write_text

_LIST = ".forgotten"
_PENDING = ".forgetting-"


def hashed(user_id: str) -> str:
    """The same as DuckDB's `sha256`."""
    return hashlib.sha256(user_id.encode(errors="replace")).hexdigest()


class Tombstones:
    def __init__(self, raw: Path) -> None:
        self._raw = raw
        self._cached: tuple[object, frozenset[str]] = None, frozenset()
        self.outside_marker = raw / ".unscrubbed-server"
        """Exists while an outside MLflow server may hold a forgotten user. It is empty until a try fails."""

    def __contains__(self, user_id: str) -> bool:
        """Cheap enough for every request. The pending file goes only after the list has the hash."""
        return self._pending_file(user_id).exists() or hashed(user_id) in self.hashes()

    def hashes(self) -> frozenset[str]:
        try:
            status = (self._raw / _LIST).stat()
        except FileNotFoundError:
            return frozenset()
        if self._cached[0] != (stamp := (status.st_ino, status.st_size, status.st_mtime_ns)):
            self._cached = stamp, frozenset((self._raw / _LIST).read_text().split())
        return self._cached[1]

    def request(self, user_id: str) -> None:
        """This needs no lock, so it takes effect while a run is going on. The file holds the id until `finish`."""
        write_text(self._pending_file(user_id), user_id)

    def pending(self) -> Iterator[str]:
        for path in sorted(self._raw.glob(f"{_PENDING}*")):
            with suppress(FileNotFoundError):  # another process has just finished it
                yield path.read_bytes().decode()

    def add(self, user_id: str) -> None:
        """Hold the home's lock."""
        write_text(self._raw / _LIST, "".join(f"{line}\n" for line in sorted({*self.hashes(), hashed(user_id)})))

    def finish(self, user_id: str) -> None:
        self._pending_file(user_id).unlink(missing_ok=True)

    def _pending_file(self, user_id: str) -> Path:
        return self._raw / f"{_PENDING}{hashed(user_id)}"
