import json
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import pytest

from recsys_assets import Recommender
from recsys_assets.ingest.load import load_events
from recsys_assets.operation.exports import scrub_exports
from recsys_assets.reports.arms import Comparison, arms_text, compare_arms, request_prefix
from recsys_assets.serving.experiment import ListLog, assign
from recsys_assets.settings.input import EventInput, InputSettings
from recsys_assets.settings.serving import ServingSettings
from recsys_assets_tests.recommender.variants import active_users
from recsys_assets_tests.serving.servers import following, ids_in, register, served, set_alias


def on_challenger(version, share):
    arms = {"champion": SimpleNamespace(version=1), "challenger": SimpleNamespace(version=version)}
    return {user for user in range(4000) if assign(arms, str(user), share).arm == "challenger"}


def test_the_split_is_steady_grows_with_the_share_and_is_drawn_anew_for_each_challenger():
    fifth = on_challenger(2, 0.2)
    assert len(fifth) == pytest.approx(800, abs=80)
    assert fifth == on_challenger(2, 0.2) < on_challenger(2, 0.5)
    assert len(fifth & on_challenger(3, 0.2)) == pytest.approx(160, abs=40)
    assert not on_challenger(1, 1.0)


def test_a_challenger_gets_no_traffic_and_nothing_is_logged_unless_asked(home):
    set_alias(home, "challenger", register(home, Recommender.load(home.root).bundle))
    models = following(home)
    models.follow_mlflow()
    with served(models) as client:
        assert client.post("/recommend", json={"user_id": "u"}).json()["model_version"] == 1
    assert list(models.arms) == ["champion"]
    assert not (home.root / "served").exists()


def test_an_explored_item_is_logged_with_its_position_and_propensity(home):
    with served(following(home, log_lists=True)) as client:
        body = {"user_id": "user-101", "k": 5, "offset": 5, "rules": {"explore": 0.5}}
        items = client.post("/recommend", json=body).json()["items"]
    [file] = (home.root / "served").iterdir()
    logged = [
        (row["position"], row["item_id"], row["propensity"]) for row in map(json.loads, file.read_text().splitlines())
    ]
    assert logged == [(position, item["item_id"], item["propensity"]) for position, item in enumerate(items, 6)]
    assert min(item["propensity"] for item in items) < 0.5


def test_served_lists_are_read_as_events_and_the_arms_compared(home, tmp_path):
    built = Recommender.load(home.root)
    set_alias(home, "challenger", register(home, built.bundle))
    models = following(home, challenger_share=0.5, log_lists=True)
    models.follow_mlflow()
    clicks = []
    with served(models) as client:
        for user in ['odd "id",\n', *active_users(built.log, 99)]:
            reply = client.post("/recommend", json={"user_id": user, "k": 4})
            version = reply.json()["model_version"]
            assert reply.headers["X-Arm"] == {1: "champion", 2: "challenger"}[version]
            now = pd.Timestamp.now("UTC").isoformat()
            clicks += [{"user_id": user, "item_id": item, "timestamp": now} for item in ids_in(reply)[:version]]
        assert client.post("/recommend", json={"history": []}).headers["X-Arm"] == "champion"
        client.post("/explore/recommend", json={"user_id": "only looked at"})
        client.post("/rerank", json={"user_id": "forgotten", "candidates": ["app-1"]})
    assert scrub_exports(home, "forgotten") == 1
    folder = (home.root / "served").rename(tmp_path / "events")
    (folder / "clicks.jsonl").write_text("".join(json.dumps(click | {"event": "click"}) + "\n" for click in clicks))
    with duckdb.connect() as db:
        assert load_events(db, tmp_path, InputSettings()).kept == 400 + len(clicks)
        comparison = compare_arms(db, ServingSettings())
    rate = comparison.rates["click rate"]
    assert comparison.versions == {"champion": 1, "challenger": 2}
    assert (rate.champion.value, rate.challenger.value, sum(comparison.users.values())) == (0.25, 0.5, 100)


def test_the_log_uses_the_homes_own_column_names(built_home, tmp_path):
    layout, items = EventInput(user_id="who", timestamp="when"), Recommender.load(built_home.root).recommend("u").items
    ListLog(tmp_path / "events", layout).write("u", "request", items)
    (tmp_path / "events" / "own.csv").write_text("who,item_id,when\nu,app-1,2024-01-01\n")
    with duckdb.connect() as db:
        assert load_events(db, tmp_path, InputSettings(events=layout)).kept == 11


def compared(rows):
    events = pd.DataFrame(rows, columns=["user_id", "item_id", "hours", "event", "request_id"])
    with duckdb.connect() as db:
        db.register("given", events)
        db.execute("""
            create table events as select user_id, item_id, event, request_id::text as request_id,
                timestamp '2024-01-01' + to_hours(hours) as timestamp, event <> 'impression' as engaged from given""")
        return compare_arms(db, ServingSettings(engaged_days=2))


def trial(rng, users, appetite, challenger=2):
    """Users differ widely, and all of a user's impressions share their taste for clicking."""
    for arm, mean in zip(("champion", "challenger"), appetite, strict=True):
        for user in range(users):
            name, chance = f"{arm}-{user}", rng.beta(mean, 1 - mean)
            for item in range(10):
                yield name, str(item), 10 * challenger, "impression", request_prefix(1, challenger, arm) + name
                if rng.random() < chance:
                    yield name, str(item), 10 * challenger + 1, "click", None


def test_a_planted_gain_is_found_and_intervals_allow_for_users_who_differ():
    rate = compared(trial(np.random.default_rng(0), 400, (0.2, 0.35))).rates["click rate"]
    assert rate.verdict == "the challenger is ahead"
    assert abs(rate.difference.value - 0.15) < rate.difference.margin
    # A beta-binomial's variance is 5.5 times that of independent clicks here.
    assert rate.champion.margin == pytest.approx(1.96 * np.sqrt(5.5 * 0.2 * 0.8 / 4000), rel=0.15)
    assert (
        compared(trial(np.random.default_rng(0), 400, (0.2, 0.2))).rates["click rate"].verdict == "no clear difference"
    )


def test_only_what_follows_a_showing_in_the_latest_test_counts():
    rows = list(trial(np.random.default_rng(0), 40, (0.9, 0.9)))
    for arm in ("champion", "challenger"):
        for number in range(40):
            user = f"{arm}+{number}"
            rows += [(user, item, 100, "impression", request_prefix(1, 3, arm) + user) for item in "abcd"]
            rows += [
                (user, "a", 101, "click", None),
                (user, "a", 101, "install", None),
                (user, "b", 102, "click", None),
            ]
            rows += [(user, "c", 50, "click", None), (user, "d", 130, "install", None)]  # too early, and too late
            rows += [(user, "elsewhere", 121, "click", None)] * (number < 10)
    comparison = compared(rows)
    assert comparison.users == {"champion": 40, "challenger": 40}
    assert {name: rate.champion.value for name, rate in comparison.rates.items()} == {
        "click rate": 0.5,
        "conversion rate": 0.5,
        "highly engaged users": 0.25,
    }
    assert "challenger (version 3): 40 users" in arms_text(comparison)


def test_a_second_test_of_the_same_versions_is_compared_alone():
    rows = [
        (f"{arm}-{user}", "a", started, "impression", request_prefix(1, 2, arm, started) + "request")
        for started, users in ((10, 5), (20, 3))
        for arm in ("champion", "challenger")
        for user in range(users)
    ]
    assert compared(rows).users == {"champion": 3, "challenger": 3}


def test_too_few_users_give_no_verdict_and_no_test_gives_no_comparison():
    assert arms_text(compared(trial(np.random.default_rng(0), 5, (0.1, 0.9)))).count("too few users") == 3
    assert compared([("u", "a", 1, "impression", "their-own-id")]) == Comparison({}, {}, {})


def test_a_run_without_a_test_says_so(built_home):
    assert arms_text(built_home.load(Comparison, "ab_test")) == "The log holds no lists from an A/B test."
