"""The bodies of requests and replies, with their limits. OpenAPI is made from these."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from pydantic import Field

from recsys_assets.recommender.answers import Recommendations
from recsys_assets.recommender.profiles import ItemProfile, Titled, VisitProfile
from recsys_assets.recommender.request import ListKind, Request
from recsys_assets.recommender.rules import Rules, Text
from recsys_assets.settings.section import Section

MOST_ITEMS = 10_000
MOST_BYTES = 1 << 20

Id = Annotated[Text, Field(min_length=1)]
Ids = Annotated[list[Text], Field(max_length=MOST_ITEMS)]


class Visitor(Section):
    user_id: Id | None = None
    history: Ids | None = None
    """Item ids, oldest first: an anonymous visitor's, or what the user chose since the last load."""
    timestamp: datetime | None = None
    """When the list is for: ISO 8601 or Unix seconds. By default, now."""
    context: Annotated[dict[Text, bool | int | float | Text | None], Field(max_length=100)] | None = None
    """Request features, named as the log's columns are, such as the device."""

    def request(self) -> Request:
        return Request.of(self.user_id, self.history, timestamp=self.timestamp, context=self.context)


class Listing(Section):
    k: int = Field(10, ge=1, le=MOST_ITEMS, strict=True)
    rules: Rules = Rules()


class RecommendRequest(Visitor, Listing):
    """Give `user_id`, `history` or both."""

    list: ListKind = "for_you"

    def request(self) -> Request:
        return Request.of(self.user_id, self.history, timestamp=self.timestamp, context=self.context, kind=self.list)


class RerankRequest(Visitor):
    candidates: Annotated[Ids, Field(min_length=1)]


class SimilarRequest(Listing):
    item_id: Id


class SearchRequest(Listing):
    query: Id


class ScoreRequest(Section):
    user_id: Id
    item_ids: Annotated[Ids, Field(min_length=1)]


class FindRequest(Section):
    text: Text = ""


@dataclass(frozen=True)
class Scores:
    model_version: int | None
    scores: list[float]
    """In the order of `item_ids`."""
    probabilities: bool
    """False if the log had no impressions: the scores are then logits, good only for ordering."""
    unknown_items: list[str]
    """Scored as an item with no id, text or counts."""


@dataclass(frozen=True)
class Health:
    model_version: int | None
    challenger_version: int | None
    snapshot: str
    failing: list[str]
    """What the server can't read or write, as its log explains, and the home's problems, as `recsys status` does."""
    simulated: bool
    last_event: str | None
    """The newest that the lists know of. Times are in ISO 8601."""
    last_good_run: str | None
    last_failure: str | None


@dataclass(frozen=True)
class Refusal:
    detail: str


@dataclass(frozen=True)
class ExploredVisit:
    profile: VisitProfile
    answer: Recommendations


@dataclass(frozen=True)
class ExploredItem:
    profile: ItemProfile
    similar: Recommendations


@dataclass(frozen=True)
class Found:
    users: list[str]
    items: list[Titled]
    categories: list[str]
