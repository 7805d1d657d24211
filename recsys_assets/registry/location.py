"""Where MLflow keeps things. It is apart from the rest so that asking doesn't import MLflow."""

import os
from pathlib import Path
from urllib.parse import quote

from recsys_assets.home import Home


def outside_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri(home: Home) -> str:
    return outside_uri() or sqlite_uri(database(home))


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix(), safe='/:')}"


def database(home: Home) -> Path:
    return home.mlflow / "mlflow.db"


def artifact_root(home: Home) -> str:
    return (home.mlflow / "artifacts").as_uri()
