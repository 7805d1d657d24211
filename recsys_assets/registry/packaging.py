"""A bundle as MLflow models that stand alone."""

import shutil
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from recsys_assets.recommender.bundle import Bundle

_PACKAGE = Path(__file__).parent.parent
_REQUIREMENTS = (
    "faiss-cpu", "filelock", "mlflow", "numba", "numpy", "pandas", "pyarrow", "pydantic", "safetensors", "scipy",
    "torch", "tqdm",
)  # fmt: skip


def save_model(name: str, bundle: Bundle, stored: Path, folder: Path) -> Path:
    """Write the model `name` under `folder`. It carries the package's code, which no index has."""
    code = folder / _PACKAGE.name
    if not code.exists():
        shutil.copytree(_PACKAGE, code, ignore=shutil.ignore_patterns("__pycache__"))
    signature, example = _interface(name, bundle)
    mlflow.pyfunc.save_model(
        str(folder / name),
        python_model=str(_PACKAGE / "registry" / "pyfunc.py"),
        artifacts={"bundle": str(stored)},
        code_paths=[str(code)],
        model_config={"name": name},
        signature=signature,
        input_example=example,
        pip_requirements=[f"{package}=={version(package).partition('+')[0]}" for package in _REQUIREMENTS],
    )
    return folder / name


def _interface(name: str, bundle: Bundle) -> tuple[ModelSignature, pd.DataFrame]:
    log = bundle.snapshot.log
    user, item, score = ColSpec("string", "user_id"), ColSpec("string", "item_id"), ColSpec("double", "score")
    example = pd.DataFrame({"user_id": log.users.ids[:1].to_pylist(), "item_id": log.items.ids[:1].to_pylist()})
    if name == "pcr_ca":
        rows = Schema([user, item, ColSpec("datetime", "timestamp", required=False)])
        return ModelSignature(rows, Schema([score])), example
    lists = [
        user,
        item,
        ColSpec("long", "rank"),
        score,
        ColSpec("string", "title", False),
        ColSpec("string", "interest"),
    ]
    return ModelSignature(Schema([user]), Schema(lists), ParamSchema([ParamSpec("k", "long", 10)])), example[
        ["user_id"]
    ]
