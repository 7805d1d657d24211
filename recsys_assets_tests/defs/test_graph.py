from pathlib import Path

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

import recsys_assets
from recsys_assets import RecsysError
from recsys_assets.defs.graph import definitions
from recsys_assets.defs.instance import CONFIG, open_instance
from recsys_assets.defs.refresh import materialize
from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.home import Home
from recsys_assets.settings.file import read_settings
from recsys_assets_tests.defs.days import FIRST_DAYS, TINY, continued, days, lists, planted_log, rebuilt, versions


def test_the_graph_is_as_pinned(tmp_path):
    graph = definitions(Home(tmp_path)).resolve_asset_graph()
    lines = sorted(
        f"{node.key.to_user_string()}: {' '.join(sorted(key.to_user_string() for key in node.parent_keys))}".strip()
        for node in graph.asset_nodes
    )
    checks = sorted(f"{key.asset_key.to_user_string()} is checked by {key.name}" for key in graph.asset_check_keys)
    assert lines + checks == Path(__file__).with_name("graph.txt").read_text().splitlines()
    assert all(node.description for node in graph.asset_nodes)


def test_the_checkout_configures_dagster_as_a_home_does():
    assert (Path(__file__).parents[2] / "dagster.yaml").read_text() == CONFIG


def unsynced(home):
    """As Dagster's UI finds them."""
    with open_instance(home.dagster) as instance:
        graph = definitions(home).resolve_asset_graph()
        status = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance)).get_status
        return {key.to_user_string() for key in graph.get_all_asset_keys() if status(key).value != "FRESH"}


def materialized_in_the_last_run(home):
    with open_instance(home.dagster) as instance:
        kind = dg.DagsterEventType.ASSET_MATERIALIZATION
        found = [entry.asset_materialization for entry in instance.all_logs(instance.get_run_ids(limit=1)[0], kind)]
        return {each.asset_key.to_user_string(): each.metadata for each in found}


def test_a_run_with_nothing_new_builds_registers_and_records_nothing(home, capsys):
    before = versions(home)
    recsys_assets.run(home.root, events=days(1, FIRST_DAYS)[::-1], settings={"operation.keep_versions": 3})
    assert "Building" not in capsys.readouterr().err
    assert (versions(home), home.require("champion").facts["latest"]) == (before, 1)
    assert materialized_in_the_last_run(home) == {} and unsynced(home) == set()


def test_a_new_day_records_only_what_it_built_and_in_readable_figures(first_run, second_run):
    recorded = materialized_in_the_last_run(second_run)
    assert recorded.keys() - {"users", "training_plan"} == rebuilt(second_run, versions(first_run))
    assert "pcae_codebook" not in recorded and unsynced(second_run) == set()
    assert min(recorded["evaluation"]) == "conclusion"
    assert recorded["interest_clusters"]["trained_through"].value.startswith("2024-03-1")
    assert recorded["evaluation"]["ndcg@50"].value == float(f"{recorded['evaluation']['ndcg@50'].value:.4g}")


def test_a_ranker_setting_marks_and_retrains_only_the_ranker_and_no_selection_promotes_it_unevaluated(home):
    before = versions(home)
    home.settings_file.write_text(read_settings(home.settings_file, {"ranking.id_width": 8})[1])
    rankers = {"backtest/pcr_ca_model", "backtest/final_ranker", "pcr_ca_model", "final_ranker", "uic_model"}
    affected = rankers | {"item_codes", "evaluation", "gate", "champion", "recommendations", "report"}
    assert unsynced(home) == affected

    with pytest.raises(RecsysError, match="backtest/pcr_ca_model is missing or out of date"):
        materialize(home, ["pcr_ca_model"])
    with pytest.raises(RecsysError, match="evaluation is missing or out of date"):
        materialize(home, [*rankers, "gate", "champion"])
    assert home.require("champion").facts["latest"] == 1

    materialize(home, [*unsynced(home)])
    assert rebuilt(home, before) == affected and unsynced(home) == set()
    assert not continued(home, "backtest/pcr_ca_model")


def test_retraining_and_reclustering_are_jobs_with_typed_config(tmp_path):
    defs = definitions(Home(tmp_path))
    for job in ("refresh", "retrain", "recluster"):
        config = defs.resolve_job_def(job).run_config["ops"]["recsys"]["config"]
        assert config == {"retrain": job == "retrain", "recluster": job == "recluster"}


def test_the_same_input_gives_the_same_lists(first_run, tmp_path):
    recsys_assets.run(tmp_path, events=days(1, FIRST_DAYS).sample(frac=1, random_state=0), settings=TINY)
    assert lists(Home(tmp_path)) == lists(first_run)


def test_the_verdict_claims_a_win_over_popular_on_tastes_and_none_on_noise(first_run, tmp_path):
    recsys_assets.run(tmp_path, events=planted_log(days=FIRST_DAYS, tastes=1), settings=TINY)
    assert first_run.load(Evaluation, "evaluation").standing("Popular") == 1
    noise = Home(tmp_path).load(Evaluation, "evaluation")
    assert noise.standing("Popular") == 0 and not noise.verdict.startswith("Better")
    assert Home(tmp_path).require("champion").facts["reason"].startswith("It is the first model. No clear")
    assert "no reason to prefer the models" in (tmp_path / "reports/report.html").read_text()
