"""On the layout of home format 1, which registered versions keep for good."""

import hashlib
import shutil
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from recsys_assets import storage
from recsys_assets.home import Home, Pointer
from recsys_assets.lineage import Lineage, SnapshotRecord
from recsys_assets.operation import snapshots
from recsys_assets.registry import scrubbing

GONE = {hashlib.sha256(name).hexdigest() for name in (b"ann-gone", b"cy-gone")}
EVERYONE = {"ann-gone": [1, 2], "bo": [3], "cy-gone": [4, 5, 6], "di": [], "ed": [7, 8]}
REST = {name: items for name, items in EVERYONE.items() if "gone" not in name}


@dataclass
class Users:
    ids: pa.Array


@dataclass
class Lists:
    offsets: np.ndarray
    values: np.ndarray


@dataclass
class Impressions:
    shown: Lists
    tokens: np.ndarray


@dataclass
class Catalogue:
    tags: Lists


@dataclass
class Log:
    users: Users
    user_tokens: np.ndarray
    histories: Lists
    impressions: Impressions
    catalogue: Catalogue


@dataclass
class Snapshot:
    log: Log
    events: int


def snapshot_of(histories):
    def lists(rows):
        return Lists(np.cumsum([0, *map(len, rows)]), np.array([value for row in rows for value in row], np.int32))

    own, tokens = lists(histories.values()), np.array([[ord(name[0])] * 2 for name in histories], np.int16)
    impressions = Impressions(own, np.asfortranarray(own.values[:, None] * [1, 10]))
    as_many_items = Catalogue(lists(EVERYONE.values()))
    return Snapshot(Log(Users(pa.array(list(histories))), tokens, own, impressions, as_many_items), len(own.values))


def saved(folder, manifests=True):
    storage.save(snapshot_of(EVERYONE), folder)
    for path in [] if manifests else list(folder.rglob("manifest.json")):
        path.unlink()
    return folder


def assert_scrubbed(folder):
    found, wanted = storage.load(Snapshot, folder).log, snapshot_of(REST).log
    for part in ("histories", "catalogue"):
        assert repr(getattr(found, part)) == repr(getattr(wanted, part))
    assert repr(found.impressions) == repr(wanted.impressions)
    assert (found.users, found.user_tokens.tolist()) == (wanted.users, wanted.user_tokens.tolist())
    assert not any(b"gone" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("manifests", [True, False])
def test_a_models_snapshot_loses_only_the_users_rows(tmp_path, manifests):
    folder = saved(tmp_path / "mlflow/artifacts/deleted-run/bundle/snapshot", manifests)
    assert [snapshots.scrub_copies(Home(tmp_path), GONE) for _ in range(2)] == [1, 0]
    assert_scrubbed(folder)
    assert any(folder.rglob("manifest.json")) == manifests


def test_a_kill_between_the_two_renames_loses_no_snapshot(tmp_path, monkeypatch):
    home, folder = Home(tmp_path), saved(tmp_path / "artifacts/champion/1/snapshot")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(storage, "discard", lambda path: shutil.rmtree(path) or 1 / 0)
        snapshots.scrub_copies(home, GONE)
    home.prepare()
    snapshots.scrub_copies(home, GONE)
    assert_scrubbed(folder)


def test_a_damaged_snapshot_does_not_keep_the_users(tmp_path):
    folder = saved(tmp_path / "artifacts/champion/1/snapshot")
    (folder / "log/histories/values.npy").write_bytes(b"")
    snapshots.scrub_copies(Home(tmp_path), GONE)
    assert not (folder / "log").exists()


def test_the_current_snapshot_lacks_a_user_from_the_request_on(tmp_path):
    home = Home(tmp_path)
    saved(home.folder("snapshot", "0a"))
    home.point("snapshot", Pointer("0a", {"events": 8, "users": 5}))
    for name in ("ann-gone", "cy-gone"):
        home.tombstones.request(name)
    assert home.load(Snapshot, "snapshot").log.users.ids.to_pylist() == list(REST)
    assert snapshots.scrub_current(home, GONE, events=5) == 1
    [folder] = (home.artifacts / "snapshot").glob("*/")
    assert_scrubbed(folder)
    assert home.require("snapshot") == Pointer.of(folder.name, SnapshotRecord(events=3, users=3), Lineage(build=None))


def test_an_interrupted_upload_is_finished(tmp_path, monkeypatch):
    folder, files = saved(tmp_path / "run/bundle/snapshot", False), LocalArtifactRepository(str(tmp_path / "run"))
    [log], staged = scrubbing._logs(files), tmp_path / "staged/log"

    def only_the_ids(source, target):
        files.log_artifact(f"{source}/users/ids.arrow", f"{target}/users")
        raise ConnectionError

    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(files, "log_artifacts", only_the_ids)
        scrubbing._scrub(files, log, GONE, staged)
    assert [scrubbing._scrub(files, log, GONE, staged) for _ in range(2)] == [True, False]
    assert_scrubbed(folder)
