"""Features and categories as hashed tokens, so that a value never seen before needs no new vocabulary."""

import math
import re
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_assets.dataset.sequences import ranges

BUCKETS = 8192
"""Token 0 is padding."""
MOST_IN_A_ROW = 24

_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")


def feature_tokens(features: pa.ChunkedArray, min_count: int = 1) -> np.ndarray:
    """[rows, n] tokens of a map column. Tokens in fewer than `min_count` rows would only be memorised."""
    pairs = features.combine_chunks().cast(pa.list_(pa.struct({"key": pa.string(), "value": pa.string()})))
    flat = pairs.flatten()
    words = pc.binary_join_element_wise(flat.field("key"), flat.field("value"), "\t")
    return _tokens(pairs, words, min_count)


def category_tokens(categories: pa.Array, min_count: int = 1) -> np.ndarray:
    return _tokens(categories, categories.flatten(), min_count)


def _tokens(lists: pa.Array, words: pa.Array, min_count: int) -> np.ndarray:
    encoded = words.dictionary_encode(null_encoding="encode")
    hashed = np.array([_token(word) for word in encoded.dictionary.to_pylist()], np.int16)[encoded.indices.to_numpy()]
    kept = (hashed > 0) & (np.bincount(hashed, minlength=BUCKETS)[hashed] >= min_count)
    rows = pc.list_parent_indices(lists).to_numpy()[kept]
    lengths = np.bincount(rows, minlength=len(lists))
    places = ranges(np.zeros_like(lengths), lengths)
    fits = places < MOST_IN_A_ROW
    tokens = np.zeros((len(lists), min(lengths.max(initial=0), MOST_IN_A_ROW)), np.int16)
    tokens[rows[fits], places[fits]] = hashed[kept][fits]
    return tokens


def _token(word: str | None) -> int:
    """Small whole numbers are codes. Other numbers are amounts, and share a token with those of like size."""
    if word is None:
        return 0
    name, _, value = word.partition("\t")
    if _NUMBER.fullmatch(value):
        number = float(value)
        if number.is_integer() and abs(number) < 100:
            word = f"{name}\t{int(number)}"
        else:
            word = f"{name}\t{'-' * (number < 0)}~{round(2 * math.log2(abs(number)))}"
    return 1 + zlib.crc32(word.encode()) % (BUCKETS - 1)
