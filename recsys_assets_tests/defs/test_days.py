import json
import shutil
import time
from dataclasses import replace

import dagster as dg
import numpy as np
import pytest

import recsys_assets
from recsys_assets import Recommender, RecsysError
from recsys_assets.dataset.splits import Dataset, evaluation_set
from recsys_assets.defs.graph import definitions
from recsys_assets.defs.refresh import materialize
from recsys_assets.evaluation.gate import Decision
from recsys_assets.evaluation.scores import K
from recsys_assets.health.runs import last_runs, write_runs
from recsys_assets.interests.clusters import Clusters
from recsys_assets.lineage import Lineage, TrainingRecord
from recsys_assets.operation.continuity import ClusterChange
from recsys_assets.operation.plan import Plan
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.recommender.training import Backtested
from recsys_assets.settings.models import SplitSettings
from recsys_assets_tests.defs.days import FIRST_DAYS, continued, days, drop_in, loaded, query, rows_of, versions

MODELS = ("backtest/uic_model", "backtest/pcr_ca_model")


def tick(home, name, cursor=None):
    """What the sensor asks for, or why it skips."""
    defs = definitions(home)
    context = dg.build_sensor_context(cursor=cursor, definitions=defs)
    result = defs.resolve_sensor_def(name).evaluate_tick(context)
    return result.run_requests or result.skip_message, result.cursor


def test_a_replay_counts_each_good_event_once(home, command):
    shuffled = days(16, 17).assign(item_id=lambda log: np.random.default_rng(0).permutation(log.item_id))
    drop_in(home, "export.csv", days(12, 13))
    drop_in(home, "again.csv", days(12, 13))
    recsys_assets.run(home.root)
    drop_in(home, "export.csv", days(15))
    drop_in(home, "empty.csv", days(15)[:0])
    drop_in(home, "shuffled.csv", shuffled)
    drop_in(home, "broken.csv", days(17).drop(columns="item_id"))
    assert "QUARANTINED: shuffled.csv. Drift" in command(home, "run")
    recsys_assets.run(home.root, events=days(14))
    assert loaded(home) == rows_of(days(1, 15))
    status = json.loads(command(home, "status", "--json"))
    assert (status["champion"], status["latest"], status["events"]) == (4, 4, len(days(1, 15)))
    assert [batch["file"] for batch in status["quarantined"]] == ["broken.csv", "shuffled.csv"]
    assert query(home, "select count(*), bool_or(collapsed) from interest_history") == [(4, False)]

    command(home, "run", "--release", "shuffled.csv", "--drop", "broken.csv")
    assert loaded(home) == rows_of(days(1, 15), shuffled)
    assert "QUARANTINED" not in command(home, "status")

    generation = Plan.of(home).generation
    recsys_assets.run(home.root, drop=["shuffled.csv"], events=days(16))
    assert loaded(home) == rows_of(days(1, 16))
    assert Plan.of(home).generation == generation + 1  # what was learnt from it goes too


def test_the_next_day_continues_from_the_last(first_run, second_run):
    assert all(continued(second_run, name) for name in (*MODELS, "backtest/interest_clusters"))
    assert versions(second_run)["pcae_codebook"] == versions(first_run)["pcae_codebook"]
    before, after = (home.load(Clusters, "interest_clusters") for home in (first_run, second_run))
    old, new = (dict(zip(side.ids, side.names, strict=True)) for side in (before, after))
    assert np.mean([new[key] == old[key] for key in old.keys() & new.keys()]) > 0.5  # some examples move away
    assert np.mean(before.ids[before.labels] == after.ids[after.on(before.items)]) > 0.6


def test_validation_starts_no_earlier_than_the_last_networks_have_seen(home):
    start = home.load(Dataset, "backtest/dataset").validation_start
    for name in MODELS:
        home.point(name, home.require(name).updated(TrainingRecord(trained_through=start + 3600)))
    shutil.rmtree(home.folder("backtest/dataset", home.require("backtest/dataset").version))
    materialize(home, ["backtest/dataset"])
    assert home.load(Dataset, "backtest/dataset").validation_start == start + 3600


def test_a_column_that_is_left_out_is_named_in_the_output_and_the_metadata(home, capsys):
    sales = days(1, FIRST_DAYS).groupby("item_id").size().rename("total_sales").reset_index()
    drop_in(home, "items.csv", sales, "items")
    materialize(home, ["items", "dataset"])
    said = 'The item column "total_sales" is left out'
    assert said in capsys.readouterr().err
    assert said in dg.deserialize_value(home.read(Lineage, "dataset").metadata, dict)["columns_left_out"].value


def test_the_served_model_is_the_gated_one_fine_tuned(second_run):
    gated = second_run.load(Backtested, "backtest/final_ranker").model
    served = Recommender.load(second_run.root).bundle.model
    assert served.trained_through > gated.trained_through and served.recipe == gated.recipe
    assert served.ranker.columns == gated.ranker.columns != []
    for network in ("uic_model", "pcr_ca_model"):
        assert continued(second_run, network)


def test_the_gate_scores_the_served_champion_on_events_that_it_has_not_seen(first_run, second_run):
    champion, today = Recommender.load(first_run.root).bundle.model, Recommender.load(second_run.root)
    held_out = evaluation_set(today.log, champion.trained_through, SplitSettings(), 0)
    yesterday = Pipeline(champion, today.log.before(champion.trained_through), today.snapshot.text)
    expected = held_out.quality(yesterday.lists(held_out.requests, K).items)[1]
    assert expected.any()
    np.testing.assert_allclose(second_run.load(Decision, "gate").evidence.scores[:, 1], expected)


def test_yesterdays_lists_are_scored_on_todays_events(first_run, second_run):
    listed = dict(query(first_run, "select user_id, list(item_id order by rank) from recommendations group by 1"))
    gains, scores = 1 / np.log2(2 + np.arange(K)), []
    for user, chosen in days(FIRST_DAYS + 1).groupby("user_id").item_id:
        if user in listed:
            hits = np.isin(listed[user], chosen)
            scores.append(gains[: len(hits)] @ hits / gains[: len(chosen)].sum())
    assert not query(first_run, "from served_quality")
    assert query(second_run, "select version, users, ndcg from served_quality") == [
        (1, len(scores), pytest.approx(np.mean(scores)))
    ]


def test_tables_come_back_after_the_warehouse_is_deleted(home):
    before = query(home, "from recommendations order by all")
    home.warehouse.unlink()
    recsys_assets.run(home.root)
    assert query(home, "from recommendations order by all") == before
    assert query(home, "select count(*) from item_codes") == [(0,)]


def test_a_full_retrain_comes_after_so_many_days(later_home):
    recsys_assets.run(later_home.root, events=days(FIRST_DAYS + 2), settings={"operation.retrain_days": 2})
    assert not any(continued(later_home, name) for name in MODELS)
    assert continued(later_home, "backtest/interest_clusters")


def test_a_much_larger_file_passes_and_starts_everything_again(home):
    history = days(1, 20).assign(timestamp=lambda log: log.timestamp - np.timedelta64(20, "D"))
    recsys_assets.run(home.root, events=history.assign(user_id="old-" + history.user_id))
    assert len(loaded(home)) == len(days(1, FIRST_DAYS)) + len(history)
    assert not any(continued(home, name) for name in (*MODELS, "backtest/interest_clusters"))


def test_a_collapse_is_stopped_each_time(home):
    # Beside a yesterday on which each item was an interest of its own, today's are a collapse.
    last, pointer = home.load(ClusterChange, "cluster_stability"), home.require("cluster_stability")
    each = np.arange(len(last.reference.items))
    apart = replace(last.reference, labels=each.astype(np.int32), ids=each)
    home.store("cluster_stability", "planted", replace(last, reference=apart))
    home.point("cluster_stability", replace(pointer, version="planted"))
    drop_in(home, "next.csv", days(FIRST_DAYS + 1))
    for _ in range(2):
        with pytest.raises(RecsysError, match="interests have collapsed"):
            recsys_assets.run(home.root)
    assert home.require("champion").facts["latest"] == 1
    assert home.require("snapshot").facts["events"] == len(days(1, FIRST_DAYS + 1))


def test_the_file_sensor_starts_one_run_for_each_change(home):
    assert "No raw file or setting has changed" in tick(home, "new_files")[0]
    drop_in(home, "next.csv", days(FIRST_DAYS + 1))
    with home.writing():
        assert tick(home, "new_files")[0] == "A run is in progress."
    [request], cursor = tick(home, "new_files")
    assert isinstance(request, dg.RunRequest)
    assert "started already" in tick(home, "new_files", cursor)[0]


def test_the_file_sensor_finishes_a_killed_run_once(home):
    write_runs(home, replace(last_runs(home), started=time.time()))
    [_], cursor = tick(home, "new_files")
    write_runs(home, replace(last_runs(home), started=time.time()))
    assert "started already" in tick(home, "new_files", cursor)[0]


def test_the_reclustering_sensor_fires_when_enough_is_new(later_home):
    home = later_home
    assert "the limit is +25%" in tick(home, "reclustering_due")[0]
    home.settings_file.write_text(
        home.settings_file.read_text().replace("[operation]", "[operation]\nrecluster_growth = 0.01")
    )
    [_], _ = tick(home, "reclustering_due")
    before = home.load(Clusters, "interest_clusters")
    defs = definitions(home)
    assert defs.resolve_sensor_def("reclustering_due").job_name == "recluster"
    defs.resolve_job_def("recluster").execute_in_process()
    assert continued(home, "backtest/uic_model")
    assert not continued(home, "backtest/interest_clusters")
    assert len(set(before.ids) & set(home.load(Clusters, "interest_clusters").ids)) > len(before) / 3
    assert "changed by +0%" in tick(home, "reclustering_due")[0]


def test_all_run_by_default_and_the_schedule_says_why_it_skips(home):
    defs = definitions(home)
    [schedule] = defs.schedules
    assert {part.default_status.value for part in (*defs.sensors, schedule)} == {"RUNNING"}
    assert isinstance(schedule(), dg.RunRequest)
    with home.writing():
        assert schedule().skip_message == "A run is in progress."
