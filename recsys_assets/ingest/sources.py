"""Whatever a user points at, as local files."""

import fnmatch
import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, Protocol

import duckdb
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.sql import cause, identifier
from recsys_assets.settings.input import Kind


class Table(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source = str | Path | Table

_DATABASE = re.compile(r"(.+?\.(?:duckdb|ddb|db))(?:::(.+))?", re.DOTALL)
_NOT_DATA = re.compile(r"\..*|~\$.*|_[A-Z_]+|_\w*metadata|(?i:(readme|license)(\.txt)?|.*\.(md|tmp|part|crdownload))")


def is_data(relative: PurePath) -> bool:
    """False for hidden files, notes, markers such as _SUCCESS, and unfinished downloads."""
    hidden = any(folder.startswith((".", "__MACOSX", "_temporary")) for folder in relative.parent.parts)
    return not hidden and not _NOT_DATA.fullmatch(relative.name)


def partition_folders(path: PurePath) -> list[str]:
    """The `column=value` folders around a file. They hold columns that the file itself leaves out."""
    folders: list[str] = []
    for folder in reversed(path.parent.parts):
        if not re.fullmatch(r"\w+=.*", folder):
            break
        folders.insert(0, folder)
    return folders


def local_files(source: Source, scratch: Path) -> list[Path]:
    """The source's files, in order of name. What is not yet a local file is written under `scratch`."""
    if not isinstance(source, str | Path):
        return [_save_table(source, scratch / "table.parquet")]
    text = str(source)
    path = Path(text).expanduser()
    if re.match(r"\w+://", text):
        files = _download(text, scratch)
        text = _without_secrets(text)
    elif (database := _DATABASE.fullmatch(str(path) if "::" not in text else text)) and not path.is_dir():
        files = [_export(Path(database[1]).expanduser(), database[2], scratch)]
    elif text and path.is_dir():
        files = sorted(file for file in path.rglob("*") if is_data(file.relative_to(path)) and file.is_file())
    elif text and path.exists():
        files = [path]
    elif re.search(r"[*?\[]", text):
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207  (Path.glob takes no absolute pattern)
        files = sorted(match for match in matches if match.is_file() and is_data(PurePath(match.name)))
    else:
        raise RecsysError(f"{text}: no such file or folder. Check the path; the current folder is {Path.cwd()}.")
    if not files:
        raise RecsysError(f"{text}: no data files there. Check the path or the pattern.")
    return files


def by_kind(events: Any = (), items: Any = None, users: Any = None) -> dict[Kind, Sequence[Source]]:
    """Each kind's sources. `events` may be a list of them."""
    given: dict[Kind, Any] = {"events": events, "items": items, "users": users}
    return {
        kind: list(one) if isinstance(one, list | tuple) else [] if one is None else [one]
        for kind, one in given.items()
    }


def arrow_table(table: Any) -> pa.Table:
    if not hasattr(table, "__arrow_c_stream__"):
        raise RecsysError(f"Can't read a {type(table).__name__}. Give a path, or a pandas, Polars or Arrow table.")
    if hasattr(table, "select_dtypes"):  # pandas lets one column mix 7 and "A7"; Arrow doesn't
        table = table.copy()
        for name, column in list(table.items()):
            if column.dtype == object and column.map(lambda value: isinstance(value, str | int)).any():
                table[name] = column.map(str, na_action="ignore")
    with _explaining_types():
        return pa.table(table)


def _save_table(table: Any, target: Path) -> Path:
    with _explaining_types():
        pq.write_table(arrow_table(table), target)
    return target


@contextmanager
def _explaining_types() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise RecsysError(f"Can't read this table: {cause(error)}. Give each column one name and one type.") from None


def _export(database: Path, query: str | None, scratch: Path) -> Path:
    """`shop.duckdb::orders`, or `shop.duckdb::select ...`."""
    if not query:
        raise RecsysError(f"{database}: say what to read, as {database}::TABLE or '{database}::select ...'.")
    is_query = re.match(r"\s*(select|from|with)\s", query, re.IGNORECASE)
    target = scratch / f"{database.stem}.parquet"
    try:
        with duckdb.connect(database, read_only=True) as db:
            rows = db.sql(query if is_query else "from " + ".".join(map(identifier, query.split("."))))
            # Parquet has no 128-bit integers, and would round such ids.
            columns = [
                f"#{position}{'::text' * ('HUGEINT' in str(kind))} as {identifier(name)}"
                for position, (name, kind) in enumerate(zip(rows.columns, rows.types, strict=True), 1)
            ]
            rows.project(", ".join(columns)).write_parquet(str(target))
    except duckdb.Error as error:
        raise RecsysError(
            f"{database}: {cause(error)}. Check the path and the table or query, and close programs that write to it."
        ) from None
    return target


def _without_secrets(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url.partition("?")[0])


def _download(url: str, scratch: Path) -> list[Path]:
    address, mark, options = url.partition("?")
    shown = _without_secrets(url)
    if address.startswith("http"):
        raise RecsysError(f"{shown}: web addresses are not read. Download the file, or give an s3:// or gs:// URL.")
    base = address.partition("*")[0].rpartition("/")[0] if "*" in address else address
    pattern = address[len(base) + 1 :] or "*"
    try:
        store, root = pyarrow.fs.FileSystem.from_uri(base + mark + options)
        if store.get_file_info(root).is_file:
            found = {root: PurePosixPath(PurePosixPath(root).name)}
        else:
            listing = store.get_file_info(pyarrow.fs.FileSelector(root, recursive=True))
            found = {info.path: PurePosixPath(info.path).relative_to(root) for info in listing if info.is_file}
        files: list[Path] = []
        for path, relative in sorted(found.items()):
            if is_data(relative) and fnmatch.fnmatchcase(str(relative), pattern):
                files.append(scratch.joinpath(str(len(files)), *partition_folders(PurePosixPath(path)), relative.name))
                files[-1].parent.mkdir(parents=True)
                pyarrow.fs.copy_files(path, str(files[-1]), source_filesystem=store)
    except (OSError, pa.ArrowException) as error:
        reason = cause(error).replace(base + mark + options, shown)
        raise RecsysError(f"{shown}: {reason}. Check the URL and your credentials for the store.") from None
    return files
