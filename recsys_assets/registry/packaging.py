"""A bundle as MLflow models that stand alone."""

import json
import re
import shutil
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array

from recsys_assets import storage
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.settings.rules import Rules

_PACKAGE = Path(__file__).parent.parent
_REQUIREMENTS = (
    "duckdb", "faiss-cpu", "filelock", "mlflow", "numba", "numpy", "pandas", "pyarrow", "pydantic", "safetensors",
    "scipy", "tomlkit", "torch", "tqdm",
)  # fmt: skip

FOLDERS = {"pcr_ca": "pcr_ca", "uic": "pcr_ca/uic", "recommender": "pcr_ca/uic/recommender"}
"""MLflow downloads one folder for a model. Nested, all three stand alone on one copy of the bundle and the code."""
BUNDLE = "artifacts/bundle"
"""Within the recommender's folder."""
_CODE = "code"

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
        ColSpec("double", "propensity"),
    ]
)
UNSET: dict[str, tuple[str, Any]] = {
    "repeats": ("boolean", False),
    "allow": ("string", [""]),
    "deny": ("string", []),
    "categories": ("string", [""]),
    "per_interest": ("long", 0),
    "long_tail": ("double", 0.0),
    "where": ("string", ""),
    "boost": ("string", ""),
    "pin": ("string", ""),
    "per": ("string", ""),
    "fade": ("double", 1.0),
    "explore": ("double", 0.0),
    "seed": ("long", 0),
    "rule_set": ("string", ""),
}
"""Each rule's type, and the value that stands for no rule: a parameter can't be null, and an empty list allows none."""
AS_JSON = ("where", "boost", "pin", "per")
"""The rules that are nested, and so come as JSON text."""


def save_models(bundle: Bundle, root: Path, rule_sets: Mapping[str, Rules]) -> None:
    """Write the three models under `root`. They carry the package's code, which no index has."""
    for name, folder in FOLDERS.items():  # outermost first, since MLflow wants each folder empty
        signature, example = _interface(name, bundle)
        mlflow.pyfunc.save_model(
            str(root / folder),
            python_model=str(_PACKAGE / "registry" / "pyfunc.py"),
            model_config={
                "name": name,
                "rule_sets": json.dumps({key: rules.given() for key, rules in rule_sets.items()}),
            },
            signature=signature,
            input_example=example,
            pip_requirements=[f"{package}=={version(package).partition('+')[0]}" for package in _REQUIREMENTS],
        )
    innermost = root / FOLDERS["recommender"]
    storage.save(bundle, innermost / BUNDLE)
    _copy_code(innermost / _CODE / _PACKAGE.name)
    for folder in FOLDERS.values():
        _point_at(root / folder, innermost)


def _point_at(folder: Path, holder: Path) -> None:
    """Give a model the bundle and the code that lie in `holder`, by the paths in its MLmodel file."""
    model, inner = Model.load(str(folder)), holder.relative_to(folder)
    bundle = (inner / BUNDLE).as_posix()
    model.flavors[mlflow.pyfunc.FLAVOR_NAME] |= {
        "artifacts": {"bundle": {"path": bundle, "uri": bundle}},
        "code": (inner / _CODE).as_posix(),
    }
    model.model_size_bytes = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    model.save(str(folder / "MLmodel"))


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
    visits = Schema(
        [
            ColSpec("string", "user_id", False),
            ColSpec(Array(DataType.string), "history", False),
            ColSpec("datetime", "timestamp", False),
            ColSpec("string", "context", False),
        ]
    )
    rules = [
        ParamSpec(rule, kind, unset, (-1,) if isinstance(unset, list) else None)
        for rule, (kind, unset) in UNSET.items()
    ]
    example = pd.DataFrame({"user_id": ["example-user"], "history": [[item_id]]})
    listing = [("k", "long", 10), ("offset", "long", 0), ("list", "string", "for_you"), ("window", "double", 0.0)]
    return ModelSignature(visits, LISTS, ParamSchema([*(ParamSpec(*spec) for spec in listing), *rules])), example
