"""Where MLflow keeps things, and under which names. It is apart from the rest so that asking doesn't import MLflow."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

from recsys_assets.home import Home


def outside_uri() -> str | None:
    """MLFLOW_TRACKING_URI, unless it names a home's store: `mlflow.set_tracking_uri` sets it for the whole process."""
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    return uri if uri and not _names_a_homes_store(uri) else None


def tracking_uri(home: Home) -> str:
    return outside_uri() or sqlite_uri(database(home))


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix(), safe='/:')}"


def database(home: Home) -> Path:
    return home.mlflow / "mlflow.db"


def artifact_root(home: Home) -> str:
    return (home.mlflow / "artifacts").as_uri()


def scoped(home: Home, name: str) -> str:
    """A model's or an experiment's name in MLflow."""
    return f"{home.name}-{name}" if home.name else name


def is_home(folder: Path) -> bool:
    return (folder / "mlflow" / "owner").exists() or (folder / "recsys.toml").exists()


def without_password(text: str) -> str:
    return re.sub(r"//[^/\s]*@", "//", text)


def _names_a_homes_store(uri: str) -> bool:
    if not (match := re.fullmatch(r"sqlite(?:\+\w+)?:///([^?]+)(?:\?.*)?", uri)):
        return False
    given = Path(unquote(match[1]))
    for path in (given.absolute(), given.resolve()):
        if path.parts[-2:] == ("mlflow", "mlflow.db") and is_home(path.parent.parent):
            return True
    # A home that has since been moved or deleted, or a relative path after a change of directory.
    return given.match("*/mlflow/mlflow.db") and not given.parent.exists()
