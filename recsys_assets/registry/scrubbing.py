"""Taking forgotten users out of the snapshots in this home's models on an outside MLflow server."""

import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from mlflow.store.artifact.artifact_repo import ArtifactRepository

from recsys_assets import erasure, storage
from recsys_assets.erasure import LOG, USER_IDS
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.registry.models import Registry

_NO_SNAPSHOTS = {"code"}  # a model's copy of the package, with many folders to list


def scrub_server(home: Home, hashes: Collection[str]) -> int:
    """Counts the snapshots that changed. Safe to repeat, which also finishes an interrupted upload."""
    registry = Registry(home)
    try:
        return sum(
            _scrub(registry.files(run), log, hashes, home.mlflow / "uploading" / run.info.run_id / log)
            for run in registry.runs()
            for log in _logs(registry.files(run))
        )
    except Exception as error:  # MLflow, its HTTP client and each object store raise their own kinds
        raise RecsysError(f"Can't rewrite the models on the MLflow server ({type(error).__name__}).") from error


def _logs(files: ArtifactRepository, path: str | None = None) -> Iterator[str]:
    for entry in files.list_artifacts(path):
        name = PurePosixPath(entry.path).name
        if entry.is_dir and name == "snapshot":
            yield f"{entry.path}/{LOG}"
        elif entry.is_dir and name not in _NO_SNAPSHOTS:
            yield from _logs(files, entry.path)


def _scrub(files: ArtifactRepository, log: str, hashes: Collection[str], staged: Path) -> bool:
    """The scrubbed files stay in `staged` until all are uploaded, since half of them would not fit the other half."""
    staged.parent.mkdir(parents=True, exist_ok=True)
    if not staged.exists():
        with tempfile.TemporaryDirectory(dir=staged.parent, prefix=".draft-") as draft:
            if not files.list_artifacts(log):
                return False
            try:
                ids = Path(files.download_artifacts(f"{log}/{USER_IDS}", draft))
                if not (rows := erasure.rows_of(ids.parent.parent, hashes)):
                    return False
                with storage.replacing(staged) as scrubbed:
                    erasure.copy_without(Path(files.download_artifacts(log, draft)), scrubbed, rows)
            except storage.Damaged:  # it may hold the user, and could never be loaded again
                files.delete_artifacts(log)
                return True
    files.log_artifacts(str(staged), log)
    storage.discard(staged)
    return True
