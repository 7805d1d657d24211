"""Items whose text is like the history's, by meaning and by shared words. Both reach items that have no events."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from scipy import sparse
from torch.nn import functional

from recsys_assets.dataset.log import Catalogue
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences, ranges
from recsys_assets.retrieval.neighbours import WEIGHTINGS, Neighbours, Starts, history_starts
from recsys_assets.retrieval.source import Context, Scores, Source, source
from recsys_assets.retrieval.uic.index import best_allowed
from recsys_assets.storage import Weights
from recsys_assets.training.layers import long

_COUNT = 25
_ITEMS_READ = 40
_MOST_ITEMS_OF_A_WORD = 500  # a commoner word says little, and would take most of the time


@source("text")
class Text(Source):
    def __init__(self, context: Context, fitted: Weights) -> None:
        super().__init__(context, fitted)
        space = context.search.space
        self.vectors, self.described = space.text_on_device, space.text.any(axis=1)

    def propose(self, requests: Requests, allowed: np.ndarray) -> np.ndarray:
        count = _COUNT if self.described.any() else 0
        return best_allowed(
            requests.cached(self._profiles)[:, 0], self.vectors, requests.excluded, count, allowed & self.described
        )

    def score(self, requests: Requests, items: np.ndarray) -> Scores:
        vectors = functional.embedding(long(items.clip(0)), self.vectors)
        cosines = (requests.cached(self._profiles) @ vectors.mT).numpy(force=True)
        return {name: cosines[:, at] for at, name in enumerate(WEIGHTINGS)}

    def _profiles(self, requests: Requests) -> torch.Tensor:
        """[requests, weightings, dimension] unit vectors."""
        starts = requests.cached(history_starts)
        rows, offsets = long(starts.rows.values), long(starts.rows.offsets[:-1])
        sums = [
            functional.embedding_bag(
                rows, self.vectors, offsets, mode="sum", per_sample_weights=torch.as_tensor(weights)
            )
            for weights in starts.weights.T.copy()
        ]
        return functional.normalize(torch.stack(sums, dim=1), dim=2)


@source("words")
class Words(Source):
    """TF-IDF over titles and categories. It tells a brand or a series, which an embedding blurs."""

    def __init__(self, context: Context, fitted: Weights) -> None:
        super().__init__(context, fitted)
        self.words = _tf_idf(self.log.catalogue)
        self.items = Neighbours(self.words.T.tocsr())

    def propose(self, requests: Requests, allowed: np.ndarray) -> np.ndarray:
        return self.items.best(requests.cached(self._starts), "recent", _COUNT, requests.excluded, allowed)

    def score(self, requests: Requests, items: np.ndarray) -> Scores:
        return self.items.scores(requests.cached(self._starts), requests.events, items)

    def _starts(self, requests: Requests) -> Starts:
        starts = requests.cached(history_starts)
        newest, indptr = starts.rows.places_from_end < _ITEMS_READ, self.words.indptr
        items = starts.rows.where(newest)
        counts = indptr[items.values + 1] - indptr[items.values]
        entries = ranges(indptr[items.values], counts)
        words = Sequences.of_lengths(
            items.sums(counts).astype(int), self.words.indices[entries], np.zeros(len(entries))
        )
        return Starts(words, np.repeat(starts.weights[newest], counts, axis=0) * self.words.data[entries, None])


def _tf_idf(catalogue: Catalogue) -> sparse.csr_array:
    """[items, words], with rows of about unit length."""
    lists = [pc.split_pattern_regex(pc.utf8_lower(catalogue.titles), r"[^\pL\pN]+"), catalogue.categories]
    items = np.concatenate([pc.list_parent_indices(words).to_numpy() for words in lists])
    encoded = pa.concat_arrays([words.flatten().cast(pa.string()) for words in lists]).fill_null("").dictionary_encode()
    shape = len(catalogue.items), len(encoded.dictionary)
    matrix = sparse.csr_array((np.ones(len(items), np.float32), (items, encoded.indices.to_numpy())), shape)
    counts = np.bincount(matrix.indices, minlength=shape[1])
    is_word = pc.binary_length(encoded.dictionary).to_numpy() > 0
    useful = is_word & (counts > 1) & (counts <= _MOST_ITEMS_OF_A_WORD)
    matrix.data = (np.log(shape[0] / counts.clip(1)) * useful).astype(np.float32)[matrix.indices]
    matrix.eliminate_zeros()
    lengths = np.sqrt(matrix.multiply(matrix).sum(axis=1) + 4)  # so that one common word is no perfect match
    matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
    return matrix
