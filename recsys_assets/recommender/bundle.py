"""What is registered, promoted and rolled back as one."""

from dataclasses import dataclass

from recsys_assets.recommender.model import Model
from recsys_assets.recommender.snapshot import Snapshot


@dataclass(frozen=True)
class Bundle:
    model: Model
    snapshot: Snapshot
    """Its own day's, so that it stands alone. Loaded through a home, it uses the current one."""
