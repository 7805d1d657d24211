"""Item texts as vectors, by one revision of a sentence-transformers model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from filelock import FileLock

from recsys_assets import progress
from recsys_assets.content.text_cache import TextCache, cache_table, digest
from recsys_assets.dataset.vocabulary import Vocabulary, take_known
from recsys_assets.errors import RecsysError
from recsys_assets.pieces import Map
from recsys_assets.settings.text import TextSettings

if TYPE_CHECKING:
    import torch
    from sentence_transformers import SentenceTransformer

_CATEGORIES_IN_TEXT = 8  # a long tag list would push the description past the token limit
_TEXTS_PER_CACHE_FILE = 512
_SAME_VECTOR_COSINE = 0.999  # bfloat16 and float32 agree to about 0.9999
_FOLDER_REVISION = "folder"  # a folder has no commits; `encoder_id` follows its files
_REMEDY = "text.model (and text.revision) to a sentence-transformers model"


@dataclass(frozen=True)
class ItemTexts:
    """Unit vectors; an item with no text has zeros."""

    items: Vocabulary
    vectors: np.ndarray  # [items, dimension]
    encoder: str
    """The `encoder_id` of the settings that made them."""
    revision: str | None = None
    """The model's commit. None if no item has text, or if they were stored before revisions were recorded."""

    @property
    def space(self) -> tuple[str, str | None, int]:
        """Two sets of vectors can be compared only when this is the same."""
        return self.encoder, self.revision, self.vectors.shape[1]

    def on(self, items: Vocabulary) -> np.ndarray:
        """The vectors in the order of `items`, with no copy if they are these items."""
        return self.vectors if items == self.items else take_known(self.vectors, self.items.rows(items))

    def embed(self, texts: list[str], settings: TextSettings, *, query: bool = False) -> np.ndarray:
        """More vectors in the same space, for search queries or for the texts of new items."""
        if encoder_id(settings) != self.encoder:
            raise RecsysError("The items were embedded by another text.model. Use `recsys run`, and restart a server.")
        return encode(texts, settings, self.revision, query=query)


def item_text(title: str | None, description: str | None, categories: list[str] | None) -> str:
    parts = (title, ", ".join((categories or [])[:_CATEGORIES_IN_TEXT]), description)
    return ". ".join(part for part in parts if part)


def item_texts(catalogue: pa.Table, settings: TextSettings) -> Iterator[str]:
    """What is embedded for each row of a table of `title`, `description` and `categories`."""
    for batch in catalogue.select(["title", "description", "categories"]).to_batches(_TEXTS_PER_CACHE_FILE):
        for title, description, categories in zip(*batch.to_pydict().values(), strict=True):
            yield item_text(title, description, categories if settings.categories else None)


def encoder_id(settings: TextSettings) -> str:
    """Changes with each setting that changes a text's vector and, for a folder, with its files."""
    folder = Path(settings.model)
    files = sorted(path for path in folder.rglob("*") if path.is_file()) if folder.is_dir() else []
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    # Unset options are left out, so that existing caches keep their names.
    options = settings.model_dump(include={"revision", "document_prompt"}, exclude_none=True)
    return digest(repr((settings.model, settings.max_tokens, stamps, *options.items())))


def embed_items(
    catalogue: pa.Table, settings: TextSettings, cache: Path, spread: Map = map, previous: ItemTexts | None = None
) -> tuple[ItemTexts, int]:
    """Embed a table of `item_id`, `title`, `description` and `categories`. Also counts the texts not yet cached.

    The vectors stay on the revision of `previous`, or else on the one that first filled the cache.
    """
    encoder = encoder_id(settings)
    store, kept = TextCache(cache / encoder), previous.revision if previous and previous.encoder == encoder else None
    if kept and store.revision not in (None, kept):  # a shared cache that another home filled
        store = TextCache(cache / f"{encoder}-{digest(kept)}")
    if store.revision is None and any(item_texts(catalogue, settings)):
        wanted = kept or _resolve(settings)
        with FileLock(cache / ".lock"):  # or one home could remove the vectors that another has just added
            if store.revision is None:
                _remove_other_vectors(store, catalogue, settings, wanted)
                store.record_revision(wanted)
    revision = store.revision
    cached, keys, missing = store.keys(), [], {}
    for text in item_texts(catalogue, settings):
        keys.append(key := digest(text))
        if text and key not in cached:
            missing[key] = text
    _fill_cache(store, missing, partial(_embedded, settings, revision), spread)
    items = Vocabulary.of(catalogue["item_id"].to_pylist())
    return ItemTexts(items, store.vectors(keys), encoder, revision), len(missing)


def _remove_other_vectors(store: TextCache, catalogue: pa.Table, settings: TextSettings, revision: str) -> None:
    """In a cache of unknown origin, keep the files that this revision and prompt reproduce, by one text of each."""
    texts = {digest(text): text for text in item_texts(catalogue, settings)} if store.folder.exists() else {}
    for path, keys, vectors in store.files():
        if (row := next((row for row, key in enumerate(keys) if key in texts), None)) is not None:
            [expected] = encode([texts[keys[row]]], settings, revision)
            if expected.shape == vectors[row].shape and expected @ vectors[row] > _SAME_VECTOR_COSINE:
                continue
        path.unlink()


def _fill_cache(store: TextCache, texts: dict[str, str], embed: partial[pa.Table], spread: Map) -> None:
    """Write a file at a time, so that an interrupted run keeps its work."""
    by_length = sorted(texts, key=lambda key: (len(texts[key]), key))  # similar lengths need little padding
    starts = range(0, len(texts), _TEXTS_PER_CACHE_FILE)
    pieces = [[texts[key] for key in by_length[start : start + _TEXTS_PER_CACHE_FILE]] for start in starts]
    for table in progress.track(spread(embed, pieces), f"embedding {len(texts):,} texts", len(pieces)):
        store.add(table)


def _embedded(settings: TextSettings, revision: str | None, texts: list[str]) -> pa.Table:
    return cache_table(texts, encode(texts, settings, revision))


def encode(texts: list[str], settings: TextSettings, revision: str | None = None, *, query: bool = False) -> np.ndarray:
    """Unit vectors of documents, or of search queries, each after its prompt."""
    from recsys_assets.training.device import full_precision

    encoder = load_encoder(settings, revision)
    if query:
        embed, prompt, names = encoder.encode_query, settings.query_prompt, ["query"]
    else:
        embed, prompt, names = encoder.encode_document, settings.document_prompt, ["document", "passage", "corpus"]
    if prompt is None:  # the library would stop at its own empty "document" entry, and miss a model's "passage"
        prompt = next(filter(None, map(encoder.prompts.get, [*names, encoder.default_prompt_name or ""])), None)
    with full_precision():  # the model's own, whatever the caller's autocast
        vectors = np.asarray(embed(texts, prompt=prompt, show_progress_bar=False), np.float32)
    # Scaled here, since half precision would leave their lengths a little off.
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def load_encoder(settings: TextSettings, revision: str | None = None) -> "SentenceTransformer":
    """On the default device, in its fastest precision."""
    import torch

    from recsys_assets.training.device import fast_precision

    revision = revision or _resolve(settings)
    return _encoder(settings, revision, str(torch.get_default_device()), fast_precision())


@lru_cache(maxsize=1)
def _encoder(settings: TextSettings, revision: str, device: str, precision: "torch.dtype") -> "SentenceTransformer":
    from huggingface_hub import try_to_load_from_cache
    from sentence_transformers import SentenceTransformer

    commit = None if revision == _FOLDER_REVISION else revision
    load, encoder = partial(SentenceTransformer, settings.model, revision=commit, device=device), None
    with loading("text model", settings.model, _REMEDY):
        # A commit never changes, so a downloaded one needs no network. Without its modules.json, though, the
        # library would quietly build another model from the same weights.
        if commit and try_to_load_from_cache(_repository(settings), "modules.json", _downloads(), commit):
            with suppress(Exception):  # the download was interrupted
                encoder = load(local_files_only=True)
        encoder = (load() if encoder is None else encoder).to(precision)
    with suppress(AttributeError):  # static embeddings have no limit to set
        encoder.max_seq_length = min(settings.max_tokens, encoder.max_seq_length or settings.max_tokens)
    return encoder


def _resolve(settings: TextSettings) -> str:
    """The commit that `text.revision` names. Without one, it is the commit last downloaded, or else the newest."""
    from huggingface_hub import resolve_revision
    from huggingface_hub.errors import RevisionResolutionError

    if Path(settings.model).is_dir():
        return _FOLDER_REVISION
    with loading("text model", settings.model, _REMEDY):
        if settings.model.startswith((".", "/", "~")) or settings.model.count("/") > 1:
            raise FileNotFoundError("there is no such folder")
        resolve = partial(resolve_revision, _repository(settings), revision=settings.revision, cache_dir=_downloads())
        with suppress(RevisionResolutionError):
            return resolve(local_files_only=settings.revision is None).resolved
        return resolve().resolved


def _repository(settings: TextSettings) -> str:
    """The model's full name on the hub. sentence-transformers takes its own models' names without the owner."""
    from sentence_transformers.base.model import ORIGINAL_TRANSFORMER_MODELS

    is_full = "/" in settings.model or settings.model.lower() in ORIGINAL_TRANSFORMER_MODELS
    return settings.model if is_full else f"sentence-transformers/{settings.model}"


def _downloads() -> str | None:
    """Where sentence-transformers keeps models, if not in the hub's own cache."""
    return os.getenv("SENTENCE_TRANSFORMERS_HOME")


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
