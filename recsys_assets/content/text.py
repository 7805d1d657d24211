"""Item texts as vectors, by a sentence-transformers model."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys_assets import progress, storage
from recsys_assets.dataset.vocabulary import Vocabulary, take_known
from recsys_assets.errors import RecsysError
from recsys_assets.pieces import Map
from recsys_assets.settings.text import TextSettings

if TYPE_CHECKING:
    import torch
    from sentence_transformers import SentenceTransformer

_CATEGORIES_IN_TEXT = 8  # a long tag list would push the description past the token limit
_TEXTS_PER_CACHE_FILE = 512


@dataclass(frozen=True)
class ItemTexts:
    """Unit vectors; an item with no text has zeros."""

    items: Vocabulary
    vectors: np.ndarray  # [items, width]
    encoder: str
    """Vectors can be compared only when this is the same."""

    def on(self, items: Vocabulary) -> np.ndarray:
        """With no copy, if they are these items."""
        return self.vectors if items == self.items else take_known(self.vectors, self.items.rows(items))


def item_text(title: str | None, description: str | None, categories: list[str] | None) -> str:
    parts = (title, ", ".join((categories or [])[:_CATEGORIES_IN_TEXT]), description)
    return ". ".join(part for part in parts if part)


def load_encoder(settings: TextSettings) -> "SentenceTransformer":
    """On the default device, in its fastest precision."""
    import torch

    from recsys_assets.training.device import fast_precision

    return _encoder(settings, str(torch.get_default_device()), fast_precision())


@lru_cache(maxsize=1)
def _encoder(settings: TextSettings, device: str, precision: "torch.dtype") -> "SentenceTransformer":
    from sentence_transformers import SentenceTransformer

    with loading("text model", settings.model, "text.model to a sentence-transformers model"):
        encoder = SentenceTransformer(settings.model, device=device).to(precision)
    with suppress(AttributeError):  # static embeddings have no limit to set
        encoder.max_seq_length = min(settings.max_tokens, encoder.max_seq_length or settings.max_tokens)
    return encoder


@contextmanager
def loading(kind: str, model: str, remedy: str) -> Iterator[None]:
    """For a block that loads a model of transformers."""
    import torch
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        with torch.device("cpu"):  # transformers lays out a model by the default device
            yield
    except Exception as error:  # the hub, the tokenizer and the weights each raise their own kinds
        cause = str(error).strip().partition("\n")[0]
        raise RecsysError(
            f'Can\'t load the {kind} "{model}": {cause}\nSet {remedy} on huggingface.co, or to a folder that holds one.'
        ) from error


def encode(texts: list[str], settings: TextSettings) -> np.ndarray:
    """Unit vectors. They are scaled here, since half precision would leave their lengths a little off."""
    vectors = np.asarray(load_encoder(settings).encode(texts, show_progress_bar=False), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def encoder_id(settings: TextSettings) -> str:
    """Changes with the model's name and token limit and, for a folder, with its files."""
    folder = Path(settings.model)
    files = sorted(path for path in folder.rglob("*") if path.is_file()) if folder.is_dir() else []
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return _digest(repr((settings.model, settings.max_tokens, stamps)))


def embed_items(catalogue: pa.Table, settings: TextSettings, cache: Path, spread: Map = map) -> tuple[ItemTexts, int]:
    """Embed a table of `item_id`, `title`, `description` and `categories`. Also counts the texts not yet cached."""
    encoder = encoder_id(settings)
    folder, keys, missing = cache / encoder, [], {}
    cached = {key for table in _cache_files(folder, ["key"]) for key in table["key"].to_pylist()}
    for batch in catalogue.select(["title", "description", "categories"]).to_batches(_TEXTS_PER_CACHE_FILE):
        for text in map(item_text, *batch.to_pydict().values()):
            keys.append(key := _digest(text))
            if text and key not in cached:
                missing[key] = text
    _fill_cache(folder, missing, settings, spread)
    items = Vocabulary.of(catalogue["item_id"].to_pylist())
    return ItemTexts(items, _cached_vectors(folder, keys), encoder), len(missing)


def _cached_vectors(folder: Path, keys: list[str]) -> np.ndarray:
    """A file at a time, so that only the result is as large as the catalogue."""
    wanted: dict[str, list[int]] = defaultdict(list)
    for row, key in enumerate(keys):
        wanted[key].append(row)
    vectors = None
    for table in _cache_files(folder, ["key", "vector"]):
        stored = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
        pairs = [(row, at) for at, key in enumerate(table["key"].to_pylist()) for row in wanted.pop(key, ())]
        if pairs:
            vectors = np.zeros((len(keys), stored.shape[1]), np.float32) if vectors is None else vectors
            rows, places = np.array(pairs).T
            vectors[rows] = stored[places]
    return np.zeros((len(keys), 1), np.float32) if vectors is None else vectors


def _fill_cache(folder: Path, texts: dict[str, str], settings: TextSettings, spread: Map) -> None:
    """Write a file at a time, so that an interrupted run keeps its work."""
    by_length = sorted(texts, key=lambda key: (len(texts[key]), key))  # similar lengths need little padding
    starts = range(0, len(texts), _TEXTS_PER_CACHE_FILE)
    pieces = [[texts[key] for key in by_length[start : start + _TEXTS_PER_CACHE_FILE]] for start in starts]
    tables = spread(partial(_embedded, settings), pieces)
    for table in progress.track(tables, f"embedding {len(texts):,} texts", len(pieces)):
        with storage.replacing(folder / f"{_digest(''.join(table['key'].to_pylist()))}.parquet") as draft:
            pq.write_table(table, draft, use_dictionary=False)


def _embedded(settings: TextSettings, texts: list[str]) -> pa.Table:
    vectors = encode(texts, settings)
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({"key": [_digest(text) for text in texts], "vector": column})


def _cache_files(folder: Path, columns: list[str]) -> Iterator[pa.Table]:
    return (pq.ParquetFile(path).read(columns) for path in sorted(folder.glob("[!.]*.parquet")))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
