from datetime import UTC, datetime

import pyarrow as pa
import pytest

from recsys_assets.errors import RecsysError

MOMENT = "2024-03-25 14:30:00"


def log(column, *values):
    return f"user\titem\t{column}\n" + "".join(f"u{n}\ta\t{value}\n" for n, value in enumerate(values))


def in_order(warehouse, column):
    return [value for _, value in warehouse.rows(f"user_id, {column}")]


@pytest.mark.parametrize(
    "written",
    [
        *("2024-03-25T14:30:00", "2024-03-25T14:30:00.000Z", "2024-03-25 14:30", "2024/3/25 14:30:00 UTC"),
        *("2024-03-25T16:30:00+02:00", "2024-03-25 11:00:00.000-03:30", "2024-03-25 16:30:00+02"),
        *("2024-03-25 11:00:00 -0330", "2024-03-25 2:30 PM", "20240325143000", "202403251430"),
        *("1711377000", "1711377000.0", "1711377000000", "1711377000000000", "1711377000000000000"),
        *("25/03/2024 14:30", "3/25/2024 2:30:00 pm", "25.03.24 14:30:00", "25-Mar-2024 14:30"),
        *("March 25th, 2024 at 2:30 PM", "Mon, 25 Mar 2024 14:30:00 GMT", "45376.6041666667", "45376,6041666667"),
    ],
)
def test_spellings_of_one_moment(warehouse, written):
    warehouse.send(log("timestamp", written))
    assert warehouse.values("timestamp::text") == [MOMENT]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["03/04/24"], 'line 2.*03/04/24.*\n.*"%m/%d/%y" or "%d/%m/%y"'),
        (["13/04/2024", "04/13/2024"], "both day-first"),
        (["24-03-04"], "which part.*year"),
        (["soon"], "unreadable time, first on line 2 \\('soon'\\)"),
        (["2024-03-25 14:30:00 EST"], "unreadable time"),
    ],
)
def test_unclear_times_are_not_guessed(warehouse, values, message):
    with pytest.raises(RecsysError, match=message):
        warehouse.send(log("date", *values))


@pytest.mark.parametrize(
    ("written", "pattern", "expected"),
    [
        ("03/04/24", "%d/%m/%y", "2024-04-03 00:00:00"),
        ("3/4/2024 12:05 AM", "%m/%d/%Y", "2024-03-04 00:05:00"),
        ("24-03-04 10:00", "%y-%m-%d", "2024-03-04 10:00:00"),
        ("25/Mar/2024:16:30:00 +0200", "%d/%b/%Y:%H:%M:%S %z", MOMENT),
    ],
)
def test_a_date_format_settles_it(warehouse, written, pattern, expected):
    warehouse.send(log("date", written), f'date_format = "{pattern}"')
    assert warehouse.values("timestamp::text") == [expected]


def test_one_late_date_tells_the_order_of_all(warehouse):
    warehouse.send(log("date", *["03/04/2024"] * 30_000, "13/04/2024"))
    assert warehouse.values("distinct month(timestamp)") == [4]


def test_the_time_zone_applies_only_to_times_without_one(warehouse):
    zone = 'timezone = "Europe/Copenhagen"'
    warehouse.send(log("time", "2024-03-25 15:30:00", "25.3.2024 15:30", MOMENT + "Z", "1711377000"), zone)
    for time in (datetime(2024, 3, 25, 15, 30), datetime(2024, 3, 25, 14, 30, tzinfo=UTC)):
        warehouse.add(pa.table({"user": [str(time)], "item": ["a"], "time": [time]}), zone)
    assert warehouse.values("timestamp::text") == [MOMENT] * 6


def test_missing_and_placeholder_times_are_rejected(warehouse):
    warehouse.send(log("time", "1711377000", "1711377001", "0", "", "0001-01-01", "2024-02-30"), "max_rejected = 1")
    assert warehouse.values("line", "rejected_rows") == [4, 5, 6, 7]


@pytest.mark.parametrize(
    "content", [log("date\ttime", "25/03/2024\t14:30"), log("date\ttime", f"{MOMENT}\t95"), log("when", MOMENT)]
)
def test_times_are_found_in_two_columns_or_under_an_odd_name(warehouse, content):
    warehouse.send(content)
    assert warehouse.values("timestamp::text") == [MOMENT]


@pytest.mark.parametrize(
    ("written", "toml", "expected"),
    [
        (["3.5", "4", "", "NA"], "", [3.5, 4, None, None]),
        (["3,5", "1.250,5", "1.250", "1,250"], "", [3.5, 1250.5, 1250, 1.25]),
        (["3.5", "1,250", "1 250.5"], "", [3.5, 1250, 1250.5]),
        (["1,250"], 'decimal = ","', [1.25]),
    ],
)
def test_numbers(warehouse, written, toml, expected):
    warehouse.send(log("weight", *written), toml)
    assert in_order(warehouse, "weight") == expected


@pytest.mark.parametrize(("written", "message"), [("1,250", "input.decimal"), ("inf", "not a number")])
def test_unclear_numbers_are_not_guessed(warehouse, written, message):
    with pytest.raises(RecsysError, match=message):
        warehouse.send(log("weight", written))


@pytest.mark.parametrize("written", ["Art|Café", "Art; Café", "Art > Café", '["Art", "Caf\\u00e9"]', "['Art', 'Café']"])
def test_categories_are_lists_or_joined_text(warehouse, written):
    warehouse.add(pa.table({"id": ["a"], "genres": [written]}), kind="items")
    assert warehouse.values("categories", "items") == [["Art", "Café"]]
