import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from recsys_assets.settings.simulation import SimulationSettings
from recsys_assets.simulation.store import simulate, write_store

SMALL = SimulationSettings(users=101, apps=60, days=7, impressions=5000)
START = pd.Timestamp("2024-01-01", tz="UTC")


@pytest.fixture(scope="module")
def store():
    return simulate(SimulationSettings())


@pytest.fixture(scope="module")
def events(store):
    """With each row's position in the items and users."""
    frame = store.events.to_pandas()
    frame["app"] = pd.Index(store.items["item_id"].to_pylist()).get_indexer(frame.item_id)
    frame["user"] = pd.Index(store.users["user_id"].to_pylist()).get_indexer(frame.user_id)
    return frame


def only(events, event):
    return events[events.event == event]


def test_the_store_has_the_size_asked_for(store, events):
    assert (len(store.items), len(store.users), len(only(events, "impression"))) == (600, 1500, 150_000)
    assert events.timestamp.between(START, START + pd.Timedelta(days=28), inclusive="left").all()
    assert (events[["app", "user"]] >= 0).all(axis=None)
    assert 0.06 < len(only(events, "click")) / 150_000 < 0.10


def test_a_request_shows_ten_distinct_apps_to_one_user_at_one_time(events):
    pages = only(events, "impression").groupby("request_id")[["item_id", "user_id", "timestamp"]].nunique()
    assert (pages == [10, 1, 1]).all(axis=None)


@pytest.mark.parametrize(("cause", "effect"), [("impression", "click"), ("click", "install")])
def test_an_engagement_follows_its_cause(events, cause, effect):
    pairs = only(events, effect).merge(only(events, cause), "left", on=["request_id", "user_id", "item_id"])
    assert 0 < len(pairs) < len(only(events, cause))
    assert (pairs.timestamp_x > pairs.timestamp_y).all()


def test_users_rarely_return_to_an_app_and_install_it_once(events):
    assert 0 < only(events, "click").duplicated(["user", "app"]).mean() < 0.03
    assert not only(events, "install").duplicated(["user", "app"]).any()


def test_new_apps_appear_every_week_and_are_not_shown_before(store, events):
    published = store.items["published"].to_pandas()
    assert set((published[published >= START] - START).dt.days // 7) == {0, 1, 2, 3}
    assert (events.timestamp.array >= published.array[events.app]).all()


def test_popularity_has_a_long_tail_and_users_differ(events):
    clicks = only(events, "click").item_id.value_counts()
    assert clicks.iloc[0] > 10 * clicks.median()
    visits = events.groupby("user_id").agg(count=("request_id", "nunique"), first=("timestamp", "min"))
    assert visits["count"].quantile(0.9) > 5 * visits["count"].quantile(0.1)
    assert (visits["first"] > START + pd.Timedelta(days=14)).mean() > 0.08


def test_categories_are_the_planted_topics(store):
    categories = store.items["categories"].to_pylist()
    assert [set(own) for own in categories] == [set(np.array(store.topic_names)[row > 0]) for row in store.topics]
    assert np.mean([len(own) > 1 for own in categories]) > 0.5


def test_descriptions_reflect_the_categories(store):
    items = store.items.to_pandas()
    about_chess = items[items.description.str.contains("chess")]
    assert len(about_chess) > 5
    assert all("Board games" in own for own in about_chess.categories)


def test_titles_are_distinct_beyond_the_shortest_names():
    titles = simulate(SimulationSettings(apps=25_000, users=1, impressions=10)).items["title"]
    assert len(titles.unique()) == 25_000


def test_users_click_what_suits_their_tastes(store, events):
    suits = (store.tastes[events.user] * store.topics[events.app]).sum(1) > 0
    liked, other = (
        len(only(part, "click")) / len(only(part, "impression")) for part in (events[suits], events[~suits])
    )
    assert liked > 10 * other


def test_a_model_of_past_clicks_clearly_beats_popularity(store, events):
    clicks, cut = only(events, "click"), START + pd.Timedelta(days=21)
    past, future = np.zeros((2, len(store.users), len(store.items)))
    for matrix, rows in ((past, clicks[clicks.timestamp < cut]), (future, clicks[clicks.timestamp >= cut])):
        matrix[rows.user, rows.app] = 1

    def hits(scores):
        return np.take_along_axis(future, np.argsort(np.where(past, 1, -scores))[:, :10], axis=1).sum()

    popularity = past.sum(0)
    assert hits((past @ store.topics @ store.topics.T + 0.01) * popularity**0.5) > 2 * hits(popularity)


def test_files_written_in_cohorts_hold_the_same_store(tmp_path, monkeypatch):
    monkeypatch.setattr("recsys_assets.simulation.store._IMPRESSIONS_AT_ONCE", 1000)
    paths, whole = write_store(SMALL, tmp_path), simulate(SMALL)
    assert sorted(tmp_path.iterdir()) == [tmp_path / f"simulated-{name}.parquet" for name in paths]
    assert all(pq.read_table(path).equals(getattr(whole, name)) for name, path in paths.items())
    assert pq.read_metadata(paths["events"]).num_row_groups == 5
    assert len(whole.users["user_id"].unique()) == len(whole.tastes) == 101
    assert len(whole.events["request_id"].unique()) == 500


def test_equal_settings_give_equal_bytes(tmp_path):
    def content(settings, name):
        return [path.read_bytes() for path in write_store(settings, tmp_path / name).values()]

    assert content(SMALL, "a") == content(SMALL, "b") != content(SMALL.model_copy(update={"seed": 1}), "c")


@pytest.mark.parametrize(
    "size", [{"apps": 1}, {"users": 1}, {"days": 1}, {"users": 60_000, "impressions": 10}], ids=str
)
def test_extreme_shapes_work(size, tmp_path):
    assert len(pq.read_table(write_store(SMALL.model_copy(update=size), tmp_path)["events"])) > 0
