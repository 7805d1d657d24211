import pytest

from recsys_assets.errors import RecsysError
from recsys_assets.home import Home


def test_another_format_is_refused(tmp_path):
    Home(tmp_path).prepare()
    assert (tmp_path / "format").read_text() == "1\n"
    (tmp_path / "format").write_text("2\n")
    with pytest.raises(RecsysError, match="has format 2"):
        Home(tmp_path)


def test_a_writer_clears_away_drafts_and_nothing_else(tmp_path):
    home = Home(tmp_path)
    for name in (".draft-1234", "whole"):
        (home.artifacts / "dataset" / name).mkdir(parents=True)
    home.prepare()
    assert [path.name for path in (home.artifacts / "dataset").iterdir()] == ["whole"]
