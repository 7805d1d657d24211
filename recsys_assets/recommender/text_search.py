"""How close every item's text is to a query."""

import threading
from functools import cached_property

import numpy as np

from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.errors import RecsysError
from recsys_assets.settings.text import TextSettings

_ENCODING = threading.Lock()  # a tokenizer serves one thread at a time


class TextSearch:
    def __init__(self, items: Vocabulary, texts: ItemTexts) -> None:
        self.items, self.texts = items, texts

    def cosines(self, query: str, settings: TextSettings) -> np.ndarray:
        """By the text model; minus infinity for an item with no text."""
        if not query.strip():
            raise RecsysError("The query is empty. Give some words to search for.")
        if not self._with_text.any():
            raise RecsysError("No item has text to search. Add titles with `recsys run --items FILE`.")
        with _ENCODING:
            [vector] = self.texts.embed([query.encode(errors="replace").decode()], settings, query=True)
        return np.where(self._with_text, (self.texts.vectors @ vector)[self._rows], -np.inf)

    @cached_property
    def _rows(self) -> np.ndarray:
        return self.texts.items.rows(self.items)

    @cached_property
    def _with_text(self) -> np.ndarray:
        return np.append(self.texts.vectors.any(axis=1), False)[self._rows]  # UNKNOWN reads the appended one
