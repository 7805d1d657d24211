import shutil

import pytest
from filelock import FileLock

import recsys_assets
from recsys_assets.home import Home
from recsys_assets_tests.support import QUICK, SMALL_STORE, Trained


@pytest.fixture(scope="session")
def built_home(tmp_path_factory, worker_id):
    """A small simulated store after one run, shared by all workers. Don't change it: use `home`."""
    base = tmp_path_factory.getbasetemp()
    root = (base if worker_id == "master" else base.parent) / "built-home"
    with FileLock(root.with_suffix(".lock")):
        if not root.exists():
            store = {f"simulation.{name}": value for name, value in SMALL_STORE.items()}
            recsys_assets.run(root, settings=QUICK | store)
    return Home(root)


@pytest.fixture
def home(built_home, tmp_path):
    return Home(shutil.copytree(built_home.root, tmp_path / "home"))


@pytest.fixture(scope="session")
def trained(built_home):
    return Trained(built_home)
