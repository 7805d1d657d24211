"""What each type of event means. A type that isn't known is never taken as a like."""

import re

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.columns import Columns
from recsys_assets.ingest.names import plain
from recsys_assets.ingest.sql import literals, one_value
from recsys_assets.settings.input import InputSettings, Meaning

_ENGAGED = """click clicked tap install installed download downloaded purchase purchased buy bought order ordered
    transaction checkout cart addtocart add2cart like liked favorite favourite fav wishlist addtowishlist save saved
    bookmark share play played listen listened watch watched read open opened launch rate rated rating review
    subscribe follow conversion engaged view viewed pageview pv viewitem detailview productview"""
_SHOWN = "impression impressions impressed imp shown show displayed display exposure exposed"
_KNOWN: dict[str, Meaning] = dict.fromkeys(_ENGAGED.split(), "engaged")
_KNOWN.update(dict.fromkeys(_SHOWN.split(), "impression"))
_NEGATIVE = """dislike disliked thumbsdown downvote notinterested hide hidden refund refunded return returned cancel
    canceled cancelled cancellation uninstall uninstalled"""
_KNOWN.update(dict.fromkeys(_NEGATIVE.split(), "negative"))
_KNOWN.update(dict.fromkeys(["removefromcart", "remove", "skip", "ignore", "ignored"], "ignore"))
_OUTCOMES = {"target", "y", "response", "converted", "outcome", "reward"}
_NO, _YES = {"0", "00", "false", "no"}, {"1", "10", "true", "yes"}  # as `plain` leaves them: 1.0 is 10
_MAX_TYPES = 200


def event_lists(db: DuckDBPyConnection, columns: Columns, settings: InputSettings) -> dict[Meaning, str]:
    """For each meaning, the staged types that have it, in lower case, as an SQL list."""
    found = db.execute(f"""
        select lower(event), min(line) from (select event, min(__line) as line from staged group by event)
        where event is not null group by 1 order by 2 limit {_MAX_TYPES + 1}""").fetchall()
    given = {name.strip().lower(): meaning for name, meaning in settings.event_types.items()}
    meanings = {name: given.get(name) or _KNOWN.get(plain(name)) for name, _ in found}
    unknown = [(name, line) for name, line in found if meanings[name] is None]
    label, setting = columns.label(columns.roles["event"]), columns.sheet.file.setting("event")
    if len(found) > _MAX_TYPES:
        raise RecsysError(
            f'{columns.sheet.file.name}: column "{label}" has over {_MAX_TYPES} different values, so they are not '
            f'event types. Set {setting} to the right column, or to "".'
        )
    if unknown:
        names = [f'"{name[:60]}"' for name, _ in unknown[:10]]
        mapping = ", ".join(f'{name} = "ignore"' for name in names)
        raise RecsysError(
            f'{columns.sheet.place(unknown[0][1])}: unknown event type {", ".join(names)} (column "{label}").\n'
            f'Say whether each means "engaged", "negative", "impression" or "ignore": '
            f"input.event_types = {{{mapping}}}. "
            f'If the column holds no event types, set {setting} = "".'
        )
    kinds: tuple[Meaning, ...] = ("engaged", "negative", "impression", "ignore")
    return {kind: literals(name for name in meanings if meanings[name] == kind) for kind in kinds}


def check_no_types_missed(db: DuckDBPyConnection, columns: Columns, settings: InputSettings) -> None:
    """Without an event or click column every row is a like, so one under an unusual name must not pass unseen."""
    for column in columns.unused:
        values = [plain(value) for value in columns.sample(db, column)]
        file, label = columns.sheet.file, columns.label(column)
        name = re.sub("^(is|has|was|did)", "", plain(label))
        is_outcome = _KNOWN.get(name) == "engaged" or name in _OUTCOMES
        if is_outcome and {*values} <= _NO | _YES and {*values} & _NO and settings.events.clicked is None:
            raise RecsysError(
                f'{file.name}: column "{label}" seems to say which rows are engagements. '
                f'Set {file.setting("clicked")} = "{label}", or to "" if every row is one.'
            )
        types = [value for value in values if value in _KNOWN]
        if len(types) > len(values) / 2 and (len(set(values)) > 1 or _KNOWN.get(types[0]) != "engaged"):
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
