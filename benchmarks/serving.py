"""`recsys serve` beside `mlflow models serve`, one request beside a batch, and the towers beside implicit.

    pip install implicit
    python benchmarks/serving.py HOME [live] [http] [batch]

The load is bounded and stays on loopback. Speed depends on a model's size and not on its training, so this home of
80,000 items and 100,000 users will do:

    recsys run --home HOME --dataset simulated --set simulation.apps=80000 --set simulation.users=100000 \\
        --set simulation.impressions=3000000 --set text.model=sentence-transformers/all-MiniLM-L6-v2 \\
        --set text.max_tokens=8 --set codebook.epochs=1 --set retrieval.epochs=1 --set ranking.epochs=1
"""

import argparse
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import psutil
from scipy import sparse

from recsys_assets.dataset.lists import Lists
from recsys_assets.home import Home
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.request import Request
from recsys_assets.registry.models import RECOMMENDER, Registry
from recsys_assets.reports.text import table

T = TypeVar("T")

K = 10
CLIENTS = (1, 16)
SAMPLE = 1024
TOOLS = Path(sys.executable).parent
STARTUP_SECONDS = 120


def timed(work: Callable[..., T], *arguments: Any, **named: Any) -> tuple[float, T]:
    started = time.perf_counter()
    result = work(*arguments, **named)
    return time.perf_counter() - started, result


def p50_and_p99(seconds: list[float]) -> list[str]:
    return [f"{1000 * value:.2f}" for value in np.quantile(seconds, [0.5, 0.99])]


def live(model: Recommender, user_ids: list[str]) -> None:
    """In one process, with titles and reasons on both sides."""
    model.recommend(user_ids[0], K)
    alone = [timed(model.recommend, user_id, K)[0] for user_id in user_ids]
    share = timed(model.recommend_many, [Request(user_id) for user_id in user_ids], K)[0] / len(user_ids)
    row = [*p50_and_p99(alone), f"{1000 * share:.2f}", f"{np.median(alone) / share:.1f}"]
    print(table(["alone, p50 ms", "alone, p99 ms", "share of a batch, ms", "p50 / share"], [row]), "\n")


@contextmanager
def running(*command: object) -> Iterator[tuple[int, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}", "RECSYS_TOKEN": ""}
    arguments = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen(arguments, env=environment, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        deadline = time.monotonic() + STARTUP_SECONDS
        while True:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                break
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{' '.join(arguments)} didn't start.")
            time.sleep(0.2)
        yield port, psutil.Process(server.pid)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def load(port: int, path: str, bodies: list[str], clients: int, seconds: float) -> tuple[float, list[float]]:
    """Requests a second, and each one's time. A client sends its next request when it has the last reply."""
    deadline = time.monotonic() + seconds

    def client(first: int) -> list[float]:
        times: list[float] = []
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=STARTUP_SECONDS)) as connection:
            while not times or time.monotonic() < deadline:
                body, started = bodies[(first + clients * len(times)) % len(bodies)], time.perf_counter()
                connection.request("POST", path, body.encode(), {"Content-Type": "application/json"})
                reply = connection.getresponse()
                text = reply.read()
                if reply.status != 200:
                    raise RuntimeError(f"{path} answered {reply.status}: {text[:300]!r}")
                times.append(time.perf_counter() - started)
        return times

    with ThreadPoolExecutor(clients) as pool:
        took, times = timed(lambda: [each for own in pool.map(client, range(clients)) for each in own])
    return len(times) / took, times


def over_http(home: Home, version: int | None, user_ids: list[str], seconds: float) -> None:
    source = Registry(home).client.get_model_version(RECOMMENDER, str(version)).source
    servers: dict[str, tuple[list[object], str, list[object]]] = {
        "recsys serve": (
            [TOOLS / "recsys", "serve", "--home", home.root, "--set", "serving.log_lists=false"],
            "/recommend",
            [{"user_id": user_id, "k": K} for user_id in user_ids],
        ),
        "mlflow models serve": (
            [TOOLS / "mlflow", "models", "serve", "--model-uri", source, "--env-manager", "local"],
            "/invocations",
            [{"dataframe_records": [{"user_id": user_id}], "params": {"k": K}} for user_id in user_ids],
        ),
    }
    rows = []
    for name, (command, path, asked) in servers.items():
        bodies = list(map(json.dumps, asked))
        with running(*command) as (port, process):
            load(port, path, bodies, 1, seconds)  # until both have imported and compiled all they need
            for clients in CLIENTS:
                rate, times = load(port, path, bodies, clients, seconds)
                memory = sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
                rows.append([name, str(clients), f"{rate:.0f}", *p50_and_p99(times), f"{memory / 1e6:,.0f}"])
    print(table(["server", "clients", "requests/s", "p50 ms", "p99 ms", "resident MB"], rows), "\n")


def batch(model: Recommender, users: np.ndarray, export_seconds: float) -> None:
    """implicit gets the towers' vectors ready made, so its lists are the exact ones. The towers make their own."""
    from implicit.cpu.als import AlternatingLeastSquares

    search, requests = model.pipeline.search, model.log.requests(users)
    search.retrieve(requests.take(np.arange(1)), K, requests.histories.take(np.arange(1)))
    ours, lists = timed(Lists.in_batches, requests, K, lambda part: search.retrieve(part, K, part.histories), "towers")

    als = AlternatingLeastSquares(factors=search.vectors.shape[1])
    parts = np.array_split(np.arange(len(users)), 1 + len(users) // SAMPLE)
    als.user_factors = np.vstack([search.user_vectors(requests.take(rows))[:, 0] for rows in parts])
    als.item_factors = search.vectors.numpy()
    seen, barred = (
        sparse.csr_matrix(requests.histories.matrix(len(model.log.items))),
        np.flatnonzero(~model.eligible),
    )
    theirs, (exact, _) = timed(
        als.recommend, np.arange(len(users)), seen, K, filter_items=barred if len(barred) else None
    )
    found = (lists.items[:, :, None] == exact[:, None]).any(axis=2).mean()

    model.recommend(model.log.users.names(users[:1])[0], K)
    started, exported = time.perf_counter(), 0
    for part in model.export(K):
        exported += len(part["user_id"].unique())
        if (took := time.perf_counter() - started) > export_seconds:
            break
    everyone = len(model.log.users)
    scaled = f", scaled from {exported:,}" if exported < everyone else ""
    rows = [
        [f"towers, {len(users):,} users", f"{ours:.1f}", f"{found:.1%} of the exact top {K}"],
        [f"implicit, {len(users):,} users", f"{theirs:.1f}", f"{theirs / ours:.1f} times the towers'"],
        [f"two-stage export, {everyone:,} users{scaled}", f"{took * everyone / exported:.1f}", ""],
    ]
    print(table([f"{als.factors} dimensions", "seconds", ""], rows), "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("home")
    parser.add_argument("parts", nargs="*", default="all", choices=["all", "live", "http", "batch"])
    parser.add_argument("--seconds", type=float, default=8, help="of each load")
    parser.add_argument("--users", type=int, default=100_000, help="to retrieve for; the home's repeat if too few")
    parser.add_argument("--export-seconds", type=float, default=30, help="after which the export's time is scaled up")
    asked = parser.parse_args()
    parts = ("live", "http", "batch") if "all" in asked.parts else asked.parts

    model = Recommender.load(asked.home)
    log = model.log
    print(f"{len(log.items):,} items, {len(log.users):,} users, {os.cpu_count()} cores, lists of {K}\n")
    users = np.random.default_rng(0).permutation(np.flatnonzero(log.histories.lengths))
    user_ids = log.users.names(users[:SAMPLE])
    if "live" in parts:
        live(model, user_ids)
    if "http" in parts:
        over_http(Home(asked.home), model.version, user_ids, asked.seconds)
    if "batch" in parts:
        batch(model, np.resize(users, asked.users), asked.export_seconds)


if __name__ == "__main__":
    main()
