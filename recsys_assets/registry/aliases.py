"""What a running server reads from MLflow. It writes nothing to the home."""

import tempfile
from pathlib import Path

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.registry.location import outside_uri
from recsys_assets.registry.models import RECOMMENDER, Registry


class Aliases:
    def __init__(self, home: Home) -> None:
        if not outside_uri() and not any(home.mlflow.glob("*.db")):  # a client would create an empty store
            raise RecsysError(f"{home.mlflow} holds no MLflow store. Set MLFLOW_TRACKING_URI if it is elsewhere.")
        self.client = Registry(home).client

    def versions(self) -> dict[str, str]:
        """By alias."""
        return {alias: str(version) for alias, version in self.client.get_registered_model(RECOMMENDER).aliases.items()}

    def bundle(self, version: str) -> Bundle:
        run_id = str(self.client.get_model_version(RECOMMENDER, version).run_id)
        # Mapped files outlive their names, so the copy takes disk space only while the bundle is in use.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            fetched = self.client.download_artifacts(run_id, f"{RECOMMENDER}/artifacts/bundle", folder)
            return storage.load(Bundle, Path(fetched))
