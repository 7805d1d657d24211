"""Where MLflow keeps things. It is apart from the rest so that asking doesn't import MLflow."""

import os
from urllib.parse import quote

from recsys_assets.home import Home


def outside_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri(home: Home) -> str:
    return outside_uri() or f"sqlite:///{quote((home.mlflow / 'mlflow.db').as_posix(), safe='/:')}"
