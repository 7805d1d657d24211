import numpy as np
import pytest

from recsys_assets import storage
from recsys_assets.retrieval.model import UicModel


def test_a_model_comes_back_whole_from_files_that_are_not_pickles(trained, tmp_path):
    storage.save(trained.uic, tmp_path / "model")
    loaded = storage.load(UicModel, tmp_path / "model")
    assert (loaded.settings, loaded.curve, loaded.items) == (trained.uic.settings, trained.uic.curve, trained.uic.items)
    assert (loaded.graph.neighbours != trained.uic.graph.neighbours).nnz == 0
    assert all(np.array_equal(loaded.towers[name], weights) for name, weights in trained.uic.towers.items())
    suffixes = {path.suffix for path in (tmp_path / "model").rglob("*") if path.is_file()}
    assert suffixes == {".json", ".npy", ".npz", ".arrow", ".safetensors"}


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    storage.write_text(tmp_path / "file", "old")
    with pytest.raises(ZeroDivisionError), storage.replacing(tmp_path / "file") as draft:
        draft.write_text(str(draft.write_text("half") / 0))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
