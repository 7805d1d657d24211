"""Removing a user from the lists, scores and clean events that were exported into a home, or served from it."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys_assets import storage
from recsys_assets.home import Home

_COLUMNS = {"user_id", "item_id"}
_LONGEST_CELL = 2**31 - 1
_DRAFT = re.compile(r"\.draft-[0-9a-f]{8}(\.\w+)?")


def scrub_exports(home: Home, user_id: str) -> int:
    """Rewrite the files that have the user in the columns that `--out` writes, and the served lists. Counts them."""
    scrubbers = {".parquet": _parquet, ".csv": _csv, ".jsonl": _json_lines, ".ndjson": _json_lines}
    count = 0
    for path in list(_users_files(home)):
        if any(map(_DRAFT.fullmatch, path.relative_to(home.root).parts)):  # half a file can't be searched
            path.unlink(missing_ok=True)
            continue
        is_served = path.parent == home.root / "served"
        if scrub := _served if is_served else scrubbers.get(path.suffix.lower()):
            with suppress(UnicodeError, csv.Error, json.JSONDecodeError, pa.ArrowInvalid):  # then it is not ours
                count += scrub(path, user_id)
    return count


def _users_files(home: Home) -> Iterator[Path]:
    for top in set(home.root.iterdir()) - {*home.parts, home.spill}:
        yield from (path for path in (top, *top.rglob("*")) if path.is_file() and not path.is_symlink())


def _parquet(path: Path, user_id: str) -> bool:
    if not set(pq.read_schema(path).names) >= _COLUMNS:
        return False

    def theirs(batch: pa.RecordBatch) -> pa.Array:
        return pc.fill_null(pc.equal(batch["user_id"].cast(pa.string()), user_id), False)

    with pq.ParquetFile(path, pre_buffer=False) as file:
        if not any(theirs(batch).true_count for batch in file.iter_batches(columns=["user_id"])):
            return False
        with storage.replacing(path) as draft, pq.ParquetWriter(draft, file.schema_arrow, compression="zstd") as writer:
            for batch in file.iter_batches():
                writer.write_batch(batch.filter(pc.invert(theirs(batch))))
    return True


def _csv(path: Path, user_id: str) -> bool:
    csv.field_size_limit(_LONGEST_CELL)
    with path.open(encoding="utf-8", newline="") as file:
        if not set(header := next(csv.reader(file), [])) >= _COLUMNS:
            return False
        # An id that a spreadsheet would run was written with a ' first.
        at, theirs = header.index("user_id"), ([user_id], [f"'{user_id}"])
        if not any(row[at : at + 1] in theirs for row in csv.reader(file)):
            return False
        file.seek(0)
        with storage.replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as out:
            records = _records(file)
            out.write(next(records)[1])
            out.writelines(text for row, text in records if row[at : at + 1] not in theirs)
    return True


def _records(file: Iterable[str]) -> Iterator[tuple[list[str], str]]:
    """Each row with its text. Writing rows anew would lose the quotes that keep cells whole in a spreadsheet."""
    lines: list[str] = []

    def remembered() -> Iterator[str]:
        for line in file:
            lines.append(line)
            yield line

    for row in csv.reader(remembered()):
        yield row, "".join(lines)
        lines.clear()


def _json_lines(path: Path, user_id: str) -> bool:
    def is_theirs(line: str) -> bool:
        row = json.loads(line) if line.strip() else None
        return isinstance(row, dict) and row.keys() >= _COLUMNS and str(row["user_id"]) == user_id

    return _drop_lines(path, is_theirs)


def _served(path: Path, user_id: str) -> bool:
    """The user comes first, under whatever name the log has for them. A killed server may leave half a line."""
    return _drop_lines(path, re.compile(r'\{"(\\.|[^"\\])*": ' + re.escape(json.dumps(user_id))).match)


def _drop_lines(path: Path, is_theirs: Callable[[str], object]) -> bool:
    with path.open(encoding="utf-8") as file:
        if not any(map(is_theirs, file)):
            return False
        file.seek(0)
        with storage.replacing(path) as draft, draft.open("w", encoding="utf-8") as out:
            out.writelines(filterfalse(is_theirs, file))
    return True
