"""The raw folder: users' files as they came, from which the tables can always be read again."""

import hashlib
import re
import shutil
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.sources import Source, is_data, local_files, partition_folders
from recsys_assets.ingest.unfinished import open_for_writing
from recsys_assets.settings.input import InputSettings, Kind
from recsys_assets.storage import replacing

_TIME = "%Y%m%dT%H%M%S%f"
_KEPT_NAME = re.compile(r"(?P<time>\d{8}T\d{12})_(?P<digest>[0-9a-f]{12})_(?P<name>.*)", re.DOTALL)


@dataclass(frozen=True)
class RawFile:
    path: Path
    name: str  # as the user knows it
    arrived: str
    digest: str | None  # known only if `keep` wrote it


def keep(source: Source, kind: Kind, raw: Path, settings: InputSettings) -> list[Path]:
    """Copy the source's new content into `raw/<kind>/`, and return the new files."""
    kept: list[Path] = []
    with tempfile.TemporaryDirectory() as scratch:
        try:
            files = [_rereadable(file, Path(scratch)) for file in local_files(source, Path(scratch))]
            for file in open_for_writing(files):
                raise RecsysError(f"{file} is still being written. Run again when it is complete.")
            for file, digest in _new_content(files, kind, raw / kind):
                folder = raw.joinpath(kind, *partition_folders(file))
                target = kept_path(folder, now(), digest, file.name)
                with replacing(target) as draft:
                    shutil.copyfile(file, draft)
                kept.append(target)
        except OSError as error:
            for target in kept:
                target.unlink()
            raise RecsysError(f"Can't copy the {kind} into {raw}: {error}. Check permissions and free space.") from None
    return kept


def now() -> str:
    """In the form of `RawFile.arrived`."""
    return f"{datetime.now(UTC):{_TIME}}"


def kept_path(folder: Path, arrived: str, digest: str, name: str) -> Path:
    return folder / f"{arrived}_{digest}_{name.encode(errors='replace')[-200:].decode(errors='ignore')}"


def raw_files(folder: Path) -> list[RawFile]:
    """What was kept or dropped in the folder, oldest first."""
    files = []
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if kept := _KEPT_NAME.fullmatch(path.name):
            name = PurePosixPath(*relative.parent.parts, kept["name"])
            files.append(RawFile(path, str(name), kept["time"], kept["digest"]))
        elif is_data(relative) and path.is_file():
            changed = datetime.fromtimestamp(path.stat().st_mtime, UTC)
            files.append(RawFile(path, relative.as_posix(), f"{changed:{_TIME}}", None))
    return sorted(files, key=lambda file: file.arrived)


def digest_of(path: Path, partitions: list[str]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256("/".join(partitions).encode())).hexdigest()[:12]


def _rereadable(file: Path, scratch: Path) -> Path:
    """A pipe, such as /dev/stdin, can be read only once."""
    if file.is_file():
        return file
    with file.open("rb") as pipe, (scratch / file.name).open("wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return scratch / file.name


def _new_content(files: list[Path], kind: Kind, folder: Path) -> list[tuple[Path, str]]:
    sent = {digest_of(file, partition_folders(file)): file for file in files}
    sizes = {file.stat().st_size for file in files}
    there = [
        file.digest or (file.path.stat().st_size in sizes and digest_of(file.path, partition_folders(file.path)))
        for file in raw_files(folder)
    ]
    if kind == "events":
        return [(file, digest) for digest, file in sent.items() if digest not in there]
    # The latest catalogue wins, so going back to an earlier one is news: skip only what is the latest already.
    digests = list(sent)
    overlap = max(n for n in range(len(digests) + 1) if n == 0 or there[-n:] == digests[:n])
    return [(sent[digest], digest) for digest in digests[overlap:]]
