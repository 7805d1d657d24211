"""What serving reads: the champion, the snapshot and every user's list."""

from contextlib import ExitStack

from recsys_assets import progress, storage
from recsys_assets.content.codebook import Codebook
from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.splits import Dataset
from recsys_assets.defs.code import digest
from recsys_assets.defs.declaring import Built, asset
from recsys_assets.defs.metadata import preview, when
from recsys_assets.defs.project import Project, Warehouse
from recsys_assets.defs.quality import collapse_message, from_backtest
from recsys_assets.distributed.lists import every_list
from recsys_assets.distributed.workers import Workers
from recsys_assets.errors import RecsysError
from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.evaluation.gate import Decision, Evidence, can_test, compare, decide
from recsys_assets.lineage import (
    ChampionRecord,
    GateRecord,
    Lineage,
    ListsRecord,
    SnapshotRecord,
)
from recsys_assets.operation.continuity import ClusterChange
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.model import Model
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.recommender.training import Backtested
from recsys_assets.registry.location import outside_uri
from recsys_assets.retrieval.uic.model import UicModel

# MLflow takes seconds to import, so the two steps that need it import the registry themselves.

_BACKTEST = from_backtest(backtested="final_ranker")


@asset(group="serving", deps=["events", "items", "users"], settings=["simulated"])
def snapshot(
    dataset: Dataset, item_text_embeddings: ItemTexts, project: Project, warehouse: Warehouse
) -> Built[Snapshot]:
    """Histories, counters and the catalogue as of the last load. Serving reads this, and never the warehouse."""
    with warehouse.connect() as db:
        [(events,)] = db.sql("select count(*) from events").fetchall()
    value = Snapshot.of(dataset.log, item_text_embeddings, events, project.settings.simulated)
    log, eligible = value.log, int(value.log.eligible(value.now()).sum())
    last_event = log.end - 1 if log.timed else None
    record = SnapshotRecord(events, len(log.users), len(log.items), value.simulated, eligible, last_event)
    return Built(value, {**value.counts, "eligible": eligible, "last_event": when(log, log.end - 1)}, record)


@asset(
    group="quality",
    kind="mlflow",
    ins=_BACKTEST,
    deps=["final_ranker"],
    settings=["operation.gate_margin", "operation.gate_users"],
    state=lambda home: outside_uri(),
)
def gate(
    evaluation: Evaluation,
    snapshot: Snapshot,
    dataset: Dataset,
    backtested: Backtested,
    project: Project,
) -> Built[Decision]:
    """Whether today's models may replace the champion: their lists and popularity's on events that neither has seen."""
    from recsys_assets.registry.champion import served
    from recsys_assets.registry.models import Registry

    home, settings, registry = project.home, project.settings, Registry(project.home)
    recipes = [home.read(Lineage, name).recipe for name in ("uic_model", "pcr_ca_model", "final_ranker")]
    champion, bundle = served(registry) or (None, None)
    contest = digest(champion, recipes)
    if champion is None or bundle is None or not _fits_the_code(bundle):
        why = "No earlier version can be served." if registry.versions() else "It is the first model."
        decision = Decision("promoted", f"{why} {evaluation.verdict}.", Evidence.none())
    else:
        challenger, rival, texts = backtested.model, bundle.model, snapshot.readable_by(bundle.snapshot).texts
        with ExitStack() as stack:
            # Then as it was when gated, before it learnt its test window. One registered by hand has no such copy, and
            # is judged as it is, which can only favour it.
            if not can_test(rival, dataset.log, settings) and registry.has_artifact(champion, "backtest"):
                rival = storage.load(Model, stack.enter_context(registry.fetched(champion, "backtest")))
            evidence = compare(dataset.log, challenger, evaluation, snapshot.texts, rival, texts, settings)
        last = home.last(Decision, "gate")
        if last and last.outcome == "held" and home.read(GateRecord, "gate").contest == contest:
            evidence = evidence.after(last.evidence)
        decision = decide(evidence, settings.operation, routine=challenger.recipe == bundle.model.recipe)
    return Built(decision, {"outcome": decision.outcome, "reason": decision.reason}, GateRecord(contest))


def _fits_the_code(bundle: Bundle) -> bool:
    try:
        Pipeline(bundle.model, bundle.snapshot.log, bundle.snapshot.text).require_columns()
    except storage.SchemaMismatch:
        return False
    return True


@asset(group="serving", kind="mlflow", ins=_BACKTEST, always=True)
def champion(
    final_ranker: Model,
    snapshot: Snapshot,
    evaluation: Evaluation,
    gate: Decision,
    cluster_stability: ClusterChange,
    pcae_codebook: Codebook,
    backtested: Backtested,
    project: Project,
) -> Built[None]:
    """The live models, registered in MLflow as `uic`, `pcr_ca` and `recommender`. They get the alias `champion` if the
    gate passed them, and else `challenger`."""
    from recsys_assets.registry.champion import settle
    from recsys_assets.registry.models import Registry
    from recsys_assets.registry.pruning import prune
    from recsys_assets.registry.runs import PIPELINE_RUN

    if cluster_stability.collapsed:  # a blocking check blocks only within its own run
        raise RecsysError(collapse_message(cluster_stability))
    home, settings, registry = project.home, project.settings, Registry(project.home)
    build = home.require("final_ranker").version
    if registry.lacks(build):
        progress.say("Registering the models in MLflow")
        curves = {
            "codebook": pcae_codebook.curve,
            "backtest/uic": home.load(UicModel, "backtest/uic_model").curve,
            "backtest/pcr_ca": home.load(PcrCaModel, "backtest/pcr_ca_model").curve,
            "live/uic": final_ranker.uic.curve,
            "live/pcr_ca": final_ranker.pcr_ca.curve,
        }
        tags = {"build": build, "verdict": evaluation.verdict, "data": "simulated" if snapshot.simulated else "real"}
        tags[PIPELINE_RUN] = project.run_id
        bundle = Bundle(final_ranker, snapshot)
        extras = {"backtest": backtested.model}
        registry.register(bundle, settings.flat(), curves, evaluation.figures(), tags, extras)
    settle(registry, registry.find(build), gate.outcome, gate.reason, home.require("gate").version)
    prune(registry, settings.operation.keep_versions)
    home.prune()
    current = home.require("champion")
    record = current.read(ChampionRecord)
    metadata = {"champion": f"Version {current.version}", "latest": f"Version {record.latest} was {record.gate}."}
    return Built(None, metadata | {"reason": record.reason}, version=current.version)


@asset(group="serving", kind="duckdb", deps=["champion"], settings=["list_length"], table="recommendations")
def recommendations(snapshot: Snapshot, project: Project, warehouse: Warehouse) -> Built[None]:
    """Every user's list from the champion: `user_id`, `item_id`, `rank` and `score`."""
    lists = every_list(Workers(project.home, project.settings), project.settings.list_length)
    with warehouse.connect() as db:
        db.register("new_lists", lists)
        db.execute("create or replace table recommendations as from new_lists")
        [(rows, distinct)] = db.sql("select count(*), count(distinct item_id) from recommendations").fetchall()
        # No user ids here: `recsys forget` can't reach Dagster's event log.
        sample = preview(
            db.sql("""
                select item_id, title, count(*) as lists from recommendations left join items using (item_id)
                group by all order by lists desc, item_id""")
        )
    record = ListsRecord(champion=int(project.home.require("champion").version), made=snapshot.log.end)
    metadata = {"dagster/row_count": rows, "distinct_items": distinct, "most_listed": sample}
    return Built(None, metadata | {"champion": f"Version {record.champion}"}, record)
