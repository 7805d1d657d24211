import json
import os
import re
import shutil
from dataclasses import replace

import dagster as dg
import pytest

import recsys_assets
from recsys_assets import Recommender, RecsysError
from recsys_assets.defs.graph import definitions
from recsys_assets.defs.refresh import materialize
from recsys_assets.health.damage import find_damage
from recsys_assets.health.runs import last_runs, write_runs
from recsys_assets.interests.clusters import Clusters
from recsys_assets_tests.defs.days import versions
from recsys_assets_tests.serving.servers import following, served


def halve_largest(folder):
    path = max((path for path in folder.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
    os.truncate(path, path.stat().st_size // 2)
    return path


def test_one_run_rebuilds_whatever_is_damaged_and_until_then_commands_name_it(home, command):
    before, ids = versions(home), set(home.load(Clusters, "interest_clusters").ids)
    with pytest.raises(RecsysError, match=re.escape(str(halve_largest(home.folder("champion", "1"))))):
        Recommender.load(home.root)
    for name in ("snapshot", "dataset", "backtest/uic_model", "interest_clusters", "gate"):
        halve_largest(home.folder(name, before[name]))
    for name in ("champion", "events", "training_plan", "uic_model", "cluster_stability"):
        (home.artifacts / name / "current.json").write_text("")
    shutil.rmtree(home.folder("item_text_embeddings", before["item_text_embeddings"]))
    (home.artifacts / "evaluation/current.json").unlink()
    halve_largest(home.reports)
    with pytest.raises(RecsysError, match=r"champion/current\.json is damaged"):
        command(home, "status")
    assert len(find_damage(home, quick=True)) == 12

    recsys_assets.run(home.root)
    status = json.loads(command(home, "status", "--check", "--json"))
    assert status["last_event"].startswith("2024-03-12") and status["last_good_run"]
    assert versions(home).keys() == before.keys()
    assert len(Recommender.load(home.root).recommend("user-001").items) == 10
    assert len(set(home.load(Clusters, "interest_clusters").ids) & ids) > len(ids) / 2
    assert (home.reports / "report.html").read_text().rstrip().endswith("</html>")


def test_a_step_that_fails_under_dagster_and_an_empty_catalogue_show_on_the_server(home, command):
    with served(following(home, poll_seconds=0.001)) as client:
        health = client.get("/health").json()
        assert (health["failing"], health["last_failure"]) == ([], None)
        assert health["last_event"].startswith("2024-03-12") and health["last_good_run"]

        shutil.rmtree(home.artifacts / "dataset")
        with pytest.raises(RecsysError):
            materialize(home, ["snapshot"])
        assert "The last run failed" in command(home, "status")
        pointer = home.require("snapshot")
        pointer.facts["eligible"] = 0
        home.point("snapshot", pointer)
        assert client.get("/health").json()["failing"] == ["runs", "no_items"]
        metrics = client.get("/metrics").text
        assert 'recsys_failing{part="runs"} 1.0' in metrics
        assert set(re.findall(r'recsys_last_timestamp_seconds\{of="(\w+)', metrics)) == {"event", "good_run", "failure"}


def test_dagster_watches_freshness_and_starts_one_run_to_mend_damage(home):
    assert not definitions(home).resolve_asset_graph().get(dg.AssetKey("snapshot")).freshness_policy  # it is historical
    write_runs(home, replace(last_runs(home), live=True))
    defs = definitions(home)
    write_runs(home, replace(last_runs(home), live=False))
    policy = defs.resolve_asset_graph().get(dg.AssetKey("snapshot")).freshness_policy
    assert policy.fail_window.to_timedelta().days == 2

    def tick(cursor=None):
        context = dg.build_sensor_context(cursor=cursor, definitions=defs)
        return defs.resolve_sensor_def("needs_attention").evaluate_tick(context)

    assert tick().skip_message == "Nothing needs attention."
    halve_largest(home.folder("champion", "1"))
    assert (first := tick()).run_requests and not tick(first.cursor).run_requests
