from pathlib import Path

import pytest

from recsys_assets.errors import RecsysError
from recsys_assets.settings.file import parse_assignments, read_settings
from recsys_assets.settings.manual import manual


def test_changes_are_typed_and_keep_the_files_comments(tmp_path):
    path = tmp_path / "recsys.toml"
    path.write_text("# mine\n[retrieval]\nepochs = 7  # enough\n")
    settings, text = read_settings(path, parse_assignments(["seed=3", "retrieval.width=32", "text.model=my/model"]))
    assert (settings.seed, settings.retrieval.epochs, settings.retrieval.width) == (3, 7, 32)
    assert settings.text.model == "my/model"
    path.write_text(text)
    assert "# mine" in text and "# enough" in text
    assert read_settings(path)[0] == settings


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("retrieval.epoch=3", 'Unknown setting "retrieval.epoch". Did you mean "retrieval.epochs"'),
        ("retreival.epochs=3", 'Did you mean "retrieval.epochs"'),
        ("retrieval.epochs=0", "Bad setting retrieval.epochs = 0"),
        ("ranking.learning_rate=nan", "Bad setting ranking.learning_rate"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_a_mistake_is_named(tmp_path, assignment, message):
    with pytest.raises(RecsysError, match=message):
        read_settings(tmp_path / "recsys.toml", parse_assignments([assignment]))


def test_a_broken_file_is_named(tmp_path):
    (tmp_path / "recsys.toml").write_text("seed = = 1")
    with pytest.raises(RecsysError, match=r"recsys\.toml is not valid TOML"):
        read_settings(tmp_path / "recsys.toml")


def test_own_settings_win_over_the_preset(tmp_path):
    settings = read_settings(tmp_path / "none.toml", {"preset": "paper", "retrieval.epochs": 2})[0]
    assert (settings.retrieval.towers, settings.retrieval.epochs, settings.graph.weighted) == ("ids", 2, False)


def test_the_manual_is_up_to_date():
    assert (Path(__file__).parents[2] / "docs" / "settings.md").read_text() == manual(), "run `make docs`"
