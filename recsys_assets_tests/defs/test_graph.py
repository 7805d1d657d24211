from pathlib import Path

import recsys_assets
from recsys_assets.defs.graph import definitions
from recsys_assets.defs.instance import CONFIG
from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.home import Home
from recsys_assets_tests.defs.days import FIRST_DAYS, TINY, days, lists, planted_log, rebuilt, versions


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


def test_a_run_with_nothing_new_builds_and_registers_nothing(home, capsys):
    before = versions(home)
    recsys_assets.run(home.root, events=days(1, FIRST_DAYS)[::-1], settings={"operation.keep_versions": 3})
    assert "Building" not in capsys.readouterr().err
    assert (versions(home), home.require("champion").facts["latest"]) == (before, 1)


def test_a_ranker_setting_retrains_only_the_ranker_and_from_scratch(home):
    before = versions(home)
    recsys_assets.run(home.root, settings={"ranking.id_width": 8})
    downstream = {
        "backtest/final_ranker",
        "final_ranker",
        "uic_model",
        "item_codes",
        "evaluation",
        "gate",
        "champion",
        "recommendations",
        "report",
    }
    assert rebuilt(home, before) == {"backtest/pcr_ca_model", "pcr_ca_model"} | downstream
    assert not home.require("backtest/pcr_ca_model").facts["continued"]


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
