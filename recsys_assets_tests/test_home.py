import pytest

from recsys_assets.errors import RecsysError
from recsys_assets.home import Home, Pointer


def test_a_newer_format_is_refused_and_an_older_one_asks_for_a_run(tmp_path):
    home = Home(tmp_path)
    home.prepare()
    home.point("events", Pointer("a"))
    assert home.format_file.read_text() == "2\n"
    home.format_file.write_text("1\n")
    home.prepare()
    assert home.outdated and home.pointer("events")
    with pytest.raises(RecsysError, match=r"Run `recsys run --home .*` once"):
        home.require("events")
    home.format_file.write_text("3\n")
    with pytest.raises(RecsysError, match="has format 3"):
        Home(tmp_path)


def test_an_emptied_format_file_is_written_again(tmp_path):
    (tmp_path / "format").touch()
    Home(tmp_path).prepare()
    assert (tmp_path / "format").read_text() == "2\n"


@pytest.mark.parametrize("content", [b"", b'{"version": "a", "fa', b"{}", b"[]", b"\xff\x00\xfe"])
def test_a_damaged_pointer_is_named_until_it_is_written_again(tmp_path, content):
    home = Home(tmp_path)
    home.point("events", Pointer("a"))
    (home.artifacts / "events/current.json").write_bytes(content)
    with pytest.raises(RecsysError, match=r"events/current\.json is damaged\. Rebuild it with `recsys run`"):
        home.require("events")
    home.prune()
    home.point("events", Pointer("b"))
    assert home.require("events").version == "b"


def test_a_name_is_plain_and_is_fixed_once_there_are_models(tmp_path):
    home = Home(tmp_path)
    with pytest.raises(RecsysError, match="letters, digits"):
        home.take_name("shop' or '1")
    home.take_name("shop")
    home.point("champion", Pointer("1"))
    home.take_name("shop")
    with pytest.raises(RecsysError, match="before its first run"):
        home.take_name("other")
    assert Home(tmp_path).name == "shop"


def test_a_writer_clears_away_drafts_and_nothing_else(tmp_path):
    home = Home(tmp_path)
    for name in (".draft-1234", "whole"):
        (home.artifacts / "dataset" / name).mkdir(parents=True)
    home.prepare()
    assert [path.name for path in (home.artifacts / "dataset").iterdir()] == ["whole"]
