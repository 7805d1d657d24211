"""The MLflow model. MLflow copies this file into each version and runs it on load, so nothing is pickled."""

import json
from pathlib import Path
from typing import Any

import mlflow.models
import pandas as pd
import pyarrow as pa
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.model import PythonModel

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.pipeline import Stage
from recsys_assets.recommender.request import Request
from recsys_assets.registry.packaging import AS_JSON, LISTS, UNSET
from recsys_assets.settings.root import Settings
from recsys_assets.settings.rules import Rules


class RecommenderModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self.name = context.model_config["name"]
        settings = Settings.model_validate({"serving": {"rules": json.loads(context.model_config["rule_sets"])}})
        self.recommender = Recommender(storage.load(Bundle, Path(context.artifacts["bundle"])), settings=settings)

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            if self.name == "pcr_ca":
                return pd.DataFrame({"score": self.recommender.score(pa.Table.from_pandas(model_input))})
            return self._lists(model_input, **(params or {}))
        except RecsysError as error:  # MLflow's server answers any other kind with a traceback
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _lists(
        self, asked: pd.DataFrame, k: int = 10, offset: int = 0, window: float = 0, **params: Any
    ) -> pd.DataFrame:
        if not {"user_id", "history"} & set(asked.columns):
            raise RecsysError("Give a column user_id, a column history, or both.")
        if "user_id" in asked:  # MLflow makes one row of {"user_id": ["a", "b"]}
            asked = asked.explode("user_id")
        kind = params.pop("list", "for_you")
        rows = asked.astype(object).where(asked.notna(), None).to_dict("records")
        requests = [
            Request.of(
                row.get("user_id"),
                row.get("history"),
                timestamp=row.get("timestamp"),
                context=_from_json("context", row.get("context") or "{}"),
                kind=kind,
                window=window or None,
            )
            for row in rows
        ]
        given = {name: value for name, value in params.items() if value != UNSET[name][1]}
        rules = Rules.of(**given | {name: _from_json(name, given[name]) for name in given.keys() & AS_JSON})
        stage: Stage = "retrieval" if self.name == "uic" else "ranking"
        answers = self.recommender.recommend_many(requests, k, rules, stage, offset)
        listed = [
            {"row": row, "user_id": request.user_id, "rank": rank, "fallback": answer.fallback, **vars(item)}
            for row, (request, answer) in enumerate(zip(requests, answers, strict=True))
            for rank, item in enumerate(answer.items, offset + 1)
        ]
        # As objects, since pandas would turn a missing text into NaN, which isn't JSON.
        kinds = {column.name: column.type.to_numpy() for column in LISTS if column.type.name != "string"}
        return pd.DataFrame(listed, columns=LISTS.input_names(), dtype=object).astype(kinds)


def _from_json(name: str, text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise RecsysError(f"Give {name} as JSON text: {error}.") from None


mlflow.models.set_model(RecommenderModel())
