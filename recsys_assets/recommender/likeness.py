"""How alike every item is to one item, or to a text."""

import threading
from functools import cached_property

import numpy as np

from recsys_assets.content.text import ItemTexts, encode, encoder_id
from recsys_assets.errors import RecsysError
from recsys_assets.recommender.stages import Stages
from recsys_assets.settings.text import TextSettings

_ENCODING = threading.Lock()  # a tokenizer serves one thread at a time


class Likeness:
    def __init__(self, stages: Stages, texts: ItemTexts) -> None:
        self.stages, self.texts = stages, texts

    def to_item(self, row: int) -> np.ndarray:
        """The mean of two cosines: of the towers' vectors, which know who chooses an item, and of the texts."""
        text = self.stages.retriever.space.text
        return (self._tastes @ self._tastes[row] + text @ text[row]) / 2

    def to_text(self, query: str, settings: TextSettings) -> np.ndarray:
        """Cosines by the text model; minus infinity for an item with no text."""
        if not query.strip():
            raise RecsysError("The query is empty. Give some words to search for.")
        if not self._with_text.any():
            raise RecsysError("No item has text to search. Add titles with `recsys run --items FILE`.")
        if encoder_id(settings) != self.texts.encoder:
            raise RecsysError("The items were embedded by another text.model. Use `recsys run`, and restart a server.")
        with _ENCODING:
            [vector] = encode([query.encode(errors="replace").decode()], settings)
        return np.where(self._with_text, (self.texts.vectors @ vector)[self._rows], -np.inf)

    @cached_property
    def _tastes(self) -> np.ndarray:
        vectors = self.stages.retriever.search.vectors.numpy(force=True)[:, :-1]  # the last place is popularity
        vectors = vectors - vectors.mean(axis=0)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)

    @cached_property
    def _rows(self) -> np.ndarray:
        return self.texts.items.rows(self.stages.log.items)

    @cached_property
    def _with_text(self) -> np.ndarray:
        return np.append(self.texts.vectors.any(axis=1), False)[self._rows]  # UNKNOWN reads the appended one
