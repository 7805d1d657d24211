import subprocess
import sys
from pathlib import Path

import psutil

from recsys_assets.defs.instance import open_instance
from recsys_assets.operation.status import status
from recsys_assets_tests.defs.days import FIRST_DAYS, PATIENCE, days, drop_in, wait_for
from recsys_assets_tests.support import browser_page, free_port


def test_the_uis_and_the_daemon_work_on_loopback_and_stop_together(home):
    dagster, mlflow = free_port(), free_port()
    drop_in(home, "next.csv", days(FIRST_DAYS + 1))
    options = ["--home", home.root, "--port", str(dagster), "--mlflow-port", str(mlflow)]
    with browser_page() as page, subprocess.Popen([Path(sys.executable).with_name("recsys"), "ui", *options]) as ui:
        try:
            page.set_default_timeout(PATIENCE * 1000)
            wait_for(lambda: ui.poll() is not None or status(home)["champion"] == 2)

            page.goto(f"http://127.0.0.1:{dagster}/asset-groups")
            page.get_by_role("button", name="Materialize all").click()
            with open_instance(home.dagster) as instance:
                wait_for(lambda: [run.is_finished for run in instance.get_runs()] == [True] * 3)
                clicked, sensed, _ = instance.get_runs()
            assert clicked.is_success and sensed.tags["dagster/sensor_name"] == "new_files"

            page.goto(f"http://127.0.0.1:{mlflow}/#/models")
            for name in ("uic", "pcr_ca", "recommender"):
                page.get_by_role("link", name=name, exact=True).wait_for()

            children = psutil.Process(ui.pid).children(recursive=True)
            sockets = [found for found in psutil.net_connections() if found.pid in {child.pid for child in children}]
            assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}
        finally:
            ui.terminate()
    assert ui.returncode == 0
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
