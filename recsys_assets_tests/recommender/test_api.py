from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from recsys_assets import Recommender, RecsysError
from recsys_assets.recommender.profiles import find_items, item_profile
from recsys_assets.recommender.request import Request, on_rows
from recsys_assets.reports.text import list_lines
from recsys_assets.settings.text import TextSettings
from recsys_assets_tests.recommender.variants import (
    active_users,
    history_of,
    with_catalogue,
    with_events,
    with_new_item,
)


@pytest.fixture(scope="module")
def store(built_home):
    return Recommender.load(built_home.root)


def categories(store, item_id):
    return set(store.log.catalogue.categories[store.row_of(item_id)].as_py())


def test_fresh_events_count_as_they_will_after_the_next_load(store):
    [user_id] = active_users(store.log, 1)
    before = store.recommend(user_id, 60).item_ids
    fresh = before[-4:]
    loaded = Recommender(store.bundle, with_events(store.snapshot, user_id, fresh)).recommend(user_id).item_ids
    live = store.recommend(user_id, history=fresh).item_ids
    # Not to the letter: a load also adds the events to the items' counters.
    assert len({*live} & {*loaded}) >= 7
    assert live != before[:10]


def test_unknown_items_are_skipped_and_reported(store):
    known = store.log.items.ids.to_pylist()[:3]
    answer = store.recommend(history=[known[0], "gone", *known[1:], "gone"])
    assert (answer.unknown_items, answer.fallback) == (["gone"], False)
    assert answer.items == store.recommend(history=known).items


def test_a_stranger_gets_what_is_popular_in_many_interests(store):
    """Even when one interest has all the most popular items."""
    log, labels = store.log, store.selector.interests
    crowded = np.flatnonzero((labels == np.bincount(labels).argmax()) & store.eligible)[:10]
    snapshot = store.snapshot
    for user_id in log.users.names(np.argsort(log.histories.lengths)[:12]):
        snapshot = with_events(snapshot, user_id, log.items.names(crowded))
    lopsided = Recommender(store.bundle, snapshot)
    assert len(set(labels[lopsided.kinds.popular.order[:10]])) <= 2
    answer = lopsided.recommend("stranger")
    assert answer.fallback
    assert lopsided.row_of(answer.item_ids[0]) in crowded
    assert len({item.interest for item in answer.items}) >= 5
    assert {item.reason for item in answer.items} == {"Popular lately"}
    assert lopsided.recommend("stranger", 1000).items[-1].reason == "From the catalogue"


def test_reranking_returns_the_candidates_in_the_models_order(store):
    [user_id] = active_users(store.log, 1)
    listed, seen = store.recommend(user_id, 80).item_ids, history_of(store.log, user_id)[0]
    answer = store.rerank([listed[-1], "gone", seen, listed[0], listed[0]], user_id)
    assert [name for name in answer.item_ids if name != seen] == [listed[0], listed[-1]]
    assert answer.items[answer.item_ids.index(seen)].reason == "You chose this before"
    assert answer.unknown_items == ["gone"]
    assert store.rerank([], user_id).items == []


def test_a_row_is_scored_the_same_among_others(store, monkeypatch):
    monkeypatch.setattr("recsys_assets.recommender.api._ROWS_SCORED_AT_ONCE", 2)
    users, items = active_users(store.log, 3), store.log.items.ids.to_pylist()[:3]
    together = store.score(pa.table({"user_id": users, "item_id": items}))
    assert together == pytest.approx([store.score_items(u, [i])[0] for u, i in zip(users, items, strict=True)], 1e-4)
    assert ((together > 0) & (together < 1)).all()


def test_similar_items_share_a_category(store):
    pairs = [
        (name, other) for name in store.log.items.ids.to_pylist()[:40] for other in store.similar(name, 3).item_ids
    ]
    assert np.mean([bool(categories(store, name) & categories(store, other)) for name, other in pairs]) > 0.8
    with pytest.raises(RecsysError, match="has no item 'gone'"):
        store.similar("gone")


def test_a_new_item_is_found_by_its_text_without_training(store):
    [user_id] = active_users(store.log, 1)
    [like] = store.recommend(user_id, 1).item_ids
    grown = Recommender(store.bundle, with_new_item(store.snapshot, "new", "New", like))
    assert "new" in grown.similar(like, 5).item_ids
    assert "new" in grown.recommend(user_id, 100).item_ids
    assert item_profile(grown, "new").codes == item_profile(grown, like).codes != []


def test_search_goes_by_meaning_and_obeys_rules(store):
    found = store.search("what can I make for dinner", 3).item_ids
    assert all("Cooking" in categories(store, name) for name in found)
    assert store.search("what can I make for dinner", 2, deny=found[:1]).item_ids == found[1:]


def test_a_list_for_an_earlier_time_reads_no_later_event_and_still_leaves_their_items_out(store):
    user = store.log.histories.lengths.argmax()
    [user_id], times = store.log.users.names([user]), store.log.events.take(np.array([user])).times
    then = int(np.median(times))
    requests = on_rows(store.log, [Request(user_id, time=then)], store.log.end)
    assert list(requests.events.times) == list(times[times < then])
    assert not {*store.recommend(user_id, 1000, timestamp=then).item_ids} & {*history_of(store.log, user_id)}


@pytest.mark.parametrize(("hours", "days_ago"), [(6, 0), (48, 5)])
def test_trending_counts_its_window_within_a_category(store, hours, days_ago):
    log, end = store.log, store.log.end - days_ago * 86_400
    engagements = log.histories
    recent = engagements.values[(end - hours * 3600 <= engagements.times) & (engagements.times < end)]
    counts = Counter(name for name in log.items.names(recent) if store.eligible[store.row_of(name)])
    [(category, _)] = Counter(tag for name in counts for tag in categories(store, name)).most_common(1)
    listed = store.recommend(k=1000, list="trending", window=hours, timestamp=end, categories=[category]).item_ids
    assert set(listed) == {name for name in counts if category in categories(store, name)}
    assert [counts[name] for name in listed] == sorted((counts[name] for name in listed), reverse=True)


def test_together_leaves_out_the_basket_and_what_the_user_has_met(store):
    [user_id] = active_users(store.log, 1)
    basket = history_of(store.log, user_id)[:2]
    anyones = store.together([*basket, "gone"], k=1000, repeats=True)
    assert anyones.unknown_items == ["gone"] and not {*basket} & {*anyones.item_ids}
    met = store.log.items.names(store.log.events.take(store.log.users.rows([user_id])).values)
    assert store.together(basket, user_id, 1000).item_ids == [name for name in anyones.item_ids if name not in met]
    assert store.together(basket[0]).items[0].because == basket[0]
    assert store.together(["gone"]).items == []


def test_an_audience_is_of_users_who_chose_the_items_category_but_not_the_item(store):
    def affinity(user_ids, item_id):
        own = categories(store, item_id)
        return np.mean(
            [bool(own & categories(store, name)) for user in user_ids for name in history_of(store.log, user)]
        )

    items, everyone = store.log.items.names(np.argsort(-store.log.popularity)[20:30]), active_users(store.log, 100)
    audiences = {item_id: store.audience(item_id).user_ids for item_id in items}
    assert not any(item_id in history_of(store.log, user) for item_id in items for user in audiences[item_id])
    assert sum(affinity(audiences[name], name) for name in items) > 2 * sum(affinity(everyone, name) for name in items)


def test_titles_are_found_by_their_words(store):
    titles = ["Half-Life 2", "Life, half over", "A half life", *["Other"] * (len(store.log.items) - 3)]
    renamed = Recommender(store.bundle, with_catalogue(store.snapshot, titles=pa.array(titles)))
    found = [item.title for item in find_items(renamed, "half life")]
    assert found[0] == "A half life" and set(found) == set(titles[:3])


def test_search_refuses_to_compare_two_text_models(store):
    other = Recommender(store.bundle, text_model=TextSettings(model="another"))
    with pytest.raises(RecsysError, match=r"another text\.model"):
        other.search("chess")


def test_a_title_cannot_steer_the_terminal(store):
    titles = pa.array(["\x1b[2J{0}\nwiped"] * len(store.log.items))
    hostile = Recommender(replace(store.bundle, snapshot=with_catalogue(store.snapshot, titles=titles)))
    [line] = list_lines(hostile.recommend(active_users(store.log, 1)[0], 1).items)
    assert line.isprintable()
    assert line.count("[2J{0} wiped") == 2
