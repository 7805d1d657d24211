"""Loading a version's bundle, from MLflow's files or the home's copy. It doesn't import MLflow."""

from pathlib import Path

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.pipeline import require_parts


class UnusableVersion(RecsysError):
    """This code can't serve the version, however often it tries."""


def load_bundle(folder: Path, version: str) -> Bundle:
    if not folder.is_dir():
        cause = "it holds no bundle. Its files were deleted, or it is a model of another kind"
    else:
        try:
            bundle = storage.load(Bundle, folder)
        except storage.SchemaMismatch:
            cause = "it was registered by another release of recsys-assets, whose models this one can't read"
        except storage.Damaged as error:
            cause = f"{error.path} {error.fault}"
        else:
            try:
                require_parts(bundle.model)
            except RecsysError as error:
                raise UnusableVersion(f"Version {version} can't be served. {error}") from error
            return bundle
    raise UnusableVersion(f"Version {version} can't be served: {cause}. `recsys run` registers a new version.")
