import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys_assets.dataset.reading import read_log, read_log_with
from recsys_assets.dataset.tokens import feature_tokens
from recsys_assets.errors import RecsysError
from recsys_assets.settings.root import Settings
from recsys_assets_tests.dataset.test_attributes import planted
from recsys_assets_tests.shop import warehouse_of
from recsys_assets_tests.support import engagements, log_of


def rows(*events):
    return [dict(zip(("item_id", "time", "event", "request_id"), row, strict=False), user_id="u") for row in events]


def shown(log):
    impressions = log.impressions
    return list(zip(log.items.names(impressions.shown.values), impressions.clicked.tolist(), strict=True))


def test_an_impression_its_click_and_its_install_are_one_positive_row_and_one_engagement():
    events = rows(
        ("a", 1, "impression", "r"), ("b", 1, "impression", "r"), ("a", 5, "click", "r"), ("a", 9, "install", "r")
    )
    log = log_of(events)
    assert shown(log) == [("a", True), ("b", False)]
    assert (log.items.names(log.histories.values), log.histories.times.tolist()) == (["a"], [5])


def test_the_label_picks_the_event_type_even_if_it_has_no_request_id():
    events = rows(("a", 1, "click", "r"), ("b", 1, "impression", "r"), ("b", 2, "click", "r"), ("b", 60, "install"))
    assert shown(log_of(events, label="install")) == [("a", False), ("b", True)]
    with pytest.raises(RecsysError, match='"any", "click", "install"'):
        log_of(events, label="purchase")


def test_a_click_that_came_by_another_way_makes_no_impression_positive():
    events = rows(("a", 1, "click", "r"), ("b", 1, "impression", "r"), ("b", 60, "click"))
    assert shown(log_of(events)) == [("a", True), ("b", False)]


def test_without_request_ids_a_click_follows_its_impression_or_stands_in_for_it():
    follows = rows(("a", 1, "impression"), ("a", 50, "impression"), ("b", 50, "impression"), ("a", 55, "click"))
    assert shown(log_of(follows)) == [("a", False), ("a", True), ("b", False)]
    stands_in = rows(("a", 1, "impression"), ("b", 2, "click"), ("c", 3, "click"))
    assert shown(log_of(stands_in)) == [("a", False), ("b", True), ("c", True)]


def test_ties_do_not_depend_on_the_order_of_rows():
    events = engagements({"u": [(item, item // 10) for item in range(30)]})
    assert log_of(events).histories.values.tolist() == log_of(events[::-1]).histories.values.tolist()


def test_a_log_without_times_gets_random_ones():
    log = log_of([{"user_id": "u", "item_id": str(item)} for item in range(20)])
    assert not log.timed
    assert len(set(log.histories.times)) == 20


def test_amounts_of_like_size_share_a_token_and_codes_do_not():
    values = ["1000", "1010.5", "4000", "7", "7.0", "8"]
    tokens = feature_tokens(
        pa.chunked_array([pa.array([[("x", v)] for v in values], pa.map_(pa.string(), pa.string()))])
    )
    assert (np.diff(tokens[:, 0]) == 0).tolist() == [True, False, False, True, False]


def test_a_column_that_the_log_caused_reaches_no_model_and_static_ones_do():
    events, items, users = planted()
    with_sales = items.assign(total_sales=items.item_id.map(events.item_id.value_counts()).fillna(0))
    with_orders = users.assign(orders=users.user_id.map(events.user_id.value_counts()).fillna(0))

    def tokens(items, users):
        with warehouse_of(Settings(), events=events, items=items, users=users) as db:
            logs = read_log(db), read_log(db, before=int(events.timestamp.quantile(0.8).timestamp()))
        return [(log.catalogue.tokens.tolist(), log.user_tokens.tolist()) for log in logs]

    plain = tokens(items, users)
    assert tokens(with_sales, with_orders) == plain
    for fewer, full in zip(tokens(items.drop(columns="brand"), users.drop(columns="country")), plain, strict=True):
        assert fewer[0] != full[0] and fewer[1] != full[1]


@pytest.mark.parametrize(("min_rating", "liked"), [(None, [3, 4, 5]), (2, [2, 3, 4, 5]), (4.5, [5])])
def test_the_least_rating_moves_the_line_either_way(min_rating, liked):
    events = pd.DataFrame({"user_id": "u", "item_id": list("12345"), "rating": range(1, 6)})
    settings = Settings(input={"min_rating": min_rating})
    with warehouse_of(settings, events=events) as db:
        log = read_log_with(db, settings)
    assert sorted(map(int, log.items.names(log.histories.values))) == liked
    assert len(log.feedback.values) == 5
