"""How raw files are read."""

import io
import zoneinfo
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from recsys_assets.settings.section import Section

Kind = Literal["events", "items", "users"]
Meaning = Literal["engaged", "negative", "impression", "ignore"]


class Expression(Section):
    """A column computed from others."""

    sql: str = Field(min_length=1)
    """A DuckDB expression over the file's columns. In CSV, JSON and xlsx files they are all text."""


# A name, a position from 1, an expression, "" for none, or unset to go by the common names.
Column = PositiveInt | str | Expression | None
# A list, which the command line may also give as a,b,c.
Names = Annotated[tuple[str, ...], BeforeValidator(lambda names: names.split(",") if isinstance(names, str) else names)]


class TableInput(Section):
    """How the files of one table are laid out."""

    encoding: str = "utf-8"
    """The encoding of text files, such as "cp1252", "latin-1" or "utf-16"."""
    separator: str | None = Field(default=None, min_length=1)
    """What stands between fields. Unset, it is a comma, tab, semicolon, `|` or `::`, whichever fits."""
    quote: str = Field(default='"', max_length=1)
    """The character that encloses a field, or "" if quotes are ordinary text."""
    escape: str = Field(default="", max_length=1)
    """The character before a quote inside a quoted field, if it is not a second quote."""
    header: bool | None = None
    """Whether the files have a row of column names. Needed only where that can't be told."""
    columns: Names = ()
    """Names for the columns of files that have no header, from the left; "" skips one."""
    part: str | None = None
    """The sheets of a workbook, or the files in a zip, to read: a name or a pattern such as "*/ratings.dat"."""
    where: str | None = None
    """A DuckDB condition over the file's columns. Other rows are left out, and don't count as bad."""

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise ValueError('not an encoding; try "utf-8", "cp1252" or "utf-16"') from None
        return name


class EventInput(TableInput):
    """The log. A column is given by name, by position from 1, as `{sql = "..."}`, or as "" for none."""

    user_id: Column = None
    """Who acted."""
    item_id: Column = None
    """On what."""
    timestamp: Column = None
    """When."""
    event: Column = None
    """The type of event, such as impression, click or install."""
    clicked: Column = None
    """1 where a shown item was clicked, and 0 where it was not."""
    impressions: Column = None
    """The items shown: a list beside `item_id`, or in its place with each marked clicked or not, as `N1-0 N2-1`."""
    request_id: Column = None
    """What the items shown together share."""
    basket_id: Column = None
    """The basket, order or session that the event belongs to."""
    negative: Column = None
    """True where the row counts against the item, such as a dislike or a cancelled order."""
    rating: Column = None
    """The user's rating."""
    weight: Column = None
    """A count or amount, such as plays or quantity. Below zero is a return, which counts against the item."""
    title: Column = None
    """The item's title, used where the catalogue has none."""
    description: Column = None
    """The item's description, used where the catalogue has none."""
    categories: Column = None
    """The item's categories, used where the catalogue has none."""
    features: Names = ()
    """Columns for the ranker. Name only what is known before the user acts: anything else leaks the answer."""


class ItemInput(TableInput):
    """The catalogue. Columns are given as for events."""

    item_id: Column = None
    """The id that events use."""
    title: Column = None
    """The item's name."""
    description: Column = None
    """Longer text about the item."""
    categories: Column = None
    """A list, or joined text."""
    published: Column = None
    """When the item came out."""
    available: Column = None
    """False for an item that must not be recommended. Unset, columns such as `status` and `stock` all count."""
    complete: bool = False
    """Whether each catalogue lists every item on offer, so that those it leaves out are delisted."""
    features: Names | None = None
    """Columns to keep as features. Unset, all other named columns of plain values."""


class UserInput(TableInput):
    """What is known about users. Columns are given as for events."""

    user_id: Column = None
    """The id that events use."""
    features: Names | None = None
    """Columns to keep as features. Unset, all other named columns of plain values."""


class InputSettings(Section):
    """How raw files are read."""

    date_format: str | None = None
    """A strptime format such as "%d/%m/%Y", for dates that could be read two ways. A time of day may follow."""
    timezone: str = "UTC"
    """The zone of times that carry no offset, such as "Europe/Copenhagen"."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for ratings and weights such as 1,234 that could be read two ways."""
    category_separator: str | None = Field(default=None, min_length=1)
    """What joins categories. Unset, `|`, `;`, `>` or `,`, as the column's values suggest."""
    event_types: dict[str, Meaning] = Field(default_factory=dict)
    """What your own event types mean, such as `{tap = "engaged", report = "negative", seen = "impression"}`."""
    min_rating: float | None = None
    """Lower ratings are dislikes. Unset, the low end of the log's own scale is, such as up to 2.5 stars of 5."""
    max_rejected: float = Field(default=0.05, ge=0, le=1)
    """A file with a larger share of bad rows is refused."""
    events: EventInput = EventInput()
    """The log."""
    items: ItemInput = ItemInput()
    """The catalogue."""
    users: UserInput = UserInput()
    """What is known about users."""

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        if name != "UTC" and name not in zoneinfo.available_timezones():
            raise ValueError('not a time zone; try "UTC" or a name such as "America/New_York"')
        return name
