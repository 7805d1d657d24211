"""What a running server reads from MLflow. It downloads outside the home, whose write lock it never takes."""

import tempfile
from pathlib import Path

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.registry.location import database, outside_uri
from recsys_assets.registry.models import BUNDLE, Registry


class Aliases:
    def __init__(self, home: Home) -> None:
        if not outside_uri() and not database(home).exists():  # a client would create an empty store
            raise RecsysError(f"{home.mlflow} holds no MLflow store. Set MLFLOW_TRACKING_URI if it is elsewhere.")
        self.registry = Registry(home)

    def versions(self) -> dict[str, str]:
        """By alias."""
        return self.registry.aliases()

    def bundle(self, version: str) -> Bundle:
        run_id = str(self.registry.versions()[version].run_id)
        # Mapped files outlive their names, so the copy takes disk space only while the bundle is in use.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            fetched = self.registry.client.download_artifacts(run_id, BUNDLE, folder)
            return storage.load(Bundle, Path(fetched))
