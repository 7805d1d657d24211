"""Logs in the layouts of shops and analytics tools, read with no settings. All the rows are made up."""

import csv
import io
import json

import pyarrow as pa
import pytest

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.event_types import meaning_of
from recsys_assets.ingest.forgotten import scrub_files
from recsys_assets.tombstones import Tombstones

T = 1_711_377_000  # 2024-03-25 14:30:00
MOMENT = "2024-03-25 14:30:00"


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def with_json_cells(records):
    writer = csv.DictWriter(text := io.StringIO(), list(dict.fromkeys(key for record in records for key in record)))
    writer.writeheader()
    for record in records:
        writer.writerow({key: json.dumps(v) if isinstance(v, dict | list) else v for key, v in record.items()})
    return text.getvalue()


def ga4(second, name, visitor, user=None, items=(), order="(not set)"):
    return {
        "event_date": "20240325",
        "event_timestamp": (T + second) * 10**6,
        "event_name": name,
        "event_params": [
            {"key": "page_title", "value": {"string_value": "Shop", "int_value": None}},
            {"key": "ga_session_id", "value": {"string_value": None, "int_value": 77}},
        ],
        "user_id": user,
        "user_pseudo_id": visitor,
        "device": {"category": "mobile"},
        "stream_id": "5",
        "ecommerce": {"transaction_id": order},
        "items": [
            {"item_id": item, "item_name": item.upper(), "item_category": "Home", "item_category2": item, "quantity": 2}
            for item in items
        ],
    }


@pytest.mark.parametrize("form", [lines, with_json_cells, pa.Table.from_pylist])
def test_ga4(warehouse, form):
    log = form(
        [
            ga4(0, "session_start", "1.1"),
            ga4(1, "view_item_list", "1.1", items=["mug", "cap"]),
            ga4(2, "purchase", "1.1", "ann", ["mug", "cap"], "T1"),
            ga4(3, "view_item", "2.2", items=["cap"]),
        ]
    )
    loaded = warehouse.send(log) if isinstance(log, str) else warehouse.add(log)
    assert warehouse.rows("user_id, event, item_id, basket_id, weight, second(timestamp)") == [
        ("2.2", "view_item", "cap", "77", 2, 3),
        ("ann", "impression", "cap", "77", 2, 1),
        ("ann", "impression", "mug", "77", 2, 1),
        ("ann", "purchase", "cap", "T1", 2, 2),
        ("ann", "purchase", "mug", "T1", 2, 2),
    ]
    assert (loaded.read, warehouse.values("reason", "rejected_rows")) == (6, ["is not about an item"])
    warehouse.load("items")
    assert warehouse.rows("title, categories", "items") == [("CAP", ["Home", "cap"]), ("MUG", ["Home", "mug"])]


@pytest.mark.parametrize("form", [lines, with_json_cells, pa.Table.from_pylist])
def test_forgetting_keeps_the_rest_of_a_nested_file(warehouse, form):
    visits = [ga4(0, "view_item", "1.1", items=["mug"]), ga4(1, "purchase", "1.1", "ann", ["mug"], "T1")]
    log = form([*visits, ga4(2, "purchase", "2.2", items=["cap", "rug"], order="T2")])
    warehouse.send(log) if isinstance(log, str) else warehouse.add(log)
    others = warehouse.rows("* exclude (batch)", "events where user_id <> 'ann'")
    Tombstones(warehouse.raw).add("ann")
    scrub_files(warehouse.db, warehouse.raw, "events", warehouse.settings())
    assert warehouse.load(toml="min_rating = 1").read == len(others) == 2
    assert warehouse.rows("* exclude (batch)") == others


def test_segment(warehouse):
    def call(event, user, **properties):
        common = {"anonymousId": "x", "timestamp": MOMENT, "sentAt": "2024-03-26 09:00:00", "messageId": event}
        context = {"app": {"name": "Shop"}, "page": {"title": "Home"}}
        return common | {"type": "track", "event": event, "userId": user, "properties": properties, "context": context}

    products = [{"product_id": "a", "sku": "A-1", "name": "Mug"}, {"product_id": "b", "quantity": 3, "name": "Cap"}]
    calls = [
        call("Product Viewed", None, product_id="c", name="Rug"),
        call("Newsletter Opened", None),
        {"type": "identify", "userId": "ann", "anonymousId": "x", "timestamp": MOMENT},
        call("Order Completed", "ann", order_id="9", products=products),
        call("Order Refunded", "ann", order_id="9", products=products[:1]),
    ]
    warehouse.send(lines(calls), name="log.jsonl")
    assert warehouse.rows("user_id, item_id, engaged, negative, basket_id, weight, timestamp::text") == [
        ("ann", "a", False, True, "9", None, MOMENT),
        ("ann", "a", True, False, "9", None, MOMENT),
        ("ann", "b", True, False, "9", 3, MOMENT),
        ("ann", "c", True, False, None, None, MOMENT),
    ]
    warehouse.load("items")
    assert warehouse.values("title", "items") == ["Cap", "Mug", "Rug"]


def test_snowplow(warehouse):
    entity = "com_snowplowanalytics_snowplow_ecommerce_"
    common = {"app_id": "shop", "collector_tstamp": "2024-03-26 09:00:00", "derived_tstamp": MOMENT, "user_id": None}
    common |= {"domain_userid": "d1", "event": "unstruct", "event_name": "snowplow_ecommerce_action"}
    events = [
        common | {f"unstruct_event_{entity}snowplow_ecommerce_action_1": {"type": action}}
        for action in ("product_view", "list_view", "remove_from_cart")
    ]
    events = [event | {f"contexts_{entity}product_1": [{"id": f"p{n}"}]} for n, event in enumerate(events)]
    warehouse.send(with_json_cells([*events, common | {"event": "page_ping"}]))
    warehouse.send(
        "app_id,derived_tstamp,event,domain_userid,ti_orderid,ti_sku,ti_quantity\n"
        f"shop,{MOMENT},page_view,d1,,,\nshop,{MOMENT},transaction,d1,,,\nshop,{MOMENT},transaction_item,d1,7,p3,1\n"
    )
    assert warehouse.rows("item_id, user_id, event, engaged, timestamp::text") == [
        ("p0", "d1", "product_view", True, MOMENT),
        ("p1", "d1", "impression", False, MOMENT),
        ("p2", "d1", "remove_from_cart", False, MOMENT),
        ("p3", "d1", "transaction_item", True, MOMENT),
    ]


def test_order_lines_share_their_order_s_buyer_and_fate(warehouse):
    header = "Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem sku,Cancelled at\n"
    log = f"{header}#1,ann@example.com,paid,{MOMENT},1,a,\n#1,,,,2,b,\n"
    log += f"#2,bo@example.com,refunded,{MOMENT},1,a,\n#2,,,,1,c,\n"
    warehouse.send(log)
    assert warehouse.rows("basket_id, user_id[1], item_id, engaged, negative") == [
        ("#1", "a", "a", True, False),
        ("#1", "a", "b", True, False),
        ("#2", "b", "a", False, True),
        ("#2", "b", "c", False, True),
    ]
    warehouse.send(log.replace("1,a,\n#1", "1,a,2024-03-27 10:00:00\n#1") + f"#3,cy@example.com,paid,{MOMENT},1,a,")
    assert warehouse.values("negative") == [False] + [True] * 4


def test_orders_from_a_shop_s_api(warehouse):
    def order(number, customer, email, status):
        bought = [{"id": number * 10, "product_id": number, "name": "Mug", "quantity": 1, "weight": 300}]
        details = {"customer_id": customer, "billing": {"email": email}, "status": status, "line_items": bought}
        return {"id": number, "date_created": MOMENT, "date_modified": "2024-04-01 10:00:00"} | details

    orders = [(1, 5, "a@example.com", "completed"), (2, 0, "b@example.com", "completed")]
    warehouse.send(json.dumps([order(*one) for one in [*orders, (3, 0, "c@example.com", "cancelled")]]))
    assert warehouse.rows("item_id, user_id, basket_id, weight, negative, timestamp::text") == [
        ("1", "5", "1", 1, False, MOMENT),
        ("2", "b@example.com", "2", 1, False, MOMENT),
        ("3", "c@example.com", "3", 1, True, MOMENT),
    ]


def test_order_lines_may_lack_a_sku_or_an_address(warehouse):
    warehouse.send("Name,Email,Lineitem sku\n#1,ann@example.com,a\n#1,,\n#2,,b\n")
    assert warehouse.rows("item_id, user_id") == [("a", "ann@example.com"), ("b", None)]
    assert "only towards popularity" in warehouse.values("readings", "batches")[0]


def test_an_item_id_that_numbers_order_lines_is_not_the_item(warehouse):
    header = "item_id,order_id,customer_id,product_id,weight,qty_ordered\n"
    warehouse.send(header + "1,1,u,70,0,1\n2,1,u,71,0,1\n3,2,v,70,0,1\n")
    warehouse.send(header + "4,3,w,71,0,1\n")
    assert warehouse.values("item_id", "events where engaged") == ["70", "70", "71", "71"]


@pytest.mark.parametrize(("user", "copies"), [("domain_userid", 1), ("user_id", 50)])
def test_a_shop_s_own_apps_are_not_its_items(warehouse, user, copies):
    warehouse.send(f"app_id,{user},sku\n" + "web,u,a\nios,v,b\n" * copies)
    assert warehouse.values("item_id") == ["a", "b"]


def test_personalize(warehouse):
    header = "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE,IMPRESSION\n"
    warehouse.send(f"{header}u,a,{T},click,,a|b\nu,b,{T + 1},rating,2,\nu,c,{T + 2},watch,0.5,\n")
    assert warehouse.rows("item_id, event, engaged, rating, request_id is not null") == [
        ("a", "click", True, None, True),
        ("a", "impression", False, None, True),
        ("b", "impression", False, None, True),
        ("b", "rating", True, 2, False),
        ("c", "watch", True, None, False),
    ]
    assert len(warehouse.values("distinct request_id")) == 2


def test_gorse(warehouse):
    warehouse.send(f"feedback_type,user_id,item_id,time_stamp,comment\nstar,u,a,{MOMENT},\nread,u,b,{MOMENT},\n")
    assert warehouse.rows("event, timestamp::text") == [("read", MOMENT), ("star", MOMENT)]


SESSIONS = [
    {"session": 1, "events": [{"aid": 10, "ts": T, "type": "clicks"}, {"aid": 11, "ts": T + 1, "type": "carts"}]}
]
UNNESTS = "\n".join(
    f"events.{role} = {{sql = \"unnest(events::json[]) ->> '{key}'\"}}"
    for role, key in (("item_id", "aid"), ("timestamp", "ts"), ("event", "type"))
)
IN_STEP = [{"user": 1, "item_ids": [10, 11], "timestamps": [T, T + 1], "actions": ["clicks", "carts"]}]
TWO_DEEP = [
    {"user": 1, "hits": [{"time": T + n, "action": name, "products": [{"id": 10 + n}]}]}
    for n, name in enumerate(["clicks", "carts"])
]


@pytest.mark.parametrize(
    ("records", "toml"),
    [(SESSIONS, ""), (SESSIONS, 'events.item_id = "events.aid"'), (SESSIONS, UNNESTS), (IN_STEP, ""), (TWO_DEEP, "")],
)
def test_a_list_is_unnested_once(warehouse, records, toml):
    warehouse.send(lines(records), toml, name="log.jsonl")
    assert warehouse.rows("item_id, event, second(timestamp)") == [("10", "clicks", 0), ("11", "carts", 1)]


@pytest.mark.parametrize("written", ["a|b", "a, b", "['a', 'b']", "a b"])
def test_a_list_of_ids_may_be_text(warehouse, written):
    warehouse.send(f"user\tproduct_ids\nu\t{written}\nv\tc\n")
    assert warehouse.rows("user_id, item_id") == [("u", "a"), ("u", "b"), ("v", "c")]


def test_the_clicked_item_wins_over_the_page_that_it_was_shown_on(warehouse):
    row = {"user_id": 1, "article_id": 7, "article_ids_inview": [8, 9], "article_ids_clicked": [8]}
    warehouse.add(pa.Table.from_pylist([row]))
    assert warehouse.rows("item_id, engaged") == [("8", False), ("8", True), ("9", False)]


def test_other_lists_of_items_are_not_unnested_or_guessed_between(warehouse):
    warehouse.send(lines([{"user": 1, "product_id": "a", "related": [{"product_id": "b"}]}]), name="log.jsonl")
    assert warehouse.values("item_id") == ["a"]
    with pytest.raises(RecsysError, match='"seen", "bought"'):
        warehouse.send(lines([{"user": 1, "seen": [{"sku": "a"}], "bought": [{"sku": "b"}]}]), name="log.jsonl")


@pytest.mark.parametrize(
    "header",
    [
        "userID,artistID,app_id",
        "household_key,tap_product_id,store_id",
        "Customer Email,wineId,event_id",
        "SessionId,sku,app_id",
        "anonymous_id,product_id,app_id",
        "id_customer,id_product,id_shop",
        "customer_unique_id,product_id,customer_id",
    ],
)
def test_who_and_what_under_other_names(warehouse, header):
    warehouse.send(f"{header}\nu,a,shop\nu,b,shop\nv,c,shop\n")
    assert warehouse.rows("user_id, item_id") == [("u", "a"), ("u", "b"), ("v", "c")]


def test_a_column_with_one_value_is_the_item_only_if_that_item_is_known(warehouse):
    constant = "user_id,app_id\n1,chess\n2,chess\n3,chess\n"
    with pytest.raises(RecsysError, match=r'no item_id column.*"app_id" has one value'):
        warehouse.send(constant)
    next((warehouse.raw / "events").glob("*.csv")).unlink()
    warehouse.send("user_id,app_id\n4,chess\n4,go\n")
    assert warehouse.send(constant).kept == 3


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("date,time_ms,play_time_ms", f"20240325,{T}000,1385"),
        ("year,month,day,hour,minute", "2024,3,25,14,30"),
        ("Order Year,Order Month,Order Day,Time", "2024,March,25,14:30"),
        ("order_date,order_time,shipped_at", "2024-03-25,14:30:00,2024-03-27 09:00:00"),
        ("order_purchase_timestamp,order_approved_at", f"{MOMENT},2024-03-27 09:00:00"),
        ("time,clicked_at", f"1,{MOMENT}"),
        ("placed_at,updated_at,user_first_seen", f"{MOMENT},2024-03-27 09:00:00,2020-01-01 09:00:00"),
    ],
)
def test_the_finest_time_of_the_event_is_found(warehouse, header, values):
    warehouse.send(f"user,item,{header}\nu,a,{values}\n")
    assert warehouse.values("timestamp::text") == [MOMENT]


def test_impossible_times_are_bad_rows_unless_they_are_the_whole_file(warehouse):
    def log(*times):
        return "user,item,time\n" + "".join(f"u,i{n},{time}\n" for n, time in enumerate(times))

    warehouse.send(log(MOMENT, "2099-01-01", "1996-05-01", "1970-01-01 00:03:00"))
    assert warehouse.rows("line, reason", "rejected_rows") == [
        (3, "time in the future"),
        (5, "time from a clock that was not set"),
    ]
    with pytest.raises(RecsysError, match="clock"):
        warehouse.send(log("1970-01-20 19:22:57"))


@pytest.mark.parametrize("time", ["0", "-1", "0001-01-01 00:00:00", "9999-12-31"])
def test_a_placeholder_time_does_not_stop_a_small_file(warehouse, time):
    assert warehouse.send(f"user,item,time\nu,a,{T}\nu,b,{T}\nu,c,{time}\n").rejected == 1


@pytest.mark.parametrize("column", ["time", "DAY"])
def test_small_numbers_still_give_an_order(warehouse, column):
    warehouse.send(f"user,item,{column}\nu,a,40\nu,b,2\n")
    assert warehouse.values("arg_min(item_id, timestamp)") == ["b"]


@pytest.mark.parametrize("nobody", ["guest", "NA", "null", "-1", ""])
def test_an_id_that_many_share_is_anonymous(warehouse, nobody):
    header, anonymous = "user,item,time\n", f"{nobody},a,{MOMENT}\n"
    for log in (
        f"{header}ann,a,{MOMENT}\n{anonymous * 4}",
        f"{header}{anonymous * 4}ann,a,{T}",
        f"{header}{nobody},b,{T}\nbo,b,{T}",
    ):
        warehouse.send(log)
    assert warehouse.rows("user_id, count(*)", "events group by all") == [("ann", 1), ("bo", 1), (None, 5)]


def test_anonymous_rows_go_by_session_until_their_user_signs_in(warehouse):
    header, rows = "user_id,session_id,item_id\n", "NA,1,a\nNA,2,b\nNA,3,c\n1,4,d\n"
    warehouse.send(header + rows)
    assert warehouse.values("user_id") == ["1", "session:1", "session:2", "session:3"]
    warehouse.send(header + rows + "ann,2,e\n")
    assert warehouse.values("user_id") == ["1", "ann", "ann", "session:1", "session:3"]
    assert warehouse.send(header + "NA,2,b\n").kept == 0
    Tombstones(warehouse.raw).add("ann")
    warehouse.send(header + "ann,5,f\n")
    assert warehouse.values("person", "user_links") == ["1"]


def test_a_busy_user_0_is_a_person(warehouse):
    warehouse.send("user,item\n0,a\n0,b\n0,c\n0,d\n1,a\nNA,a\n")
    assert warehouse.values("distinct user_id") == ["0", "1", "NA"]


@pytest.mark.parametrize("column", ["type", "event_code", "act_type", "status_code"])
def test_coded_types_are_asked_about(warehouse, column):
    with pytest.raises(RecsysError, match=r'\{"0" = "\.\.\.", "1" = "\.\.\."\}'):
        warehouse.send(f"user,item,{column}\nu,a,0\nu,a,1\n")
    assert warehouse.load(toml='event_types = {0 = "impression", 1 = "engaged"}').kept == 2


def test_zeros_that_far_outnumber_low_ratings_are_no_rating(warehouse):
    warehouse.send("user,item,rating\n" + "".join(f"u,i{n},{r}\n" for n, r in enumerate([0] * 12 + [2, 7, 8, 10])))
    warehouse.send("user,item,rating\nv,a,0\n")
    assert warehouse.rows("count(*), count(rating)") == [(17, 4)]


@pytest.mark.parametrize(
    ("log", "ratings"),
    [
        ("rating\nu,a,-1\nu,b,9", [None, 9]),
        ("rating\nu,a,-1\nu,b,1", [-1, 1]),
        ("is_recommended,review_id\nu,a,false,1\nu,b,true,2", [0, 1]),
        ("is_recommended\nu,a,false\nu,b,true", [None, None]),
    ],
)
def test_thumbs_are_ratings_and_minus_one_among_stars_is_none(warehouse, log, ratings):
    warehouse.send(f"user,item,{log}\n")
    assert [rating for _, rating in warehouse.rows("item_id, rating")] == ratings


MEANINGS = {
    "engaged": "Product Viewed|Product Added|Order Completed|begin_checkout|select_item|AddToCart|orders|list_click",
    "negative": "Order Cancelled|app_uninstalled|Dislike|thumbs_down|not_interested|hide_item|returns|REFUND",
    "impression": "view_item_list|Product List Viewed|item_shown|recommendation_viewed",
    "ignore": "remove_from_cart|Product Removed from Wishlist|unlike|remove_dislike|view_cart|purchase_failed",
    None: "peek|not_clicked|no_purchase|return_visit|item|3",
}


@pytest.mark.parametrize("meaning", MEANINGS)
def test_event_names_are_read_by_their_words(meaning):
    names = MEANINGS[meaning].split("|")
    assert {name: meaning_of(name) for name in names} == dict.fromkeys(names, meaning)
