"""Text vectors whose aspects are known."""

import numpy as np

from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.vocabulary import Vocabulary

ASPECTS, VALUES, WIDTH = 4, 8, 64


def texts_of(vectors):
    return ItemTexts(Vocabulary.of(f"item-{row}" for row in range(len(vectors))), vectors.astype(np.float32), "test")


def planted_texts(items, seed=0):
    """Texts, and each one's value of each aspect. A text is the sum of its values' directions, noise and an offset."""
    rng = np.random.default_rng(seed)
    directions, offset = rng.normal(size=(ASPECTS, VALUES, WIDTH)), 2 * rng.normal(size=WIDTH)
    values = rng.integers(VALUES, size=(items, ASPECTS))
    vectors = directions[np.arange(ASPECTS), values].sum(1) + offset + rng.normal(0, 0.5, (items, WIDTH))
    return texts_of(vectors / np.linalg.norm(vectors, axis=1, keepdims=True)), values
