from collections import Counter
from fractions import Fraction
from math import ceil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_assets import Recommender, RecsysError
from recsys_assets.recommender.request import Request
from recsys_assets.settings.root import Settings
from recsys_assets.settings.rules import Rules
from recsys_assets_tests.recommender.variants import (
    active_users,
    history_of,
    with_attributes,
    with_catalogue,
    with_ranking,
)


@pytest.fixture(scope="module")
def store(built_home):
    """Some items are delisted and one isn't out yet. The ranker reads few, so that quotas have to search again."""
    built = Recommender.load(built_home.root)
    log = built.log
    available, published = np.arange(len(log.items)) % 9 > 0, log.catalogue.published.copy()
    published[log.popularity == 0] = log.end + 1000
    snapshot = with_catalogue(with_attributes(built.snapshot), available=available, published=published)
    return Recommender(with_ranking(built.bundle, candidates=30), snapshot)


def eligible_ids(store, rules, seen):
    """The slow, obvious version."""
    log, catalogue = store.log, store.log.catalogue
    return {
        item_id
        for row, (item_id, tags) in enumerate(
            zip(log.items.ids.to_pylist(), catalogue.categories.to_pylist(), strict=True)
        )
        if catalogue.available[row]
        and (catalogue.published[row] <= log.end or log.popularity[row])
        and item_id not in {*seen, *rules.deny}
        and (rules.allow is None or item_id in rules.allow)
        and (rules.categories is None or {*tags} & {*rules.categories})
    }


def check(store, answer, k, rules, seen):
    def by_interest(item_ids):
        return Counter(store.selector.interests[store.log.items.rows(item_ids)])

    def most(item_ids):
        return sum(min(count, rules.per_interest or k) for count in by_interest(item_ids).values())

    def tail(item_ids):
        return [name for name in item_ids if store.log.tail[store.row_of(name)]]

    eligible, listed, scores = eligible_ids(store, rules, seen), answer.item_ids, [item.score for item in answer.items]
    assert set(listed) <= eligible
    assert len(listed) == len(set(listed)) == min(k, most(eligible))
    assert max(by_interest(listed).values(), default=0) <= (rules.per_interest or k)
    assert np.isfinite(scores).all()
    assert scores == sorted(scores, reverse=True)
    if rules.per_interest is None:
        wanted = ceil(Fraction(str(rules.long_tail)) * min(k, len(store.log.items)))
        assert len(tail(listed)) >= min(wanted, len(tail(eligible)))


def some_ids(store, most):
    return st.lists(st.sampled_from([*store.log.items.ids.to_pylist(), "no-such-item"]), max_size=most)


def some_rules(store):
    tags = sorted(set(store.log.catalogue.categories.flatten().to_pylist()))
    return st.builds(
        Rules,
        repeats=st.booleans(),
        allow=st.none() | some_ids(store, 60),
        deny=some_ids(store, 60),
        categories=st.none() | st.lists(st.sampled_from(tags), max_size=4),
        per_interest=st.none() | st.integers(1, 6),
        long_tail=st.sampled_from([0, 0, 0.1, 0.3, 0.7, 1]),
    )


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(data=st.data(), k=st.sampled_from([1, 3, 10, 40, 210, 1000]), stage=st.sampled_from(["retrieval", "ranking"]))
def test_a_list_obeys_its_rules_and_is_as_long_as_they_let_it_be(store, data, k, stage):
    rules = data.draw(some_rules(store))
    users = st.sampled_from([None, "stranger", *active_users(store.log, 20)])
    requests = data.draw(st.lists(st.builds(Request.of, users, some_ids(store, 8)), min_size=1, max_size=3))
    for request, answer in zip(requests, store.recommend_many(requests, k, rules, stage), strict=True):
        seen = [*history_of(store.log, request.user_id), *request.history]
        check(store, answer, k, rules, [] if rules.repeats else seen)
        assert answer.fallback == ({*seen} <= {"no-such-item"})


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(data=st.data(), k=st.sampled_from([1, 10, 1000]))
def test_similar_items_obey_the_same_rules(store, data, k):
    rules, item_id = data.draw(some_rules(store)), data.draw(st.sampled_from(store.log.items.ids.to_pylist()))
    check(store, store.similar(item_id, k, **dict(rules)), k, rules, [item_id])


def test_a_history_longer_than_any_model_reads_is_left_out_whole(store):
    history = store.log.items.ids.to_pylist()[:200]
    check(store, store.recommend(history=history, k=100), 100, Rules(), history)


def test_a_cap_keeps_the_best_of_each_interest_in_order(store):
    for user_id in active_users(store.log, 10):
        plain = store.recommend(user_id, 30).items
        firsts = list({item.interest: None for item in plain})
        best = [next(item.item_id for item in plain if item.interest == interest) for interest in firsts]
        assert store.recommend(user_id, len(best), per_interest=1).item_ids == best


@pytest.mark.parametrize("kind", ["for_you", "again", "new", "trending"])
@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"fade": 0.5, "boost": [{"where": {"brand": "B"}, "by": 3}], "where": {"price": {"max": 30}}},
        {"per": {"brand": 9}, "pin": {"app-5": 2, "app-7": 20}, "explore": 0.3},
    ],
)
def test_pages_of_the_models_lists_join_up(store, kind, rules):
    for user_id in ["stranger", *active_users(store.log, 2)]:
        pages = [store.recommend(user_id, 15, list=kind, offset=start, **rules).item_ids for start in range(0, 75, 15)]
        whole = store.recommend(user_id, 75, list=kind, **rules).item_ids
        assert [item_id for page in pages for item_id in page] == whole


def test_only_the_returned_page_is_explained(store, monkeypatch):
    explained = []
    monkeypatch.setattr(
        "recsys_assets.recommender.reasons._causes", lambda _, __, items, ___: explained.append(items) or items
    )
    answer = store.recommend(active_users(store.log, 1)[0], 5, offset=60, per={"brand": 20})
    assert [store.log.items.names(items[0]) for items in explained] == [answer.item_ids]


def test_a_boost_reaches_items_that_no_source_proposed(store):
    [user_id] = active_users(store.log, 1)
    last = store.recommend(user_id, 1000).item_ids[-1]
    assert store.recommend(user_id, 1, boost=[{"where": {"item_id": last}, "by": 1e6}]).item_ids == [last]


def test_a_pin_is_featured_but_never_brings_back_what_is_ruled_out(store):
    [user_id] = active_users(store.log, 1)
    seen, delisted = history_of(store.log, user_id)[0], store.log.items.ids[0].as_py()
    *plain, last = store.recommend(user_id, 30).item_ids
    answer = store.recommend(user_id, 3, pin={seen: 1, last: 2, delisted: 3, "gone": 4})
    assert answer.item_ids == [plain[0], last, plain[1]]
    assert (answer.items[1].reason, answer.unknown_items) == ("Featured", ["gone"])


def test_a_request_adds_to_its_named_set(store):
    named = {"where": {"brand": "A", "sale": False}, "deny": ["app-5"], "per_interest": 2, "pin": {"app-10": 1}}
    settings = Settings.model_validate({"serving": {"rules": {"home": named}}})
    shop = Recommender(store.bundle, store.snapshot, settings=settings)
    own = {"where": {"brand": ["A", "B"]}, "deny": ["app-6"], "pin": {"app-11": 1}}
    both = named | own | {"where": {"brand": ["A", "B"], "sale": False}, "deny": ["app-5", "app-6"]}
    assert shop.recommend("anyone", rule_set="home") == store.recommend("anyone", **named)
    assert shop.recommend("anyone", 99, rule_set="home", **own) == store.recommend("anyone", 99, **both)


def test_a_page_has_no_item_twice_and_its_rows_stay_full(store):
    [user_id] = active_users(store.log, 1)
    first, second, third = store.page([{"k": 5}, {"k": 5}, {"list": "trending", "per": {"brand": 2}}], user_id)
    assert first.item_ids == store.recommend(user_id, 5).item_ids
    assert len({*first.item_ids, *second.item_ids, *third.item_ids}) == 20


def test_the_dial_moves_lists_towards_the_tail(store):
    def popularity(dial):
        lists = store.export(10, long_tail=dial).read_next_batch()
        return store.log.popularity[store.log.items.rows(lists["item_id"].to_pylist())].mean()

    assert store.log.tail[store.eligible].mean() == pytest.approx(0.8, abs=0.03)
    assert popularity(0) > popularity(0.8) > popularity(1)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"per_interest": 0}, 'Bad rule "per_interest"'),
        ({"long_tail": float("nan")}, 'Bad rule "long_tail"'),
        ({"deny": "app-1"}, "valid list"),
        ({"category": ["Puzzle"]}, "The rules are .*categories"),
        ({"categories": ["puzle"]}, "Did you mean 'Puzzle'"),
        ({"where": {"brnad": "A"}}, "Did you mean 'brand'"),
        ({"where": {"brand": {"max": 3}}}, "holds no numbers"),
        ({"where": {"brand": {}}}, "give a value"),
        ({"where": {"price": {"min": 3, "max": 2}}}, "above max"),
        ({"where": "price < 3"}, 'Bad rule "where"'),
        ({"per": {"colour": 1}}, "The attributes are brand, categories"),
        ({"pin": {"app-1": 1, "app-2": 1}}, "one position"),
        ({"boost": [{"where": {}, "by": 0}]}, 'Bad rule "boost.0.by"'),
        ({"rule_set": "sale"}, "no rule set 'sale'"),
        ({"offset": -1}, "at least 0"),
        ({"list": "trending", "window": 0}, "hours above 0"),
        ({"stage": "rerank"}, '"retrieval" or "ranking"'),
        ({"k": 0}, "at least 1"),
        ({"history": "app-1"}, "a list of item ids"),
    ],
)
def test_a_mistake_is_named(store, rules, message):
    with pytest.raises(RecsysError, match=message):
        store.recommend("anyone", **rules)
