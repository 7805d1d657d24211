"""Finding who acted: a signed-in user, else an anonymous id or a session, else nobody."""

from dataclasses import replace

from recsys_assets.ingest.formats.sheet import Field
from recsys_assets.ingest.matched import NOT_SET, Columns, known, names_of
from recsys_assets.ingest.names import EMAILS, ROLES, SESSIONS, VISITORS
from recsys_assets.ingest.sql import literal, literals, one_row, one_value

# What exports write where they don't know the user. Each could also be somebody's id, so its rows decide.
_WORDS = [
    r"na",
    r"n/a",
    r"#n/a",
    r"<NA>",
    r"NaN",
    r"null",
    r"none",
    r"nil",
    r"undefined",
    r"unknown",
    r"guest",
    r"anonymous",
    r"anon",
    r"guest user",
    r"guest_user",
    r"anonymous user",
    r"anonymous_user",
    r"AnonymousUser",
    r"walk-in",
    r"not set",
    r"unregistered",
    r"-",
    r"-1",
    r"0",
    r"\N",
]
_SPELLINGS = {spell(word) for word in _WORDS for spell in (str, str.lower, str.upper, str.title)}
_NOBODY = (NOT_SET, "00000000-0000-0000-0000-000000000000", "[object Object]")  # however few their rows
_PLACEHOLDERS = sorted({*_SPELLINGS, *_NOBODY})
_SESSION = "session:"


def find_user(columns: Columns) -> Field | None:
    tiers = [found for tier in ROLES[columns.sheet.file.kind]["user_id"] if (found := columns.named(tier))]
    if not tiers:
        return None
    stand_ins = _stand_ins(columns)
    signed_in = [found for found in tiers if found[0] not in stand_ins]
    # An empty `user_id` beside an anonymous id stays the user, so that every file of a log is read alike.
    filled = [kept for found in signed_in or tiers if (kept := [column for column in found if columns.sample(column)])]
    found = (filled or signed_in or tiers)[0]
    if found[1:]:
        found = [column for column in found if column.own] or found
        found = [column for column in found if len(set(columns.sample(column))) > 1] or found
    return columns.only("user_id", found)


def identify(columns: Columns) -> None:
    """Replace the user ids that stand for nobody."""
    user = columns.roles["user_id"]
    stand_ins = [
        column for column in _stand_ins(columns, columns.fields) if column.sql != user.sql and column.name != user.name
    ]
    stand_ins = [column for column in stand_ins if columns.sample(column)]
    counts = _anonymous_ids(columns, user, stand_ins)
    columns.anonymous, columns.stand_ins = list(counts), stand_ins
    person = f"if({user.text} in {literals(value for value in counts if value)}, null, {user.text})"
    stand_in = f"coalesce({', '.join(map(_stand_in_sql, stand_ins))})"
    if stand_ins:
        _link(columns, stand_in, person if counts else user.text)
    if not counts:
        return
    if stand_ins:
        columns.rows = f"select * from ({columns.rows}) left join sheet_links on {stand_in} = __stand_in"
        person, columns.is_costly = f"coalesce({person}, __person, {stand_in})", True
    columns.roles["user_id"] = replace(columns.compute(person, user, *stand_ins), type=user.type)
    ids = " or ".join(f'"{value}"' if value else "empty" for value in counts)
    fate = "they count only towards popularity"
    if stand_ins:
        fate = f"they go by {', else '.join(map(columns.label, stand_ins))}, or by the user who signed in on it"
    columns.notes.append(f"{sum(counts.values()):,} rows are anonymous, as {columns.label(user)} is {ids}: {fate}.")


def _link(columns: Columns, stand_in: str, person: str) -> None:
    """Make `sheet_links`: the one user who signed in on each anonymous id, in this sheet or else in earlier ones."""
    earlier = "from user_links" if columns.has_table("user_links") else "select null::text, null::text"
    # An id that several users have signed in on is a shared device.
    only = "if(min(person) = max(person), min(person), null)"
    columns.db.execute(f"""
        create or replace temp table sheet_links as
        select stand_in as __stand_in, if(here.count > 0, here.only, before.only) as __person
        from (select stand_in, count(person) as count, {only} as "only"
            from (select {stand_in} as stand_in, {person} as person from ({columns.rows})) group by stand_in) here
        left join (select stand_in, {only} as "only" from ({earlier}) links(stand_in, person) group by stand_in) before
            using (stand_in)
        where stand_in is not null and __person is not null""")


def update_log(columns: Columns) -> None:
    """Apply what the sheet says about who is who to the events loaded before, which it may repeat."""
    db = columns.db
    if placeholders := [value for value in columns.anonymous if value]:
        db.execute(f"update events set user_id = null where user_id in {literals(placeholders)}")
    if columns.stand_ins:
        db.execute("update events set user_id = __person from sheet_links where user_id = __stand_in")
        db.execute("insert into user_links from sheet_links except from user_links")


def _stand_ins(columns: Columns, among: list[Field] | None = None) -> list[Field]:
    return [column for column in columns.named(f"{EMAILS} {VISITORS} {SESSIONS}", among) if column.shape is None]


def _stand_in_sql(column: Field) -> str:
    """Sessions and numbered visitors get a prefix, since session 41 is not user 41."""
    value = f"if({column.text} in {literals(word for word in _PLACEHOLDERS if word != '0')}, null, {column.text})"
    if names_of(column) & {*SESSIONS.split()}:
        return f"'{_SESSION}' || {value}"
    return rf"if(regexp_full_match({column.text}, '\d+'), 'visitor:', '') || {value}"


def _anonymous_ids(columns: Columns, user: Field, stand_ins: list[Field]) -> dict[str | None, int]:
    """The ids that many people share, each with its number of rows. None is the empty id."""
    db, item = columns.db, columns.roles.get("item_id") or columns.roles["impressions"]
    emails = columns.named(EMAILS, stand_ins)
    ids = f"""select {user.text} as id, {emails[0].text if emails else "null"} as email from ({columns.rows})
        where __problem is null and __wanted and {known(item)} is not null"""
    is_placeholder = f"(id is null or id in (select unnest({literals(_PLACEHOLDERS)})))"
    found = db.execute(
        f"select id, count(*), count(distinct email) from ({ids}) where {is_placeholder} group by id order by id"
    ).fetchall()
    if not found:
        return {}
    users, most, mean = one_row(
        db,
        f"""select count(*), coalesce(max(rows), 0), coalesce(avg(rows), 0)
        from (select count(*) as rows from ({ids}) where not {is_placeholder} group by id)""",
    )
    anonymous = {}
    for value, rows, addresses in found:
        if value == "0":  # in many logs, simply the first user
            is_outsized = users >= 5 and rows >= max(20, 3 * most)
        else:
            is_outsized = rows >= 3 and rows >= (3 if rows > most else 20) * mean
        if stand_ins and (value is None or (not users and value != "0")):
            is_anonymous = True
        elif value is None and not users:  # with no id of any kind, the file is broken
            is_anonymous = False
        elif value in _NOBODY or (value is None and names_of(user) & {*EMAILS.split()}):  # a till takes no address
            is_anonymous = True
        else:
            is_anonymous = is_outsized or addresses > 1 or _was_anonymous(columns, value)
        if is_anonymous:
            anonymous[value] = rows
    return anonymous


def _was_anonymous(columns: Columns, value: str | None) -> bool:
    """A small file can't show an outsized share. It follows a log that has anonymous rows and no such user."""
    if not columns.has_table("events"):
        return False
    is_theirs = f"user_id = {literal(value)}" if value else "false"
    query = f"""select bool_or(user_id is null or starts_with(user_id, '{_SESSION}'))
        and bool_or({is_theirs}) is not true from events"""
    return bool(one_value(columns.db, query))
