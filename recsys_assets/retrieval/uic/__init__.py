"""UIC: two towers fused with the user's interests, searched within interest clusters."""

from recsys_assets.retrieval.uic import id_towers, towers

__all__ = ["id_towers", "towers"]  # importing them registers their towers
