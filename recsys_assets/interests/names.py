"""Readable names for interests, such as "Horror / Sci-Fi, like Alien".

A name is true of its interest: each term holds for most of the items, and the example is one of them and has each term.
"""

import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from recsys_assets.interests.rows import membership

_MOST_TERMS = 2
_LEAST_LIFT = 1.2  # a term's rate within the interest, over its rate in the catalogue
_LEAST_WORD_LENGTH = 3
_MOST_CHARACTERS = 40  # of a term or an example
_COPY_NUMBER = re.compile(r" \(\d+\)$")


class _Terms:
    """The categories, or the title words, of items and of their clusters."""

    def __init__(self, lists: pa.Array, labels: np.ndarray, least_length: int = 1) -> None:
        terms = pc.utf8_trim_whitespace(pc.list_flatten(lists).cast(pa.string()))
        kept = pc.greater_equal(pc.utf8_length(terms), least_length)
        items, terms = np.asarray(pc.list_parent_indices(lists).filter(kept)), terms.filter(kept)
        self.texts = pc.unique(terms)
        cells = items, np.asarray(pc.index_in(terms, self.texts))
        self.of_items = sparse.csr_array((np.ones(len(items), bool), cells), (len(labels), len(self.texts)))
        self.sizes = np.bincount(labels)
        self.counts = (membership(labels, len(self.sizes)).T @ self.of_items).tocsr()  # [clusters, terms]
        self.catalogue_rates = self.counts.sum(axis=0) / len(labels)
        self.cluster_frequencies = np.bincount(self.counts.indices, minlength=len(self.texts)) / len(self.sizes)

    def text(self, term: int) -> str:
        return _shortened(self.texts[term].as_py())

    def of_most(self, label: int) -> dict[int, float]:
        """The terms that hold for more than half of a cluster's items, each with its rate there."""
        row = slice(*self.counts.indptr[label : label + 2])
        terms, rates = self.counts.indices[row], self.counts.data[row] / self.sizes[label]
        return dict(zip(terms[rates > 0.5].tolist(), rates[rates > 0.5].tolist(), strict=True))

    def distinctive(self, label: int, most_clusters: float = 1.0) -> list[int]:
        """The terms of most of its items that best set a cluster apart, among those in few enough clusters."""
        scores = {
            term: rate * np.log(rate / self.catalogue_rates[term])
            for term, rate in self.of_most(label).items()
            if rate > _LEAST_LIFT * self.catalogue_rates[term] and self.cluster_frequencies[term] <= most_clusters
        }
        chosen: dict[str, int] = {}
        for term in sorted(scores, key=lambda term: (-scores[term], self.text(term))):
            text = self.text(term).lower()
            if not any(text in other or other in text for other in chosen):  # not "Chess / Chess puzzles"
                chosen[text] = term
        return list(chosen.values())[:_MOST_TERMS]

    def items_with(self, terms: Sequence[int], rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that have all the terms. Any two majorities of a cluster share an item."""
        wanted = np.zeros(len(self.texts), np.int8)
        wanted[list(terms)] = 1
        return rows[self.of_items[rows] @ wanted == len(terms)]


class _Namer:
    def __init__(
        self, labels: np.ndarray, centrality: np.ndarray, item_ids: pa.Array, titles: pa.Array, categories: pa.Array
    ) -> None:
        self.labels, self.item_ids = labels, item_ids
        self.titles = pc.utf8_trim_whitespace(titles.cast(pa.string())).fill_null("")
        self.categories = _Terms(categories, labels)
        untitled = np.asarray(pc.equal(self.titles, ""))
        ranked = np.lexsort((-centrality, untitled, labels))
        self.members = np.split(ranked, np.cumsum(np.bincount(labels))[:-1])  # each cluster's best examples first

    @cached_property
    def words(self) -> _Terms:
        words = pc.split_pattern_regex(pc.utf8_title(self.titles), r"[^\pL\pM]+")
        return _Terms(words, self.labels, _LEAST_WORD_LENGTH)

    def new_name(self, label: int) -> str:
        source, terms = self.categories, []
        if len(self.members[label]) > 1:  # one item makes no topic
            terms = source.distinctive(label)
            if not terms:  # leaving out the words of most clusters is a stop list that fits any language
                source, terms = self.words, self.words.distinctive(label, most_clusters=0.5)
        return next(self._names(label, source, terms))

    def is_true(self, name: str, label: int) -> bool:
        """Whether a name given earlier could be given to this cluster as it is now."""
        spellings = {name, _COPY_NUMBER.sub("", name)}
        for source, terms in self._topics_within(name, label):
            if name.startswith(_opening(source, terms)) and not spellings.isdisjoint(self._names(label, source, terms)):
                return True
        return False

    def _topics_within(self, name: str, label: int) -> Iterator[tuple[_Terms, Sequence[int]]]:
        """The true topics whose terms occur in a name. Terms may hold any text, so the name can't just be split."""
        yield self.categories, ()
        for kind in ("categories", "words"):  # by name, so that words are counted only if they are needed
            source = getattr(self, kind)
            terms = [term for term in source.of_most(label) if source.text(term) in name]
            for length in range(1, _MOST_TERMS + 1):
                yield from ((source, topic) for topic in itertools.permutations(terms, length))

    def _names(self, label: int, source: _Terms, terms: Sequence[int]) -> Iterator[str]:
        """The names with these terms, from the best example down."""
        opening = _opening(source, terms)
        for row in source.items_with(terms, self.members[label]):
            yield opening + _shortened(self.titles[row].as_py() or self.item_ids[row].as_py())


def name_interests(
    labels: np.ndarray,
    centrality: np.ndarray,
    item_ids: pa.Array,
    titles: pa.Array,
    categories: pa.Array,
    previous_names: list[list[str]],
) -> list[str]:
    """A distinct name for each cluster: the first of its `previous_names` that is still true, or else a new one."""
    namer = _Namer(labels, centrality, item_ids, titles, categories)
    names: dict[int, str] = {}
    taken: set[str] = set()
    for label, candidates in enumerate(previous_names):
        if name := next((name for name in candidates if name not in taken and namer.is_true(name, label)), None):
            names[label] = name
            taken.add(name)
    for label in range(len(previous_names)):
        if label not in names:
            plain = namer.new_name(label)
            numbered = (f"{plain} ({copy})" for copy in itertools.count(2))
            names[label] = next(name for name in itertools.chain([plain], numbered) if name not in taken)
            taken.add(names[label])
    return [names[label] for label in range(len(previous_names))]


def _opening(source: _Terms, terms: Sequence[int]) -> str:
    return f"{' / '.join(map(source.text, terms))}, like " if terms else "Like "


def _shortened(text: str) -> str:
    lines = textwrap.wrap(" ".join(text.split()), _MOST_CHARACTERS) or [text]
    return lines[0] if len(lines) == 1 else f"{lines[0].rstrip(',;:- ')}…"
