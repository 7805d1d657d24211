import pickle
import re
from dataclasses import dataclass, field, make_dataclass

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from recsys_assets import storage
from recsys_assets.settings.operation import OperationSettings


@dataclass(frozen=True)
class Inner:
    ids: pa.Array
    count: int


@dataclass(frozen=True)
class Model:
    inner: Inner
    table: np.ndarray
    graph: sparse.csr_array
    weights: storage.Weights
    trees: bytes
    settings: OperationSettings
    names: list[str]
    present: Inner | None
    absent: Inner | None


def changed(**fields):
    """`Model` as a later version of the code has it. None removes a field."""
    return make_dataclass("Later", [(name, hint) for name, hint in (Model.__annotations__ | fields).items() if hint])


@pytest.fixture
def folder(tmp_path):
    inner, graph = Inner(pa.array(["a", "b"]), 2), sparse.csr_array(np.eye(3))
    weights, settings = {"layer": np.ones((2, 2), np.float32)}, OperationSettings(hour=7)
    model = Model(inner, np.arange(1 << 20), graph, weights, b"\xff\x00", settings, ["x"], inner, None)
    storage.save(model, tmp_path / "model")
    return tmp_path / "model"


def as_format_1(folder):
    for path in list(folder.rglob("manifest.json")):
        path.unlink()


@pytest.mark.parametrize("age", [lambda folder: None, as_format_1])
def test_a_model_comes_back_whole_from_files_that_are_not_pickles(folder, age):
    age(folder)
    model = storage.load(Model, folder)
    assert model.inner == model.present == Inner(pa.array(["a", "b"]), 2)
    assert (model.trees, model.settings.hour, model.names, model.absent) == (b"\xff\x00", 7, ["x"], None)
    assert (model.table[-1], model.graph.nnz, model.weights["layer"].sum()) == ((1 << 20) - 1, 3, 4)
    assert not model.table.flags.owndata
    suffixes = {path.suffix for path in folder.rglob("*") if path.is_file()}
    assert suffixes == {".json", ".npy", ".npz", ".arrow", ".safetensors", ".bin"}


@pytest.mark.parametrize("age", [lambda folder: None, as_format_1])
@pytest.mark.parametrize(
    ("kind", "said"),
    [
        (changed(table=None), "table is no longer used"),
        (changed(bias=np.ndarray), "bias is missing"),
        (changed(names=dict[str, int]), "names "),
        (changed(names=np.ndarray), "names has another type"),
        (changed(table=Inner), "table has another type"),
        (changed(inner=make_dataclass("Inner", [("ids", pa.Array)])), "count is no longer used"),
    ],
)
def test_a_schema_that_does_not_fit_is_refused_by_name(folder, age, kind, said):
    age(folder)
    with pytest.raises(storage.SchemaMismatch, match=f"{re.escape(str(folder))}.*{said}.*recsys run") as raised:
        storage.load(kind, folder)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)  # Ray sends errors this way


def test_a_renamed_class_with_a_new_default_still_fits(folder):
    later = make_dataclass("Later", [*Model.__annotations__.items(), ("depth", int, field(default=3))])
    assert storage.load(later, folder).depth == 3


@pytest.mark.parametrize("size", [None, 0, 0.5])
def test_any_lost_or_shortened_file_is_named(folder, size):
    for path in [path for path in folder.rglob("*.*") if size is not None or path.name != "manifest.json"]:
        whole = path.read_bytes()
        path.unlink() if size is None else path.write_bytes(whole[: int(len(whole) * size)])
        for read in (storage.verify, lambda folder: storage.load(Model, folder)):
            with pytest.raises(storage.Damaged, match=re.escape(str(path))):
                read(folder)
        path.write_bytes(whole)


@pytest.mark.parametrize("size", [0, 0.5])
def test_a_shortened_file_of_format_1_is_named(folder, size):
    as_format_1(folder)
    for path in [path for path in folder.rglob("*.*") if path.suffix != ".bin"]:
        whole = path.read_bytes()
        path.write_bytes(whole[: int(len(whole) * size)])
        with pytest.raises(storage.Damaged, match=re.escape(str(path))):
            storage.verify(folder)
        path.write_bytes(whole)


def test_a_changed_byte_in_a_large_array_is_found_by_verifying_since_loading_does_not_read_it(folder):
    np.load(folder / "table.npy", mmap_mode="r+")[500_000] = -1
    assert storage.load(Model, folder).table[500_000] == -1
    with pytest.raises(storage.Damaged, match=r"table\.npy is damaged"):
        storage.verify(folder)


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    storage.write_text(tmp_path / "file", "old")
    with pytest.raises(ZeroDivisionError), storage.replacing(tmp_path / "file") as draft:
        draft.write_text(str(draft.write_text("half") / 0))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
