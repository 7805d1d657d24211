"""A bundle as MLflow models that stand alone."""

import re
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array

from recsys_assets.recommender.bundle import Bundle

_PACKAGE = Path(__file__).parent.parent
_REQUIREMENTS = (
    "faiss-cpu", "filelock", "mlflow", "numba", "numpy", "pandas", "pyarrow", "pydantic", "safetensors", "scipy",
    "tomlkit", "torch", "tqdm",
)  # fmt: skip

LISTS = Schema(
    [
        ColSpec("long", "row"),
        ColSpec("string", "user_id", required=False),
        ColSpec("string", "item_id"),
        ColSpec("long", "rank"),
        ColSpec("double", "score"),
        ColSpec("string", "title", required=False),
        ColSpec("string", "interest"),
        ColSpec("string", "reason"),
        ColSpec("string", "because", required=False),
        ColSpec("boolean", "fallback"),
    ]
)
UNSET: dict[str, tuple[str, Any]] = {
    "repeats": ("boolean", False),
    "allow": ("string", [""]),
    "deny": ("string", []),
    "categories": ("string", [""]),
    "per_interest": ("long", 0),
    "long_tail": ("double", 0.0),
}
"""Each rule's type, and the value that stands for no rule: a parameter can't be null, and an empty list allows none."""


def save_model(name: str, bundle: Bundle, stored: Path, folder: Path) -> Path:
    """Write the model `name` under `folder`. It carries the package's code, which no index has."""
    code = folder / _PACKAGE.name
    if not code.exists():
        _copy_code(code)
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


def _copy_code(target: Path) -> None:
    """With numba's cache off. Its files are pickles, and whoever loaded the model would write them into it."""
    shutil.copytree(_PACKAGE, target, ignore=shutil.ignore_patterns("__pycache__"))
    for path in target.rglob("*.py"):
        path.write_bytes(re.sub(rb"(jit\([^)]*cache=)True", rb"\1False", path.read_bytes()))


def _interface(name: str, bundle: Bundle) -> tuple[ModelSignature, pd.DataFrame]:
    """The examples name no real user, since MLflow's UI shows them to all."""
    [item_id] = bundle.snapshot.log.items.ids[:1].to_pylist()
    if name == "pcr_ca":
        rows = Schema(
            [ColSpec("string", "user_id"), ColSpec("string", "item_id"), ColSpec("datetime", "timestamp", False)]
        )
        example = pd.DataFrame({"user_id": ["example-user"], "item_id": [item_id]})
        return ModelSignature(rows, Schema([ColSpec("double", "score")])), example
    visits = Schema([ColSpec("string", "user_id", False), ColSpec(Array(DataType.string), "history", False)])
    rules = [
        ParamSpec(rule, kind, unset, (-1,) if isinstance(unset, list) else None)
        for rule, (kind, unset) in UNSET.items()
    ]
    example = pd.DataFrame({"user_id": ["example-user"], "history": [[item_id]]})
    return ModelSignature(visits, LISTS, ParamSchema([ParamSpec("k", "long", 10), *rules])), example
