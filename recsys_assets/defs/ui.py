"""`recsys ui`: Dagster's and MLflow's servers for one home, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from recsys_assets import progress
from recsys_assets.defs.instance import dagster_home, end_abandoned_runs
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.registry.location import artifact_root, outside_uri, tracking_uri, without_password
from recsys_assets.registry.store import open_client

_LOOPBACK = "127.0.0.1"
_PATIENCE = 20  # seconds for a server to stop by itself
_RELOAD_PATIENCE = 180


def serve_ui(home: Home, dagster_port: int, mlflow_port: int) -> None:
    """Run until interrupted, or until one of the servers ends."""
    if not (home.settings_file.exists() or home.raw.exists()):
        raise RecsysError(f"{home.root} is not a home yet. Create it with `recsys run`, or give another --home.")
    code = ["-m", "recsys_assets.definitions", "--log-level", "warning"]
    commands = {
        "Dagster's daemon": ["dagster._daemon", "run", *code],
        "Dagster's UI": ["dagster_webserver", *code, *_address(dagster_port, "--port")],
    }
    if not outside_uri():
        open_client(home)  # creates or migrates the store, or corrects its paths after a move
        stores = ["--backend-store-uri", tracking_uri(home), "--default-artifact-root", artifact_root(home)]
        commands["MLflow's UI"] = [
            "mlflow", "server", *stores, "--no-serve-artifacts", "--workers", "1",
            "--uvicorn-opts", "--log-level warning", *_address(mlflow_port, "--mlflow-port"),
        ]  # fmt: skip
    environment = os.environ | {
        "RECSYS_HOME": str(home.root),
        "DAGSTER_HOME": str(dagster_home(home)),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # its workers take over a gigabyte, for features unused here
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
    }
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.callback(end_abandoned_runs, home)  # last, when the servers have gone
        servers = {}
        for name, command in commands.items():
            servers[name] = subprocess.Popen([sys.executable, "-m", *command], env=environment, start_new_session=True)
            stack.callback(_stop, servers[name])
        mlflow_url = without_password(outside_uri() or f"http://{_LOOPBACK}:{mlflow_port}")
        progress.say(
            f"Starting Dagster at http://{_LOOPBACK}:{dagster_port} and MLflow at {mlflow_url}. Ctrl-C stops them."
        )
        loaded = _settings_text(home)
        while not (ended := [name for name, server in servers.items() if server.poll() is not None]):
            time.sleep(0.5)
            if (text := _settings_text(home)) != loaded and _reload(dagster_port):
                loaded = text
        raise RecsysError(f"{ended[0]} stopped; its output is above.")


def _settings_text(home: Home) -> bytes | None:
    with suppress(OSError):
        return home.settings_file.read_bytes()
    return None


def _reload(port: int) -> bool:
    """Settings are part of the assets' code versions, which the UI reads only when it loads the definitions."""
    with suppress(OSError, HTTPException), closing(HTTPConnection(_LOOPBACK, port, timeout=_RELOAD_PATIENCE)) as server:
        query = json.dumps({"query": "mutation { reloadWorkspace { __typename } }"})
        server.request("POST", "/graphql", query, {"Content-Type": "application/json"})
        return server.getresponse().status == HTTPStatus.OK
    return False


def _address(port: int, option: str) -> list[str]:
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError as error:
        raise RecsysError(f"Can't listen on port {port}: {error.strerror}. Pick another with {option}.") from error
    return ["--host", _LOOPBACK, "--port", str(port)]


def _stop(server: subprocess.Popen[bytes]) -> None:
    """Each server passes the signal on to its children. Any that are left go with the group."""
    server.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        server.wait(_PATIENCE)
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
