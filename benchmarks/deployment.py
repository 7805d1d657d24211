"""A small simulated home's life with Dagster and MLflow on PostgreSQL, and artifacts in an S3-compatible bucket.

python benchmarks/deployment.py --dagster-db URL --mlflow-db URL --s3-endpoint URL --bucket NAME

A database's URL is postgresql+psycopg2://USER@HOST/NAME. Both must be empty. The bucket must exist, and its keys come
from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. This starts MLflow's server itself, on loopback, and leaves what it
wrote in all three.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import boto3
import sqlalchemy

import recsys_assets
from recsys_assets.home import Home
from recsys_assets.operation.status import status

RECSYS = Path(sys.executable).with_name("recsys")
DAGSTER_YAML = """\
telemetry:
  enabled: false
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL
"""
SMALL = {
    "simulation.users": 500, "simulation.apps": 240, "simulation.days": 21, "simulation.impressions": 40_000,
    "codebook.epochs": 2, "retrieval.epochs": 1, "retrieval.blend": False, "ranking.epochs": 1,
    "ranking.final_epochs": 1, "split.windows": 1,
}  # fmt: skip
PATIENCE = 300  # seconds for a server to start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option in ("--dagster-db", "--mlflow-db", "--s3-endpoint", "--bucket"):
        parser.add_argument(option, required=True)
    given, prefix = parser.parse_args(), f"trial-{uuid.uuid4().hex[:8]}"
    os.environ |= {
        "DAGSTER_POSTGRES_URL": given.dagster_db,
        "MLFLOW_S3_ENDPOINT_URL": given.s3_endpoint,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    stores = ["--backend-store-uri", given.mlflow_db, "--artifacts-destination", f"s3://{given.bucket}/{prefix}"]
    mlflow = [sys.executable, "-m", "mlflow", "server", *stores, "--workers", "1", "--uvicorn-opts=--log-level warning"]
    with tempfile.TemporaryDirectory() as folder, server(mlflow, "/health") as address:
        os.environ["MLFLOW_TRACKING_URI"] = address
        # The server has the keys by now, and the home must do without.
        keys = {name.lower(): os.environ.pop(name) for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
        trial(Home(folder), given, boto3.client("s3", endpoint_url=given.s3_endpoint, **keys), prefix)
    [(postgres,)] = rows(given.mlflow_db, "show server_version")
    packages = ("dagster", "dagster-postgres", "mlflow", "boto3")
    print(f"Tried with PostgreSQL {postgres},", ", ".join(f"{name} {version(name)}" for name in packages))


def trial(home: Home, given: argparse.Namespace, s3: Any, prefix: str) -> None:
    def runs_with_files() -> set[str]:
        pages = s3.get_paginator("list_objects_v2")
        found = pages.paginate(Bucket=given.bucket, Prefix=prefix).search("Contents[].Key")
        return {key.split("/")[2] for key in found if key}  # PREFIX/EXPERIMENT/RUN/...

    def registered() -> dict[int, str]:
        live = "name = 'recommender' and current_stage <> 'Deleted_Internal'"
        return dict(rows(given.mlflow_db, f"select version, run_id from model_versions where {live}"))

    def aliased() -> int:
        champion = "name = 'recommender' and alias = 'champion'"
        return int(rows(given.mlflow_db, f"select version from registered_model_aliases where {champion}")[0][0])

    home.dagster.mkdir()
    (home.dagster / "dagster.yaml").write_text(DAGSTER_YAML)
    recsys_assets.run(home.root, settings=SMALL)
    expect("first run: versions, champion", (list(registered()), aliased()), ([1], 1))
    expect("its files are in the bucket", runs_with_files(), set(registered().values()))
    first = recsys_assets.Recommender.load(home.root)
    [user] = first.log.users.ids[:1].to_pylist()
    first_list = first.recommend(user).item_ids

    recsys_assets.run(home.root, settings={"ranking.epochs": 2})
    subprocess.run([RECSYS, "promote", "--home", home.root], check=True)
    expect("second run, promoted", (aliased(), status(home)["champion"]), (2, 2))
    shutil.rmtree(home.folder("champion", "1"))  # so it has to come from the bucket
    subprocess.run([RECSYS, "rollback", "--home", home.root], check=True)
    expect("rolled back", (aliased(), status(home)["champion"]), (1, 1))

    recsys_assets.run(home.root, settings={"ranking.epochs": 3, "operation.keep_versions": 1})
    expect("third run, pruned: versions", sorted(registered()), [1, 3])
    expect("only their files are in the bucket", runs_with_files(), set(registered().values()))
    expect("three refreshes, two moves", rows(given.dagster_db, "select status from runs"), [("SUCCESS",)] * 5)
    expect("SQLite files in the home", list(home.root.rglob("*.db")), [])

    with server([RECSYS, "serve", "--home", home.root], "/health") as address:
        answer = post(f"{address}/recommend", {"user_id": user, "k": 10})
        served = answer["model_version"], [item["item_id"] for item in answer["items"]]
        expect("served: the first version's list", served, (1, first_list))
    with server([RECSYS, "ui", "--home", home.root], "/server_info") as address:
        answer = post(f"{address}/graphql", {"query": "{ runsOrError { ... on Runs { results { runId } } } }"})
        shown = {run["runId"] for run in answer["data"]["runsOrError"]["results"]}
        expect("runs in `recsys ui`", shown, {run for (run,) in rows(given.dagster_db, "select run_id from runs")})


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"FAILED {what}: {found}, and not {wanted}")
    print(f"ok  {what}", flush=True)


def rows(database: str, query: str) -> list[tuple[Any, ...]]:
    with sqlalchemy.create_engine(database, poolclass=sqlalchemy.NullPool).connect() as connection:
        return [tuple(row) for row in connection.exec_driver_sql(query)]


def post(url: str, body: object) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


@contextmanager
def server(command: list[Any], health: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, deadline = f"http://127.0.0.1:{port}", time.monotonic() + PATIENCE
    with subprocess.Popen([*command, "--port", str(port)]) as process:
        try:
            while not answers(address + health):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"FAILED to start the server for {address}{health}")
                time.sleep(1)
            yield address
        finally:
            process.terminate()


def answers(url: str) -> bool:
    try:
        urllib.request.urlopen(url).close()
    except OSError:
        return False
    return True


if __name__ == "__main__":
    main()
