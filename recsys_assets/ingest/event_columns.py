"""The columns of a log that say what happened: types, ratings, lists of impressions, orders and cancellations."""

import re

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.event_types import meaning_of
from recsys_assets.ingest.formats.sheet import Field
from recsys_assets.ingest.matched import Columns, known, names_of
from recsys_assets.ingest.names import ITEM_TEXT, ORDERS, ROLES, SESSIONS, flags, plain, words
from recsys_assets.ingest.sql import literals, one_value
from recsys_assets.ingest.values import FLAG, flag_of, is_empty
from recsys_assets.settings.input import Column

_REVIEW_TEXT = "text review reviewtext reviewbody comment body"
_ACTIONS = {"event", "action", "act", "behavior", "behaviour", "interaction", "activity", "feedback"}
_CODES = {"type", "code", "kind", "id"}
_MAX_CODES = 20
_THUMBS = "votedup thumbsup wouldrecommend dorecommend"
_RATES = "rat(e|ed|ing)\\b|review"
_UNDONE = "cancell?ed|refunded|returned|voided"
MARKED = r".*-[01]\W*"  # an impression list that marks its clicks, as N1-0 N2-1 does


def settle_event_roles(columns: Columns, chosen: dict[str, Column]) -> None:
    roles = columns.roles
    if roles.keys() >= {"user_id", "item_id"} and columns.named("negative") and (own := columns.named("engaged")):
        roles["engaged"] = own[0]  # clean events, which say what each row means
    _settle_impressions(columns, is_chosen=bool(chosen["impressions"]))
    if "item_id" not in roles or columns.named(_REVIEW_TEXT):  # a review's title is not the product's
        for role in ITEM_TEXT[:2]:
            if role in roles and chosen[role] is None and plain(roles[role].name) == role:
                del roles[role]
    if chosen["event"] is None and roles:
        _settle_type(columns)
    if chosen["rating"] is None and "rating" not in roles:
        _find_rating(columns, chosen)
    order = _settle_basket(columns) if chosen["basket_id"] is None else None
    if chosen["negative"] is None or "negative" in roles:
        _settle_negative(columns, order if columns.has_order_lines else None)
    if order and "event" not in roles:
        for role in roles.keys() & {"user_id", "timestamp"}:
            roles[role] = columns.filled(roles[role], order)
    if "item_id" in roles:
        _excuse_itemless(columns)


def _settle_impressions(columns: Columns, is_chosen: bool) -> None:
    roles = columns.roles
    if "impressions" not in roles or "item_id" not in roles:
        return
    if is_chosen and columns.looks_like(roles["impressions"], MARKED):
        del roles["item_id"]
    elif not is_chosen and not any(
        re.search(r"\S[|, ]+\S|^\[", value) for value in columns.sample(roles["impressions"])
    ):
        del roles["impressions"]  # it is a count or a flag
    elif not is_chosen and any("{" in value for value in columns.sample(roles["impressions"])):
        columns.notes.append(f"{columns.label(roles.pop('impressions'))} is not used, as it is not a list of ids.")


def _settle_type(columns: Columns) -> None:
    roles = columns.roles
    if "event" in roles:
        # Snowplow's `event` only says that an event is structured, or self-describing.
        finer = columns.named("seaction") + [column for column in columns.named("actiontype") if not column.own]
        roles["event"] = columns.first_of([*finer, roles["event"]])
        return
    found = (column for column in columns.free if column not in columns.features.values())
    if column := next((column for column in found if _holds_types(columns, column)), None):
        roles["event"] = column


def _holds_types(columns: Columns, column: Field) -> bool:
    """Under a loose name, the values decide. Codes count too, so that their meanings are asked for."""
    parts = words(column.inner or column.name)
    if not parts or parts[-1] not in _ACTIONS | _CODES | {"status"} or not (values := columns.sample(column)):
        return False
    distinct, is_number = {*values}, columns.looks_like(column, r"\d\d?")
    meanings = [meaning_of(value) for value in values] if len(distinct) <= _MAX_CODES else [None]
    if parts == ["status"] and not is_number:
        return None not in meanings and "engaged" in meanings
    is_action, is_bare = bool(_ACTIONS & {*parts}), "type" in names_of(column)
    if (is_action or is_bare) and 2 * meanings.count(None) < len(meanings):
        return True
    if "clicked" in columns.roles or not 1 < len(distinct) <= _MAX_CODES:
        return False
    if parts[-1] == "id" and "type" not in parts:  # `event_id` may number the rows
        return is_action and is_number and 3 * len(distinct) <= len(values)
    return is_action or (is_number and (is_bare or _tells_rows_apart(columns, column)))


def _tells_rows_apart(columns: Columns, column: Field) -> bool:
    """Whether rows that would be taken for duplicates differ in it."""
    if {"device", "platform", "browser", "channel"} & {*words(column.name)}:
        return False
    same = ", ".join(field.text for field in columns.roles.values())
    query = f"select true from ({columns.rows}) group by {same} having min({column.text}) < max({column.text}) limit 1"
    return bool(one_value(columns.db, query))


def _find_rating(columns: Columns, chosen: dict[str, Column]) -> None:
    roles, file = columns.roles, columns.sheet.file
    if "event" in roles:
        is_rating = f"regexp_matches(replace({roles['event'].text}, '_', ' '), '(?i)\\b({_RATES})')"
        for column in columns.named("eventvalue value score")[:1]:
            if columns.has_row(f"{is_rating} and {column.text} is not null"):
                roles["rating"] = columns.compute(f"if({is_rating}, {column.text}, null)", column)
    elif not roles.keys() & {"clicked", "impressions"}:
        for column in columns.named("score")[:1]:
            if columns.looks_like(column, r"(\d|10)([.,][05]0?)?"):
                roles["rating"] = column
        # Outside reviews, `recommended` may say that the shop recommended the item.
        is_review = any({"review", "helpful"} & {*words(column.name)} for column in columns.fields)
        for column in columns.named(_THUMBS + f" {flags('recommend recommended')}" * is_review)[:1]:
            if "rating" not in roles and columns.looks_like(column, FLAG):
                roles["rating"] = columns.compute(f"({flag_of(column.text)})::int::text", column)
        for column in columns.named("eventvalue")[:1]:
            if len(set(columns.sample(column))) > 1 and chosen["weight"] is None:
                raise RecsysError(
                    f'{file.name}: column "{column.name}" may be a rating or an amount. Set {file.setting("rating")} '
                    f'or {file.setting("weight")} to it, or {file.setting("rating")} = "" if it is neither.'
                )


def _settle_basket(columns: Columns) -> Field | None:
    """An event's basket is its order, or else its session. Returns the column of orders."""
    item = columns.roles.get("item_id")
    fields = [column for column in columns.fields if column.shape is None and column != item]
    orders = columns.named(f"basketid {ORDERS}" + " name id" * columns.has_order_lines, fields)
    orders = [column for column in orders if column.inner is None or not names_of(column) & {"name", "id"}]
    orders = [column for column in orders if columns.sample(column)][:1]
    if found := orders + columns.named(SESSIONS, fields)[:1]:
        columns.roles["basket_id"] = columns.first_of(found)
    return orders[0] if orders else None


def _settle_negative(columns: Columns, order: Field | None) -> None:
    """A flag, the time of a cancellation, or an order's status. Any one of them makes a row negative."""
    marks, times, statuses = ROLES["events"]["negative"]
    if chosen := columns.roles.get("negative"):
        found = [chosen]
    else:
        found = columns.named(f"{marks} {times}")
        found += [c for c in columns.named(statuses) if columns.has_row(f"regexp_matches({c.text}, '(?i){_UNDONE}')")]
    conditions = []
    for column in found:
        value = (columns.filled(column, order) if order else column).text
        conditions += [flag_of(value), f"regexp_full_match({value}, '(?i)(wc-)?({_UNDONE})')"]
        if not names_of(column) & {*f"{marks} {statuses}".split()}:
            conditions.append(rf"regexp_matches({value}, '^\d*[1-9]\d*[-/.]\w+[-/.]|^\d{{9}}') and {value} >= '001'")
    if found:
        name = ", ".join(map(columns.label, found))
        columns.roles["negative"] = columns.compute(f"({' or '.join(conditions)})::text", *found, name=name)


def _excuse_itemless(columns: Columns) -> None:
    """An analytics export has all events. Those of a type that never names an item are not bad rows."""
    item = known(columns.roles["item_id"])
    if "event" in columns.roles and columns.has_row(f"{item} is null and __problem is null"):
        event = f"coalesce({columns.roles['event'].text}, '')"
        query = f"select distinct {event} from ({columns.rows}) where {item} is not null limit 1000"
        if types := [name for (name,) in columns.db.execute(query).fetchall()]:
            columns.itemless += f" or {event} not in {literals(types)}"
    if "impressions" in columns.roles:
        columns.itemless = f"({columns.itemless}) and {is_empty(columns.roles['impressions'].text)}"
    if columns.itemless != "false":
        columns.itemless = f"{item} is null and ({columns.itemless})"
