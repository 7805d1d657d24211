"""The MLflow model. MLflow copies this file into each version and runs it on load, so nothing is pickled."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import mlflow.models
import mlflow.pyfunc
import pandas as pd
import pyarrow as pa

from recsys_assets import storage
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.stages import Stage


class RecommenderModel(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        self.name = context.model_config["name"]
        self.recommender = Recommender(storage.load(Bundle, Path(context.artifacts["bundle"])))

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        if self.name == "pcr_ca":
            return pd.DataFrame({"score": self.recommender.score(pa.Table.from_pandas(model_input))})
        stage: Stage = "retrieval" if self.name == "uic" else "ranking"
        rows = [
            {"user_id": user_id, "rank": rank, **asdict(item)}
            for user_id in model_input["user_id"]
            for rank, item in enumerate(self.recommender.recommend(user_id, (params or {})["k"], stage=stage).items, 1)
        ]
        return pd.DataFrame(rows, columns=["user_id", "item_id", "rank", "score", "title", "interest"])


mlflow.models.set_model(RecommenderModel())
