"""Simulated orders, in place of a team's real ones."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(os.environ["SHOPS_DATA"])
DAYS = [f"2024-03-{day:02}" for day in range(1, 9)]
USERS = 300
_TASTES, _ITEMS_OF_A_TASTE = 4, 50


def orders(product: str, day: str) -> pd.DataFrame:
    """Each user keeps to one taste, and orders two items on about half of the days."""
    rng = np.random.default_rng(list(f"{product} {day}".encode()))
    users = np.repeat(np.flatnonzero(rng.random(USERS) < 0.5), 2)
    items = users % _TASTES * _ITEMS_OF_A_TASTE + rng.integers(_ITEMS_OF_A_TASTE, size=len(users))
    return pd.DataFrame(
        {
            "user_id": [f"user-{user}" for user in users],
            "item_id": [f"{product}-{item}" for item in items],
            "timestamp": pd.Timestamp(day) + pd.to_timedelta(rng.integers(86_400, size=len(users)), "s"),
        }
    )
