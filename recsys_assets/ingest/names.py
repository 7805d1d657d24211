"""The names that columns commonly have. Each is written as `plain` leaves it."""

import re
from functools import lru_cache
from itertools import pairwise

from recsys_assets.settings.input import Kind

_USERS = "user customer member account reviewer player reader listener profile person"
_ITEMS = "product movie app article book game song track video news content anime business recipe film"
_MORE_ITEMS = "prod goods merchandise listing artist album course hotel job post show episode venue offer doc"


def each(starts: str, endings: str) -> str:
    return " ".join(start + ending for start in starts.split() for ending in endings.split())


def flags(names: str) -> str:
    return f"{names} {each('is was', names)}"


# Who acted, where no signed-in user did: from the id that lasts longest to the one that lasts least.
EMAILS = "email emailaddress emailbilling " + each("user customer billing buyer contact", "email")
VISITORS = """visitorid clientid anonymousid userpseudoid pseudoid anonid domainuserid distinctid fullvisitorid
    cookieid deviceid networkuserid"""
SESSIONS = "sessionid session usersession usersessionid sessionkey domainsessionid gasessionid visitid"
ORDERS = "basket " + each("basket order invoice transaction receipt tiorder", "id no number")

# Each role's names from the surest to the loosest. Two columns that tie are ambiguous.
_USER_ID = [
    "userid",
    each(_USERS, "uniqueid"),  # beside it, `customer_id` is a new one for each order
    each(_USERS, "id") + " uid user",
    "visitorid clientid",
    each(f"{_USERS} visitor client", "key no number") + f" {_USERS} visitor client username",
    each("buyer shopper subscriber household student viewer", "id key no number") + " buyer household custid hshdnum",
    "steamid authorsteamid",
    *f"{EMAILS} {VISITORS} {SESSIONS}".split(),
]
_ITEM_ID = ["itemid", "parentasin", each(_ITEMS, "id") + " iid item"]
_ITEM_CODES = "sku asin isbn stockcode itemno productcode"
_MORE_ITEM_IDS = [
    each("item product lineitem variant ti", "sku") + " skuid itemcode itemnumber productno productnumber",
    each(_MORE_ITEMS, "id") + " aid",
    "variantid upc ean gtin barcode",
]
_TITLE = ["title", each(f"item {_ITEMS}", "title name"), each(f"lineitem ti {_MORE_ITEMS}", "title name")]
_DESCRIPTION = ["description", each(f"item {_ITEMS}", "description")]
_CATEGORIES = [
    "categories",
    "category genres genre",
    each(f"item {_ITEMS}", "category") + " categoryname",
    each("item product", "categories categoryname") + " categoryl1 category1 categorypath categorycode ticategory",
]

ROLES: dict[Kind, dict[str, list[str]]] = {
    "events": {
        "user_id": _USER_ID,
        "item_id": [*_ITEM_ID, _ITEM_CODES, _ITEMS, *_MORE_ITEM_IDS],
        "timestamp": [
            "timestamp",
            "eventtime eventtimestamp ts datetime unixtime unixreviewtime impressiontime derivedtstamp",
            "time createdat occurredat",
            "date eventdate invoicedate orderdate purchasedate",
            "originaltimestamp collectortstamp clienteventtime datecreated orderedat",
            "sentat",
        ],
        "event": [
            "event",
            "eventtype eventname",
            "action actiontype behavior behaviour behaviortype interactiontype",
            each("feedback activity behaviour engagement", "type") + " actionname eventaction",
        ],
        "clicked": ["clicked click isclick isclicked", "label"],
        "impressions": ["impressions", "impression impressionlist itemsshown shownitems articleidsinview"],
        "request_id": ["requestid", "impressionid slateid", "recommendationid"],
        "basket_id": f"basketid {ORDERS} {SESSIONS}".split(),
        "negative": [
            flags("negative dislike disliked hate refunded returned cancelled canceled uninstalled"),
            each("cancelled canceled refunded returned", "at"),
            "status orderstatus financialstatus paymentstatus",
        ],
        "rating": ["rating", each(f"user {_ITEMS}", "rating") + " ratings stars overall", "starrating reviewscore"],
        "weight": [
            "quantity qty",
            each("lineitem item product ti order", "quantity qty")
            + " "
            + each("quantity qty", "purchased ordered refund"),
            "weight",  # beside a quantity, it is the parcel's
            "playcount plays",
        ],
        "title": _TITLE,
        "description": _DESCRIPTION,
        "categories": _CATEGORIES,
    },
    "items": {
        "item_id": [*_ITEM_ID, "id", _ITEM_CODES, _ITEMS, "handle urlhandle", *_MORE_ITEM_IDS, "entityid", "slug"],
        "title": [*_TITLE[:2], "name headline", _TITLE[2], "displayname primarytitle"],
        "description": [
            *_DESCRIPTION,
            "abstract summary overview plot synopsis desc",
            "text body",
            each("body description", "html") + " " + each("detail long full prod product item", "desc description"),
            "shortdescription postcontent about aboutproduct",
            "subtitle comment",
        ],
        "categories": [
            *_CATEGORIES,
            "producttype producttypename maincategory productcategorytree",
            "tags",
            "class",
            "googleproductcategory productgroupname department labels listedin",
        ],
        "published": [
            "published",
            "publishedat publishedtime publishdate publicationdate releasedate released",
            "creationtimestamp datepublished publisheddate launchdate daterelease",
        ],
        "available": ["available", "isavailable instock", "active isactive"],  # and those of availability.py
    },
    "users": {"user_id": [*_USER_ID[:4], "id", *_USER_ID[4:]]},
}
IDS: dict[Kind, tuple[str, ...]] = {"events": ("user_id", "item_id"), "items": ("item_id",), "users": ("user_id",)}
ITEM_TEXT = ("title", "description", "categories")

# Objects that only wrap an event's or an item's own fields.
_WRAPPERS = "properties props eventproperties params eventparams data payload ecommerce attributes metadata features"
_SNOWPLOW_ENTITY = re.compile(r"(?i)^(?:contexts|unstruct_event)_.*?([a-z]+)(?:_\d+)+$")
_NOUNS = {*f"item {_ITEMS} {_MORE_ITEMS}".split()}


def plain(name: str) -> str:
    """`User-ID`, `userId` and RecBole's `user_id:token` are all `userid`. Google's `g:id` is `id`."""
    return re.sub(r"^g:|:(token|float)(_seq)?$|[\W_]", "", name.strip().lower())


def words(name: str) -> list[str]:
    """`artistID`, `Artist ID` and `artist_id` are all `artist` and `id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|:(token|float)(_seq)?$", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower())


def singular(name: str) -> str:
    return "".join(re.sub("(?<!s)s$", "", re.sub("ies$", "y", word)) for word in words(name))


@lru_cache(10_000)
def aliases(name: str, inner: str | None = None) -> frozenset[str]:
    """The plain names that a path answers to. `properties.product.id` and `id_product` are also `productid`.

    `inner` is the end of the path that lies within an element of a list, and "" for the element itself.
    """
    *path, last = name.split(".")
    parents = [singular(_SNOWPLOW_ENTITY.sub(r"\1", part)) for part in path if plain(part) not in _WRAPPERS.split()]
    parent, leaf = "".join(parents), plain(last)
    names = {plain(name), leaf if leaf.startswith(parent) else parent + leaf}
    names |= {re.sub("^id(.+)", r"\1id", one) for one in names}
    if inner:
        from_list = ".".join(name.split(".")[-2 - inner.count(".") :])
        names |= (aliases(inner) | aliases(from_list)) - {"weight"}  # an order line's weight is in grams
    return frozenset(names | {singular(last)} if inner == "" else names)


def mentions_item_id(name: str) -> bool:
    """As `click_article_id` and `article_ids_clicked` do."""
    parts = words(name)
    return any(noun in _NOUNS and after in ("id", "ids") for noun, after in pairwise(parts))


@lru_cache
def common_names(kind: Kind) -> set[str]:
    return {name for tiers in ROLES[kind].values() for tier in tiers for name in tier.split()}
