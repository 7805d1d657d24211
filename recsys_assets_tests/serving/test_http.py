import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from recsys_assets import RecsysError
from recsys_assets.serving.guard import Access
from recsys_assets.serving.schemas import MOST_BYTES
from recsys_assets_tests.serving.servers import client_of, eventually, following, ids_in, served

TOKEN = "a-token-for-these-tests"
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def models(built_home):
    return following(built_home)


@pytest.fixture(scope="module")
def client(models):
    with served(models) as client:
        yield client


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/recommend", "{}", 422, "Give a user id"),
        ("/recommend", '{"user_id": "u", "k": 0}', 422, "k: Input should"),
        ("/recommend", '{"user_id": "u", "k": 10001}', 422, "10000"),
        ("/recommend", '{"user_id": "u", "k": NaN}', 422, "k: Input should"),
        ("/recommend", '{"user": "u"}', 422, "user: Extra"),
        ("/recommend", '{"user_id": "\\ud800"}', 422, "user_id: "),
        ("/recommend", '{"history": "app-1"}', 422, "valid list"),
        ("/recommend", '{"user_id": "u", "rules": {"categories": ["Puzle"]}}', 422, "Did you mean 'Puzzle'"),
        ("/recommend", '{"user_id": "u", "rules": {"allow": ["\\ud800"]}}', 422, "rules.allow"),
        ("/recommend", '{"user_id"', 422, "JSON"),
        pytest.param("/recommend", '{"history": [' + "1," * 10_000 + "1]}", 422, "10000", id="long history"),
        pytest.param("/recommend", " " * (MOST_BYTES + 1), 413, "Too Large", id="large body"),
        ("/recommend", iter([b" " * MOST_BYTES, b"{}"]), 413, "Too Large"),
        ("/recommend", '{"user_id": "u", "rules": {"where": {"x": {"below": 1}}}}', 422, "rules.where.x.below: Extra"),
        ("/recommend", '{"user_id": "u", "rules": {"rule_set": "x"}}', 422, "no rule set 'x'"),
        ("/recommend", '{"user_id": "u", "window": 2}', 422, "trending"),
        ("/page", '{"user_id": "u", "rows": [{"k": 6000}, {"offset": 6000}]}', 422, "10000 items in all"),
        ("/similar", '{"item_id": "gone"}', 422, "has no item 'gone'"),
        ("/search", '{"query": " "}', 422, "query is empty"),
    ],
)
def test_a_bad_request_is_told_why(client, path, body, status, message):
    reply = client.post(path, content=body, headers=JSON)
    assert reply.status_code == status
    assert message in reply.text


def test_a_form_is_told_to_be_json(client):
    reply = client.post("/recommend", data={"user_id": "u"})
    assert reply.status_code == 415
    assert "application/json" in reply.json()["detail"]


def test_ids_may_be_numbers_and_k_may_exceed_the_catalogue(client, models):
    reply = client.post("/recommend", json={"user_id": 7, "history": [8], "k": 10_000})
    assert len(ids_in(reply)) == models.arms["champion"].eligible.sum()
    assert reply.json()["unknown_items"] == ["8"]


def test_no_route_shows_a_user_whose_forgetting_is_pending(home):
    models = following(home)
    model = models.arms["champion"]
    [user] = model.audience("app-3", 1).user_ids
    stranger = [item.item_id for item in model.recommend("stranger").items]
    with served(models) as client:

        def post(path, **body):
            return client.post(path, json=body).json()

        assert post("/explore/visitor", user_id=user)["history"]
        assert user in post("/explore/find", text=user)["users"]
        home.request_forgetting(user)
        assert post("/explore/visitor", user_id=user) == post("/explore/visitor", user_id="stranger")
        assert user not in post("/explore/find", text=user)["users"]
        assert user not in [found["user_id"] for found in post("/audience", item_id="app-3")["users"]]
        for answer in (
            post("/explore/recommend", user_id=user)[0]["answer"],
            post("/page", user_id=user, rows=[{}])["rows"][0],
        ):
            assert [item["item_id"] for item in answer["items"]] == stranger
        for path in ("/together", "/explore/together"):
            assert post(path, user_id=user, item_ids=["app-3"], k=999) == post(path, item_ids=["app-3"], k=999)


def test_metrics_count_requests_by_route(models):
    with served(models) as client:
        for body in ({"user_id": "stranger"}, {"user_id": "stranger"}, {}):
            client.post("/recommend", json=body)
        client.get("/anything/else")
        lines = client.get("/metrics").text.splitlines()
    assert {
        'recsys_requests_total{route="/recommend",status="200"} 2.0',
        'recsys_requests_total{route="/recommend",status="422"} 1.0',
        'recsys_requests_total{route="other",status="404"} 1.0',
        'recsys_request_seconds_count{route="/recommend"} 3.0',
        'recsys_lists_total{arm="champion",fallback="true"} 2.0',
        'recsys_model_version{arm="champion"} 1.0',
    } <= set(lines)


def test_waiting_requests_are_batched_and_those_past_the_limit_are_refused(built_home, monkeypatch):
    models, release, batches = following(built_home, most_waiting=5), threading.Event(), []
    answer = models.arms["champion"].recommend_many

    def held(visits, *rest):
        batches.append(len(visits))
        release.wait()
        return answer(visits, *rest)

    monkeypatch.setattr(models.arms["champion"], "recommend_many", held)
    with served(models) as client, ThreadPoolExecutor(5) as pool:
        try:
            replies = [pool.submit(client.post, "/recommend", json={"history": [f"gone-{n}"]}) for n in range(5)]
            eventually(lambda: client.get("/ready").status_code == 503)
            assert client.post("/recommend", json={"user_id": "u"}).status_code == 429
            assert client.get("/health").status_code == 200
        finally:
            release.set()
        assert [reply.result().json()["unknown_items"] for reply in replies] == [[f"gone-{n}"] for n in range(5)]
        assert len(batches) < 5
        eventually(lambda: client.get("/ready").status_code == 200)


def test_with_a_token_every_route_that_has_data_needs_it(models):
    with served(models, TOKEN) as client:
        paths = client.get("/openapi.json").json()["paths"]
        for wrong in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é".encode("latin-1")}):
            status = {
                path: client.request(*methods, path, headers=wrong).status_code for path, methods in paths.items()
            }
            assert {path for path in paths if status[path] != 401} == {"/health", "/ready"}
        declared = {path for path, methods in paths.items() for route in methods.values() if "security" in route}
        assert set(paths) - declared == {"/health", "/ready"}
        right = {"Authorization": f"Bearer {TOKEN}", "Host": "lists.example"}
        assert ids_in(client.post("/recommend", json={"user_id": "u"}, headers=right))


def test_without_a_token_only_loopback_names_are_answered(client):
    names = ["localhost:80", "[::1]:80", "127.0.0.1", "localhost.example"]
    assert [client.get("/health", headers={"Host": name}).status_code for name in names] == [200, 200, 200, 400]


def test_another_address_needs_a_token_or_an_opt_out():
    for host in ("0.0.0.0", "::", "", "lists.example"):
        with pytest.raises(RecsysError, match="--no-token"):
            Access.on(host, "", no_token=False)
    with pytest.raises(RecsysError, match="at least 16"):
        Access.on("0.0.0.0", "short", no_token=False)
    assert Access.on("0.0.0.0", TOKEN, no_token=False) == Access(TOKEN, any_host=True)
    assert Access.on("0.0.0.0", None, no_token=True) == Access(None, any_host=True)


def test_the_command_serves_on_loopback_and_stops_when_asked(built_home):
    command = [Path(sys.executable).with_name("recsys"), "serve", "--home", built_home.root, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"RECSYS_TOKEN": ""}) as server:
        try:
            port = next(found[1] for line in server.stderr if (found := re.search(r"http://127\.0\.0\.1:(\d+)", line)))
            with client_of(port) as client:
                assert client.get("/ready").json()["model_version"] == 1
                assert len(ids_in(client.post("/recommend", json={"history": ["app-1"], "k": 3}))) == 3
        finally:
            server.terminate()
        assert "Traceback" not in server.stderr.read()
