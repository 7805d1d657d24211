"""Item texts as vectors, by a sentence-transformers model."""

import hashlib
from contextlib import suppress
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
from recsys_assets.settings.models import TextSettings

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
        return take_known(self.vectors, self.items.rows(items))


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
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        with torch.device("cpu"):  # transformers lays out a model by the default device
            encoder = SentenceTransformer(settings.model, device=device).to(precision)
    except Exception as error:  # the hub, the tokenizer and the weights each raise their own kinds
        cause = str(error).strip().partition("\n")[0]
        raise RecsysError(
            f'Can\'t load the text model "{settings.model}": {cause}\n'
            "Set text.model to a sentence-transformers model on huggingface.co, or to a folder that holds one."
        ) from error
    with suppress(AttributeError):  # static embeddings have no limit to set
        encoder.max_seq_length = min(settings.max_tokens, encoder.max_seq_length or settings.max_tokens)
    return encoder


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
    columns = (catalogue[name].to_pylist() for name in ("title", "description", "categories"))
    texts = [item_text(*parts) for parts in zip(*columns, strict=True)]
    keys = [_digest(text) for text in texts]
    encoder = encoder_id(settings)
    folder = cache / encoder
    cached = set(_read_cache(folder, ["key"])["key"].to_pylist()) if any(folder.glob("[!.]*")) else set()
    missing = {key: text for key, text in zip(keys, texts, strict=True) if text and key not in cached}
    _fill_cache(folder, missing, settings, spread)
    if any(texts):
        known = _read_cache(folder, ["key", "vector"])
        flat = known["vector"].combine_chunks().flatten().to_numpy().reshape(len(known), -1)
        vectors = take_known(flat, Vocabulary.of(known["key"].to_pylist()).rows(keys))
    else:
        vectors = np.zeros((len(texts), 1), np.float32)
    return ItemTexts(Vocabulary.of(catalogue["item_id"].to_pylist()), vectors, encoder), len(missing)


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


def _read_cache(folder: Path, columns: list[str]) -> pa.Table:
    return pq.read_table(folder, columns=columns)


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
