"""What is registered, promoted and rolled back as one."""

from dataclasses import dataclass

from recsys_assets.ranking.model import PcrCaModel
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.retrieval.model import UicModel


@dataclass(frozen=True)
class Bundle:
    uic: UicModel
    pcr_ca: PcrCaModel
    snapshot: Snapshot
    """Its own day's, so that it stands alone. Loaded through a home, it uses the current one."""
