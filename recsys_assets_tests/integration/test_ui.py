import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from dagster._core.scheduler.instigation import InstigatorStatus

from recsys_assets.defs.instance import open_instance
from recsys_assets.health.runs import last_runs
from recsys_assets.operation.status import status
from recsys_assets.settings.file import read_settings
from recsys_assets_tests.defs.days import FIRST_DAYS, continued, days, drop_in, rebuilt, versions, wait_for
from recsys_assets_tests.support import browser_page, free_port

BELOW_THE_RANKER = {
    "backtest/pcr_ca_model", "backtest/final_ranker", "uic_model", "pcr_ca_model", "final_ranker", "item_codes",
    "evaluation", "gate", "champion", "recommendations", "report",
}  # fmt: skip


@contextmanager
def running_ui(home, output):
    """Gives both ports. It ends with Ctrl-C, after which no process may be left."""
    dagster, mlflow = free_port(), free_port()
    command = [Path(sys.executable).with_name("recsys"), "ui", "--home", home.root]
    command += ["--port", str(dagster), "--mlflow-port", str(mlflow)]

    def sockets():
        assert ui.poll() is None
        pids = {child.pid for child in psutil.Process(ui.pid).children(recursive=True)}
        return {found.laddr for found in psutil.net_connections() if found.pid in pids and found.status == "LISTEN"}

    with output.open("a") as file, subprocess.Popen(command, stdout=file, stderr=file) as ui:
        try:
            wait_for(lambda: {dagster, mlflow} <= {address.port for address in sockets()})
            assert {address.ip for address in sockets()} == {"127.0.0.1"}
            yield dagster, mlflow
            children = psutil.Process(ui.pid).children(recursive=True)
        finally:
            ui.send_signal(signal.SIGINT)
    assert ui.returncode == 0
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))


def change(home, settings):
    home.settings_file.write_text(read_settings(home.settings_file, settings)[1])


def state(instance, name):
    return next((each for each in instance.all_instigator_state() if each.instigator_name == name), None)


def turn_off(instance, sensor):
    wait_for(lambda: state(instance, sensor))
    instance.update_instigator_state(state(instance, sensor).with_status(InstigatorStatus.STOPPED))


def is_idle(instance):
    return all(run.is_finished for run in instance.get_runs())


def test_a_setting_marks_exactly_what_it_affects_and_materialize_unsynced_builds_that(home, tmp_path):
    output, before = tmp_path / "terminal.txt", versions(home)
    with open_instance(home.dagster) as instance, running_ui(home, output) as (dagster, mlflow), browser_page() as page:
        turn_off(instance, "new_files")
        change(home, {"ranking.id_width": 8})
        page.set_default_timeout(90_000)
        materialize_unsynced(page, dagster, tmp_path)
        wait_for(lambda: len(instance.get_runs()) == 2 and is_idle(instance))
        assert instance.get_runs()[0].is_success
        assert {key.to_user_string() for key in instance.get_runs()[0].asset_selection} == BELOW_THE_RANKER
        assert rebuilt(home, before) == BELOW_THE_RANKER

        page.goto(f"http://127.0.0.1:{dagster}/assets/evaluation")
        page.get_by_text("conclusion").first.wait_for()
        page.screenshot(path=tmp_path / "evaluation.png")
        page.goto(f"http://127.0.0.1:{mlflow}/#/models")
        for name in ("uic", "pcr_ca", "recommender"):
            page.get_by_role("link", name=name, exact=True).wait_for()
    assert "DEBUG" not in output.read_text()


def test_the_daemon_finishes_a_run_cut_short_and_fires_the_schedule_and_the_reclustering_sensor(home, tmp_path):
    output, before = tmp_path / "terminal.txt", versions(home)
    drop_in(home, "next.csv", days(FIRST_DAYS + 1))
    change(home, {"operation.recluster_growth": 0.01})
    with open_instance(home.dagster) as instance:
        with running_ui(home, output):
            wait_for(lambda: "dataset" in rebuilt(home, before) and state(instance, "daily"))
        assert is_idle(instance) and last_runs(home).failing  # Ctrl-C came in the middle of that run

        # As if the daemon had been down at the last 03:00.
        daily = state(instance, "daily")
        long_ago = daily.instigator_data._replace(start_timestamp=time.time() - 86_400, last_iteration_timestamp=None)
        instance.update_instigator_state(daily.with_data(long_ago))

        def starters():
            return {tag for run in instance.get_runs() if run.is_success for tag in run.tags.values()}

        with running_ui(home, output):
            wait_for(lambda: {"daily", "new_files"} <= starters())
            assert status(home)["latest"] >= 2
            wait_for(lambda: "reclustering_due" in starters())
    assert not continued(home, "backtest/interest_clusters")
    assert "DEBUG" not in output.read_text()


def materialize_unsynced(page, port, screenshots):
    dialog = page.get_by_role("dialog").filter(has_text="Materialize unsynced assets")

    def shows_unsynced():
        page.goto(f"http://127.0.0.1:{port}/asset-groups")
        page.get_by_role("button", name="Materialize all").wait_for()
        page.wait_for_timeout(10_000)
        page.screenshot(path=screenshots / "graph.png")
        page.get_by_role("button", name="Materialize all").locator("xpath=following::button[1]").click()
        page.get_by_text("Materialize unsynced").click()
        outcome = page.get_by_text(re.compile("All assets are up to date|pcr_ca_model"))
        dialog.locator(outcome).first.wait_for()
        page.screenshot(path=screenshots / "unsynced.png")
        return "pcr_ca_model" in dialog.inner_text()

    wait_for(shows_unsynced)  # `recsys ui` reloads the definitions by itself
    dialog.get_by_role("button", name=re.compile("Materialize")).click()
