import pytest

from recsys_assets.settings.file import read_settings
from recsys_assets_tests.support import recsys


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").write_text("Buyer;movieId;date\n007;a;2024-03-01\n7;b;2024-03-02\n")
    return tmp_path / "log.csv"


def test_check_needs_no_home_and_writes_the_clean_events(log, tmp_path):
    result = recsys("check", "--events", log, "--set", "input.events.user_id=Buyer", "--out", "clean.csv", cwd=tmp_path)
    assert "2 rows read = 2 kept" in result.stdout
    assert "007" in (tmp_path / "clean.csv").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clean.csv", "log.csv"]


def test_init_writes_the_settings_once(log, tmp_path):
    arguments = (
        "init",
        "--home",
        tmp_path / "home",
        "--events",
        log,
        "--set",
        "input.events.user_id=Buyer",
        "--set",
        "seed=3",
    )
    recsys(*arguments)
    settings = read_settings(tmp_path / "home" / "recsys.toml")[0]
    assert (settings.input.events.user_id, settings.seed) == ("Buyer", 3)
    again = recsys(*arguments, check=False)
    assert again.returncode == 1
    assert "exists already" in again.stderr
