"""Finding the item's id, which may be in a list, and checking it against its values and the other tables."""

from collections.abc import Iterator
from dataclasses import replace

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.formats.nesting import element_fields, unnest_sql
from recsys_assets.ingest.formats.sheet import Field
from recsys_assets.ingest.matched import Columns, known, names_of
from recsys_assets.ingest.names import ORDERS, ROLES, mentions_item_id, plain, singular, words
from recsys_assets.ingest.sql import literal, literals, one_value

# Even with one value, these are the item. A constant `app_id` is the tracker's own.
_CERTAIN = {"itemid", "item", "productid", "product", "sku", "lineitemsku", "tisku", "asin", "parentasin", "isbn"}
_NOT_ITEMS = """event message row log record line lineitem user customer session visit order transaction request
    impression category brand store shop site seller merchant vendor campaign device stream tenant tracking trace
    anonymous pseudo client account app page view insert batch click action type country region city org project"""
_SHOWN = {name for tier in ROLES["events"]["impressions"] for name in tier.split()}
_CLICKED = -1  # the rank of `article_id_clicked`, beside which `article_id` is the page that the user was on
_FEWEST_ROWS = 3  # to call a column constant
_TRACKERS = "collectortstamp derivedtstamp nametracker vtracker domainuserid"  # where `app_id` is the site or the app
_MOST_APPS, _FEWEST_APP_ROWS = 4, 100  # in other logs, so few values in so many rows are the shop's own apps
_MAX_LISTS = 2  # a session's events, and each event's items


def unnest_items(columns: Columns, chosen: str | None) -> None:
    """Give each element of the one list that holds the items a row of its own."""
    if chosen is None or "ids" in words(chosen):
        columns.fields = [_as_list(columns, column) for column in columns.fields]
    fields = [column for column in columns.fields if column.shape is None]
    beside = [column for column in fields if _rank(columns, column, chosen) is not None]
    routes = {
        lists: min(ranks)
        for lists, parts in _routes(columns.fields)
        if (ranks := [rank for part in parts if (rank := _rank(columns, part, chosen)) is not None])
    }
    if not routes:
        return
    if min(routes.values()) == _CLICKED:
        beside = []
    # A row that names its own item may also list others, such as related ones.
    own_item = min(_varied(columns, beside), key=lambda column: _rank(columns, column, chosen) or 0, default=None)
    when = f"{known(own_item)} is null" if own_item else "true"
    if own_item and not columns.has_row(when):
        return
    best = [lists for lists, rank in routes.items() if rank == min(routes.values())]
    columns.only("item_id", [lists[-1] for lists in best])
    for depth, holder in enumerate(best[0]):
        # Lists of ids, times and ratings that lie side by side are read in step.
        holders = [holder, *(_parallel(columns, holder) if not isinstance(holder.shape[0], dict) else [])]
        aliases = [f"__element{depth}_{number}" for number in range(len(holders))]
        added = ", ".join(f"{unnest_sql(one, when)} as {alias}" for one, alias in zip(holders, aliases, strict=True))
        columns.rows = f"select *, {added} from ({columns.rows})"
        columns.fields = [column for column in columns.fields if column not in holders]
        for one, alias in zip(holders, aliases, strict=True):
            columns.fields += element_fields(one, alias)
        columns.itemless = f"{aliases[0]} is null"
    columns.is_costly = True
    columns.notes.append(f"Read each element of {best[0][-1].name} as a row.")


def find_item(columns: Columns) -> Field | None:
    ranks = {column: rank for column in columns.free if (rank := _rank(columns, column)) is not None}
    named = sorted(ranks, key=ranks.__getitem__)
    if columns.sheet.file.kind == "items":
        return _catalogue_key(columns, named, ranks)
    found = _varied(columns, named) or [column for column in named if names_of(column) & _CERTAIN][:1]
    if not found:
        return _lone_id(columns)
    if found[1:] and _numbers_order_lines(columns, *found[:2]):
        found = found[1:]
    columns.other_item_ids = found[1:]
    # One event may have `product_id`, and another a list of products that each have one.
    in_list = [column for column in found if column.inner is not None][:1]
    if in_list and ranks[found[0]] != _CLICKED:
        return columns.first_of([column for column in found if column.inner is None][:1] + in_list)
    return _best_known(columns, [column for column in found if ranks[column] == ranks[found[0]]])


def _numbers_order_lines(columns: Columns, column: Field, other: Field) -> bool:
    """A shop's table of order lines may call each line an item. Then `item_id` never repeats, and the product does."""
    values, others = columns.sample(column), columns.sample(other)
    if plain(column.name) != "itemid" or not columns.named(ORDERS) or not columns.looks_like(column, r"\d+"):
        return False
    if (earlier := _earlier_key(columns)) in (column.name, other.name):  # a small file shows no repeats
        return earlier == other.name
    is_unique = f"select count({column.text}) = count(distinct {column.text}) from ({columns.rows})"
    return len(values) >= len(others) > len(set(others)) and bool(one_value(columns.db, is_unique))


def _as_list(columns: Columns, column: Field) -> Field:
    """A column such as `product_ids` may hold its list as text: `a|b|c`."""
    is_plural = singular(column.name) != plain(column.name) and not names_of(column) & _SHOWN
    if column.shape or not is_plural or _rank(columns, replace(column, inner="")) is None:
        return column
    separators = "|,;" + " " * ("ids" in words(column.name))
    if not any(mark in value for value in columns.sample(column) for mark in separators):
        return column
    entry = literal(rf"""[^{separators}\[\]'"\s]([^{separators}\[\]'"]*)""")
    return replace(column, sql=f"to_json(regexp_extract_all({column.text}, {entry}))::text", shape=["VARCHAR"])


def _routes(fields: list[Field], lists: tuple[Field, ...] = ()) -> Iterator[tuple[tuple[Field, ...], list[Field]]]:
    """Each list, after the lists that it is inside, with the plain fields of its elements."""
    for holder in fields:
        if isinstance(holder.shape, list) and len(lists) < _MAX_LISTS and not names_of(holder) & _SHOWN:
            parts = element_fields(holder, f"__element{len(lists)}_0")
            yield (*lists, holder), [part for part in parts if part.shape is None]
            yield from _routes(parts, (*lists, holder))


def _parallel(columns: Columns, holder: Field) -> list[Field]:
    roles = ROLES["events"]
    names = {
        name for role in ("timestamp", "event", "rating", "weight") for tier in roles[role] for name in tier.split()
    }
    lists = [column for column in columns.fields if isinstance(column.shape, list) and column != holder]
    return [column for column in lists if singular(column.name.rpartition(".")[2]) in names]


def _rank(columns: Columns, column: Field, chosen: str | None = None) -> float | None:
    """Lower for a surer name, and None for one that isn't an item's."""
    if chosen:
        return 0 if plain(chosen) == plain(column.name) or plain(chosen) in names_of(column) else None
    tiers, names = ROLES[columns.sheet.file.kind]["item_id"], names_of(column)
    is_mentioned = mentions_item_id(column.name.rpartition(".")[2])
    if is_mentioned and "clicked" in words(column.name) and columns.named(" ".join(_SHOWN), columns.fields):
        return _CLICKED
    for rank, tier in enumerate(tiers):
        if names & {*tier.split()}:
            # Beside a `product_id`, an element's own `id` numbers the line of the order.
            return max(rank, 2.5) if column.inner == "id" else rank
    return len(tiers) if is_mentioned else None


def _varied(columns: Columns, found: list[Field]) -> list[Field]:
    """Without the columns that are empty, or that have one value and could be something else."""
    filled = [column for column in found if columns.sample(column)]
    return [column for column in filled if not _is_constant(columns, column) and not _is_own_app(columns, column)]


def _is_own_app(columns: Columns, column: Field) -> bool:
    """A tracker's `app_id` says which of the shop's sites and apps sent the event."""
    if columns.sheet.file.kind != "events" or not names_of(column) & {"app", "appid"}:
        return False
    if not columns.named(_TRACKERS, columns.fields):
        values = columns.sample(column)
        if len(values) < _FEWEST_APP_ROWS or len(set(values)) > _MOST_APPS or _matches(columns, column):
            return False
        if columns.has_row(f"{column.text} not in {literals(set(values))}"):
            return False
    _note_not_item(columns, column, "names the site or app that sent the event")
    return True


def _is_constant(columns: Columns, column: Field) -> bool:
    values = columns.sample(column)
    if len(values) < _FEWEST_ROWS or len(set(values)) > 1 or names_of(column) & _CERTAIN:
        return False
    if columns.has_row(f"{column.text} <> {literal(values[0])}") or _matches(columns, column):
        return False
    _note_not_item(columns, column, "has one value")
    return True


def _note_not_item(columns: Columns, column: Field, why: str) -> None:
    note = f'"{columns.label(column)}" {why}, so it is not the item.'
    columns.notes += [note] * (note not in columns.notes)


def _id_like(columns: Columns) -> list[Field]:
    return [
        column
        for column in columns.free
        if (column.own or column.inner) and (parts := words(column.name))[1:] and parts[-1] in ("id", "sku", "code")
    ]


def _lone_id(columns: Columns) -> Field | None:
    found = [
        column
        for column in _id_like(columns)
        if words(column.name)[-1] != "code" and not {*words(column.inner or column.name)} & {*_NOT_ITEMS.split()}
    ]
    found = _varied(columns, found)
    return found[0] if len(found) == 1 else None


def _catalogue_key(columns: Columns, named: list[Field], ranks: dict[Field, float]) -> Field | None:
    """A catalogue may have an id, a SKU and a handle. The right one is the one that the log uses."""
    filled = _varied(columns, named) or named
    surest = [column for column in filled if ranks[column] == ranks[filled[0]]]
    candidates = list(dict.fromkeys([*filled, *_id_like(columns)]))
    if earlier := _earlier_key(columns):  # a file of new items matches nothing, though its `parent_id` would
        if same := [column for column in candidates if column.name == earlier]:
            return same[0]
        candidates = [column for column in filled if ranks[column] < len(ROLES["items"]["item_id"])]
    if len(candidates) > len(surest):
        matches = {column: _matches(columns, column) for column in [*surest, *candidates]}
        best = max(matches, key=matches.__getitem__)
        # Numbers of any kind match a log's numbered ids by chance, so a name must be clearly beaten.
        is_key = best in named or len(set(columns.sample(best))) > 0.9 * len(columns.sample(best))
        if is_key and matches[best] > 2 * max((matches[column] for column in surest), default=0):
            return best
    return _best_known(columns, surest) if surest else _lone_id(columns)


def _earlier_key(columns: Columns) -> str | None:
    query = "select readings ->> '$[0].roles.item_id' from batches where kind = ? order by number desc limit 1"
    return one_value(columns.db, query, columns.sheet.file.kind) if columns.has_table("batches") else None


def remember_other_ids(columns: Columns) -> None:
    """Keep a sample of the log's other item columns, since the catalogue is loaded after it."""
    if columns.other_item_ids and not one_value(columns.db, "select true from other_item_ids limit 1"):
        for column in columns.other_item_ids:
            values = sorted(set(columns.sample(column)))
            columns.db.execute("insert into other_item_ids select ?, unnest(?)", [column.name, values])


def check_ids_meet(columns: Columns) -> None:
    """Refuse a first catalogue that has none of the log's items, but has those of another column of the log."""
    db, key = columns.db, columns.roles["item_id"]
    ids = f"select {key.text} from ({columns.rows})"
    better = one_value(db, f"select mode(name order by name) from other_item_ids where item_id in ({ids})")
    if better and not _earlier_key(columns) and not _matches(columns, key):
        raise RecsysError(
            f"{columns.sheet.file.name}: has none of the log's items, but its ids are those of the log's column "
            f'"{better}". Set input.events.item_id = "{better}".'
        )


def _best_known(columns: Columns, tied: list[Field]) -> Field:
    if tied[1:]:
        matches = {column: _matches(columns, column) for column in tied}
        tied = [column for column in tied if 2 * matches[column] >= max(matches.values())]
    return columns.only("item_id", tied)


def _matches(columns: Columns, column: Field) -> int:
    """How many of the column's values are items that were loaded before."""
    if not columns.has_table("events"):
        return 0
    loaded = "select item_id from events union select item_id from listed_items"
    count: int = one_value(
        columns.db, f"select count(distinct {column.text}) from ({columns.rows}) where {column.text} in ({loaded})"
    )
    return count
