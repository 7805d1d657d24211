import socket
import sys
from functools import partial

import pytest

from recsys_assets.distributed.workers import Workers
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.settings.root import Settings


def fit(folder, **ray):
    return Workers(Home(folder), Settings(ray=ray)).fit("sum", partial(sum, [1, 2]))


def test_ray_is_needed_only_when_it_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert fit(tmp_path) == 3
    with pytest.raises(RecsysError, match=r"needs Ray.*\[ray\]"):
        fit(tmp_path, workers=2)
    assert not list(tmp_path.iterdir())


def test_an_address_where_nothing_listens_is_named(tmp_path):
    pytest.importorskip("ray")
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(RecsysError, match=f"Can't join Ray at {address}"):
            fit(tmp_path, workers=2, address=address)


def test_storage_that_is_no_folder_is_named(tmp_path):
    with pytest.raises(RecsysError, match=r"Can't write in ray\.storage"):
        fit(tmp_path, workers=2, storage=str(tmp_path / "missing"))
