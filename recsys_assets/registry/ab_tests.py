"""The record of the A/B test that is running. It is a tag of the registered model, so every server reads the same."""

import time
from contextlib import suppress

from pydantic import BaseModel, Field, ValidationError

from recsys_assets.registry.models import CHALLENGER, CHAMPION, Registry

_TAG = "ab_test"
OFFER, OPEN, WITHDRAWN = "offer", "open", "withdrawn"
"""A version's tag. It is open while a run has given it the alias `challenger`, and withdrawn once a person took it."""


class AbTest(BaseModel, frozen=True):
    champion: str
    challenger: str
    fraction: float = Field(gt=0, le=1)
    """Of users, on the challenger."""
    started: int
    """In seconds since 1970."""


def running_test(registry: Registry) -> AbTest | None:
    """Runs leave both aliases alone while it lasts, so one that has moved was moved by a person, and ends it."""
    test, aliases = _recorded(registry), registry.aliases()
    is_running = test and (test.champion, test.challenger) == (aliases.get(CHAMPION), aliases.get(CHALLENGER))
    return test if is_running else None


def start_test(registry: Registry, champion: str, challenger: str, fraction: float) -> AbTest:
    test = AbTest(champion=champion, challenger=challenger, fraction=fraction, started=int(time.time()))
    registry.tag_model(_TAG, test.model_dump_json())
    return test


def end_test(registry: Registry) -> AbTest | None:
    """End the running test, if any, or clear away one that a moved alias has ended."""
    if not _recorded(registry):
        return None
    running = running_test(registry)
    if running or registry.aliases().get(CHALLENGER) == registry.champion():
        registry.set_alias(CHALLENGER, None)
    # Or the next run would make it the challenger, and servers would go straight into another test.
    for latest in list(registry.own_versions())[-1:]:
        if latest != registry.aliases().get(CHALLENGER):
            registry.tag(latest, **{OFFER: WITHDRAWN})
    registry.tag_model(_TAG, None)
    return running


def _recorded(registry: Registry) -> AbTest | None:
    with suppress(ValidationError):  # someone may have edited the tag
        return AbTest.model_validate_json(registry.model_tags().get(_TAG, ""))
    return None
