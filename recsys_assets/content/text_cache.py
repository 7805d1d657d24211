"""One text model's vectors on disk, keyed by a digest of each text."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys_assets import storage


def cache_folder(own: Path) -> Path:
    """The one that homes and calls of `fit` share, if there is one."""
    return Path(shared).expanduser() if (shared := os.environ.get("RECSYS_TEXT_CACHE")) else own


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def cache_table(texts: list[str], vectors: np.ndarray) -> pa.Table:
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({"key": [digest(text) for text in texts], "vector": column})


class TextCache:
    """A folder of Parquet files, and a record of the model revision that made all of them."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._record = folder, folder / "model.json"

    @property
    def revision(self) -> str | None:
        """None if the record is missing or damaged."""
        try:
            return str(json.loads(self._record.read_bytes())["revision"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def record_revision(self, revision: str) -> None:
        storage.write_text(self._record, json.dumps({"revision": revision}))

    def add(self, table: pa.Table) -> None:
        with storage.replacing(self.folder / f"{digest(''.join(table['key'].to_pylist()))}.parquet") as draft:
            pq.write_table(table, draft, use_dictionary=False, write_page_checksum=True)

    def files(self) -> Iterator[tuple[Path, list[str], np.ndarray]]:
        """Each file with its keys and vectors. A damaged file is removed, so that its texts are embedded again."""
        for path in sorted(self.folder.glob("[!.]*.parquet")):
            content = pa.BufferReader(path.read_bytes())  # so that a failure to open it isn't taken for damage
            try:
                table = pq.ParquetFile(content, page_checksum_verification=True).read(["key", "vector"])
            except (pa.ArrowInvalid, OSError):
                path.unlink()
                continue
            vectors = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
            yield path, table["key"].to_pylist(), vectors

    def keys(self) -> set[str]:
        return {key for _, keys, _ in self.files() for key in keys}

    def vectors(self, keys: list[str]) -> np.ndarray:
        """[keys, dimension], with zeros for an unknown key. Only the result is as large as the catalogue."""
        wanted: dict[str, list[int]] = defaultdict(list)
        for row, key in enumerate(keys):
            wanted[key].append(row)
        vectors = None
        for _, stored_keys, stored in self.files():
            pairs = [(row, place) for place, key in enumerate(stored_keys) for row in wanted.pop(key, ())]
            if pairs:
                vectors = np.zeros((len(keys), stored.shape[1]), np.float32) if vectors is None else vectors
                rows, places = np.array(pairs).T
                vectors[rows] = stored[places]
        return np.zeros((len(keys), 1), np.float32) if vectors is None else vectors
