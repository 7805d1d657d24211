"""A home that the released code builds, in a subprocess, from this repository's history."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from unittest.mock import Mock

import duckdb
import pytest

import recsys_assets
from recsys_assets import Recommender, RecsysError, storage
from recsys_assets.health.problems import batches
from recsys_assets.home import Home
from recsys_assets.ingest import holding
from recsys_assets.ingest.load import load_table
from recsys_assets.interests.clusters import Clusters
from recsys_assets.operation import migration
from recsys_assets.operation.status import status
from recsys_assets.registry.location import tracking_uri
from recsys_assets.registry.models import Registry
from recsys_assets.settings.file import read_settings
from recsys_assets_tests.defs.days import days, drop_in, query

RELEASE = "f2ee7c1"
FORGOTTEN = "user-010"
SETTINGS = """# Kept as it is.
list_length = 5
[retrieval]
epochs = 1
width = 16
blend = false
[ranking]
epochs = 1
sampled_rows = 500
candidates = 20
[operation]
settle_seconds = 0
gate_margin = 1
"""
# The days are only loaded. One run then trains on them all.
BUILD = """
import shutil, sys
from pathlib import Path
import duckdb, recsys_assets
from recsys_assets.home import Home
from recsys_assets.ingest import holding
from recsys_assets.ingest.load import Intake, load_table
from recsys_assets.operation.forgetting import forget
from recsys_assets.settings.input import InputSettings

home = Home(sys.argv[1])
with duckdb.connect(home.warehouse) as db:
    for number, day in enumerate(sorted(Path(sys.argv[2]).iterdir())):
        shutil.copytree(day, home.raw, dirs_exist_ok=True)
        for kind in ("events", "items", "users"):
            load_table(db, home.raw, kind, InputSettings(), Intake(screened=number > 0))
        if number == 0:
            holding.drop(db, "mistake.csv")
recsys_assets.run(home.root)
forget(home, sys.argv[3])
"""
LOAD_OLD_VERSION = """
import sys, mlflow, pandas as pd
mlflow.set_tracking_uri(sys.argv[1])
print(len(mlflow.pyfunc.load_model("models:/recommender/1").predict(pd.DataFrame({"user_id": ["user-001"]}))))
"""
EVENTS = "select user_id, item_id, timestamp from events order by all"


def files_by_day():
    orders = days(9).assign(order_id=lambda log: "o" + log.user_id, quantity=[-1] + [1] * (len(days(9)) - 1))
    items = days(1, 20)[["item_id"]].drop_duplicates().assign(available=1, brand="acme")
    return [
        {
            "events/export.csv": days(1, 8),
            "events/mistake.csv": days(12),
            "items/catalogue.csv": items,
            "users/users.csv": days(1)[["user_id"]],
        },
        {"events/export.csv": orders, "items/catalogue.csv": items[:5].assign(available=0)},
        {"events/export.csv": days(10), "items/catalogue.csv": items[-5:], "events/lost.csv": days(11)},
        {
            "events/empty.csv": None,
            "events/broken.csv": days(13).assign(timestamp="user-123"),
        },
    ]


def python(script, *arguments, path):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, cwd=path, env=os.environ | {"PYTHONPATH": str(path)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def old_home(tmp_path):
    command = ["git", "archive", RELEASE, "recsys_assets"]
    archive = shutil.which("git") and subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if not archive or archive.returncode:
        pytest.skip("The repository's history isn't here.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as source:
        source.extractall(tmp_path / "release", filter="data")
    for number, files in enumerate(files_by_day()):
        for name, rows in files.items():
            (path := tmp_path / "days" / str(number) / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text("" if rows is None else rows.to_csv(index=False))
    (root := tmp_path / "home").mkdir()
    (root / "recsys.toml").write_text(SETTINGS)
    python(BUILD, root, tmp_path / "days", FORGOTTEN, path=tmp_path / "release")
    return Home(root)


def interests(home):
    clusters = storage.load(Clusters, home.folder("interest_clusters", home.pointer("interest_clusters").version))
    return dict(zip(clusters.ids.tolist(), clusters.names, strict=True))


def test_a_home_of_the_last_release_opens_whole(old_home, tmp_path, monkeypatch):
    home, delisted = old_home, "select item_id from items where not available order by 1"
    events, unavailable, names = query(home, EVENTS), query(home, delisted), interests(home)
    states = {batch["batch"]: batch["state"] for batch in batches(home)}
    assert len(unavailable) == 5 and {"loaded", "dropped", "quarantined"} == set(states.values())
    for command in (lambda: Recommender.load(home.root), lambda: status(home)):
        with pytest.raises(RecsysError, match=r"^[^\n]*`recsys run[^\n]* once[^\n]*$"):
            command()

    # Without its warehouse, it has the same batches.
    bare = Home(shutil.copytree(home.root, tmp_path / "bare", ignore=shutil.ignore_patterns("*.duckdb", "mlflow")))
    migration.migrate(bare)
    with duckdb.connect(bare.warehouse) as db:
        for kind in ("events", "items", "users"):
            load_table(db, bare.raw, kind, read_settings(bare.settings_file)[0].input)
        assert (db.sql(EVENTS).fetchall(), db.sql(delisted).fetchall()) == (events, unavailable)

    # One batch has lost its files, a setting is gone, and the first try is cut short.
    [lost] = [batch["batch"] for batch in batches(home) if batch["file"] == "lost.csv"]
    for path in [*home.raw.glob("events/*lost.csv"), home.raw / "events/.loaded" / lost]:
        path.unlink()
    home.settings_file.write_text(SETTINGS + "retired = 3\n")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(storage, "discard", Mock(side_effect=KeyboardInterrupt))
        recsys_assets.run(home.root)
    assert home.outdated

    drop_in(home, "again.csv", days(10)[::-1])  # which has the forgotten user
    assert FORGOTTEN in set(days(10).user_id)
    recsys_assets.run(home.root)
    assert (query(home, EVENTS), query(home, delisted)) == (events, unavailable)
    assert query(home, "select count(*) filter (negative), count(basket_id) > 0 from events") == [(1, True)]
    now = {batch["batch"]: batch["state"] for batch in batches(home)}
    assert now.items() >= (states | {lost: holding.DROPPED}).items()
    assert "user-123" not in str(batches(home)) + (home.raw / "events/.ledger.json").read_text()
    text = home.settings_file.read_text()
    assert text.startswith("# Kept as it is.") and "# No longer a setting: operation.retired = 3" in text
    assert read_settings(home.settings_file)[0].list_length == 5
    assert len(interests(home).items() & names.items()) >= 0.8 * len(names)

    assert (list(Registry(home).versions()), Recommender.load(home.root).version) == (["1", "2"], 2)
    assert int(python(LOAD_OLD_VERSION, tracking_uri(home), path=tmp_path / "days")) > 0

    home.warehouse.unlink()
    with duckdb.connect(home.warehouse) as db:
        load_table(db, home.raw, "events", read_settings(home.settings_file)[0].input)
        assert db.sql(EVENTS).fetchall() == events
