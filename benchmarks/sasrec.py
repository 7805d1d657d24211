"""RecTools' SASRec on the `next` protocol: its training time and quality.

    python benchmarks/sasrec.py DATA/movielens-1m [--epochs 30]

RecTools needs NumPy 1, so give it an environment of its own: pip install "rectools[torch]" duckdb "pyarrow<22"
"""

import argparse
import time
from pathlib import Path

import pyarrow as pa
from protocols import K, Split
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=30)
    args = parser.parse_args()
    split = Split(args.data / "events.parquet", "next")
    # A place for a time, so that it sees ties in the order in which they were hidden.
    given = split.db.sql("select user_id, item_id, 1.0::double as weight, epoch_ms(place) as datetime from given").df()
    dataset = Dataset.construct(given)
    model = SASRecModel(n_factors=64, n_blocks=2, session_max_len=100, loss="softmax", epochs=args.epochs)
    started = time.perf_counter()
    model.fit(dataset)
    seconds = time.perf_counter() - started
    lists = model.recommend(given["user_id"].unique(), dataset, K, filter_viewed=True, on_unsupported_targets="ignore")
    recall, ndcg = split.score(pa.Table.from_pandas(lists))["all"]
    print(f"{args.epochs} epochs: {seconds:.0f} s, Recall@{K} {recall:.4f}, NDCG@{K} {ndcg:.4f}")


if __name__ == "__main__":
    main()
