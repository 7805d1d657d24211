import pickle
import shutil

import pytest
from filelock import FileLock

import recsys_assets
from recsys_assets.home import Home
from recsys_assets_tests.shop import Shop
from recsys_assets_tests.support import QUICK, SMALL_STORE, Trained


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, worker_id):
    """One for all workers."""
    base = tmp_path_factory.getbasetemp()
    return base if worker_id == "master" else base.parent


@pytest.fixture(scope="session")
def built_home(shared_folder):
    """A small simulated store after one run, shared by all workers. Don't change it: use `home`."""
    root = shared_folder / "built-home"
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


@pytest.fixture(scope="session")
def shop(shared_folder):
    """The planted shop, trained in memory with default settings."""
    file = shared_folder / "shop.pickle"
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            file.write_bytes(pickle.dumps(Shop()))
    return pickle.loads(file.read_bytes())
