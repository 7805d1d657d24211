"""The names that columns commonly have."""

import re

from recsys_assets.settings.input import Kind

_USERS = "user customer member visitor account client reviewer player reader listener profile person"
_ITEMS = "product movie app article book game song track video news content anime business recipe film"


def _each(nouns: str, endings: str) -> str:
    return " ".join(noun + ending for noun in nouns.split() for ending in endings.split())


# Each role's names from the surest to the loosest. Two columns that tie are ambiguous.
_USER_ID = ["userid", _each(_USERS, "id") + " uid user", _each(_USERS, "key no number") + f" {_USERS} username"]
_ITEM_ID = ["itemid", "parentasin", _each(_ITEMS, "id") + " iid item"]
_ITEM_CODES = "sku asin isbn stockcode itemno productcode"
_TITLE = ["title", _each(f"item {_ITEMS}", "title name")]
_DESCRIPTION = ["description", _each(f"item {_ITEMS}", "description")]
_CATEGORIES = ["categories", "category genres genre", _each(f"item {_ITEMS}", "category") + " categoryname"]

ROLES: dict[Kind, dict[str, list[str]]] = {
    "events": {
        "user_id": _USER_ID,
        "item_id": [*_ITEM_ID, _ITEM_CODES, _ITEMS],
        "timestamp": [
            "timestamp",
            "eventtime eventtimestamp ts datetime unixtime unixreviewtime impressiontime",
            "time createdat occurredat",
            "date eventdate invoicedate orderdate purchasedate",
        ],
        "event": ["event", "eventtype eventname", "action actiontype behavior behaviour behaviortype interactiontype"],
        "clicked": ["clicked click isclick isclicked", "label"],
        "impressions": ["impressions"],
        "request_id": ["requestid", "impressionid slateid"],
        "basket_id": [
            "basketid",
            "orderid",
            "ordernumber",
            "invoiceno",
            "invoice",
            "transactionid",
            "sessionid",
            "usersession",
            "session",
        ],
        "negative": ["negative"],
        "rating": ["rating", _each(f"user {_ITEMS}", "rating") + " ratings stars overall"],
        "weight": ["weight", "quantity qty playcount plays"],
        "title": _TITLE,
        "description": _DESCRIPTION,
        "categories": _CATEGORIES,
    },
    "items": {
        "item_id": [*_ITEM_ID, f"id {_ITEM_CODES}", _ITEMS],
        "title": [*_TITLE, "name headline"],
        "description": [*_DESCRIPTION, "abstract summary overview plot synopsis desc", "text body"],
        "categories": [*_CATEGORIES, "tags", "class"],
        "published": ["published", "publishedat publishedtime publishdate publicationdate releasedate released"],
        "available": ["available", "isavailable instock", "active isactive"],
    },
    "users": {"user_id": [*_USER_ID[:2], "id", _USER_ID[2]]},
}
IDS: dict[Kind, tuple[str, ...]] = {"events": ("user_id", "item_id"), "items": ("item_id",), "users": ("user_id",)}


def plain(name: str) -> str:
    """`User-ID`, `userId` and RecBole's `user_id:token` are all `userid`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().lower())


def common_names(kind: Kind) -> set[str]:
    return {name for tiers in ROLES[kind].values() for tier in tiers for name in tier.split()}
