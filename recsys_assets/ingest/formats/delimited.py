"""CSV and its relatives, with every field read as text.

DuckDB reads a file in which each line is one good row. Any other goes through Python's slower reader, which can tell
the true line of every row and lose none to a stray quote.
"""

import codecs
import csv
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.formats.header import HEAD_ROWS, SURE, Header, find_header, header_scores, usual_width
from recsys_assets.ingest.formats.limits import MAX_FIELD, bounded_lines
from recsys_assets.ingest.formats.sheet import File, Row, Sheet, store_rows, text_fields, trimmed
from recsys_assets.ingest.sql import file_literal, literal, one_value

_SEPARATORS = ("\t", ",", ";", "|", "::")
_STAND_IN = "\x1f"  # Python's reader takes only one-character separators
_CHUNK = 1 << 20


def read_delimited(db: DuckDBPyConnection, file: File) -> Sheet | None:
    csv.field_size_limit(MAX_FIELD)
    with file.open_text() as text:
        lines = list(itertools.islice(bounded_lines(file.name, text), HEAD_ROWS))
    if any("\0" in line for line in lines):
        raise RecsysError(
            f"{file.name}: has NUL bytes, so it is not {file.layout.encoding} text. If it is UTF-16, set "
            f'{file.setting("encoding")} = "utf-16"; otherwise save it as CSV, JSON Lines, Parquet or xlsx.'
        )
    separators = [file.layout.separator.replace(r"\t", "\t")] if file.layout.separator else _SEPARATORS
    heads = {separator: _head(file, lines, separator) for separator in separators}
    if not all(any(map(any, head)) for head in heads.values()):
        if file.path.stat().st_size > sum(map(len, lines)) * 4 + 4:
            raise RecsysError(f"{file.name}: its first {HEAD_ROWS} lines are empty. Remove them.")
        return None
    separator = max(heads, key=lambda separator: _fit(file, heads[separator]))
    header = find_header(file, heads[separator])
    rows = _read_fast(db, file, separator, header) or store_rows(db, _rows(file, separator, header), len(header.names))
    return Sheet(file, text_fields(header.names), rows, notes=header.notes)


def _head(file: File, lines: list[str], separator: str) -> list[list[str]]:
    """Each line parsed alone, so that a row's number is its line's."""
    return [next(_reader(file, [line[:MAX_FIELD]], separator, strict=False), []) for line in lines]


def _fit(file: File, head: list[list[str]]) -> tuple[Any, ...]:
    width, share = usual_width(head)
    score = max(header_scores(file, head))
    return score if score >= SURE else 0, width > 1, share, width


def _reader(file: File, lines: Iterable[str], separator: str, strict: bool) -> Iterator[list[str]]:
    layout = file.layout
    if len(separator) > 1:
        lines = (line.replace(separator, _STAND_IN) for line in lines)
    try:
        return csv.reader(
            lines,
            delimiter=separator if len(separator) == 1 else _STAND_IN,
            quotechar=layout.quote or None,
            quoting=csv.QUOTE_MINIMAL if layout.quote else csv.QUOTE_NONE,
            escapechar=layout.escape if layout.escape not in ("", layout.quote) else None,
            skipinitialspace=True,
            strict=strict,
        )
    except ValueError as error:
        raise RecsysError(f"{file.name}: {error}. Correct {file.setting('separator')}, quote or escape.") from None


def _read_fast(db: DuckDBPyConnection, file: File, separator: str, header: Header) -> str | None:
    layout = file.layout
    if not file.is_utf8 or layout.escape or separator == " " or len(separator.encode()) > 4:
        return None
    lines = _count_lines(file)
    if lines is None:
        return None
    columns = ", ".join(f"__{position}: 'text'" for position in range(len(header.names)))
    scan = f"""read_csv(
        {file_literal(file.path)}, columns = {{{columns}}}, skip = {header.rows}, delim = {literal(separator)},
        quote = {literal(layout.quote)}, escape = {literal(layout.quote)}, header = false, auto_detect = false,
        compression = 'none', hive_partitioning = false, ignore_errors = true)"""
    count = one_value(db, f"create or replace temp table sheet_rows as {trimmed(scan, len(header.names))}")
    if count != lines - header.rows:
        return None
    # Within a transaction, row ids don't start at 0.
    offset = header.rows + 1 - (one_value(db, "select min(rowid) from sheet_rows") or 0)
    return f"select rowid + {offset} as __line, null::text as __problem, * from sheet_rows"


def _count_lines(file: File) -> int | None:
    """The lines up to the last that isn't empty, or None if their ends are mixed, which DuckDB can't read."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    feeds = returns = pairs = trailing = 0
    with file.path.open("rb") as stream:
        while chunk := stream.read(_CHUNK) + stream.readline(_CHUNK):
            decoder.decode(chunk)  # DuckDB would skip a line that isn't UTF-8
            feeds += chunk.count(b"\n")
            if b"\r" in chunk:
                returns += chunk.count(b"\r")
                pairs += chunk.count(b"\r\n")
            trailing = chunk.count(b"\n", len(chunk.rstrip(b"\r\n")))
    return feeds - trailing + 1 if returns == 0 or returns == pairs == feeds else None


def _rows(file: File, separator: str, header: Header) -> Iterator[Row]:
    width = len(header.names)
    needed = width - (header.rows > 0 and not header.names[-1])  # a separator may end the header, or a row
    stray_quote = f"a quote is out of place (see {file.setting('quote')} and {file.setting('escape')})"
    for line, cells in _records(file, separator, header):
        if cells is None:
            yield line, stray_quote, [None] * width
        elif len(cells) == width:
            yield line, None, cells
        elif len(cells) >= needed and not "".join(cells[width:]).strip():
            yield line, None, [*cells, ""][:width]
        elif "".join(cells).strip():
            yield line, f"has {'fewer' if len(cells) < width else 'more'} than {width} fields", [None] * width


def _records(file: File, separator: str, header: Header) -> Iterator[tuple[int, list[str] | None]]:
    """Each record with its first line. A bad quote costs that line only: the lines it swallowed are read again."""
    taken: list[str] = []
    again: deque[str] = deque()

    def feed(lines: Iterator[str]) -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield line

    with file.open_text() as text:
        lines = itertools.islice(bounded_lines(file.name, text), header.rows, None)
        number = header.rows + 1
        while True:
            try:
                for cells in _reader(file, feed(lines), separator, strict=True):
                    # Two stray quotes can pair up around lines that are each a whole row.
                    if len(taken) > 1 and all(line.count(separator) == len(header.names) - 1 > 1 for line in taken):
                        raise csv.Error
                    yield number, [cell.replace(_STAND_IN, separator) for cell in cells] if separator[1:] else cells
                    number += len(taken)
                    taken.clear()
                return
            except csv.Error:
                if len(taken[0]) > MAX_FIELD:
                    raise RecsysError(
                        f"{file.name}, line {number}: a field is over the limit of {MAX_FIELD:,} characters. Cut it."
                    ) from None
                yield number, _with_literal_quotes(file, taken[0], separator, len(header.names))
                number += 1
                again.extendleft(reversed(taken[1:]))
                taken.clear()


def _with_literal_quotes(file: File, line: str, separator: str, width: int) -> list[str] | None:
    """The cells of a line whose quotes are part of its text, as in `"Odd" Fellow`. None if that is in doubt."""
    quote, cells = file.layout.quote, line.rstrip("\r\n").split(separator)
    if len(cells) != width or f"\\{quote}" in line or any(cell.count(quote) % 2 for cell in cells):
        return None
    is_enclosed = [cell.count(quote) == 2 and cell[0] == cell[-1] == quote for cell in cells]
    return [cell[1:-1] if enclosed else cell for cell, enclosed in zip(cells, is_enclosed, strict=True)]
