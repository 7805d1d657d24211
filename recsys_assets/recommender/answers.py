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


@dataclass(frozen=True)
class Recommendations:
    model_version: int | None
    items: list[Recommended]
    fallback: bool
    """True when nothing is known of the user, and the list is what is popular of late."""
    unknown_items: list[str]
    """Ids in the history or the allow list that the catalogue lacks. They were skipped."""
    simulated: bool

    @property
    def item_ids(self) -> list[str]:
        return [item.item_id for item in self.items]
