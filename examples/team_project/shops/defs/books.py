"""A recommender over daily partitions. Its settings make it train in seconds; leave them out for real work."""

from recsys_assets import build_definitions
from shops.simulated import DATA

defs = build_definitions(
    "books",
    DATA / "books",
    events="book_orders",
    users="users",
    settings={
        "retrieval.epochs": 2,
        "retrieval.blend": False,
        "ranking.epochs": 1,
        "ranking.sampled_rows": 2000,
        "ranking.candidates": 20,
        "ranking.final_epochs": 1,
        "split.windows": 1,
        "list_length": 5,
    },
)
