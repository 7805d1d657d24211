"""Finding the row of column names, which may stand under a title or be missing."""

import re
from collections import Counter
from dataclasses import dataclass

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.formats.limits import check_columns
from recsys_assets.ingest.formats.sheet import File
from recsys_assets.ingest.names import ROLES, common_names, plain

HEAD_ROWS = 50
SURE = 3  # a score that data doesn't reach


@dataclass(frozen=True)
class Header:
    names: list[str]
    rows: int  # how many rows come before the data
    notes: list[str]


def header_scores(file: File, head: list[list[str]]) -> list[int]:
    """How much each row looks like column names. "news" or "title" may also be data, so they count little."""
    chosen = [getattr(file.layout, role) for role in ROLES[file.kind]]
    common = common_names(file.kind)
    sure = {plain(name) for name in chosen if isinstance(name, str)} | {
        name for name in common if re.fullmatch(".+id", name)
    }
    rows = [{plain(cell) for cell in row} - {""} for row in head]
    return [SURE * len(names & sure) + min(len(names & common), SURE - 1) for names in rows]


def usual_width(head: list[list[str]]) -> tuple[int, float]:
    """The commonest number of cells in a row, and the share of rows that have it."""
    widths = Counter(len(row) for row in head if any(row))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return width, widths[width] / max(widths.total(), 1)


def find_header(file: File, head: list[list[str]]) -> Header:
    layout = file.layout
    width, _ = usual_width(head)
    check_columns(file.name, width)
    by_position = layout.columns or any(isinstance(getattr(layout, role), int) for role in ROLES[file.kind])
    scores = header_scores(file, head)
    recognised = max(scores) >= (SURE if by_position else 1) and layout.header is not False
    full = [number for number, row in enumerate(head) if any(row) and len(row) == width]
    # Without a sure name, the header is the first row that has a known one and, unlike a title, fills its cells.
    ranks = [
        (score if score >= SURE else min(score, 1), number in full and 2 * row.count("") < width)
        for number, (score, row) in enumerate(zip(scores, head, strict=True))
    ]
    at = ranks.index(max(ranks)) if recognised else full[0]
    notes = [f"Skipped the text above line {at + 1}."] if any(map(any, head[:at])) else []
    if recognised or layout.header or (layout.header is None and not by_position):
        own = [cell.strip() for cell in head[at]]
        check_columns(file.name, len(own))
        return Header(_padded(layout.columns, len(own)) if layout.columns and layout.header else own, at + 1, notes)
    if layout.header is None and not looks_like_data([head[number] for number in full[:2]]):
        raise RecsysError(
            f"{file.name}, line {at + 1}: can't tell whether this row ({', '.join(head[at])[:80]}) is column names "
            f"or data. Set {file.setting('header')} to true or false."
        )
    if len(layout.columns) > width:
        raise RecsysError(
            f"{file.name}: its rows have {width} fields, but {file.setting('columns')} names {len(layout.columns)}. "
            f"Correct that, or set {file.setting('separator')}."
        )
    return Header(_padded(layout.columns, width), 0, [])


def looks_like_data(rows: list[list[str]]) -> bool:
    """Names don't start with a digit, or differ from the next row only in their digits, as N12 and N345 do."""
    first, second = rows[0], rows[-1]
    if first == [str(position) for position in range(len(first))]:  # the names that pandas makes up
        return False
    return any(
        re.match(r"\d", one) or (len(rows) > 1 and re.search(r"\d", one) and _shape(one) == _shape(other))
        for one, other in zip(first, second, strict=True)
    )


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _padded(names: tuple[str, ...], width: int) -> list[str]:
    return [*names, *[""] * width][:width]
