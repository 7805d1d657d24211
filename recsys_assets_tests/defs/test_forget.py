import gzip

import dagster as dg
import duckdb
import pandas as pd
import pytest

import recsys_assets
from recsys_assets import Recommender, RecsysError
from recsys_assets.defs.instance import open_instance
from recsys_assets.ingest import holding
from recsys_assets.ingest.ledger import copy_of
from recsys_assets.operation import forgetting
from recsys_assets.registry.models import Registry
from recsys_assets.serving.experiment import ListLog
from recsys_assets.settings.input import EventInput
from recsys_assets_tests.defs.days import FIRST_DAYS, contents, days, drop_in, loaded, rows_of
from recsys_assets_tests.serving.servers import following, served
from recsys_assets_tests.support import free_port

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
    command(home, "check", "--events", home.raw / "events/old.jsonl", "--out", home.root / "clean.csv")
    ListLog(home.root / "served", EventInput(user_id="buyer")).write(
        USER, "request", Recommender.load(home.root).recommend(USER).items
    )
    other = Recommender.load(home.root).recommend("user-001").item_ids
    assert {name.split("/")[0] for name in places_naming(home, USER)} >= {"raw", "artifacts", "mlflow", "lists.csv"}

    said = command(home, "forget", USER)
    assert "5 exports" in said and "full retrain" in said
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


def test_what_no_ledger_or_registry_lists_is_scrubbed_too(home, command):
    registry, said = Registry(home), f"Schema: 3 x bad timestamp, first on line 2 ('{USER}')."
    registry.client.delete_run(registry.versions()["1"].run_id)
    days(2).to_csv(copy_of(home.raw, "events", "0123456789ab"), index=False)  # a killed load's
    drop_in(home, "not-loaded-yet.csv", days(FIRST_DAYS + 1, FIRST_DAYS + 4))
    (home.root / ".draft-0123abcd.parquet").write_text(f"half an export, with {USER}")
    with duckdb.connect(home.warehouse) as db:  # as an earlier version wrote its reasons
        holding.hold(db, "events", "ba9876543210", "shifted.csv", holding.QUARANTINED, said)
    pointer = home.require("events")
    pointer.facts["batches"].append({"state": "dropped", "reason": said})
    home.point("events", pointer)
    home.runs_file.write_text(f'{{"error": "{said}"}}')
    with open_instance(home.dagster) as instance:
        instance.report_engine_event(said, instance.get_runs()[0])
        check = dg.AssetCheckEvaluation(dg.AssetKey("events"), "nothing_is_quarantined", False, metadata={"file": said})
        instance.report_runless_asset_event(check)
    assert {"dagster", "runs.json"} < {name.split("/")[0] for name in places_naming(home, USER)}

    command(home, "forget", USER)
    assert places_naming(home, USER) == []
    [waiting] = home.raw.glob("events/*not-loaded-yet.csv")
    assert len(pd.read_parquet(waiting)) == (days(FIRST_DAYS + 1, FIRST_DAYS + 4).user_id != USER).sum()
    with open_instance(home.dagster) as instance:
        assert any("('[forgotten]')" in entry.message for entry in instance.all_logs(instance.get_runs()[0].run_id))


@pytest.mark.parametrize("step", ["claim_warehouse", "_rewrite_warehouse", "remove_damage"])
def test_an_interrupted_forget_hides_the_user_and_the_next_command_finishes_it(home, command, monkeypatch, step):
    with served(following(home, log_lists=True)) as client:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(forgetting, step, lambda *_, **__: 1 / 0)
            command(home, "forget", USER)
        assert Recommender.load(home.root).recommend(USER).fallback
        assert client.post("/recommend", json={"user_id": USER}).json()["fallback"]
        assert client.get("/health").json()["failing"] == ["forgetting"]
        command(home, "status", "--check")
        assert client.post("/recommend", json={"user_id": USER}).json()["fallback"]  # from the snapshot of before
    assert places_naming(home, USER) == []


def test_a_server_that_is_down_leaves_a_problem_but_not_the_id(home, command, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(RecsysError, match="the next run finishes"):
        command(home, "forget", USER)
    assert places_naming(home, USER) == []
    assert "may still hold a forgotten user" in command(home, "status")
