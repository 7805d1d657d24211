"""Merchandising rules, as data. A request carries them, and `recsys.toml` can name sets of them."""

import difflib
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StrictBool, StrictFloat, ValidationError, model_validator

from recsys_assets.errors import RecsysError
from recsys_assets.settings.section import Section

_MOST_BOOSTS = 10  # each costs a search of its own
_MOST_ATTRIBUTES = 20


def id_text(name: Any) -> str:
    """7.0 is 7: pandas turns whole numbers into floats beside a missing one."""
    is_whole = isinstance(name, Real) and not isinstance(name, int) and float(name).is_integer()
    return str(int(name)) if is_whole else str(name)


def _as_id(name: Any) -> Any:
    return id_text(name) if isinstance(name, Real) and not isinstance(name, bool) else name


def _as_values(given: Any) -> Any:
    """Whole numbers become text, since a long one, such as a barcode, has no exact float."""
    values = [given] if isinstance(given, str | Real) else given
    if not isinstance(values, list | tuple | set):
        return values
    return [str(value) if type(value) is int and abs(value) > 2**53 else value for value in values]


Text = Annotated[str, Field(max_length=1000)]
ItemId = Annotated[Text, BeforeValidator(_as_id)]
Values = Annotated[tuple[StrictBool | StrictFloat | Text, ...], BeforeValidator(_as_values)]


class Condition(Section):
    """What one attribute must meet. A plain value or a list stands for `any`."""

    any: Values | None = None
    """It equals one of these."""
    none: Values | None = None
    """It equals none of these, or is missing."""
    has: Values | None = None
    """It is a list written as text, such as "uk|de", that holds one of these."""
    min: float | None = None
    max: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping | Condition) else {"any": given}

    @model_validator(mode="after")
    def _require_a_test(self) -> Self:
        if all(value is None for _, value in self):
            raise ValueError(f"give a value, a list of values, or some of {', '.join(type(self).model_fields)}")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min is {self.min:g}, which is above max")
        return self


Where = Annotated[dict[Text, Condition], Field(max_length=_MOST_ATTRIBUTES)]


class Boost(Section):
    where: Where
    by: float = Field(ge=1e-6, le=1e6)
    """Multiplies the odds of the items that match. Below 1, it buries them."""


class Rules(Section):
    """Delisted and unpublished items are left out whatever these say."""

    repeats: bool = False
    """Let items from the history come back, as for repeat purchases. Disliked ones never do."""
    allow: tuple[ItemId, ...] | None = None
    """Only these item ids."""
    deny: tuple[ItemId, ...] = ()
    """None of these item ids."""
    categories: tuple[Text, ...] | None = None
    """Only items in at least one of these categories."""
    per_interest: int | None = Field(None, ge=1)
    """At most this many items of one interest."""
    long_tail: float = Field(0.0, ge=0, le=1)
    """The least fraction of each page that goes to items outside the most popular fifth, while there are any."""
    where: Where = Field({})
    """Only items whose attributes meet all these conditions."""
    boost: tuple[Boost, ...] = Field((), max_length=_MOST_BOOSTS)
    """An item gets the first of these that it matches."""
    pin: dict[ItemId, Annotated[int, Field(ge=1)]] = Field({})
    """Item ids, each with its position from 1."""
    per: dict[Text, Annotated[int, Field(ge=1)]] = Field({}, max_length=_MOST_ATTRIBUTES)
    """For each of these attributes, at most so many items with one value."""
    fade: float = Field(1.0, gt=0, le=1)
    """Multiplies an item's odds once for each time that the user was lately shown it and ignored it."""
    explore: float = Field(0.0, ge=0, le=1)
    """The probability that a position goes to a random new item."""
    seed: int = Field(0, ge=0)
    """With the user and the day, it decides the draws of `explore`."""
    rule_set: Text | None = None
    """The name of a set in `serving.rules`, to which the other rules are added."""

    @model_validator(mode="after")
    def _require_distinct_pins(self) -> Self:
        if len(set(self.pin.values())) < len(self.pin):
            raise ValueError("two items are pinned to one position")
        return self

    @classmethod
    def of(cls, **given: Any) -> "Rules":
        try:
            return cls(**given)
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(map(str, problem["loc"][:3])) or "pin"
            cause = problem["msg"].replace("tuple", "list").removeprefix("Value error, ")
            raise RecsysError(f'Bad rule "{name}": {cause}. The rules are {", ".join(cls.model_fields)}.') from None

    @classmethod
    def among(cls, candidates: Iterable[Any]) -> "Rules":
        """For reranking: whoever chose the candidates has already decided about seen items."""
        return cls.of(allow=candidates, repeats=True)

    def given(self) -> dict[str, Any]:
        """Those that differ from their defaults, as plain data."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def resolved(self, rule_sets: Mapping[str, "Rules"]) -> "Rules":
        """With the named set filled in. Where both have a rule for one thing, the request's wins."""
        if self.rule_set is None:
            return self
        if self.rule_set not in rule_sets:
            advice = suggestion(self.rule_set, rule_sets) or "Sets are tables [serving.rules.NAME] in recsys.toml."
            raise RecsysError(f"There is no rule set {self.rule_set!r}. {advice}")
        named = rule_sets[self.rule_set]
        kept_pins = {name: position for name, position in named.pin.items() if position not in self.pin.values()}
        joined = {
            "deny": named.deny + self.deny,
            "boost": self.boost + named.boost,
            "where": named.where | self.where,
            "per": named.per | self.per,
            "pin": kept_pins | self.pin,
            "rule_set": None,
        }
        return Rules.of(**named.given() | self.given() | joined)


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else ""
