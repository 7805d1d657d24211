"""The server, and the A/B test that it can run."""

from pydantic import Field, field_validator

from recsys_assets.settings.rules import Rules
from recsys_assets.settings.section import Section


class ServingSettings(Section):
    """`recsys serve` and its A/B test."""

    challenger_share: float = Field(0.0, ge=0, le=1)
    """The fraction of users who get their lists from the version with the alias `challenger`. Above 0, the server
    starts an A/B test, or joins the one that is running and takes its fraction."""
    log_lists: bool = False
    """Write the lists served to users to the home's `served/` folder, as impressions."""
    poll_seconds: float = Field(2.0, gt=0)
    """How often to look for a new snapshot or a moved alias."""
    most_waiting: int = Field(512, ge=1)
    """With this many requests in progress, further ones get status 429."""
    conversions: tuple[str, ...] = ("install", "download", "purchase", "buy", "order", "subscribe", "conversion")
    """The event types that count as a conversion when the arms are compared."""
    engaged_days: int = Field(3, ge=1)
    """A user who engages on at least this many days of the test is highly engaged."""
    rules: dict[str, Rules] = Field({})
    """Named sets of [rules](rules.md), each a table `[serving.rules.NAME]`. A request picks one with `rule_set`."""

    @field_validator("rules")
    @classmethod
    def _refuse_nesting(cls, sets: dict[str, Rules]) -> dict[str, Rules]:
        if nested := [name for name, rules in sets.items() if rules.rule_set is not None]:
            raise ValueError(f"the set {nested[0]} names another with rule_set. Write its rules out")
        return sets
