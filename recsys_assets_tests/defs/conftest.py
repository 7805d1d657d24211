import shutil

import pytest
from click.testing import CliRunner
from filelock import FileLock

import recsys_assets
from recsys_assets.cli import recsys
from recsys_assets.home import Home
from recsys_assets_tests.defs.days import FIRST_DAYS, TINY, days


@pytest.fixture(scope="session")
def first_run(shared_folder):
    """A home with version 1. Don't change it: use `home`."""
    root = shared_folder / "first-run"
    with FileLock(root.with_suffix(".lock")):
        if not root.exists():
            recsys_assets.run(root, events=days(1, FIRST_DAYS), settings=TINY)
    return Home(root)


@pytest.fixture(scope="session")
def second_run(first_run):
    """The same home a day later, with version 2 as its champion, and its first items delisted."""
    root = first_run.root.with_name("second-run")
    with FileLock(root.with_suffix(".lock")):
        if not root.exists():
            delisted = days(1)[["item_id"]].drop_duplicates().head(20).assign(available=False)
            recsys_assets.run(shutil.copytree(first_run.root, root), events=days(FIRST_DAYS + 1), items=delisted)
    return Home(root)


@pytest.fixture
def home(first_run, tmp_path):
    return Home(shutil.copytree(first_run.root, tmp_path / "home"))


@pytest.fixture
def later_home(second_run, tmp_path):
    return Home(shutil.copytree(second_run.root, tmp_path / "later"))


@pytest.fixture
def command():
    """Run `recsys` in this process, and give its stdout."""

    def invoke(home, *arguments):
        result = CliRunner().invoke(recsys, [*map(str, arguments), "--home", str(home.root)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke
