"""What each type of event means. A type that isn't known is never taken as a like."""

import json
import re

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.matched import Columns
from recsys_assets.ingest.names import plain, words
from recsys_assets.ingest.sql import literals, one_value
from recsys_assets.settings.input import InputSettings, Meaning

# A name is understood if all its words are here, or it is here whole. The first meaning that any word has wins.
_WORDS: dict[Meaning, str] = {
    "ignore": """remove delete abandon skip dismiss close fail error ignore update filter pause stop unlike unfollow
        unfavorite unfavourite unsave unsubscribe unhide removefromcart removecart removefromwishlist viewcart cartview
        cartviewed addpaymentinfo addshippinginfo paymentinfoentered checkoutstep checkoutstepviewed
        checkoutstepcompleted pageping""",
    "negative": """dislike hate downvote hide hidden refund return cancel cancellation chargeback uninstall thumbsdown
        thumbdown notinterested""",
    "impression": """impression impressed imp shown show display exposure expose viewitemlist listview productlistviewed
        viewpromotion promoview promotionviewed viewsearchresults""",
    "engaged": """click tap select install download purchase buy bought order transaction checkout cart basket bag add
        addtocart add2cart like love upvote thumbsup favorite favourite fav star collect wishlist addtowishlist save
        bookmark share play stream listen watch read open launch rate rating review comment subscribe follow
        conversion engaged view visit pageview pv viewitem detailview productview clickout""",
}
_FILLERS = """item product content article video song track app movie post listing page detail list promo promotion
    recommendation user a the to from on in begin start complete finish place submit success event"""
_OUTCOMES = {"target", "y", "response", "converted", "outcome", "reward"}
_NO, _YES = {"0", "00", "false", "no"}, {"1", "10", "true", "yes"}  # as `plain` leaves them: 1.0 is 10
_MAX_TYPES = 200


def meaning_of(name: str) -> Meaning | None:
    """What a common type of event means, such as "Product Viewed" or `remove_from_cart`."""
    if meaning := _word_meaning(plain(name)):
        return meaning
    parts = [word for word in words(name) if not _stems(word) & {*_FILLERS.split()}]
    meanings = [_word_meaning(word) for word in parts]
    if None in meanings or not meanings:
        return _word_meaning("".join(parts))
    meaning = next(meaning for meaning in _WORDS if meaning in meanings)
    if meaning == "negative" and any(_stems(word) & {"view", "visit", "open"} for word in parts):
        return None  # a `return_visit` is no return
    # Viewing a list is not opening its items.
    is_of_list = {"list", "promo", "promotion", "recommendation", "recommendations"} & {*words(name)}
    return "impression" if is_of_list and all("view" in _stems(word) for word in parts) else meaning


def _word_meaning(word: str) -> Meaning | None:
    return next((meaning for meaning, known in _WORDS.items() if _stems(word) & {*known.split()}), None)


def _stems(word: str) -> set[str]:
    """What `clicks`, `liked`, `viewed` and `cancelled` may be forms of."""
    return {
        word,
        re.sub("s$", "", word),
        re.sub("(?<=e)d$", "", word),
        re.sub("ed$", "", word),
        re.sub(r"(.)\1ed$", r"\1", word),
    }


def event_lists(db: DuckDBPyConnection, columns: Columns, settings: InputSettings) -> dict[Meaning, str]:
    """For each meaning, the staged types that have it, in lower case, as an SQL list."""
    found = db.execute(f"""
        select lower(event), min(line), min(event) from (select event, min(__line) as line from staged group by event)
        where event is not null group by 1 order by 2 limit {_MAX_TYPES + 1}""").fetchall()
    given = {name.strip().lower(): meaning for name, meaning in settings.event_types.items()}
    meanings = {name: given.get(name) or meaning_of(written) for name, _, written in found}
    unknown = [(name, line) for name, line, _ in found if meanings[name] is None]
    label, setting = columns.label(columns.roles["event"]), columns.sheet.file.setting("event")
    if len(found) > _MAX_TYPES:
        raise RecsysError(
            f'{columns.sheet.file.name}: column "{label}" has over {_MAX_TYPES} different values, so they are not '
            f'event types. Set {setting} to the right column, or to "".'
        )
    if unknown:
        names = [json.dumps(name[:60], ensure_ascii=False) for name, _ in unknown[:10]]
        mapping = ", ".join(f'{name} = "..."' for name in names)
        raise RecsysError(
            f'{columns.sheet.place(unknown[0][1])}: unknown event type {", ".join(names)} (column "{label}").\n'
            f'Set input.event_types = {{{mapping}}}, with each "engaged" (interest in the item), "negative" (counts '
            'against it), "impression" (only shown) or "ignore" (says nothing). '
            f'If the column holds no event types, set {setting} = "".'
        )
    return {kind: literals(name for name in meanings if meanings[name] == kind) for kind in _WORDS}


def check_no_types_missed(columns: Columns, settings: InputSettings) -> None:
    """Without an event or click column every row is a like, so one under an unusual name must not pass unseen."""
    for column in columns.unused:
        values = [plain(value) for value in columns.sample(column)]
        file, label = columns.sheet.file, columns.label(column)
        name = re.sub("^(is|has|was|did)", "", plain(label))
        if name.endswith("s"):  # a count, such as of the item's likes
            name = ""
        is_outcome = _word_meaning(name) == "engaged" or name in _OUTCOMES
        if is_outcome and {*values} <= _NO | _YES and {*values} & _NO and settings.events.clicked is None:
            raise RecsysError(
                f'{file.name}: column "{label}" seems to say which rows are engagements. '
                f'Set {file.setting("clicked")} = "{label}", or to "" if every row is one.'
            )
        meanings = {value: meaning_of(value) for value in set(columns.sample(column))}
        types = [value for value in columns.sample(column) if meanings[value]]
        if len(types) > len(values) / 2 and (len(meanings) > 1 or meanings[types[0]] != "engaged"):
            raise RecsysError(
                f'{file.name}: column "{label}" seems to hold event types, such as "{types[0]}". '
                f'Set {file.setting("event")} = "{label}", or to "" if every row is an engagement.'
            )


def check_views(db: DuckDBPyConnection, settings: InputSettings) -> None:
    """A shop's "view" is a visit to the product's page; beside clicks, it may be the impression."""
    if any(plain(name) in ("view", "viewed") for name in settings.event_types):
        return
    types = one_value(db, "select list(distinct event) from events")
    for view in {"view", "viewed"} & set(types):
        if {"click", "clicked"} & set(types) and "impression" not in types:
            raise RecsysError(
                f'The log has clicks and "{view}" events: is a view an item shown, or an item opened?\n'
                f'Set input.event_types.{view} to "impression" or "engaged".'
            )
