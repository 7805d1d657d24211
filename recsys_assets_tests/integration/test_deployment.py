import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import boto3
import pytest

from recsys_assets_tests.defs.days import listening, wait_for
from recsys_assets_tests.support import free_port

SCRIPT = Path(__file__).parents[2] / "benchmarks/deployment.py"


@pytest.fixture
def postgres():
    """The address of a new server with the databases `dagster` and `mlflow`."""
    initdb = shutil.which("initdb") or max(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)
    assert initdb, "Install PostgreSQL, and put its initdb on PATH."
    programs, port = Path(initdb).resolve().parent, free_port()
    client = ["-h", "127.0.0.1", "-p", str(port), "-U", "recsys"]
    with tempfile.TemporaryDirectory() as folder:
        options = {"user": "nobody" if os.geteuid() == 0 else None, "cwd": folder}  # it refuses to run as root
        if options["user"]:
            shutil.chown(folder, options["user"])
        subprocess.run([initdb, "-D", "data", "-U", "recsys", "-A", "trust", "-E", "UTF8"], check=True, **options)
        server = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", folder]
        with listening(server, port, **options) as process:
            wait_for(lambda: subprocess.call([programs / "pg_isready", *client]) == 0)
            for name in ("dagster", "mlflow"):
                subprocess.run([programs / "createdb", *client, name], check=True)
            yield f"postgresql+psycopg2://recsys@127.0.0.1:{port}"
            process.terminate()  # its children are in sessions of their own
            process.wait()


@pytest.fixture
def s3(monkeypatch):
    """The address of an S3-compatible store with the bucket `models`."""
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "testing")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    port = free_port()
    with listening([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], port):
        boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}").create_bucket(Bucket="models")
        yield f"http://127.0.0.1:{port}"


def test_a_home_lives_on_postgresql_a_bucket_and_an_mlflow_server(postgres, s3):
    databases = ["--dagster-db", f"{postgres}/dagster", "--mlflow-db", f"{postgres}/mlflow"]
    command = [sys.executable, SCRIPT, *databases, "--s3-endpoint", s3, "--bucket", "models"]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    assert result.returncode == 0 and "Tried with PostgreSQL" in result.stdout, result.stdout
