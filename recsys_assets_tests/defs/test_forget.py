import gzip

import duckdb
import pandas as pd

import recsys_assets
from recsys_assets import Recommender
from recsys_assets.serving.experiment import ListLog
from recsys_assets.settings.input import EventInput
from recsys_assets_tests.defs.days import FIRST_DAYS, contents, days, drop_in, loaded, rows_of

USER = "user-000"


def places_naming(home, user):
    """Parquet files are packed, so they are read. Any other file is searched byte by byte."""
    found = []
    for name, content in contents(home.root).items():
        if content and content.startswith(b"PAR1"):
            content = pd.read_parquet(home.root / name).to_csv().encode()
        if content and user.encode() in (gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content):
            found.append(str(name))
    return found


def test_a_forgotten_user_is_nowhere_and_stays_out(later_home, command):
    home, everything = later_home, days(1, FIRST_DAYS + 1)
    drop_in(home, "old.csv.gz", days(1, 9))
    days(1, 9).astype(str).to_json(home.raw / "events/old.jsonl", orient="records", lines=True)
    drop_in(home, "users.csv", pd.DataFrame({"user_id": [USER, "user-001"], "age": [30, 40]}), "users")
    recsys_assets.run(home.root)
    for name in ("lists.csv", "lists.parquet", "lists.jsonl"):
        command(home, "export", "--out", home.root / name)
    ListLog(home.root / "served", EventInput(user_id="buyer")).write(
        USER, "request", Recommender.load(home.root).recommend(USER).items
    )
    other = Recommender.load(home.root).recommend("user-001").item_ids
    assert {name.split("/")[0] for name in places_naming(home, USER)} >= {"raw", "artifacts", "mlflow", "lists.csv"}

    said = command(home, "forget", USER)
    assert "4 exports" in said and "full retrain" in said
    assert places_naming(home, USER) == []
    with duckdb.connect(home.warehouse, read_only=True) as db:
        assert db.sql("select user_id from users").fetchall() == [("user-001",)]
    recommender = Recommender.load(home.root)
    assert recommender.recommend(USER).fallback
    assert len(set(recommender.recommend("user-001").item_ids) & set(other)) >= 8

    # Sent again, and every batch read again with other settings.
    drop_in(home, "old.csv.gz", days(1, 9))
    recsys_assets.run(home.root, events=days(5, 10), settings={"input.min_rating": 1})
    assert loaded(home) == rows_of(everything[everything.user_id != USER])
    assert places_naming(home, USER) == []
