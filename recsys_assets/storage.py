"""Dataclasses as folders, one file a field. Nothing is pickled, and arrays are mapped rather than read.

Each folder has a manifest with the dataclass's schema and each file's size and checksum. Folders of home format 1
have none, so they are judged by their files alone.
"""

import dataclasses
import json
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import pyarrow as pa
import safetensors.numpy
from pydantic import BaseModel, PydanticSchemaGenerationError, TypeAdapter, ValidationError
from pydantic_core import to_json
from scipy import sparse

from recsys_assets.errors import RecsysError

T = TypeVar("T")
Weights = dict[str, np.ndarray]
Schema = dict[str, "str | Schema"]
"""Each field's type by name or, for a nested dataclass, its own schema."""

PLAIN_FIELDS = "fields.json"
_MANIFEST = "manifest.json"
_FIELD_SUFFIXES = (".npy", ".npz", ".arrow", ".safetensors", ".bin")
_CHEAP_BYTES = 1 << 22  # loading takes the checksums of files up to this size, and only the sizes of larger ones
_PARSING_ERRORS = (
    ValueError, EOFError, LookupError, zipfile.BadZipFile, pa.ArrowException, safetensors.SafetensorError
)  # fmt: skip


class Unreadable(RecsysError):
    """Something stored can't be used. A run treats it as missing."""


class Damaged(Unreadable):
    def __init__(self, path: Path, fault: str = "is damaged") -> None:
        super().__init__(path, fault)
        self.path, self.fault = path, fault

    def __str__(self) -> str:
        return f"{self.path} {self.fault}. Rebuild it with `recsys run`."


class SchemaMismatch(Unreadable):
    def __init__(self, folder: Path, differences: list[str]) -> None:
        super().__init__(folder, differences)
        self.folder, self.differences = folder, differences

    def __str__(self) -> str:
        fields = "; ".join(self.differences)
        return f"{self.folder} was written by another version of the code ({fields}). Rebuild it with `recsys run`."


class _Manifest(BaseModel):
    types: dict[str, Any]
    files: dict[str, tuple[int, int]]
    """Each file's size and CRC-32."""
    folders: list[str]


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
            save_column(part, path.with_suffix(".arrow"))
        elif isinstance(part, bytes):
            path.with_suffix(".bin").write_bytes(part)
        elif part is not None and _required(hints[field.name]) == Weights:
            path.with_suffix(".safetensors").write_bytes(safetensors.numpy.save(part))
        elif part is not None and dataclasses.is_dataclass(_required(hints[field.name])):
            save(part, path)
        else:
            plain[field.name] = part
    (folder / PLAIN_FIELDS).write_bytes(to_json(plain))
    _write_manifest(folder, schema(type(value)))


def save_column(column: pa.Array, path: Path) -> None:
    with pa.ipc.new_file(path, pa.schema([(path.stem, column.type)])) as file:
        file.write_batch(pa.record_batch({path.stem: column}))


def load(kind: type[T], folder: Path) -> T:
    """Raises `Damaged`, or `SchemaMismatch` if `kind` has changed by more than new fields with defaults."""
    hints, manifest = get_type_hints(kind), _checked_manifest(folder, _CHEAP_BYTES)
    if manifest and (differences := list(_differences(manifest.types, kind))):
        raise SchemaMismatch(folder, differences)
    plain, stored = read_file(folder / PLAIN_FIELDS), {path.stem: path for path in _field_paths(folder)}
    if differences := list(_differences(dict.fromkeys([*plain, *stored]), kind)):
        raise SchemaMismatch(folder, differences)
    parts = {}
    for name, path in stored.items():
        if path.is_dir() != dataclasses.is_dataclass(_required(hints[name])):
            raise SchemaMismatch(folder, [f"{name} has another type"])
        parts[name] = load(_required(hints[name]), path) if path.is_dir() else read_file(path)
    for name, part in plain.items():
        try:
            is_absent = part is None and _required(hints[name]) is not hints[name]
            parts[name] = None if is_absent else TypeAdapter(hints[name]).validate_python(part)
        except ValidationError as error:
            places = [".".join(map(str, (name, *each["loc"]))) for each in error.errors()[:5]]
            raise SchemaMismatch(folder, [f"{place} doesn't fit" for place in places]) from None
        except PydanticSchemaGenerationError:  # it is an array now
            raise SchemaMismatch(folder, [f"{name} has another type"]) from None
    return kind(**parts)


def read_file(path: Path) -> Any:
    """One field, or all the plain ones."""
    if not path.is_file():
        raise Damaged(path, "is missing")
    try:
        match path.suffix:
            case ".npy":
                return np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))
            case ".npz":
                return sparse.load_npz(path)
            case ".arrow":
                return pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0).column(0)
            case ".safetensors":
                return safetensors.numpy.load_file(path)
            case ".json":
                return TypeAdapter(dict[str, Any]).validate_python(json.loads(path.read_bytes()))
            case _:
                return path.read_bytes()
    except (*_PARSING_ERRORS, OSError) as error:
        if getattr(error, "errno", None):  # the system's refusal. Arrow's own complaints have no number.
            raise
        raise Damaged(path) from error


def verify(folder: Path, *, quick: bool = False) -> None:
    """Raise `Damaged` unless the files are as they were written, by any version of the code.

    A `quick` check finds what loading would, and so doesn't read the large files.
    """
    manifest = _checked_manifest(folder, _CHEAP_BYTES if quick else float("inf"))
    read_file(folder / PLAIN_FIELDS)
    for path in _field_paths(folder):
        if path.is_dir():
            verify(path, quick=quick)
        elif not manifest:
            read_file(path)


def update_manifest(folder: Path) -> None:
    """After files of the folder have been replaced on purpose."""
    if (folder / _MANIFEST).exists():
        _write_manifest(folder, read_file(folder / _MANIFEST)["types"])


def schema(kind: Any) -> Schema:
    """It leaves out the names of classes, so that they may be renamed or moved."""
    hints = get_type_hints(kind)
    return {
        field.name: schema(hint) if dataclasses.is_dataclass(hint := hints[field.name]) else _type_name(hint)
        for field in dataclasses.fields(kind)
    }


def _type_name(hint: Any) -> str:
    origin, arguments = get_origin(hint), [_type_name(argument) for argument in get_args(hint)]
    if origin in (Union, UnionType):
        return " | ".join(sorted(arguments))
    if origin:
        return f"{origin.__name__}[{', '.join(arguments)}]"
    if dataclasses.is_dataclass(hint):
        return "{" + ", ".join(f"{name}: {inner}" for name, inner in schema(hint).items()) + "}"
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        return "settings"  # pydantic judges their fields
    return getattr(hint, "__name__", repr(hint))


def _required(hint: Any) -> Any:
    """`X` for `X | None`."""
    others = [argument for argument in get_args(hint) if argument is not type(None)]
    return others[0] if get_origin(hint) in (Union, UnionType) and len(others) == 1 else hint


def _differences(stored: Mapping[str, Any], kind: Any, prefix: str = "") -> Iterator[str]:
    """A stored type of None isn't known, and fits any."""
    wanted = schema(kind)
    yield from (f"{prefix}{name} is no longer used" for name in sorted(stored.keys() - wanted.keys()))
    for field in dataclasses.fields(kind):
        old, new = stored.get(field.name), wanted[field.name]
        if field.name not in stored:
            if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
                yield f"{prefix}{field.name} is missing"
        elif isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, get_type_hints(kind)[field.name], f"{prefix}{field.name}.")
        elif old is not None and old != new:
            yield f"{prefix}{field.name} has another type"


def _field_paths(folder: Path) -> list[Path]:
    paths = sorted(folder.glob("[!.]*"))
    return [path for path in paths if path.suffix in _FIELD_SUFFIXES or (path / PLAIN_FIELDS).exists()]


def _write_manifest(folder: Path, types: Schema) -> None:
    paths = [folder / PLAIN_FIELDS, *_field_paths(folder)]
    manifest = _Manifest(
        types=types,
        files={path.name: (path.stat().st_size, _checksum(path)) for path in paths if path.is_file()},
        folders=[path.name for path in paths if path.is_dir()],
    )
    write_text(folder / _MANIFEST, manifest.model_dump_json())


def _checked_manifest(folder: Path, most_bytes: float) -> _Manifest | None:
    """Compares each file's size and, if it has at most `most_bytes`, its checksum."""
    if not folder.is_dir():
        raise Damaged(folder, "is missing")
    if not (folder / _MANIFEST).exists():
        return None
    try:
        manifest = _Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
    except ValidationError:
        raise Damaged(folder / _MANIFEST) from None
    for name in [*manifest.files, *(f"{inner}/{PLAIN_FIELDS}" for inner in manifest.folders)]:
        if not (folder / name).is_file():
            raise Damaged(folder / name, "is missing")
    for name, (size, checksum) in manifest.files.items():
        if (found := (folder / name).stat().st_size) != size:
            raise Damaged(folder / name, f"is damaged: it has {found:,} bytes, and had {size:,}")
        if size <= most_bytes and _checksum(folder / name) != checksum:
            raise Damaged(folder / name, "is damaged: its checksum has changed")
    return manifest


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 18):
            checksum = zlib.crc32(block, checksum)
    return checksum
