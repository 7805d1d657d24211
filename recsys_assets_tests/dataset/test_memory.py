import duckdb
import numpy as np
import pyarrow as pa
import pytest

from recsys_assets import storage
from recsys_assets.dataset import log as log_module
from recsys_assets.dataset import shown
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.reading import read_log
from recsys_assets.dataset.tokens import feature_tokens
from recsys_assets.dataset.vocabulary import UNKNOWN, Vocabulary
from recsys_assets.scratch import scratch_in
from recsys_assets_tests.support import traced_peak

CLICKS = 500
LOGS = {
    "clicks name their request": "update events set n = n",
    "only impressions do": "update events set request_id = null where engaged",
    "none does": "update events set request_id = null",
    "clicks stand in": "update events set request_id = null; delete from events where n < 400 and not engaged",
}


def warehouse(impressions, users=60):
    """The first impressions are clicked. Only the users whose ids sort last have a second feature."""
    db = duckdb.connect(config={"memory_limit": "200MB", "threads": 1})
    db.execute(f"""
        create table events as
        select n, 'u' || hash(n // 5) % {users} as user_id, 'i' || hash(n, 1) % 300 as item_id,
            make_timestamp((n // 5 * 7919 % 100000 + 9 * engaged::int) * 1000000) as timestamp, engaged,
            if(engaged, 'click', 'impression') as event, 'r' || n // 5 as request_id,
            case when engaged then map {{'slot': 'none'}} when user_id < 'u5' then map {{'slot': (n % 5)::text}}
                else map {{'slot': (n % 5)::text, 'page': 'home'}} end as features,
            false as negative, null::double as rating, null::double as weight, null::text as basket_id
        from (select range as n, false as engaged from range({impressions})
            union all select range, true from range({CLICKS}));
        create table items (item_id text, title text, categories text[], available boolean, published timestamp,
            features map(text, text));
        create table listed_items as from items;
        create table users as select 'u33-never-came' as user_id, null::map(text, text) as features""")
    return db


def columns(impressions):
    rows = impressions.shown
    return [rows.owners, rows.values, rows.times, impressions.clicked, impressions.requests, impressions.tokens]


@pytest.mark.parametrize("change", LOGS.values(), ids=LOGS)
def test_many_ranges_of_users_give_the_log_that_one_does(change, monkeypatch):
    db = warehouse(3000)
    db.execute(change)
    whole = read_log(db).impressions
    monkeypatch.setattr(shown, "_LIMIT_PER_ROW", 400_000)
    assert shown._rows_at_once(db) < len(whole) / 5
    np.testing.assert_equal(columns(read_log(db).impressions), columns(whole))
    assert whole.clicked.sum() == pytest.approx(CLICKS, abs=10) and whole.tokens.shape[1] == 2


def test_an_impression_keeps_its_own_features_and_not_its_clicks():
    db = warehouse(CLICKS)
    db.execute("update events set features = map {'slot': if(engaged, 'none', item_id)}")
    db.execute("update events set features = map {'slot': 'none', 'price': '3'} where engaged")
    log = read_log(db)
    names = log.items.names(log.impressions.shown.values)
    own = pa.array([[("slot", name)] for name in names], pa.map_(pa.string(), pa.string()))
    np.testing.assert_array_equal(log.impressions.tokens, feature_tokens(pa.chunked_array([own])))


def test_a_window_taken_in_blocks_is_the_masked_arrays(monkeypatch):
    impressions = read_log(warehouse(3000)).impressions
    monkeypatch.setattr(log_module, "BLOCK", 37)
    inside = (impressions.shown.times >= 20_000) & (impressions.shown.times < 70_000)
    wanted = [column[inside] for column in columns(impressions)]
    assert 0 < inside.mean() < 1
    np.testing.assert_equal(columns(impressions.between(20_000, 70_000)), wanted)
    np.testing.assert_equal(columns(impressions.where(inside)), wanted)
    assert len(impressions.between(0, 0).shown) == len(impressions.shown)


def test_without_impressions_the_rest_of_the_log_is_the_same():
    db = warehouse(1000)
    full, light = read_log(db), read_log(db, impressions=False)
    assert not len(light.impressions) and (light.end, light.users, light.items) == (full.end, full.users, full.items)
    np.testing.assert_equal(vars(light.histories), vars(full.histories))


def test_memory_does_not_follow_the_impressions(monkeypatch, tmp_path):
    monkeypatch.setattr(shown, "_LIMIT_PER_ROW", 20_000)
    monkeypatch.setattr(log_module, "BLOCK", 10_000)

    def peak(impressions):
        db, folder = warehouse(impressions, users=1000), tmp_path / str(impressions)
        found = traced_peak(lambda: storage.save(read_log(db).before(90_000), folder))
        assert len(storage.load(Log, folder).impressions) > 0.85 * impressions
        return found

    peak(1000)  # imports
    assert peak(320_000) < 1.2 * peak(40_000)


def test_scratch_files_go_where_they_are_told_and_have_no_name(tmp_path):
    db = warehouse(1000)
    with scratch_in(tmp_path):
        log = read_log(db)
    assert len(log.impressions) and not any(tmp_path.iterdir())
    with scratch_in(tmp_path / "absent"), pytest.raises(FileNotFoundError):
        log.before(50_000)


def test_ids_in_bulk_get_the_rows_that_they_get_one_by_one():
    known, asked = Vocabulary.of("cab"), ["b", "x", "c", None, "b"]
    assert known.rows_of_column(pa.chunked_array([asked[:2], asked[2:]])).tolist() == [2, UNKNOWN, 0, UNKNOWN, 2]
    assert known.rows(Vocabulary.of("bxc")).tolist() == [2, UNKNOWN, 0]
    assert Vocabulary.of([]).rows(known).tolist() == [UNKNOWN] * 3
    assert not len(known.rows(Vocabulary.of([]))) and not len(known.rows_of_column(pa.chunked_array([], pa.string())))
