"""From a log to both models. The graph has this twice: on the past, to measure, and on everything, to serve."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from recsys_assets import progress
from recsys_assets.content.codebook import Codebook
from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.preparing import left_out_columns, read_dataset
from recsys_assets.dataset.splits import Dataset
from recsys_assets.defs.code import plugin_version
from recsys_assets.defs.declaring import Asset, Built, Setting, asset
from recsys_assets.defs.metadata import markdown, strongest, training, when
from recsys_assets.defs.planning import clustering, generation
from recsys_assets.defs.project import Project, Warehouse
from recsys_assets.defs.tracking import tracked_fit
from recsys_assets.distributed.exchange import Stored
from recsys_assets.distributed.workers import Workers
from recsys_assets.evaluation.sources import feature_gains
from recsys_assets.interests.clusters import Clusters, cluster_items
from recsys_assets.interests.graph import ItemGraph, build_graph
from recsys_assets.interests.pagerank import Interests, find_interests
from recsys_assets.lineage import (
    DatasetRecord,
    TrainingRecord,
)
from recsys_assets.operation.plan import PLAN
from recsys_assets.operation.warm_start import (
    CLUSTERS,
    RANKER,
    Network,
    clustering_record,
    clusters_start,
    earliest_validation,
    network_start,
)
from recsys_assets.parts import import_plugins, with_plugins
from recsys_assets.ranking.features.protocol import FEATURES
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.recommender.model import Model, Schema
from recsys_assets.recommender.training import Backtested, fit_backtest, fit_behind, fit_live, schema_of
from recsys_assets.retrieval.source import SOURCES
from recsys_assets.retrieval.uic.fit import fit_uic
from recsys_assets.retrieval.uic.model import UicModel
from recsys_assets.retrieval.uic.protocol import TOWERS
from recsys_assets.settings.root import Settings

BACKTEST = "backtest"


def _tower_plugin(settings: Settings) -> list[str]:
    import_plugins(settings.plugins)
    return plugin_version([TOWERS.named(settings.retrieval.towers).__module__])


def _parts(settings: Settings) -> tuple[Schema, list[str]]:
    schema = schema_of(settings)
    modules = [*map(SOURCES.modules.__getitem__, schema.sources), *map(FEATURES.modules.__getitem__, schema.features)]
    return schema, plugin_version(modules)


# What has to be as it was for each to be warm-started from its last result.
_UIC: list[Setting] = ["split", "graph", "clusters", "interests", "retrieval", "seed", _tower_plugin]
_PCR_CA: list[Setting] = ["split", "codebook", "ranking", "seed"]
_RANKER: list[Setting] = ["split", "graph", "ranking", "seed", _parts]


def model_assets(*, live: bool) -> list[Asset]:
    """In the order of a run. `operation/warm_start.py` says what each continues from."""
    prefix = "" if live else f"{BACKTEST}/"
    assets: dict[str, Asset] = {}

    def stage(
        kind: str, *settings: Setting, starts_from: str | None = None, **options: Any
    ) -> Callable[[Callable[..., Built[Any]]], None]:
        def define(compute: Callable[..., Built[Any]]) -> None:
            if starts_from:
                options["deps"] = [starts_from if live else PLAN]
            ins = {name: earlier.name for name, earlier in assets.items()}
            group = "live" if live else BACKTEST
            declare = asset(prefix=prefix, group=group, kind=kind, settings=settings, ins=ins, **options)
            assets[compute.__name__] = declare(compute)

        return define

    def fitted(name: str, fit: Callable[..., Network], project: Project, *inputs: object) -> Network:
        """`fit(dataset, *inputs)`. The dataset may be many GB, so it goes by its path."""
        dataset, workers = f"{prefix}dataset", Workers(project.home, project.settings)
        call = partial(with_plugins, project.settings.plugins, fit, Stored.of(project.home, Dataset, dataset), *inputs)
        return tracked_fit(project, partial(workers.fit, name, call), section=name, dataset=dataset)

    @stage("duckdb", "split", "seed", "ranking.label", "preset", deps=["events", "items", "users"])
    def dataset(project: Project, warehouse: Warehouse) -> Built[Dataset]:
        """The log as arrays. The backtest's ends at the test cut, and holds out validation windows before that."""
        schema_of(project.settings)  # a misspelt part fails here, before anything is trained
        validate_from = earliest_validation(project.home, project.lineage)
        with warehouse.connect() as db:
            split = read_dataset(db, project.settings, live=live, validate_from=validate_from)
            left_out = left_out_columns(db)
        for sentence in left_out if live else ():
            progress.say(f"  {sentence}")
        log = split.log
        record = DatasetRecord(len(log.users), len(log.items), len(log.histories.values), len(log.impressions))
        metadata = {
            **asdict(record),
            "validation_requests": len(split.validation),
            "ends": when(log, log.end),
            "columns_left_out": " ".join(left_out) or "None.",
        }
        return Built(split, metadata, record)

    @stage("numba", "graph")
    def co_engagement_graph(dataset: Dataset, project: Project) -> Built[ItemGraph]:
        """Items joined by the users they share, each with its strongest neighbours."""
        workers = Workers(project.home, project.settings)
        graph = build_graph(dataset.training.histories, dataset.log.items, project.settings.graph, workers.map_by_core)
        linked = int(np.count_nonzero(np.diff(graph.neighbours.indptr)))
        return Built(graph, metadata={"edges": graph.neighbours.nnz, "items_with_edges": linked})

    @stage("networkx", "graph", "clusters", "seed", starts_from=CLUSTERS, state=clustering)
    def interest_clusters(
        dataset: Dataset, co_engagement_graph: ItemGraph, item_text_embeddings: ItemTexts, project: Project
    ) -> Built[Clusters]:
        """Items grouped into named interests by Louvain. They keep their ids from run to run."""
        settings, catalogue, graph = project.settings, dataset.log.catalogue, co_engagement_graph
        home, text, afresh = project.home, item_text_embeddings.on(graph.items), project.options.recluster
        start = clusters_start(home, dataset, project.lineage, live=live, afresh=afresh)
        earlier = [last for name in ("interest_clusters", CLUSTERS) if (last := home.last(Clusters, name))]
        clusters = cluster_items(
            graph, text, catalogue.titles, catalogue.categories, settings.clusters, settings.seed, start, earlier
        )
        sizes = clusters.sizes
        metadata = {
            "interests": len(clusters),
            "warm_start": start is not None,
            "trained_through": when(dataset.log, dataset.training.end),
            "modularity": clusters.modularity,
            "largest": markdown(["interest", "items"], [(clusters.names[row], sizes[row]) for row in strongest(sizes)]),
        }
        return Built(clusters, metadata, clustering_record(home, dataset, clusters, continued=start is not None))

    @stage("numba", "interests")
    def user_interests(
        dataset: Dataset, co_engagement_graph: ItemGraph, interest_clusters: Clusters, project: Project
    ) -> Built[Interests]:
        """Personalized PageRank over the interests, solved for each item. A user's is the sum over their history."""
        engagements = dataset.training.histories.matrix(len(dataset.log.items))
        interests = find_interests(co_engagement_graph, interest_clusters, engagements, project.settings.interests)
        main = interests.of(engagements[:: 1 + engagements.shape[0] // 20_000], keep=1).sum(axis=0)
        rows = [(interest_clusters.names[row], f"{main[row] / main.sum():.1%}") for row in strongest(main)]
        return Built(interests, metadata={"main_interests": markdown(["interest", "share of users"], rows)})

    @stage("pytorch", *_UIC, starts_from=RANKER, state=generation)
    def uic_model(
        dataset: Dataset,
        co_engagement_graph: ItemGraph,
        interest_clusters: Clusters,
        user_interests: Interests,
        item_text_embeddings: ItemTexts,
        project: Project,
    ) -> Built[UicModel]:
        """The retriever: two towers fused with the user's interests, searched within clusters by faiss."""
        settings, text = project.settings, item_text_embeddings.on(dataset.log.items)
        start = network_start(project.home, UicModel, dataset, project.lineage, live=live)
        inputs = co_engagement_graph, interest_clusters, user_interests, text
        model = fitted("retrieval", fit_uic, project, *inputs, settings.retrieval, settings.seed, start)
        record = TrainingRecord(bool(start), model.trained_through)
        return Built(model, {"warm_start": bool(start), **training(model.curve)}, record)

    @stage("pytorch", *_PCR_CA, starts_from=RANKER, state=generation)
    def pcr_ca_model(
        dataset: Dataset,
        uic_model: UicModel,
        pcae_codebook: Codebook,
        item_text_embeddings: ItemTexts,
        project: Project,
    ) -> Built[PcrCaModel]:
        """The ranker: ID and code vectors under dual attention, trained jointly with the codebook and alignment."""
        settings, text = project.settings, item_text_embeddings.on(dataset.log.items)
        start = network_start(project.home, PcrCaModel, dataset, project.lineage, live=live)
        model = fitted(
            "ranking", fit_behind, project, uic_model, pcae_codebook, text, settings.ranking, settings.seed, start
        )
        rows = "impressions" if model.on_impressions else "sampled negatives"
        record = TrainingRecord(bool(start), model.trained_through)
        return Built(model, {"warm_start": bool(start), "trained_on": rows, **training(model.curve)}, record)

    if live:

        @stage("pytorch", *_RANKER, starts_from=RANKER)
        def final_ranker(
            dataset: Dataset,
            uic_model: UicModel,
            pcr_ca_model: PcrCaModel,
            item_text_embeddings: ItemTexts,
            project: Project,
        ) -> Built[Model]:
            """The whole model to serve: the gated one, fine-tuned on the test window."""
            backtested, text = project.home.load(Backtested, RANKER), item_text_embeddings.on(dataset.log.items)
            model = fit_live(dataset, backtested, uic_model, pcr_ca_model, text, project.settings)
            return Built(model, metadata=_ranker_metadata(model))

    else:

        @stage("pytorch", *_RANKER)
        def final_ranker(
            dataset: Dataset,
            uic_model: UicModel,
            pcr_ca_model: PcrCaModel,
            item_text_embeddings: ItemTexts,
            project: Project,
        ) -> Built[Backtested]:
            """A listwise network, fitted on the pipeline's own candidates as both networks walk through the windows."""
            text = item_text_embeddings.on(dataset.log.items)
            backtested = fit_backtest(dataset, uic_model, pcr_ca_model, text, project.settings)
            counts = {"windows": len(dataset.cuts), "requests": len(backtested.examples.plain)}
            return Built(backtested, metadata=counts | _ranker_metadata(backtested.model))

    return list(assets.values())


def _ranker_metadata(model: Model) -> dict[str, Any]:
    return {
        "sources": ", ".join(model.schema.sources),
        "features": len(model.ranker.columns),
        "trained_for_repeats": model.repeat_ranker.is_trained,
        "importance": markdown(["source or feature", "importance"], feature_gains(model.ranker).items()),
    }
