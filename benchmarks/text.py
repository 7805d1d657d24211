"""Embedding item texts, beside sentence-transformers' default call on the same model.

python benchmarks/text.py DATA/NAME [--items 1000] [--model NAME]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sentence_transformers import SentenceTransformer

from recsys_assets.content.text import embed_items, encode, item_text
from recsys_assets.settings.text import TextSettings
from recsys_assets.training.device import fast_precision


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--items", type=int, default=1000)
    parser.add_argument("--model", default=TextSettings().model)
    asked = parser.parse_args()
    items, settings = pq.read_table(asked.data / "items.parquet"), TextSettings(model=asked.model)
    items = items.take(np.random.default_rng(0).permutation(len(items))[: asked.items])
    texts = [item_text(row["title"], row["description"], row["categories"]) for row in items.to_pylist()]
    plain = SentenceTransformer(settings.model, device="cpu")
    plain.max_seq_length = min(plain.max_seq_length, settings.max_tokens)
    plain.encode(texts[:8]), encode(texts[:8], settings)  # loading is not timed

    started = time.perf_counter()
    theirs, between = plain.encode(texts, normalize_embeddings=True), time.perf_counter()
    with tempfile.TemporaryDirectory() as cache:
        ours = embed_items(items, settings, Path(cache))[0].vectors
    rates = len(texts) / (time.perf_counter() - between), len(texts) / (between - started)
    print("Ours in {}: {:.0f} texts/s. The default call: {:.0f}.".format(fast_precision(), *rates))
    print(f"The lowest cosine between the two is {(ours * theirs).sum(axis=1)[ours.any(axis=1)].min():.5f}.")


if __name__ == "__main__":
    main()
