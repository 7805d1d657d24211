"""Excel workbooks."""

import dataclasses
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.formats.header import HEAD_ROWS, SURE, find_header, header_scores
from recsys_assets.ingest.formats.parts import choose_parts
from recsys_assets.ingest.formats.sheet import File, Sheet, store_rows, text_fields


def read_workbook(db: DuckDBPyConnection, file: File) -> Iterator[Sheet]:
    import openpyxl

    with file.path.open("rb") as stream:
        with warnings.catch_warnings(action="ignore"):  # about styles and other parts that aren't read
            try:
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            except (KeyError, ValueError, TypeError) as error:
                raise RecsysError(f"{file.name}: not a sound workbook: {error}. Save it again, or as CSV.") from None
        heads = {tab.title: list(itertools.islice(_cells(tab), HEAD_ROWS)) for tab in book.worksheets}
        scores = {title: max(header_scores(file, head)) for title, head in heads.items() if any(map(any, head))}
        # A sheet of notes or totals has fewer of the column names than the data has.
        likely = [title for title in scores if file.layout.part or scores[title] >= min(2 * SURE, max(scores.values()))]
        for title in choose_parts(file, likely):
            part = dataclasses.replace(file, name=f"{file.name} [{title}]")
            widest = max(map(len, heads[title]))
            header = find_header(part, [row + [""] * (widest - len(row)) for row in heads[title]])
            rows = itertools.islice(enumerate(_cells(book[title]), 1), header.rows, None)
            padded = ((number, None, (row + [""] * widest)[:widest]) for number, row in rows if any(row))
            yield Sheet(part, text_fields(header.names), store_rows(db, padded, widest), "row", header.notes)


def _cells(tab: Any) -> Iterator[list[str]]:
    tab.reset_dimensions()  # some programs record a wrong size, which would cut rows off
    for row in tab.iter_rows(values_only=True):
        cells = ["" if cell is None else str(cell) for cell in row]
        yield [text.removesuffix(".0") if type(cell) is float else text for cell, text in zip(row, cells, strict=True)]
