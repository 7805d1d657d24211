"""A sheet's columns by role, and the means of finding them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.formats.sheet import Field, Sheet
from recsys_assets.ingest.names import ITEM_TEXT, aliases, plain
from recsys_assets.ingest.sql import identifier, one_value

_SAMPLE = 1000
NOT_SET = "(not set)"  # how Google Analytics writes a missing value


@dataclass
class Columns:
    db: DuckDBPyConnection
    sheet: Sheet
    rows: str
    """The sheet's query, with computed columns added and one row for each element of an unnested list."""
    fields: list[Field]
    """The sheet's fields, where an unnested list is replaced by the fields of its elements."""
    roles: dict[str, Field] = field(default_factory=dict)
    features: dict[str, Field] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)  # names in the settings that the sheet lacks, with a message
    notes: list[str] = field(default_factory=list)
    sources: list[Field] = field(default_factory=list)  # what computed columns were made from
    extras: dict[str, str] = field(default_factory=dict)  # more SQL to stage, by name
    itemless: str = "false"  # SQL for the rows that are rightly about no item, such as the start of a session
    anonymous: list[str | None] = field(default_factory=list)  # the user ids that stand for nobody
    stand_ins: list[Field] = field(default_factory=list)  # the ids that stand in for them
    other_item_ids: list[Field] = field(default_factory=list)  # columns that a catalogue might go by instead
    is_costly: bool = False  # whether `rows` is worth storing rather than computing on each pass
    _samples: dict[str, list[str]] = field(default_factory=dict)

    @property
    def free(self) -> list[Field]:
        """Fields of plain values that have no role yet. An item's text may also be its id."""
        taken = [column for role, column in self.roles.items() if role not in ITEM_TEXT]
        used = {column.sql for column in [*taken, *self.sources]}
        return [column for column in self.fields if column.sql not in used and column.shape is None]

    @property
    def unused(self) -> list[Field]:
        used = [*self.roles.values(), *self.features.values(), *self.sources]
        holders = {column.name.partition(".")[0] for column in used if not column.own}
        return [
            column
            for column in self.fields
            if (column.own or column.inner) and column.name not in holders and all(column.sql != u.sql for u in used)
        ]

    @property
    def has_order_lines(self) -> bool:
        return "item_id" in self.roles and plain(self.roles["item_id"].name).startswith("lineitem")

    def label(self, column: Field) -> str:
        return column.name or f"column{self.sheet.fields.index(column) + 1}"

    def sample(self, column: Field) -> list[str]:
        """The column's first values that aren't empty."""
        if column.sql not in self._samples:
            query = f"from (select {known(column)} as value from ({self.rows})) where value <> '[]' limit {_SAMPLE}"
            self._samples[column.sql] = [value for (value,) in self.db.execute(query).fetchall()]
        return self._samples[column.sql]

    def looks_like(self, column: Field, pattern: str) -> bool:
        """Whether nearly all of its values match."""
        values = self.sample(column)
        return sum(bool(re.fullmatch(pattern, value)) for value in values) > 0.9 * len(values)

    def has_row(self, condition: str) -> bool:
        return bool(one_value(self.db, f"select true from ({self.rows}) where {condition} limit 1"))

    def named(self, names: str, among: list[Field] | None = None) -> list[Field]:
        """The free fields that have one of the names, in the order of the names."""
        fields = [(column, names_of(column)) for column in (self.free if among is None else among)]
        return list(dict.fromkeys(column for name in names.split() for column, own in fields if name in own))

    def compute(self, sql: str, *sources: Field, name: str = "", type: str = "VARCHAR") -> Field:
        """Add a column, whose values must be trimmed, and null when empty."""
        self.sources += sources
        alias = f"__computed{len(self.sources)}"
        self.rows = f"select *, {sql} as {alias} from ({self.rows})"
        return replace(sources[0], name=name or self.label(sources[0]), sql=alias, type=type, trimmed=True)

    def first_of(self, columns: list[Field]) -> Field:
        """In each row, the first of the columns that has a value."""
        if len(columns) == 1:
            return columns[0]
        name = ", else ".join(map(self.label, columns))
        return self.compute(f"coalesce({', '.join(map(known, columns))})", *columns, name=name)

    def filled(self, column: Field, group: Field) -> Field:
        """For values that an export writes only on the first row of an order, or of a product's variants."""
        if not self.has_row(f"{column.text} is null and {group.text} is not null"):
            return column
        self.is_costly = True
        first = f"first_value({column.text}) over (partition by {group.text} order by __line)"
        return self.compute(f"coalesce({column.text}, if({group.text} is null, null, {first}))", column)

    def only(self, key: str, found: list[Field]) -> Field:
        if len(found) > 1:
            file = self.sheet.file
            raise RecsysError(
                f"{file.name}: can't tell which of {listed([column.name for column in found])} is the {key}. "
                f"Set {file.setting(key)} to its name or position."
            )
        return found[0]

    def is_by(self, is_theirs: Callable[[str], str]) -> str:
        """SQL for whether a row is by certain users, under any of its ids. `is_theirs` gives that for one id."""
        ids = [self.roles["user_id"], *self.stand_ins] if "user_id" in self.roles else []
        return " or ".join(is_theirs(column.text) for column in ids) or "false"

    def as_given(self, left_out: str) -> str:
        """A query for the sheet's own columns and lines, without those that have a row `left_out`."""
        own = [column for column in self.sheet.fields if column.own]
        cells = [f"{c.sql if self.sheet.typed else c.text} as {identifier(self.label(c))}" for c in own]
        return f"""select {", ".join(cells)} from ({self.sheet.rows})
            where __problem is null and __line not in (select __line from ({self.rows}) where {left_out})
            order by __line"""

    def has_table(self, name: str) -> bool:
        return bool(one_value(self.db, "select true from duckdb_tables() where table_name = ?", name))


def known(column: Field) -> str:
    return f"nullif({column.text}, '{NOT_SET}')"


def names_of(column: Field) -> frozenset[str]:
    """The plain names that a field answers to."""
    return aliases(column.name, column.inner)


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(f'"{name[:40]}"' for name in names[:12]) + more
