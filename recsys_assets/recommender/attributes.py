"""Today's item attributes, as rules read them. Conditions are compared as values, and never run as code."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_assets.dataset.log import Catalogue
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN, Vocabulary
from recsys_assets.errors import RecsysError
from recsys_assets.settings.rules import Condition, id_text, suggestion

CATEGORIES, ITEM_ID = "categories", "item_id"

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_SEPARATORS = re.compile(r"[|,;]")


class Attribute:
    """One column. An item may have no value, one, or several."""

    def __init__(self, rows: np.ndarray, values: pa.Array, items: int) -> None:
        """`rows` has each value's item, in order."""
        encoded = values.dictionary_encode()
        self.values, labels = Vocabulary(encoded.dictionary), encoded.indices.to_numpy()
        self.labels = Sequences.of_lengths(np.bincount(rows, minlength=items), labels, np.zeros(len(rows)))
        """Each item's rows in `values`."""
        self.members = self.labels.transposed(len(self.values))
        """Each value's items."""

    def of_item(self, row: int) -> np.ndarray:
        return self.labels.values[self.labels.offsets[row] : self.labels.offsets[row + 1]]

    def with_label(self, label: int) -> np.ndarray:
        return self.members.values[self.members.offsets[label] : self.members.offsets[label + 1]]

    def meeting(self, condition: Condition) -> np.ndarray:
        """A mask of the items."""
        tests = []
        if condition.any is not None:
            tests.append(self._equal(condition.any))
        if condition.has is not None:
            tests.append(self._holding(condition.has))
        if condition.min is not None:
            tests.append(self.numbers >= condition.min)
        if condition.max is not None:
            tests.append(self.numbers <= condition.max)
        mask = self._items(np.all(tests, axis=0)) if tests else np.ones(len(self.labels), bool)
        return mask & ~self._items(self._equal(condition.none)) if condition.none else mask

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each value as a number, or NaN."""
        texts = self.values.ids
        numeric = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, None)
        return numeric.cast(pa.float64()).to_numpy(zero_copy_only=False)

    def _items(self, chosen: np.ndarray) -> np.ndarray:
        return mask_of(self.members.take(np.flatnonzero(chosen)).values, len(self.labels))

    def _equal(self, wanted: Sequence[bool | float | str]) -> np.ndarray:
        """Over the values. Text matches to the letter, a number by its value, and a truth value in any case."""
        chosen = mask_of(self.values.rows(value for value in wanted if isinstance(value, str)), len(self.values))
        if numbers := [value for value in wanted if not isinstance(value, str)]:  # true is also 1
            chosen |= np.isin(self.numbers, numbers)
        for truth in {value for value in wanted if isinstance(value, bool)}:
            chosen |= pc.equal(pc.utf8_lower(self.values.ids), str(truth).lower()).to_numpy(zero_copy_only=False)
        return chosen

    def _holding(self, wanted: Sequence[bool | float | str]) -> np.ndarray:
        labels = [label for part in {*map(id_text, wanted)} for label in self._labels_by_part.get(part, ())]
        return mask_of(np.array(labels, int), len(self.values))

    @cached_property
    def _labels_by_part(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for label, text in enumerate(self.values.ids.to_pylist()):
            for part in _SEPARATORS.split(text):
                found.setdefault(part.strip(" []\"'"), []).append(label)
        return found


class Attributes:
    """A catalogue's columns by name, each indexed when a rule first asks for it."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._count = catalogue, len(catalogue.items)
        self._indexed: dict[str, Attribute] = {}

    @cached_property
    def names(self) -> list[str]:
        return sorted({CATEGORIES, ITEM_ID, *self._entries[1].unique().to_pylist()})

    def named(self, name: str) -> Attribute:
        if name not in self.names:
            advice = suggestion(name, self.names) or f"The attributes are {', '.join(self.names[:30])}."
            raise RecsysError(f"No item has the attribute {name!r}. {advice}")
        if name not in self._indexed:
            rows, values = self._column(name)
            is_known = values.is_valid().to_numpy(zero_copy_only=False)
            self._indexed[name] = Attribute(rows[is_known], values.drop_null(), self._count)
        return self._indexed[name]

    def of_item(self, row: int) -> dict[str, str]:
        attributes = self._catalogue.attributes
        return {} if attributes is None else dict(attributes[row].as_py() or [])

    def meeting(self, where: Mapping[str, Condition]) -> np.ndarray:
        """A mask of the items that meet every condition."""
        mask = np.ones(self._count, bool)
        for name, condition in where.items():
            attribute = self.named(name)
            if (condition.min, condition.max) != (None, None) and np.isnan(attribute.numbers).all():
                raise RecsysError(f"The attribute {name!r} holds no numbers, so it has no min or max. List its values.")
            mask &= attribute.meeting(condition)
        return mask

    def in_categories(self, wanted: tuple[str, ...]) -> np.ndarray:
        known = self.named(CATEGORIES).values
        for place in np.flatnonzero(known.rows(wanted) == UNKNOWN):
            advice = suggestion(wanted[place], known.ids.to_pylist()) or "Spell it as the catalogue does."
            raise RecsysError(f"No item has the category {wanted[place]!r}. {advice}")
        return self.named(CATEGORIES).meeting(Condition(any=wanted))

    def _column(self, name: str) -> tuple[np.ndarray, pa.Array]:
        catalogue = self._catalogue
        if name == ITEM_ID:
            return np.arange(self._count), catalogue.items.ids
        if name == CATEGORIES:
            return pc.list_parent_indices(catalogue.categories).to_numpy(), catalogue.categories.flatten()
        rows, keys, values = self._entries
        is_own = pc.equal(keys, name)
        return rows[is_own.to_numpy(zero_copy_only=False)], values.filter(is_own)

    @cached_property
    def _entries(self) -> tuple[np.ndarray, pa.Array, pa.Array]:
        """The item, name and value of each."""
        kind, attributes = pa.list_(pa.struct({"key": pa.string(), "value": pa.string()})), self._catalogue.attributes
        pairs = pa.array([], kind) if attributes is None else attributes.cast(kind)
        flat = pairs.flatten()
        return pc.list_parent_indices(pairs).to_numpy(), flat.field("key"), flat.field("value")


def mask_of(rows: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, bool)
    mask[rows[rows != UNKNOWN]] = True
    return mask
