"""Servers on loopback, and versions for them to follow."""

import socket
import threading
import time
from contextlib import contextmanager

import httpx2
import uvicorn

from recsys_assets import storage
from recsys_assets.registry.models import RECOMMENDER, Registry
from recsys_assets.registry.packaging import BUNDLE
from recsys_assets.serving.app import create_app
from recsys_assets.serving.guard import Access
from recsys_assets.serving.reloader import ModelReloader
from recsys_assets.settings.file import read_settings


def following(home, **serving):
    changes = {f"serving.{name}": value for name, value in serving.items()}
    return ModelReloader(home, read_settings(home.settings_file, changes)[0])


@contextmanager
def served(models, token=None, *, polling=False):
    """A client of a real server. Without `polling`, the test says when `models` looks for changes."""
    app = create_app(models, Access.on("127.0.0.1", token, no_token=False))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", lifespan="on" if polling else "off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with client_of(listener.getsockname()[1]) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def client_of(port):
    return httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)


def ids_in(reply):
    assert reply.status_code == 200, reply.text
    return [item["item_id"] for item in reply.json()["items"]]


def eventually(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def register(home, bundle):
    """A further version, with only the part that a server reads."""
    registry, folder = Registry(home), home.mlflow / f"added-{time.time_ns()}"
    client = registry.client
    run = client.create_run(client.create_experiment(folder.name, folder.as_uri())).info
    storage.save(bundle, folder / run.run_id / "artifacts" / BUNDLE)
    return int(
        client.create_model_version(RECOMMENDER, run.artifact_uri, run.run_id, {"owner": registry.owner}).version
    )


def set_alias(home, alias, version):
    Registry(home).client.set_registered_model_alias(RECOMMENDER, alias, str(version))
