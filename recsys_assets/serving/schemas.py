"""The bodies of requests and replies, with their limits. OpenAPI is made from these."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from recsys_assets.recommender.answers import Recommendations
from recsys_assets.recommender.details import ResultDetails
from recsys_assets.recommender.profiles import ItemProfile, Titled
from recsys_assets.recommender.request import ListKind, Request
from recsys_assets.settings.rules import Rules, Text
from recsys_assets.settings.section import Section

MOST_ITEMS = 10_000
MOST_ROWS = 20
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

    def request(self, kind: ListKind = "for_you", window: float | None = None) -> Request:
        return Request.of(
            self.user_id, self.history, timestamp=self.timestamp, context=self.context, kind=kind, window=window
        )


class Listing(Section):
    k: int = Field(10, ge=1, le=MOST_ITEMS, strict=True)
    offset: int = Field(0, ge=0, le=MOST_ITEMS, strict=True)
    """Items to skip, for paging."""
    rules: Rules = Rules()

    def keywords(self) -> dict[str, Any]:
        """As `Recommender`'s methods take them."""
        return {"k": self.k, "offset": self.offset, **self.rules.given()}


class Row(Listing):
    list: ListKind = "for_you"
    window: float | None = Field(None, gt=0)
    """For `trending`: count only these last hours."""


class RecommendRequest(Visitor, Row):
    """Give `user_id`, `history` or both."""


class PageRequest(Visitor):
    rows: Annotated[list[Row], Field(min_length=1, max_length=MOST_ROWS)]

    @model_validator(mode="after")
    def _limit_items(self) -> Self:
        if sum(row.offset + row.k for row in self.rows) > MOST_ITEMS:
            raise ValueError(f"the rows reach past {MOST_ITEMS} items in all")
        return self


class RerankRequest(Visitor):
    candidates: Annotated[Ids, Field(min_length=1)]


class SimilarRequest(Listing):
    item_id: Id


class TogetherRequest(Listing):
    item_ids: Annotated[Ids, Field(min_length=1)]
    """One item, or a basket."""
    user_id: Id | None = None


class AudienceRequest(Section):
    item_id: Id
    k: int = Field(10, ge=1, le=MOST_ITEMS, strict=True)
    repeats: bool = False
    """Include users who have met the item, unless they dislike it."""


class SearchRequest(Listing):
    query: Id


class ScoreRequest(Section):
    user_id: Id
    item_ids: Annotated[Ids, Field(min_length=1)]


class FindRequest(Section):
    text: Text = ""


@dataclass(frozen=True)
class Rows:
    rows: list[Recommendations]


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
class ExploredList:
    arm: str
    answer: Recommendations
    details: list[ResultDetails]
    """One for each item."""


@dataclass(frozen=True)
class ExploredItem:
    profile: ItemProfile
    similar: Recommendations


@dataclass(frozen=True)
class Found:
    users: list[str]
    items: list[Titled]


@dataclass(frozen=True)
class Choices:
    """What the explorer's forms offer."""

    categories: list[str]
    attributes: dict[str, list[str]]
    """Each one's commonest values."""
    rule_sets: list[str]
