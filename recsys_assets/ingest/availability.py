"""Which items of a catalogue can't be recommended, and why. Any of several columns may say so."""

import re

from recsys_assets.ingest.formats.sheet import Field
from recsys_assets.ingest.matched import Columns, listed, names_of
from recsys_assets.ingest.names import ROLES, each, plain
from recsys_assets.ingest.sql import literal, literals
from recsys_assets.ingest.values import FLAG, flag_of, is_empty

_STRICT = " ".join(ROLES["items"]["available"])  # a value of these that isn't understood makes a bad row
_IN_STOCK = "available instock availability availableforsale onstock hasstock " + each(
    "stock inventory availability", "status"
)
_ON = """active published enabled visible listed buyable purchasable orderable sellable saleable salable
    allowpurchases availablefororder publishedononlinestore"""
_ON_IF_1 = "productonline"  # Magento's 2 is disabled
_STATUS = "status state visibility visibilityincatalog catalogvisibility " + each("post listing publish", "status")
_OFF = "hidden deleted archived discontinued disabled draft soldout outofstock removed delisted inactive unavailable"
_OFF_SINCE = each("deleted archived discontinued removed delisted", "at on date")
_STOCK = (
    "stock inventory quantity qty onhand unitsinstock variantinventoryqty "
    + each("stock inventory available", "quantity qty level count units stock")
    + " "
    + each("quantity qty units", "available instock onhand")
)
# A shop sells an item with no stock if it is told to go on selling, or doesn't track the stock.
_SELLS_ON = "variantinventorypolicy inventorypolicy continuesellingwhenoutofstock backordersallowed allowbackorders"
_TRACKER = "variantinventorytracker inventorytracker inventorytracking trackinventory trackstock managestock"
# Words that leave the meaning of a name as it is, as in `Product Visible?`, `Current Stock Level` and `active_flag`.
_BEFORE = "is was has product item current total productis itemis iscurrently"
_AFTER = "flag"

_YES = """instock available active publish published live enabled visible listed public preorder presale backorder
    onbackorder limitedavailability limitedstock lowstock onlineonly availablefororder catalog search catalogsearch"""
_NO = """outofstock soldout unavailable notavailable notinstock nostock currentlyunavailable temporarilyoutofstock
    instoreonly discontinued draft archived inactive disabled hidden deleted removed trash private pending unpublished
    unlisted delisted expired retired suspended sold notvisibleindividually"""
_NOT_WORD = r"^https?://.*/|\(.*|[^a-z]"  # as in https://schema.org/InStock and "In stock (3 left)"


def find_availability(columns: Columns, is_chosen: bool, product: Field | None) -> None:
    """Stage `reasons`, the columns and values that make a row's item unavailable. `product` groups its variants."""
    if is_chosen:
        rules = {columns.roles["available"]: _is_no}
    else:
        said = _named(columns, f"{_IN_STOCK} {_ON}") + [c for c in _named(columns, _STATUS) if _is_status(columns, c)]
        rules = dict.fromkeys((c for c in said if names_of(c) & {*_STRICT.split()} or _is_readable(columns, c)), _is_no)
        for names, rule in ((_OFF, _is_yes), (_OFF_SINCE, _is_set), (_ON_IF_1, _is_not_1)):
            rules |= dict.fromkeys(_named(columns, names), rule)
    stock_flags = [] if is_chosen else _named(columns, _IN_STOCK, list(rules))
    conditions = {}
    for column, rule in rules.items():
        filled = columns.filled(column, product) if product else column
        conditions[filled] = rule(filled.text)
        if column in stock_flags and "stock" in plain(column.name):
            conditions[filled] = _in_all_rows(columns, conditions[filled], filled)
    # An `availability` that is empty, or has only "Ships in 2 days", leaves the question to the stock.
    if not is_chosen and not any(_is_answer(value) for flag in stock_flags for value in columns.sample(flag)):
        for column in _named(columns, _STOCK):
            if _is_readable(columns, column):
                conditions[column] = _sold_out(columns, column)
    if not conditions:
        return
    strict = list(conditions) if is_chosen else columns.named(_STRICT, list(conditions))
    for column in conditions:
        if rules.get(column) is _is_no and column not in strict:
            _note_unclear(columns, column)
    reasons = ", ".join(
        f"case when {condition} then {{name: {literal(columns.label(column))}, value: {column.text}}} end"
        for column, condition in conditions.items()
    )
    unclear = [f"if({_says(c.text)} is null and not {is_empty(c.text)}, {c.text}, null)" for c in strict]
    columns.extras["reasons"] = f"list_filter([{reasons}], lambda reason: reason is not null)"
    name = ", ".join(map(columns.label, conditions))
    columns.roles["available"] = columns.compute(
        f"coalesce({', '.join([*unclear, 'null::text'])})", *conditions, name=name
    )


def _named(columns: Columns, names: str, among: list[Field] | None = None) -> list[Field]:
    return columns.named(f"{names} {each(_BEFORE, names)} {each(names, _AFTER)}", among)


def is_flag(columns: Columns, column: Field) -> bool:
    """`Published` may be a date, or say whether the item is."""
    values = columns.sample(column)
    return bool(values) and all(re.fullmatch(f"{FLAG}|-1", value) or _is_word(value) for value in values)


def _is_word(value: str) -> bool:
    return re.sub(_NOT_WORD, "", value.lower()) in f"{_YES} {_NO}".split()


def _is_answer(value: str) -> bool:
    return bool(re.fullmatch(rf"{FLAG}|-?\d+([.,]\d+)?", value)) or _is_word(value)


def _is_readable(columns: Columns, column: Field) -> bool:
    values = columns.sample(column)
    return not values or any(map(_is_answer, values))


def _is_status(columns: Columns, column: Field) -> bool:
    """A status may be about something else, or be a code whose meaning can't be told."""
    values = columns.sample(column)
    if any(map(_is_word, values)):
        return True
    if is_flag(columns, column) and 2 * sum(value.lower()[0] in "1ty" for value in values) >= len(values):
        return True
    if values and "state" not in names_of(column):
        columns.notes.append(
            f"Can't tell availability from {columns.label(column)} ({listed(sorted(set(values))[:4])}). "
            "If it says that, set input.items.available to an expression."
        )
    return False


def _note_unclear(columns: Columns, column: Field) -> None:
    unclear = f"{_says(column.text)} is null and not {is_empty(column.text)}"
    query = f"select distinct {column.text} from ({columns.rows}) where {unclear} order by 1 limit 5"
    if values := [value for (value,) in columns.db.execute(query).fetchall()]:
        columns.notes.append(f"Took {listed(values)} in {columns.label(column)} to mean available.")


def _sold_out(columns: Columns, stock: Field) -> str:
    is_out = _is_no(stock.text)
    for column in (sells_on := columns.named(_SELLS_ON)):
        is_out += f" and not coalesce(lower({column.text}) in ('continue', 'notify') or {flag_of(column.text)}, false)"
    for column in (trackers := columns.named(_TRACKER)):
        is_out += f" and not {is_empty(column.text)} and {flag_of(column.text)} is not false"
    return _in_all_rows(columns, is_out, stock, *sells_on, *trackers)


def _in_all_rows(columns: Columns, is_out: str, stock: Field, *sources: Field) -> str:
    """An item is sold out when all its rows are, since they may be its sizes or its warehouses."""
    everywhere = f"bool_and({is_out}) filter ({stock.text} is not null)"
    sql = f"({everywhere} over (partition by {columns.roles['item_id'].text}))::text"
    return f"{columns.compute(sql, stock, *sources).sql} = 'true'"


def _word(value: str) -> str:
    return f"regexp_replace(lower({value}), {literal(_NOT_WORD)}, '', 'g')"


def _says(value: str) -> str:
    """True for available, false for not, and null if it can't be told."""
    return f"""coalesce({flag_of(value)}, nullif(try_cast({value} as double), 'nan') > 0,
        case when {_word(value)} in {literals(_YES.split())} then true
            when {_word(value)} in {literals(_NO.split())} then false end)"""


def _is_no(value: str) -> str:
    return f"{_says(value)} is false"


def _is_not_1(value: str) -> str:
    return f"not {is_empty(value)} and {flag_of(value)} is not true"


def _is_yes(value: str) -> str:
    return f"({flag_of(value)} or {_word(value)} in {literals(_NO.split())})"


def _is_set(value: str) -> str:
    return f"not {is_empty(value)} and regexp_matches({value}, '[1-9]') and not starts_with({value}, '0001')"
