import gzip
import io
import json
import zipfile
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.formats import limits

HEADER = ["user_id", "item_id", "timestamp"]
ROWS = [
    ["007", "Zoë", "2024-03-01 10:00:00"],
    ["7", "0", "2024-03-02 11:00:00"],
    ["NA", "1" * 20, "2024-03-03 12:00:00"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
COLUMNS = 'events.columns = ["user_id", "item_id", "timestamp"]'


def text(separator=",", end="\n", rows=(HEADER, *ROWS)):
    return "".join(separator.join(row) + end for row in rows)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet(records):
    pq.write_table(pa.Table.from_pylist(records), buffer := io.BytesIO())
    return buffer.getvalue()


FORMS = {
    "comma": (text(), ""),
    "tab": (text("\t"), ""),
    "semicolon and CRLF": (text(";", "\r\n"), ""),
    "CR": (text(end="\r"), ""),
    "mixed line ends": (text().replace("\n", "\r\n", 2), ""),
    "a separator ends the header": (text().replace("\n", ",\n", 1), ""),
    "a separator ends each row": (text(end=",\n").replace(",\n", "\n", 1), ""),
    "spaces": (text(" , "), ""),
    "byte order mark": ("\ufeff" + text(), ""),
    "title and empty rows": ("Weekly export, all users\n\n" + text(end="\n,,\n\n"), ""),
    "no header": (text("::", rows=ROWS), COLUMNS),
    "header despite columns": (text(), COLUMNS),
    "positions": (text("|", rows=ROWS), "events = {user_id = 1, item_id = 2, timestamp = 3}"),
    "other names": (text(rows=[["User-ID", "movieId", "TIMESTAMP:float"], *ROWS]), ""),
    "utf-16": (text().encode("utf-16"), 'events.encoding = "utf-16"'),
    "latin-1": (text().encode("latin-1"), 'events.encoding = "latin-1"'),
    "JSON Lines": ("\n\n".join(map(json.dumps, RECORDS)), ""),
    "JSON": (json.dumps(RECORDS, indent=2), ""),
    "JSON in an envelope": (json.dumps({"count": 3, "data": RECORDS}), ""),
    "nested JSON": (json.dumps([{"user": {"id": u}, "item": {"id": i}, "ts": t} for u, i, t in ROWS]), ""),
    "Parquet": (parquet(RECORDS), ""),
    "nested Parquet": (parquet([{"user": {"id": u}, "item": {"id": i}, "ts": t} for u, i, t in ROWS]), ""),
    "gzip": (gzip.compress(text().encode()), ""),
    "zip": (zipped({"README": "hello", "log.csv": text(), "__MACOSX/._log.csv": "\0"}), ""),
    "zip of parts": (zipped({f"part-{n}.csv": text(rows=[HEADER, row]) for n, row in enumerate(ROWS)}), ""),
    "zip of tables": (zipped({"x/log.csv": text(), "x/apps.csv": "item_id\n1"}), 'events.part = "log.csv"'),
    "xlsx": (
        workbook(
            Notes=[["By Ann"]], Log=[["Export"], HEADER, *([u, i, datetime.fromisoformat(t)] for u, i, t in ROWS)]
        ),
        "",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(warehouse, form):
    loaded = warehouse.send(*FORMS[form], name="log")
    assert warehouse.rows("user_id, item_id, timestamp::text") == list(map(tuple, ROWS))
    assert (loaded.read, loaded.kept) == (3, 3)


REFUSALS = {
    "latin-1": (text().encode("latin-1"), "input.events.encoding.*cp1252"),
    "utf-16": (text().encode("utf-16"), "input.events.encoding.*utf-16"),
    "utf-16 without a mark": ("user,item\n1,2".encode("utf-16-le"), "input.events.encoding"),
    "no header": (text(rows=ROWS), "no header.*input.events.columns"),
    "no users": ("item_id,click\n1,0\n", "no user_id column"),
    "two item columns": ("user_id,app_id,product_id\n1,2,3\n", "can't tell which.*input.events.item_id"),
    "cut gzip": (gzip.compress(text().encode())[:-12], "cut short"),
    "cut Parquet": (parquet(RECORDS)[:-20], "cut short"),
    "cut JSON": (json.dumps(RECORDS)[:-20], "not valid JSON"),
    "several tables": (zipped({"log.csv": text(), "apps.csv": "item_id\n1"}), "input.events.part"),
    "old Excel": (b"\xd0\xcf\x11\xe0" + bytes(100), "old .*Excel"),
    "wide": (",".join(f"c{n}" for n in range(2001)) + "\n", "2,001 columns"),
    "long field": (text() + "1," + "x" * 3_000_000 + ",2024-01-01\n", "line 5.*limit"),
    "empty": ("", "0 bytes"),
    "Parquet with a damaged start": (b"\xff" * 40 + parquet(RECORDS)[40:], "Parquet file is damaged"),
    "Parquet with a damaged page": (b"PAR1" + b"\xff" * 40 + parquet(RECORDS)[44:], "Parquet file is damaged"),
    "Parquet with a damaged name": (parquet(RECORDS).replace(b"user_id", b"\xffser_id"), "Parquet file is damaged"),
    "only a header": (text(rows=[HEADER]), "no events"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_names_its_cause(warehouse, case):
    content, message = REFUSALS[case]
    with pytest.raises(RecsysError, match=message):
        warehouse.send(content)


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"log.csv": content})])
def test_an_archive_that_grows_too_much_is_refused(warehouse, monkeypatch, pack):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED", 1000)
    with pytest.raises(RecsysError, match="200 times"):
        warehouse.send(pack(b"0" * 1_000_000))


def test_a_first_row_that_may_be_a_header_is_not_guessed(warehouse):
    positions = "events.user_id = 1\nevents.item_id = 2\n"
    with pytest.raises(RecsysError, match=r"input\.events\.header"):
        warehouse.send("who,what\nann,chess\n", positions)
    warehouse.load(toml=positions + "events.header = true")
    assert warehouse.rows("user_id, item_id") == [("ann", "chess")]


def test_data_that_reads_like_column_names_is_not_a_header(warehouse):
    warehouse.send("N1\tnews\tTitle\nN2\tvideo\tnews\n", 'items.columns = ["item_id", "categories", "title"]', "items")
    assert warehouse.rows("item_id, title", "items") == [("N1", "Title"), ("N2", "news")]


def test_the_header_is_not_taken_from_among_the_rows(warehouse):
    warehouse.send("Items,,\nid,label,kind\na,Go,x\nID,news,video\n", kind="items")
    assert warehouse.values("item_id", "items") == ["ID", "a"]


def test_bad_rows_keep_their_true_line_and_cost_no_other_row(warehouse):
    log = 'user,item,note\na,1,"two\nlines"\n\nb,2\n,3,\nc,4,"open\nd,5,x\ne,6,x,y\nuser,item,note\nf,7,x\n'
    loaded = warehouse.send(log, "max_rejected = 1")
    assert warehouse.values("user_id") == ["a", "d", "f"]
    assert warehouse.rows("file, line, left(reason, 9)", "rejected_rows") == [
        ("events.csv", 5, "has fewer"),
        ("events.csv", 6, "no user_i"),
        ("events.csv", 7, "a quote i"),
        ("events.csv", 9, "has more "),
        ("events.csv", 10, "repeats t"),
    ]
    assert (loaded.read, loaded.kept, loaded.rejected) == (8, 3, 5)


def test_lines_are_right_in_a_file_that_is_read_in_parallel(warehouse):
    rows = [f"{'' if n == 290_000 else n},{'x' * 50}\n" for n in range(300_000)]
    warehouse.send("Title\nuser,item\n" + "".join(rows))
    assert warehouse.values("line", "rejected_rows") == [290_003]


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(warehouse):
    warehouse.send('id\ttitle\tmaker\n1\t"Big\ta\n2\tMid\tb\n3\tVinyl 12"\tc\n', "max_rejected = 1", "items")
    assert warehouse.rows("item_id, title", "items") == [("2", "Mid"), ("3", 'Vinyl 12"')]


@pytest.mark.parametrize(
    ("row", "toml", "item"),
    [('"a";"\\"1\\""', "events.escape = '\\'", '"1"'), ('a;"1" more', "events.quote = ''", '"1" more')],
)
def test_other_quoting_is_a_setting(warehouse, row, toml, item):
    warehouse.send(f"user;item\n{row}\n", toml)
    assert warehouse.values("item_id") == [item]


@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_name_may_start_with_a_quoted_word(warehouse, separator):
    warehouse.send(text(separator, rows=[["id", "name"], ["1", '"Odd" Fellow'], ["2", '"Plain"']]), kind="items")
    assert warehouse.values("title", "items") == ['"Odd" Fellow', "Plain"]


def test_json_numbers_keep_their_digits_and_a_broken_line_is_rejected(warehouse):
    log = '{"user": 12345678901234567890123, "item": 5.0}\n\n{"user": \n{"user": "007", "item": 6.0}\n'
    warehouse.send(log, "max_rejected = 0.5", name="log.jsonl")
    assert warehouse.rows("user_id, item_id") == [("007", "6"), ("12345678901234567890123", "5")]
    assert warehouse.rows("line, reason", "rejected_rows") == [(3, "is not a JSON object")]
