"""One table of a file, whatever its format."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
from duckdb import DuckDBPyConnection

from recsys_assets.settings.input import EventInput, ItemInput, Kind, UserInput

Row = tuple[int, str | None, Sequence[str | None]]  # its line, what is wrong with it, its cells

_BATCH_ROWS = 20_000


@dataclass(frozen=True)
class File:
    """A local file to read. `name` is what messages call it."""

    path: Path
    name: str
    kind: Kind
    layout: EventInput | ItemInput | UserInput

    def setting(self, key: str) -> str:
        return f"input.{self.kind}.{key}"

    def open_text(self) -> TextIO:
        encoding = self.layout.encoding
        return self.path.open(encoding="utf-8-sig" if self.is_utf8 else encoding)

    @property
    def is_utf8(self) -> bool:
        return self.layout.encoding.lower() in ("utf-8", "utf8", "utf-8-sig")


@dataclass(frozen=True)
class Field:
    name: str  # "" if it has none
    sql: str
    type: str = "VARCHAR"
    trimmed: bool = False  # already trimmed, and null when empty
    nested: bool = False  # a list or an object, or a part of one
    own: bool = True  # False for a part of another column, or a partition folder
    inner: str | None = None  # for a part of an unnested element, its path from there
    shape: Any = field(default=None, compare=False)  # of a list or an object, as `json_structure` writes it

    @property
    def text(self) -> str:
        """Its values as trimmed text, null when empty. Lists and objects are JSON."""
        if self.trimmed:
            return self.sql
        if self.type == "BLOB":
            return f"coalesce(try(decode({self.sql})), hex({self.sql}))"
        if self.type == "TIMESTAMP WITH TIME ZONE":  # whose text would be in the machine's zone
            return f"try(make_timestamp(epoch_us({self.sql})))::text"
        if self.type.endswith(("]", ")")) and not self.type.startswith(("DECIMAL", "ENUM")):
            return f"to_json({self.sql})::text"
        if self.type.startswith(("DOUBLE", "FLOAT", "DECIMAL")):  # pandas holds whole numbers with gaps as floats
            return rf"nullif(regexp_replace({self.sql}::text, '\.0+$', ''), 'nan')"
        return f"nullif(trim({self.sql}::text), '')"


@dataclass(frozen=True)
class Sheet:
    """`rows` is a query with the columns `__line` and `__problem`, and those that `fields` refer to."""

    file: File
    fields: list[Field]
    rows: str
    unit: str = "line"
    notes: list[str] = field(default_factory=list)
    typed: bool = False  # Parquet

    def place(self, line: int) -> str:
        return f"{self.file.name}, {self.unit} {line}"


def text_fields(names: Sequence[str]) -> list[Field]:
    return [Field(name, f"__{position}", trimmed=True) for position, name in enumerate(names)]


def trimmed(source: str, width: int, also: str = "") -> str:
    """A query that trims each cell of `source` once, so that later passes needn't."""
    cells = [f"__{position}" for position in range(width)]
    return f"""select {also} {", ".join(f"nullif({cell}, '') as {cell}" for cell in cells)}
        from (select {also} {", ".join(f"trim({cell}) as {cell}" for cell in cells)} from {source})"""


def store_rows(db: DuckDBPyConnection, rows: Iterable[Row], width: int) -> str:
    """Stream rows of text into a temporary table, and return the query for it."""
    columns = "".join(f", __{position} text" for position in range(width))
    db.execute(f"create or replace temp table sheet_rows (__line bigint, __problem text{columns})")
    stream = iter(rows)
    while batch := list(itertools.islice(stream, _BATCH_ROWS)):
        lines, problems, cells = zip(*batch, strict=True)
        arrays = [pa.array(lines), *(pa.array(texts, pa.string()) for texts in (problems, *zip(*cells, strict=True)))]
        table = pa.table(arrays, names=["__line", "__problem", *(f"__{position}" for position in range(width))])
        db.register("sheet_batch", table)
        db.execute("insert into sheet_rows " + trimmed("sheet_batch", width, also="__line, __problem,"))
        db.unregister("sheet_batch")
    return "from sheet_rows"
