"""Environment variables that dependencies read when they are imported. A value that the user has set stands."""

import atexit
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

_NO_TELEMETRY = {f"{library}_DISABLE_TELEMETRY": "true" for library in ("DAGSTER", "HF_HUB", "MLFLOW")}
# On macOS, torch, faiss and scikit-learn each load their own copy of the OpenMP runtime. The second to start
# aborts the process unless duplicates are allowed, and then their worker threads crash, so none may be started.
_ONE_OPENMP_THREAD = {"KMP_DUPLICATE_LIB_OK": "TRUE", "OMP_NUM_THREADS": "1"}


def set_defaults() -> None:
    for name, value in (_NO_TELEMETRY | (_ONE_OPENMP_THREAD if sys.platform == "darwin" else {})).items():
        os.environ.setdefault(name, value)
    if not any(map(_is_writable, _numba_cache_folders())):
        _use_temporary_numba_cache()


def _numba_cache_folders() -> list[str]:
    """Where numba would keep compiled kernels. If it can write to none, it refuses to import them."""
    user_cache = "~/Library/Caches" if sys.platform == "darwin" else os.getenv("XDG_CACHE_HOME", "~/.cache")
    folders = [os.getenv("NUMBA_CACHE_DIR"), str(Path(__file__).with_name("__pycache__")), f"{user_cache}/numba"]
    return [folder for folder in folders if folder]


def _is_writable(folder: str) -> bool:
    """Whether it can be written to, or created."""
    try:
        path = Path(folder).expanduser().absolute()
        existing = next(place for place in (path, *path.parents) if place.exists())
    except (OSError, RuntimeError):  # a folder that can't be entered, or a user with no home
        return False
    return existing.is_dir() and os.access(existing, os.W_OK)


def _use_temporary_numba_cache() -> None:
    """A private folder for each process, since the cache holds pickles, which a shared one would let others plant."""
    with suppress(OSError):  # commands that compile nothing still work
        os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="recsys-numba-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        if numba := sys.modules.get("numba"):
            numba.config.reload_config()
