"""What every interface answers with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recommended:
    item_id: str
    title: str | None
    score: float
    """Good for ordering within this list only."""
    interest: str
    reason: str
    because: str | None
    """The id of the item that the reason names."""
    propensity: float = 1.0
    """The probability that this position held this item, given those above it. It is 1 without exploration."""


@dataclass(frozen=True)
class Recommendations:
    model_version: int | None
    items: list[Recommended]
    fallback: bool
    """True when nothing is known of the user, and the list is what is popular of late."""
    unknown_items: list[str]
    """Ids in the history, the basket, the allow list or the pins that the catalogue lacks. They were skipped."""
    simulated: bool

    @property
    def item_ids(self) -> list[str]:
        return [item.item_id for item in self.items]


@dataclass(frozen=True)
class Prospect:
    user_id: str
    score: float
    """The log probability that the item is this user's next."""


@dataclass(frozen=True)
class Audience:
    model_version: int | None
    users: list[Prospect]
    simulated: bool

    @property
    def user_ids(self) -> list[str]:
        return [user.user_id for user in self.users]
