import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

import recsys_assets
from recsys_assets import RecsysError
from recsys_assets.home import Home
from recsys_assets.operation.forgetting import forget
from recsys_assets.registry.location import artifact_root
from recsys_assets.registry.models import Registry
from recsys_assets_tests.defs.days import FIRST_DAYS, TINY, days, wait_for
from recsys_assets_tests.defs.publishing import publish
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


def test_a_home_can_move_to_an_outside_server(later_home, server, tmp_path, capsys):
    recsys_assets.run(later_home.root)
    assert Registry(later_home).aliases() == {"champion": "1"}
    # The home's own version 1 was another model.
    assert (
        len(list(later_home.folder("champion", "1").glob(f"run-{later_home.require('champion').facts['run']}*"))) == 1
    )
    registry = Registry(later_home)
    assert publish(later_home, "second") == {"champion": "2"}  # moving from version 2 to 1 was no rollback
    registry.client.delete_run(registry.versions()["1"].run_id)
    publish(later_home, "third", keep=1)
    assert list(registry.versions()) == ["2", "3"]
    assert len(list(server.glob("*/*/artifacts/**/bundle"))) == 2

    def copies_naming(user):
        return sum(user.encode() in path.read_bytes() for path in server.rglob("ids.arrow"))

    assert copies_naming("user-000") == 2
    forget(later_home, "user-000")
    assert copies_naming("user-000") == 0

    # A second shop is refused until it has a name, and then leaves the first alone.
    bundle, before = registry.bundle("2"), [run.to_dictionary() for run in registry.runs()]
    capsys.readouterr()
    with pytest.raises(RecsysError, match="was not registered from"):
        recsys_assets.run(tmp_path / "second", events=days(1, FIRST_DAYS), settings=TINY)
    assert "Building" not in capsys.readouterr().err
    (named := Home(tmp_path / "second")).take_name("books")
    shutil.copytree(later_home.artifacts / "snapshot", named.artifacts / "snapshot")
    assert publish(named, "first", bundle=bundle, keep=1) == {"champion": "1"}
    assert registry.client.get_model_version_by_alias("books-uic", "champion").version == "1"
    assert registry.client.get_experiment_by_name("books-recsys-assets")
    assert [run.to_dictionary() for run in registry.runs()] == before
    assert registry.aliases() == {"champion": "3"}

    registry.client.create_experiment("borrowed", artifact_root(named), {"recsys.experiment": "borrowed"})
    with pytest.raises(RecsysError, match="own store of another home"):
        Registry(later_home)


def test_a_server_that_is_down_is_named_without_its_password(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ann:secret@127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(RecsysError, match=r"MLFLOW_TRACKING_URI: .*127\.0\.0\.1") as caught:
        Registry(Home(tmp_path))
    assert "secret" not in str(caught.value)
