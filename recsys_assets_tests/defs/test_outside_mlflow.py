import os
import signal
import socket
import subprocess
import sys

import pytest

import recsys_assets
from recsys_assets import RecsysError
from recsys_assets.home import Home
from recsys_assets.registry.models import Registry
from recsys_assets_tests.defs.days import FIRST_DAYS, days, wait_for
from recsys_assets_tests.support import free_port


@pytest.fixture
def server(tmp_path, monkeypatch):
    port, environment = free_port(), os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    options = ["--backend-store-uri", "sqlite:///outside.db", "--workers", "1", "--port", str(port)]
    command = [sys.executable, "-m", "mlflow", "server", *options]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True) as process:
        try:
            wait_for(lambda: process.poll() is not None or listens())
            monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
            yield tmp_path / "mlartifacts"
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_a_home_can_move_to_an_outside_server(later_home, server, tmp_path):
    recsys_assets.run(later_home.root)
    assert Registry(later_home).aliases() == {"champion": "1"}
    # The home's own version 1 was another model.
    assert (
        len(list(later_home.folder("champion", "1").glob(f"run-{later_home.require('champion').facts['run']}*"))) == 1
    )
    for day in (2, 3):
        recsys_assets.run(later_home.root, events=days(FIRST_DAYS + day), settings={"operation.keep_versions": 1})
    assert list(Registry(later_home).versions()) == ["2", "3"]
    assert len(list(server.glob("*/*/artifacts/**/bundle"))) == 2
    with pytest.raises(RecsysError, match="was not registered from"):
        Registry(Home(tmp_path / "another")).versions()


def test_a_server_that_is_down_is_named_without_its_password(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ann:secret@127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(RecsysError, match=r"MLFLOW_TRACKING_URI: .*127\.0\.0\.1") as caught:
        Registry(Home(tmp_path))
    assert "secret" not in str(caught.value)
