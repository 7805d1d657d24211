import base64
import shutil
from xml.etree import ElementTree

import dagster as dg

import recsys_assets
from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.registry.models import Registry
from recsys_assets_tests.defs.days import FIRST_DAYS, TINY, contents, days, rebuilt, versions


def page(home):
    return (home.reports / "report.html").read_text()


def test_a_held_version_has_its_report_in_mlflow_and_its_plots_in_dagster(home):
    before = versions(home)
    recsys_assets.run(home.root, events=days(FIRST_DAYS + 1), settings={"operation.gate_users": 10**6})
    assert "version 2 was held" in page(home) and "version 1 was the champion" in page(home)
    assert "baseline_settings" not in rebuilt(home, before)
    with Registry(home).fetched("2", "report") as logged:
        assert contents(logged) == contents(home.reports)
    with Registry(home).fetched("1", "report/report.html") as logged:
        assert "version 1 was promoted" in logged.read_text()

    metadata = dg.deserialize_value(home.require("report").facts["metadata"], dict)
    assert metadata["conclusion"].value == home.load(Evaluation, "evaluation").verdict
    for name in ("methods", "engagement_groups", "auc_by_popularity", "interest_stability"):
        assert ElementTree.fromstring(
            base64.b64decode(metadata[f"plot_of_{name}"].value.split(",")[1][:-1])
        ).tag.endswith("svg")


def test_a_deleted_page_comes_back_without_being_built_again(home):
    before, files = versions(home), contents(home.reports)
    shutil.rmtree(home.reports)
    recsys_assets.run(home.root)
    assert (contents(home.reports), rebuilt(home, before)) == (files, set())


def test_a_small_log_without_times_texts_or_impressions_gets_a_report(tmp_path):
    log = days(1, FIRST_DAYS).query("user_id < 'user-020'").drop(columns="timestamp")
    recsys_assets.run(tmp_path, events=log, settings=TINY)
    html = (tmp_path / "reports/report.html").read_text()
    for words in ("Too early to decide", "The log has no times", "No item has text", "no log loss or calibration"):
        assert words in html
