import os

from recsys_assets.home import Home
from recsys_assets.operation.arrivals import arrivals
from recsys_assets.settings.operation import OperationSettings


def test_a_file_counts_once_it_has_settled(tmp_path):
    home, settings = Home(tmp_path), OperationSettings(settle_seconds=600)
    empty, path = arrivals(home, "events", settings), home.raw / "events/day.csv"
    path.parent.mkdir(parents=True)
    path.write_text("user,item\n")
    fresh = arrivals(home, "events", settings)
    assert (fresh.stamp, fresh.unfinished) == (empty.stamp, [path])
    os.utime(path, (0, 0))
    settled = arrivals(home, "events", settings)
    assert settled.stamp != empty.stamp and not settled.unfinished
