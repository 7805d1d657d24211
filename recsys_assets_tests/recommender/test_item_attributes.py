import json

import duckdb

from recsys_assets.dataset.attributes import usable_features
from recsys_assets.dataset.reading import read_log
from recsys_assets.ingest.load import load_table
from recsys_assets.recommender.attributes import Attributes
from recsys_assets.settings.input import InputSettings
from recsys_assets.settings.rules import Rules
from recsys_assets_tests.dataset.test_attributes import load, planted


def meeting(log, **where):
    return set(log.items.names(Attributes(log.catalogue).meeting(Rules.of(where=where).where).nonzero()[0]))


def test_rules_read_a_column_that_training_may_not(tmp_path):
    events, items, users = planted()
    items["sales"] = items.item_id.map(events.item_id.value_counts()).fillna(0)
    with duckdb.connect() as db:
        load(db, tmp_path, events=events, items=items, users=users)
        assert not any("sales" in features for _, features in usable_features(db, "item").fetchall())
        log = read_log(db)
        assert read_log(db, before=log.end - 1000).catalogue.attributes is None
    wanted = set(items.item_id[(items.sales >= 30) & (items.brand == "acme")])
    assert meeting(log, sales={"min": 30}, brand="acme") == wanted != set()


def test_stock_by_region_may_be_nested(tmp_path):
    events, _, users = planted()
    rows = [
        {"item_id": "i1", "stock": {"uk": 3, "de": 0}, "regions": ["uk", "ie"]},
        {"item_id": "i2", "stock": {"uk": 0, "de": 1}, "regions": ["de"]},
    ]
    (tmp_path / "items").mkdir()
    (tmp_path / "items/items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with duckdb.connect() as db:
        load(db, tmp_path, events=events, users=users)
        load_table(db, tmp_path, "items", InputSettings(items={"features": ["stock.uk", "stock.de", "regions"]}))
        log = read_log(db)
    assert meeting(log, **{"stock.uk": {"min": 1}}) == meeting(log, regions={"has": "ie"}) == {"i1"}
