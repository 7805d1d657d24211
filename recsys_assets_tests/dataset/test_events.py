import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_assets.dataset.events import DAY, Events, Level
from recsys_assets.dataset.sequences import offsets_of

NAN = math.nan


class Event(NamedTuple):
    time: int
    item: int
    level: Level
    rating: float = NAN
    quantity: float = NAN


def events_of(*histories):
    flat = np.array([event for history in histories for event in history], float).reshape(-1, 5)
    times, items, levels, ratings, quantities = flat.T
    return Events(
        offsets_of(np.array([len(history) for history in histories])), items.astype(np.int32), times.astype(np.int64),
        levels.astype(np.int8), levels == Level.CONVERSION, ratings.astype("f"), quantities.astype("f"),
        np.zeros(len(flat), np.uint32),
    )  # fmt: skip


def ends_disliked(events):
    """Of one item. A negative stands unless it returns only a part, or a purchase or a good rating follows it."""
    disliked, owned, highest = False, 0, 0
    for event in events:
        if event.level == Level.NEGATIVE:
            is_partial = 0 < event.quantity < owned and math.isnan(event.rating)
            disliked, owned = not is_partial, owned - event.quantity if is_partial else 0
            continue
        disliked &= event.level != Level.CONVERSION and math.isnan(event.rating)
        if event.level > highest:
            highest, owned = event.level, 0
        owned += np.nan_to_num(event.quantity) if event.level == highest else 0
    return disliked


def strength(events):
    """Of one item's positive events on one day: the strongest, raised a little by their number and quantities."""
    best = max((1 + 0.5 * (event.level - 1)) * (1 + 0.75 * np.nan_to_num(event.rating)) for event in events)
    return best * (1 + 0.15 * math.log(sum(np.fmax(event.quantity, 1) for event in events)))


def plain_feedback(history):
    """An entry of time, item, strength, labelled and first for each item and day."""
    entries = []
    for item in {event.item for event in history}:
        own = [event for event in history if event.item == item and event.level != Level.IGNORED]
        by_day = defaultdict(list)
        for place, event in enumerate(own):
            if event.level > 0 or place == 0:
                by_day[event.time // DAY].append(event)
        for day in by_day.values():
            positives, is_first = [event for event in day if event.level > 0], day[0] is own[0]
            if ends_disliked(own):
                entries.append((day[0].time, item, -1, False, is_first))
            elif positives:
                labelled = any(event.level == Level.CONVERSION for event in positives)
                entries.append((day[0].time, item, strength(positives), labelled, is_first))
    return sorted(entries)


some_event = st.builds(
    Event, st.integers(0, 3 * DAY), st.sampled_from([0, 1, 900]), st.sampled_from(Level),
    st.sampled_from([NAN, NAN, 0, 1]), st.sampled_from([NAN, 1, 2, 5]),
)  # fmt: skip


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.lists(some_event, max_size=12, unique_by=lambda event: event.time).map(sorted), min_size=1, max_size=3)
)
def test_feedback_equals_its_definition(histories):
    feedback = events_of(*histories).feedback()
    expected = [plain_feedback(history) for history in histories]
    assert feedback.lengths.tolist() == [len(entries) for entries in expected]
    found = np.column_stack([feedback.times, feedback.values, feedback.strengths, feedback.labelled, feedback.firsts])
    np.testing.assert_allclose(found, np.reshape([entry for entries in expected for entry in entries], (-1, 5)), 1e-6)


@pytest.mark.parametrize(
    ("steps", "liked"),
    [
        ([(Level.CONVERSION, 3), (Level.NEGATIVE, 1)], True),
        ([(Level.CONVERSION, 3), (Level.NEGATIVE, 1), (Level.NEGATIVE, 2)], False),
        ([(Level.VIEW, 1), (Level.INTENT, 2), (Level.CONVERSION, 2), (Level.NEGATIVE, 2)], False),
        ([(Level.CONVERSION, NAN), (Level.NEGATIVE, NAN), (Level.VIEW, NAN)], False),
        ([(Level.CONVERSION, NAN), (Level.NEGATIVE, NAN), (Level.CONVERSION, NAN)], True),
    ],
)
def test_only_returning_everything_is_a_dislike_and_only_buying_again_undoes_it(steps, liked):
    history = [Event(day * DAY, 0, level, quantity=quantity) for day, (level, quantity) in enumerate(steps)]
    assert {*(events_of(history).feedback().strengths > 0)} == {liked}


def test_a_type_has_its_level_in_any_case():
    levels = [Level.of_positive(name) for name in (None, "Product Viewed", "AddToCart", "Order Completed")]
    assert levels == [Level.VIEW, Level.VIEW, Level.INTENT, Level.CONVERSION]
