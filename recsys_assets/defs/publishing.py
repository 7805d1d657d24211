"""What serving reads: the champion, the snapshot and every user's list."""

import dagster as dg

from recsys_assets import progress
from recsys_assets.content.codebook import Codebook
from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.splits import Dataset
from recsys_assets.defs.metadata import preview
from recsys_assets.defs.project import Project, Warehouse
from recsys_assets.defs.quality import from_backtest
from recsys_assets.defs.versions import build_of, unless_current, versioned
from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.ranking.model import PcrCaModel
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.retrieval.model import UicModel


@dg.asset(group_name="serving", deps=["events", "items", "users"])
@unless_current("simulated")
def snapshot(
    dataset: Dataset, item_text_embeddings: ItemTexts, project: Project, warehouse: Warehouse
) -> dg.Output[Snapshot]:
    """Histories, counters and the catalogue as of the last load. Serving reads this, and never the warehouse."""
    with warehouse.connect() as db:
        [(events,)] = db.sql("select count(*) from events").fetchall()
    value = Snapshot.of(dataset.log, item_text_embeddings, events, project.settings.simulated)
    return dg.Output(value, metadata=value.counts)


@dg.asset(
    group_name="serving",
    kinds={"mlflow"},
    deps=["cluster_stability"],
    ins=from_backtest(backtest_uic="uic_model", backtest_pcr_ca="pcr_ca_model"),
)
def champion(
    uic_model: UicModel,
    pcr_ca_model: PcrCaModel,
    snapshot: Snapshot,
    evaluation: Evaluation,
    pcae_codebook: Codebook,
    backtest_uic: UicModel,
    backtest_pcr_ca: PcrCaModel,
    project: Project,
) -> dg.Output[None]:
    """The live models, registered in MLflow as `uic`, `pcr_ca` and `recommender`, under the alias `champion`."""
    from recsys_assets.registry.models import Registry  # MLflow takes seconds to import, and one step needs it

    registry, build = Registry(project.home), build_of(project)
    last = project.home.pointer("champion")
    version = registry.find(build)
    if version is None:
        progress.say("Registering the models in MLflow")
        curves = {
            "codebook": pcae_codebook.curve,
            "backtest/uic": backtest_uic.curve,
            "backtest/pcr_ca": backtest_pcr_ca.curve,
            "live/uic": uic_model.curve,
            "live/pcr_ca": pcr_ca_model.curve,
        }
        tags = {"verdict": evaluation.verdict, "data": "simulated" if snapshot.simulated else "real"}
        bundle = Bundle(uic_model, pcr_ca_model, snapshot)
        version = registry.register(bundle, build, project.settings.flat(), curves, evaluation.figures(), tags)
    # With nothing new, an alias that someone moved stays where it is.
    current = registry.champion()
    if current is None or last is None or last.facts["build"] != build:
        registry.promote(current := version)
    registry.mirror(current, build)
    return versioned(project, current, None, {"latest": int(registry.latest()), "verdict": evaluation.verdict})


@dg.asset(group_name="serving", kinds={"duckdb"}, deps=[champion, snapshot])
@unless_current("list_length")
def recommendations(project: Project, warehouse: Warehouse) -> dg.Output[None]:
    """Every user's list from the champion: `user_id`, `item_id`, `rank` and `score`."""
    lists = Recommender.load(project.root).export(project.settings.list_length)
    with warehouse.connect() as db:
        db.register("new_lists", lists)
        db.execute("create or replace table recommendations as from new_lists")
        [(rows, distinct)] = db.sql("select count(*), count(distinct item_id) from recommendations").fetchall()
        sample = preview(
            db.sql(
                "select user_id, rank, item_id, title, score from recommendations left join items using (item_id) order by 1, 2"
            )
        )
    return dg.Output(None, metadata={"dagster/row_count": rows, "distinct_items": distinct, "preview": sample})
