"""Catalogues in the layouts of shops and feeds, read with no settings. All the rows are made up."""

import json

import pyarrow as pa
import pytest

from recsys_assets.errors import RecsysError


def on_offer(warehouse):
    return warehouse.values("item_id", "items where available")


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [
        ("availability", "preorder", "out of stock"),
        ("availability", "Ships in 3 days", "https://schema.org/OutOfStock"),
        ("status", "active", "draft"),
        ("stock", "12", "0"),
        ("Published", "1", "-1"),
        ("IsHidden", "false", "true"),
        ("is_deleted", "", "1"),
        ("deleted_at", "NULL", "2024-03-01"),
        ("Visibility in catalog", "visible", "hidden"),
        ("Product Visible?", "Y", "N"),
        ("has_availability", "t", "f"),
        ("active_flag", "1", "0"),
        ("product_online", "1", "2"),
        ("Current Stock Level", "3.0", "0.0"),
    ],
)
def test_availability_under_other_names(warehouse, column, yes, no):
    warehouse.send(f"id,{column}\na,{yes}\nb,{no}\n", kind="items")
    assert warehouse.rows("available, published, features", "items") == [(False, None, {}), (True, None, {})]
    assert on_offer(warehouse) == ["a"]


def test_a_status_or_a_date_that_is_about_something_else(warehouse):
    warehouse.send("id,status,published\na,Finished Airing,1999\nb,Rumored,2001\n", kind="items")
    assert warehouse.rows("available, year(published), features['status'][1]", "items") == [
        (True, 1999, "F"),
        (True, 2001, "R"),
    ]


@pytest.mark.parametrize(
    "catalogue",
    [
        "id,Product Availability,Track Inventory,Stock Level\na,,none,0\nb,Ships in 2 days,by product,0\n",
        "id,store,in_stock\na,1,0\na,2,1\nb,1,0\nb,2,0\n",
    ],
)
def test_an_item_is_sold_out_only_if_its_stock_is_tracked_and_gone_everywhere(warehouse, catalogue):
    warehouse.send(catalogue, kind="items")
    assert on_offer(warehouse) == ["a"]


def test_a_stock_update_does_not_publish_a_draft(warehouse):
    warehouse.send("id,status,stock\na,draft,0\nb,active,0\n", kind="items")
    warehouse.send("id,stock\na,5\nb,5\n", kind="items")
    assert on_offer(warehouse) == ["b"]
    warehouse.send("id,available\na,true\n", kind="items")
    assert on_offer(warehouse) == ["a", "b"]


def test_a_complete_catalogue_delists_what_it_leaves_out(warehouse):
    complete = "items.complete = true"
    warehouse.send("user,item\nu,a\nu,gone\n")
    for name, ids in (("part-1.csv", "a\nb"), ("part-2.csv", "c")):
        warehouse.send(f"id\n{ids}\n", complete, "items", name)
    assert on_offer(warehouse) == ["a", "b", "c"]
    warehouse.send("id\nb\nd\n", complete, "items", "tuesday.csv")
    assert warehouse.values("item_id", "items where not available") == ["a", "c", "gone"]
    warehouse.send("id\na\nb\n", complete, "items", "wednesday.csv")
    assert on_offer(warehouse) == ["a", "b"]


SHOPIFY = """Handle,Title,Body (HTML),Vendor,Product Category,Tags,Published,Variant SKU,Variant Inventory Tracker,\
Variant Inventory Qty,Variant Inventory Policy,Variant Price,Status
tee,Tee,<p>Soft</p><p>&amp; light</p>,Acme,,"cotton, summer",TRUE,T-S,shopify,0,deny,12.00,active
tee,,,,,,,T-M,shopify,4,deny,12.00,
tee,,,,,,,,,,,,
cap,Cap,,Acme,,hats,TRUE,C-S,shopify,5,deny,9.00,draft
cap,,,,,,,C-M,shopify,5,deny,9.00,
pdf,Guide,,Acme,,books,TRUE,,,0,deny,1.00,active
"""


def test_shopify_products(warehouse):
    warehouse.send(SHOPIFY, kind="items")
    assert warehouse.rows("item_id, description, categories", "items where available") == [
        ("pdf", None, ["books"]),
        ("tee", "Soft & light", ["cotton", "summer"]),
    ]


def test_the_catalogue_s_id_is_the_one_that_the_log_uses(warehouse):
    warehouse.send("user,item\nu,T-S\nu,C-M\n")
    warehouse.send(SHOPIFY, kind="items")
    assert warehouse.rows("item_id, title, available, features['Vendor']", "items") == [
        ("C-M", "Cap", False, "Acme"),
        ("C-S", "Cap", False, "Acme"),
        ("T-M", "Tee", True, "Acme"),
        ("T-S", "Tee", False, "Acme"),
        ("pdf", "Guide", True, "Acme"),
    ]


def test_a_file_of_new_items_keeps_the_catalogue_s_id(warehouse):
    warehouse.send("user,item\nu,a\n")
    for row in ("a,Chess,", "b,Chess 2,a"):
        warehouse.send(f"id,title,parent_product_id\n{row}\n", kind="items")
    assert warehouse.rows("item_id, title", "items") == [("a", "Chess"), ("b", "Chess 2")]


def test_a_log_that_goes_by_other_ids_than_the_catalogue_is_told_its_column(warehouse):
    warehouse.send("user,product_id,sku\nu,1,MUG\n")
    with pytest.raises(RecsysError, match=r'input\.events\.item_id = "sku"'):
        warehouse.send("id,title\nMUG,Mug\n", kind="items")
    warehouse.load(toml='events.item_id = "sku"')
    assert warehouse.load("items").rows == 1


def test_woocommerce(warehouse):
    header = "ID,Type,SKU,Name,Published,Short description,Description,In stock?,Stock,Regular price,Categories\n"
    rows = '1,simple,M,Mug,1,Blue,,backorder,0,9,"Home > Cups\\, mugs, Sale"\n2,simple,C,Cap,1,Red,,0,,5,Hats\n'
    warehouse.send(header + rows, kind="items")
    assert warehouse.rows("item_id, title, description, categories, available", "items") == [
        ("1", "Mug", "Blue", ["Home", "Cups, mugs", "Sale"], True),
        ("2", "Cap", "Red", ["Hats"], False),
    ]


def test_personalize_and_gorse(warehouse):
    warehouse.send("ITEM_ID,CATEGORY_L1,CATEGORY_L2,CREATION_TIMESTAMP\na,Home,Cups|Gifts,1711377000\n", kind="items")
    item = {"ItemId": "b", "IsHidden": True, "Categories": [], "Labels": ["go"], "Comment": "A game"}
    warehouse.send(json.dumps(item), kind="items", name="items.jsonl")
    assert warehouse.rows("item_id, categories, description, year(published), available", "items") == [
        ("a", ["Home", "Cups", "Gifts"], None, 2024, True),
        ("b", ["go"], "A game", None, False),
    ]


@pytest.mark.parametrize(
    ("column", "written", "expected"),
    [
        ("category", ["Arts, Crafts & Sewing", "Toys"], ["Arts, Crafts & Sewing"]),
        ("categories", ["Arts, Crafts & Sewing", "Toys"], ["Arts, Crafts & Sewing"]),
        ("product_type", ["Food, Drink > Tea", "Food, Drink > Food"], ["Food, Drink", "Tea"]),
        ("category", ["Home &amp; Garden"], ["Home & Garden"]),
        ("genre", ["Drama, Action & Adventure", "Drama"], ["Drama", "Action & Adventure"]),
        ("genre", ["Crime,Drama"], ["Crime", "Drama"]),
    ],
)
def test_a_comma_splits_categories_only_in_a_list(warehouse, column, written, expected):
    warehouse.add(pa.table({"id": range(len(written)), column: written}), kind="items")
    assert warehouse.rows("categories", "items where item_id = '0'") == [(expected,)]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["9.00 USD", "$1,299", "Rs. 1,299.50", ".5", "on request"], ["9", "1299", "1299.5", "0.5", "on request"]),
        (["12,50 €", "1.299 €", "1 299,00 kr"], ["12.5", "1299", "1299"]),
    ],
)
def test_prices_are_numbers(warehouse, written, expected):
    warehouse.add(pa.table({"id": range(len(written)), "salePrice": written}), kind="items")
    assert [price for _, price in warehouse.rows("item_id, features['salePrice']", "items")] == expected


def test_only_html_is_taken_out_of_a_description(warehouse):
    html = '<style>p {}</style><DIV class="x">Caf&eacute; <b>no</b>ir,<br/>for <your name>, 1 < 2</DIV>'
    warehouse.add(pa.table({"id": ["a"], "description": [html]}), kind="items")
    assert warehouse.values("description", "items") == ["Café noir, for <your name>, 1 < 2"]


def test_escaped_html_is_stripped_too(warehouse):
    warehouse.send("id,description\na,&lt;p&gt;Soft&lt;/p&gt;\nb,The &lt;p&gt; tag\n", kind="items")
    assert warehouse.values("description", "items") == ["Soft", "The <p> tag"]


def test_a_long_table_of_properties_is_refused_by_name(warehouse):
    with pytest.raises(RecsysError, match=r"long table.*pivot"):
        warehouse.send("item_id,attribute,value\na,colour,red\na,available,0\n", kind="items")
