import json

import pytest

from recsys_assets.errors import RecsysError


def test_an_unknown_type_is_never_a_like(warehouse):
    with pytest.raises(RecsysError, match=r'(?s)line 5.*"peek".*input\.event_types'):
        warehouse.send("user,item,event\n1,a,Install\n1,b,SHOWN\n1,a,uninstall\n1,c,peek\n")
    warehouse.load(toml='event_types = {Uninstall = "ignore", peek = "impression"}')
    assert warehouse.rows("item_id, event, engaged") == [
        ("a", "install", True),
        ("a", "uninstall", False),
        ("b", "impression", False),
        ("c", "impression", False),
    ]


def test_negative_events_need_no_settings(warehouse):
    log = "user,item,event,qty\n1,a,buy,1\n1,b,Refund,1\n1,c,buy,-1\n1,d,remove_from_cart,-1\n1,e,meh,1\n"
    warehouse.send(log, 'event_types.meh = "negative"')
    assert warehouse.rows("item_id, engaged, negative") == [
        ("a", True, False),
        ("b", False, True),
        ("c", False, True),
        ("d", False, False),
        ("e", False, True),
    ]


def test_identical_rows_of_whole_days_are_repeats_and_count_once_when_sent_again(warehouse):
    header, row = "user,item,date\n", "1,a,2024-03-01\n"
    zone = 'timezone = "Europe/Copenhagen"'
    assert warehouse.send(header + row * 2, zone).rows == 2
    assert warehouse.send((header + row * 2).replace(",", ";"), zone).rows == 2
    assert warehouse.send(header + row * 3 + "1,a,2024-03-02\n", zone).rows == 4


def test_rows_of_different_baskets_are_not_duplicates(warehouse):
    header, row = "user,item,time,order_id\n", "1,a,2024-03-01 10:00"
    assert warehouse.send(f"{header}{row},A\n{row},B\n{row},B\n").rows == 2
    assert warehouse.send(f"{header}{row},B\n{row},C\n").rows == 3
    assert warehouse.send(f"user,item,time\n{row}\n").rows == 3
    assert warehouse.values("basket_id") == ["A", "B", "C"]


def test_ignored_impressions_are_not_impressions(warehouse):
    warehouse.send("user,item,event\n1,a,click\n1,b,impression\n", 'event_types.impression = "ignore"')
    assert warehouse.rows("event, engaged") == [("click", True), ("ignored", False)]


def test_types_under_an_odd_name_are_noticed(warehouse):
    with pytest.raises(RecsysError, match=r'input\.events\.event = "verb"'):
        warehouse.send("user,item,verb\n1,a,install\n1,a,uninstall\n")
    assert warehouse.load(toml='events.event = ""').kept == 1


def test_an_outcome_under_an_odd_name_is_noticed(warehouse):
    with pytest.raises(RecsysError, match=r'input\.events\.clicked = "is_installed"'):
        warehouse.send("user,item,is_installed\n1,a,1\n1,b,0\n")
    warehouse.load(toml='events.clicked = "is_installed"')
    assert warehouse.rows("item_id, engaged") == [("a", True), ("b", False)]


def test_a_click_with_no_quantity_is_still_an_engagement(warehouse):
    warehouse.send("user,item,event,quantity\n1,a,click,0\n1,b,purchase,-1\n")
    assert warehouse.rows("item_id, engaged") == [("a", True), ("b", False)]


def test_views_beside_clicks_need_a_meaning(warehouse):
    assert warehouse.send("user,item,event\n1,a,view\n1,a,purchase\n").kept == 2
    with pytest.raises(RecsysError, match=r"input\.event_types\.view"):
        warehouse.send("user,item,event\n1,a,click\n")
    warehouse.load(toml='event_types.view = "impression"')
    assert warehouse.values("event") == ["click", "impression", "purchase"]


def test_low_ratings_and_returns_are_not_engagements(warehouse):
    warehouse.send("user,item,rating,quantity\n1,a,3.5,1\n1,b,4,2\n1,c,5,-1\n1,d,,\n", "min_rating = 4")
    assert warehouse.rows("item_id, engaged") == [("a", False), ("b", True), ("c", False), ("d", True)]
    assert warehouse.rows("distinct event, engaged = negative") == [(None, False)]


@pytest.mark.parametrize(
    "log",
    [
        "impression_id,user,item,clicked\n9,u,N-1,0\n9,u,N2,TRUE\n",
        "request_id,user,item,event,click\n9,u,N-1,impression,0\n9,u,N2,impression,1\n",
        "impression_id\tuser\thistory\timpressions\n9\tu\tN5 N6\tN-1-0 N2-1\n",
    ],
)
def test_click_columns_and_lists_give_impressions_and_clicks(warehouse, log):
    assert warehouse.send(log).read == 2
    assert warehouse.rows("request_id, item_id, event, engaged") == [
        ("9", "N-1", "impression", False),
        ("9", "N2", "click", True),
    ]


def test_a_list_without_click_marks_is_refused(warehouse):
    with pytest.raises(RecsysError, match="click is not 0 or 1"):
        warehouse.send("user,impressions\nu,N1 N2\n")


def test_a_log_with_no_engagement_is_refused(warehouse):
    with pytest.raises(RecsysError, match="engagement"):
        warehouse.send("user,item,event\n1,a,impression\n")


def test_extra_columns_are_features_only_when_named(warehouse):
    warehouse.send("user,item,device,dwell\n1,a,phone,30\n1,b,,4\n")
    assert warehouse.values("features") == [{}, {}]
    warehouse.load(toml='events.features = ["device"]')
    assert warehouse.rows("item_id, features") == [("a", {"device": "phone"}), ("b", {})]
    with pytest.raises(RecsysError, match='Did you mean "device"'):
        warehouse.load(toml='events.features = ["devise"]')


def test_expressions_and_filters(warehouse):
    toml = """events.item_id = {sql = '''"Shop Name" || ':' || code'''}
        events.where = 'buyer is not null and price::double > 0'
        events.user_id = "buyer" """
    loaded = warehouse.send("buyer,Shop Name,code,price\n1,s,a,2\n\n,s,b,2\n2,s,c,0\n", toml)
    assert warehouse.rows("user_id, item_id") == [("1", "s:a")]
    assert (loaded.read, loaded.rejected) == (3, 2)


@pytest.mark.parametrize("where", ["nope > 1", "item::int > 1", "true; drop table events", "item"])
def test_a_broken_filter_is_named(warehouse, where):
    with pytest.raises(RecsysError, match=r"input\.events\.where"):
        warehouse.send("user,item\n1,a\n", f"events.where = '{where}'")


def test_item_text_in_the_log_fills_the_catalogue_s_gaps(warehouse):
    warehouse.send("user,item,title\n1,a,Mug\n2,a,Mug\n3,a,damaged\n1,b,Lamp\n")
    warehouse.send("item_id,title\nb,Desk lamp\n", kind="items")
    assert warehouse.rows("item_id, title", "items") == [("a", "Mug"), ("b", "Desk lamp")]
    warehouse.send("user,item,title\n1,c,Rug\n")
    assert warehouse.load("items").rows == 3


def test_an_item_s_id_may_be_its_title_too(warehouse):
    warehouse.send("user_id,item_id\n1,Chess\n", "events.title = 2")
    assert warehouse.rows("item_id, title", "logged_items") == [("Chess", "Chess")]


def test_a_review_s_title_is_not_the_product_s(warehouse):
    review = {"user_id": "u", "asin": "red", "parent_asin": "mug", "title": "Great!", "text": "Loved it."}
    warehouse.send(json.dumps(review), name="reviews.jsonl")
    assert warehouse.values("item_id") == ["mug"]
    assert warehouse.load("items").rows == 0
