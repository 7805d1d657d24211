"""Each item's codes, and whether the books are in good use."""

import itertools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from scipy import stats
from torch import Tensor
from torch.nn import functional

from recsys_assets.content.autoencoder import AutoEncoder
from recsys_assets.content.text import ItemTexts

_ITEMS_AT_ONCE = 16_384
_TEXTS_PER_CODE = 8  # with fewer distinct texts, idle codes and agreeing books are no fault
_MOST_DEAD = 0.1
_LEAST_PERPLEXITY = 0.25
_MOST_OVERLAP = 0.8


@dataclass(frozen=True)
class Health:
    distinct_texts: int
    """Among the items measured: all of them, or a sample of a large catalogue."""
    usage: float
    """The fraction of codes that some item takes."""
    dead_codes: int
    perplexity: list[float]
    """For each book, how many evenly used codes its use amounts to."""
    overlap: float
    """The largest adjusted mutual information between two books: 0 if independent, 1 if one copies the other."""
    explained: float
    """The fraction of the texts' variance that the decoder gets back."""
    problems: list[str]

    @property
    def healthy(self) -> bool:
        return not self.problems


def rows_with_text(texts: ItemTexts) -> np.ndarray:
    return np.flatnonzero(texts.vectors.any(axis=1))


def sample_texts(texts: ItemTexts, rows: np.ndarray, most: int, rng: np.random.Generator) -> Tensor:
    """The vectors of at most `most` of `rows`, shuffled."""
    return torch.as_tensor(texts.vectors[rng.choice(rows, min(most, len(rows)), replace=False)])


@torch.no_grad()
def item_codes(network: AutoEncoder, texts: ItemTexts) -> pa.Table:
    """`item_id`, `semantic_id`, and `codes`: a list of (`book`, `code`, `closeness`). No text means no row."""
    rows = rows_with_text(texts)
    chunks = np.split(rows, range(_ITEMS_AT_ONCE, len(rows), _ITEMS_AT_ONCE))
    return pa.concat_tables(_code_table(network, texts, chunk) for chunk in chunks)


def _code_table(network: AutoEncoder, texts: ItemTexts, rows: np.ndarray) -> pa.Table:
    quantized = network.quantize(torch.as_tensor(texts.vectors[rows]))
    codes = quantized.codes.sort().values  # a sum has no order, so equal vectors get equal ids
    items, books, top_k = codes.shape
    book = torch.arange(books)[:, None].expand_as(codes)
    closeness = functional.cosine_similarity(quantized.inputs[:, :, None], network.quantizer.books[book, codes], dim=3)
    fields = {"book": book.int(), "code": codes.int(), "closeness": closeness}
    entries = pa.StructArray.from_arrays([field.flatten().numpy(force=True) for field in fields.values()], list(fields))
    by_book = pc.binary_join(_lists(entries.field("code").cast(pa.string()), items * books, top_k), "+")
    return pa.table(
        {
            "item_id": texts.items.ids.take(rows),
            "semantic_id": pc.binary_join(_lists(by_book, items, books), "-"),
            "codes": _lists(entries, items, books * top_k),
        }
    )


def _lists(values: pa.Array, count: int, length: int) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * length, values)


@torch.no_grad()
def health(network: AutoEncoder, texts: ItemTexts) -> Health:
    from sklearn.metrics import adjusted_mutual_info_score

    sample = sample_texts(texts, rows_with_text(texts), _ITEMS_AT_ONCE, np.random.default_rng(0))
    if not len(sample):
        return Health(0, usage=0.0, dead_codes=0, perplexity=[], overlap=0.0, explained=0.0, problems=[])
    # A placeholder text that many items share says nothing about the books.
    sample = sample.unique(dim=0)
    encoded = network(sample)
    by_book, size = encoded.codes.transpose(0, 1).numpy(force=True), network.quantizer.books.shape[1]
    uses = [np.bincount(codes.ravel(), minlength=size) for codes in by_book]
    dead = sum(int((counts == 0).sum()) for counts in uses)
    dead_fraction = dead / max(1, len(uses) * size)
    perplexity = [float(np.exp(stats.entropy(counts))) for counts in uses]
    pairs = itertools.combinations(by_book[:, :, 0], 2)
    overlap = max((float(adjusted_mutual_info_score(*pair)) for pair in pairs), default=0.0)
    checks = {
        f"{dead} of {len(uses) * size} codes are never used": dead_fraction > _MOST_DEAD,
        "a book leans on a few of its codes": min(perplexity, default=size) < _LEAST_PERPLEXITY * size,
        f"two books say much the same (overlap {overlap:.2f})": overlap > _MOST_OVERLAP,
    }
    problems = [fault for fault, found in checks.items() if found and len(sample) >= _TEXTS_PER_CODE * size]
    return Health(
        len(sample), 1 - dead_fraction, dead, perplexity, overlap, 1 - encoded.reconstruction.item(), problems
    )
