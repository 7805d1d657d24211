import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_assets.interests.names import name_interests

OTHERS = [(1, f"Radio {number}", ["Music"]) for number in range(200)]


def names_of(items, previous=None):
    """From (label, title, categories), the most central item first."""
    labels, titles, categories = zip(*items, strict=True)
    return name_interests(
        np.array(labels),
        -np.arange(len(items)),
        pa.array([f"item-{row}" for row in range(len(items))]),
        pa.array(titles, pa.string()),
        pa.array(categories, pa.list_(pa.string())),
        previous or [[] for _ in set(labels)],
    )


def first_name(items, previous=()):
    return names_of([(0, *item) for item in items] + OTHERS, [list(previous), []])[0]


def test_the_example_has_every_category_in_the_name():
    items = [("Car Thief", ["Action"]), ("Tanks", ["Strategy"]), *[("Empires", ["Strategy", "History"])] * 3]
    assert first_name(items) == "Strategy / History, like Empires"


def test_a_category_must_hold_for_most_of_all_the_items_not_just_the_central_ones():
    central = [(f"A{number}", ["Strategy"]) for number in range(50)]
    assert first_name(central + [(None, None)] * 50) == "Like A0"
    assert first_name(central + [(None, None)] * 49) == "Strategy, like A0"


def test_without_categories_title_words_serve_and_without_titles_the_id():
    assert first_name([("Go", []), ("Pocket chess", []), ("Chess clock", [])]) == "Chess, like Pocket chess"
    assert first_name([(None, ["Maps"]), (" ", ["Maps"])]) == "Maps, like item-0"
    assert first_name([(None, ["Maps"]), ("Atlas", ["Maps"])]) == "Maps, like Atlas"


@pytest.mark.parametrize(
    ("previous", "is_kept"),
    [
        ("Strategy, like Empires", True),
        ("Strategy, like Empires (2)", True),
        ("Like Car Thief", True),
        ("Strategy, like Car Thief", False),  # not true of the example
        ("Action, like Car Thief", False),  # not true of most items
        ("Strategy / Action, like Tanks", False),
        ("Strategy, like Radio 1", False),  # the example has left
    ],
)
def test_a_name_is_kept_only_while_it_is_true(previous, is_kept):
    items = [("Car Thief", ["Action"]), *[(title, ["Strategy"]) for title in ("Tanks", "Empires", "Castles")]]
    assert first_name(items, [previous]) == (previous if is_kept else "Strategy, like Tanks")


def test_a_new_interest_gives_way_to_a_name_in_use():
    assert names_of([(0, "Go", []), (1, "Go", [])], [[], ["Like Go"]]) == ["Like Go (2)", "Like Go"]


TEXTS = st.sampled_from([None, "", " ", "A / B", "x, like y", "Like it (2)", "Chess", "chess set", "将棋盤", "w " * 50])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 2), TEXTS, st.none() | st.lists(TEXTS, max_size=3)), min_size=1, max_size=15))
def test_any_texts_give_distinct_names_that_stay_while_nothing_changes(items):
    labels = sorted({label for label, _, _ in items})
    items = [(labels.index(label), *rest) for label, *rest in items]
    names = names_of(items)
    assert len(set(names)) == len(labels)
    numbered = [[f"{name} (9)" if not name.endswith(")") else name] for name in names]  # not what it would choose
    assert names_of(items, numbered) == [name for [name] in numbered]
