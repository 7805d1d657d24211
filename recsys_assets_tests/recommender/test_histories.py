"""What a history's types, ratings, quantities and repeats do to lists, on the planted shop with default settings."""

from collections import Counter

import numpy as np
import pytest

from recsys_assets_tests.shop import RATED, STAPLES, TODAY, topic_of

REJECTED = {"garden-0", "garden-1", "garden-2"}  # disliked, refunded, and rated one star


def topics(answer):
    return Counter(map(topic_of, answer.item_ids))


def test_five_stars_and_half_a_star_give_different_lists(shop):
    fan, critic = (shop.recommender.recommend(user) for user in ("fan", "critic"))
    assert topics(fan)["chess"] >= 7 and topics(critic)["chess"] == 0
    assert topics(critic)["music"] >= 5
    assert {item.because for item in fan.items} & {*RATED}
    assert not {item.because for item in critic.items} & {*RATED}


@pytest.mark.parametrize("stage", ["retrieval", "ranking"])
@pytest.mark.parametrize("choices", [{}, {"repeats": True}, {"list": "again"}, {"list": "new"}, {"list": "trending"}])
def test_a_rejected_item_is_never_listed_or_cited(shop, choices, stage):
    items = shop.recommender.recommend("regretful", 1000, stage=stage, **choices).items
    assert items and not REJECTED & {name for item in items for name in (item.item_id, item.because)}


def test_nobodys_low_rated_item_is_exported_or_reranked(shop):
    events, lists = shop.tables["events"], shop.recommender.export(1000, repeats=True).read_all().to_pandas()
    assert lists.merge(events[events.rating <= 2]).empty and len(lists.merge(events[events.rating >= 4])) > 1000
    assert shop.recommender.rerank([*REJECTED, "garden-4"], "regretful").item_ids == ["garden-4"]


def test_items_under_the_least_rating_or_of_an_ignored_type_do_not_come_back(shop):
    assert "garden-3" not in shop.recommender.recommend("regretful", 1000).item_ids  # it was skipped
    assert "garden-4" in shop.recommender.recommend("regretful", 1000, repeats=True).item_ids
    strict = shop.read_with(min_rating=4, event_types={"dislike": "ignore"})
    assert "garden-0" not in strict.recommend("regretful", 1000).item_ids
    for repeats in (False, True):
        assert "garden-4" not in strict.recommend("regretful", 1000, repeats=repeats).item_ids


def test_an_item_bought_daily_leads_the_list_with_repeats(shop):
    for choices in ({"repeats": True}, {"list": "again"}):
        first = shop.recommender.recommend("daily", **choices).items[0]
        assert (first.item_id, first.reason) == ("painting-39", "You chose this before")
    assert "painting-39" not in shop.recommender.recommend("daily", 1000).item_ids


@pytest.mark.parametrize("stage", ["retrieval", "ranking"])
def test_the_size_of_a_weight_reaches_the_models(shop, stage):
    """Both bought the same items at the same times, and differ only in the quantities."""
    log, pipeline = shop.log, shop.recommender.pipeline
    asked = log.items.rows(f"{topic}-{number}" for topic in ("cooking", "painting") for number in range(3, 23))
    scores = pipeline.scores(log.requests(log.users.rows(["cook", "painter"])), np.tile(asked, (2, 1)), stage)
    cooks_leaning, painters_leaning = scores[:, :20].mean(axis=1) - scores[:, 20:].mean(axis=1)
    assert abs(cooks_leaning - painters_leaning) > 0.01
    assert stage == "retrieval" or cooks_leaning > painters_leaning


def test_popular_lately_has_the_best_sellers_with_their_repeats(shop):
    bought = shop.tables["events"].query("event == 'purchase' and not rating <= 2 and user_id != 'guest'")
    assert {*bought.item_id.value_counts().index[:10]} == {*STAPLES}
    assert not {*bought.drop_duplicates(["user_id", "item_id"]).item_id.value_counts().index[:10]} & {*STAPLES}
    trending = shop.recommender.recommend(list="trending", k=11)
    assert {*trending.item_ids} == {"poster", *STAPLES}
    assert {item.reason for item in trending.items} == {"Popular lately"}
    assert {*STAPLES} <= {*shop.recommender.recommend("stranger", 25).item_ids}


def test_anonymous_events_count_towards_popularity_only(shop):
    [poster], guest = shop.log.items.rows(["poster"]), shop.recommender.recommend("guest")
    assert guest.fallback and guest.item_ids[0] == "poster"
    assert shop.log.popularity[poster] == 1500
    assert poster not in shop.log.events.values and poster not in shop.model.uic.graph.neighbours.indices


def test_in_a_live_home_an_item_is_listed_from_its_release(shop, monkeypatch):
    assert "chess-yesterday" not in shop.recommender.recommend("fan", 1000).item_ids  # by now, the log is historical
    monkeypatch.setattr("time.time", TODAY.timestamp)
    assert shop.log.end < (TODAY.timestamp() - 2 * 86_400)
    for user in ("fan", "stranger"):
        listed = shop.recommender.recommend(user, 1000).item_ids
        assert "chess-yesterday" in listed and "chess-soon" not in listed
    assert "chess-yesterday" in shop.recommender.export(1000).read_next_batch()["item_id"].to_pylist()
    assert "chess-yesterday" not in shop.recommender.recommend("fan", 1000, timestamp=shop.log.end).item_ids
    assert "chess-soon" in shop.recommender.recommend("fan", 1000, timestamp=TODAY.timestamp() + 10 * 86_400).item_ids
