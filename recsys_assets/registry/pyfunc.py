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
from recsys_assets.recommender.request import Request
from recsys_assets.recommender.rules import Rules
from recsys_assets.registry.packaging import LISTS, UNSET


class RecommenderModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self.name = context.model_config["name"]
        self.recommender = Recommender(storage.load(Bundle, Path(context.artifacts["bundle"])))

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            if self.name == "pcr_ca":
                return pd.DataFrame({"score": self.recommender.score(pa.Table.from_pandas(model_input))})
            return self._lists(model_input, **(params or {}))
        except RecsysError as error:  # MLflow's server answers any other kind with a traceback
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _lists(self, asked: pd.DataFrame, k: int = 10, **params: Any) -> pd.DataFrame:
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
                context=json.loads(row.get("context") or "{}"),
                kind=kind,
            )
            for row in rows
        ]
        rules = Rules.of(**{name: value for name, value in params.items() if value != UNSET[name][1]})
        answers = self.recommender.recommend_many(requests, k, rules, "retrieval" if self.name == "uic" else "ranking")
        listed = [
            {"row": row, "user_id": request.user_id, "rank": rank, "fallback": answer.fallback, **vars(item)}
            for row, (request, answer) in enumerate(zip(requests, answers, strict=True))
            for rank, item in enumerate(answer.items, 1)
        ]
        # As objects, since pandas would turn a missing text into NaN, which isn't JSON.
        kinds = {column.name: column.type.to_numpy() for column in LISTS if column.type.name != "string"}
        return pd.DataFrame(listed, columns=LISTS.input_names(), dtype=object).astype(kinds)


mlflow.models.set_model(RecommenderModel())
