"""Dataclasses as folders, one file a field. Nothing is pickled, and arrays are mapped rather than read."""

import dataclasses
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import numpy as np
import pyarrow as pa
import safetensors.numpy
from pydantic import TypeAdapter
from pydantic_core import to_json
from scipy import sparse

T = TypeVar("T")
Weights = dict[str, np.ndarray]

_PLAIN_FIELDS = "fields.json"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A draft path that becomes `target` only if the block succeeds, so readers never see half of it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".draft-{uuid.uuid4().hex[:8]}{target.suffix}")
    try:
        yield draft
        draft.replace(target)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Remove a folder so that, if interrupted, no half of it is left under its name."""
    remove(path.replace(path.with_name(f".draft-{uuid.uuid4().hex[:8]}")))


def write_text(target: Path, text: str) -> None:
    with replacing(target) as draft:
        draft.write_text(text, encoding="utf-8")


def save(value: Any, folder: Path) -> None:
    folder.mkdir(parents=True)
    hints = get_type_hints(type(value))
    plain = {}
    for field in dataclasses.fields(value):
        part, path = getattr(value, field.name), folder / field.name
        if isinstance(part, np.ndarray):
            np.save(path.with_suffix(".npy"), part, allow_pickle=False)
        elif isinstance(part, sparse.csr_array):
            sparse.save_npz(path.with_suffix(".npz"), part, compressed=False)
        elif isinstance(part, pa.Array):
            with pa.ipc.new_file(path.with_suffix(".arrow"), pa.schema([(field.name, part.type)])) as file:
                file.write_batch(pa.record_batch({field.name: part}))
        elif hints[field.name] == Weights:
            path.with_suffix(".safetensors").write_bytes(safetensors.numpy.save(part))
        elif dataclasses.is_dataclass(hints[field.name]):
            save(part, path)
        else:
            plain[field.name] = part
    (folder / _PLAIN_FIELDS).write_bytes(to_json(plain))


def load(kind: type[T], folder: Path) -> T:
    hints = get_type_hints(kind)
    plain = json.loads((folder / _PLAIN_FIELDS).read_bytes())
    parts = {name: TypeAdapter(hints[name]).validate_python(part) for name, part in plain.items()}
    for path in folder.iterdir():
        if path.stem not in hints:
            continue
        match path.suffix:
            case ".npy":
                parts[path.stem] = np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))
            case ".npz":
                parts[path.stem] = sparse.load_npz(path)
            case ".arrow":
                parts[path.stem] = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0).column(0)
            case ".safetensors":
                parts[path.stem] = safetensors.numpy.load_file(path)
            case "":
                parts[path.stem] = load(hints[path.stem], path)
    return kind(**parts)
