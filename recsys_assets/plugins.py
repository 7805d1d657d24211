"""What a plugin needs to add a candidate source, a feature or towers. See docs/extending.md."""

from recsys_assets.dataset.events import DAY, Events, Feedback, Level
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.ranking.features.protocol import Candidates, feature
from recsys_assets.retrieval.source import Context, Source, source
from recsys_assets.retrieval.uic.id_towers import IdTowers
from recsys_assets.retrieval.uic.protocol import Sizes, Towers, towers
from recsys_assets.retrieval.uic.space import Space
from recsys_assets.retrieval.uic.towers import HistoryTowers

__all__ = [
    "DAY",
    "UNKNOWN",
    "Candidates",
    "Context",
    "Events",
    "Feedback",
    "HistoryTowers",
    "IdTowers",
    "Level",
    "Log",
    "Requests",
    "Sizes",
    "Source",
    "Space",
    "Towers",
    "feature",
    "source",
    "towers",
]
