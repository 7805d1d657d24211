"""From a log to both models. The graph has this twice: on the past, to measure, and on everything, to serve."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import dagster as dg
import numpy as np

from recsys_assets.content.codebook import Codebook
from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.preparing import read_dataset
from recsys_assets.dataset.splits import Dataset
from recsys_assets.defs.code import plugin_version
from recsys_assets.defs.metadata import markdown, strongest, training
from recsys_assets.defs.planning import clustering, generation
from recsys_assets.defs.project import Project, Warehouse
from recsys_assets.defs.tracking import tracked_fit
from recsys_assets.defs.versions import (
    Compute,
    Ingredient,
    last_clusters,
    last_made_with,
    unless_current,
)
from recsys_assets.distributed.exchange import Stored
from recsys_assets.distributed.workers import Workers
from recsys_assets.evaluation.sources import feature_gains
from recsys_assets.interests.clusters import Clusters, cluster_items
from recsys_assets.interests.graph import ItemGraph, build_graph
from recsys_assets.interests.pagerank import Interests, find_interests
from recsys_assets.operation.plan import PLAN
from recsys_assets.parts import with_plugins
from recsys_assets.ranking.features.protocol import FEATURES
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.recommender.model import Model, Schema
from recsys_assets.recommender.training import Backtested, fit_backtest, fit_behind, fit_live, schema_of
from recsys_assets.reports.text import moment
from recsys_assets.retrieval.source import SOURCES
from recsys_assets.retrieval.uic.fit import fit_uic
from recsys_assets.retrieval.uic.model import UicModel
from recsys_assets.retrieval.uic.protocol import TOWERS

BACKTEST = "backtest"
RANKER = f"{BACKTEST}/final_ranker"
Network = TypeVar("Network", UicModel, PcrCaModel)


def _tower_plugin(project: Project) -> list[str]:
    return plugin_version([TOWERS.named(project.settings.retrieval.towers).__module__])


def _parts(project: Project) -> tuple[Schema, list[str]]:
    schema = schema_of(project.settings)
    modules = [*map(SOURCES.modules.__getitem__, schema.sources), *map(FEATURES.modules.__getitem__, schema.features)]
    return schema, plugin_version(modules)


# What has to be as it was for each to be warm-started from its last result.
CLUSTERS: list[Ingredient] = ["graph", "clusters", "seed", clustering]
_UIC: list[Ingredient] = ["split", "graph", "clusters", "interests", "retrieval", "seed", generation, _tower_plugin]
_PCR_CA: list[Ingredient] = ["split", "codebook", "ranking", "seed", generation]
_RANKER: list[Ingredient] = ["split", "graph", "ranking", "seed", _parts]


def model_assets(*, live: bool) -> list[dg.AssetsDefinition]:
    """Live clusters and models continue from backtest ones and never the other way, so no backtest sees its future."""
    prefix = [] if live else [BACKTEST]
    assets: dict[str, dg.AssetsDefinition] = {}

    def asset(
        kind: str, *settings: Ingredient, starts_from: str | None = None, **options: Any
    ) -> Callable[[Compute], None]:
        def define(compute: Compute) -> None:
            name = compute.__name__
            if starts_from:
                options["deps"] = [starts_from.split("/") if live else PLAN]
            assets[name] = dg.asset(
                key_prefix=prefix,
                group_name="live" if live else BACKTEST,
                kinds={kind},
                ins={
                    earlier: dg.AssetIn([*prefix, earlier]) for earlier in assets if earlier in compute.__annotations__
                },
                **options,
            )(unless_current(*settings)(compute))

        return define

    def start_of(kind: type[Network], recipe: list[Ingredient], split: Dataset, project: Project) -> Network | None:
        """The backtest warm-starts from its own last weights. Live models are always today's gated ones, fine-tuned."""
        if live:
            gated = project.home.load(Backtested, RANKER).model
            return next(network for network in (gated.uic, gated.pcr_ca) if isinstance(network, kind))
        last = last_made_with(project, kind, recipe)
        return last if last and last.trained_through <= split.validation_start else None

    def fitted(name: str, fit: Callable[..., Network], project: Project, *inputs: object) -> Network:
        """`fit(dataset, *inputs)`. The dataset may be many GB, so it goes by its path."""
        dataset, workers = "/".join([*prefix, "dataset"]), Workers(project.home, project.settings)
        call = partial(with_plugins, project.settings.plugins, fit, Stored.of(project.home, Dataset, dataset), *inputs)
        return tracked_fit(project, partial(workers.fit, name, call), section=name, dataset=dataset)

    # First of all steps after the tables, so that a log too small to split fails before any text is embedded.
    @asset(
        "duckdb",
        "split",
        "seed",
        "ranking.label",
        "preset",
        deps=["events", "items", "users"],
        op_tags={"dagster/priority": 1},
    )
    def dataset(project: Project, warehouse: Warehouse) -> dg.Output[Dataset]:
        """The log as arrays. The backtest's ends at the test cut, and holds out validation windows before that."""
        settings = project.settings
        schema_of(settings)  # a misspelt part fails here, before anything is trained
        with warehouse.connect() as db:
            split = read_dataset(db, settings, live=live)
        log = split.log
        metadata: dict[str, Any] = {
            "users": len(log.users),
            "items": len(log.items),
            "engagements": len(log.histories.values),
            "impressions": len(log.impressions),
            "validation_requests": len(split.validation),
            "ends": moment(log.end) if log.timed else "The log has no times, so the split is random.",
        }
        return dg.Output(split, metadata=metadata)

    @asset("numba", "graph")
    def co_engagement_graph(dataset: Dataset, project: Project) -> dg.Output[ItemGraph]:
        """Items joined by the users they share, each with its strongest neighbours."""
        workers = Workers(project.home, project.settings)
        graph = build_graph(dataset.training.histories, dataset.log.items, project.settings.graph, workers.map_by_core)
        linked = int(np.count_nonzero(np.diff(graph.neighbours.indptr)))
        return dg.Output(graph, metadata={"edges": graph.neighbours.nnz, "items_with_edges": linked})

    @asset("networkx", *CLUSTERS, starts_from=f"{BACKTEST}/interest_clusters")
    def interest_clusters(
        dataset: Dataset, co_engagement_graph: ItemGraph, item_text_embeddings: ItemTexts, project: Project
    ) -> dg.Output[Clusters]:
        """Items grouped into named interests by Louvain. They keep their ids from run to run."""
        settings, catalogue, graph = project.settings, dataset.log.catalogue, co_engagement_graph
        home, text, past = project.home, item_text_embeddings.on(graph.items), f"{BACKTEST}/interest_clusters"
        start = home.load(Clusters, past) if live else last_clusters(project, Clusters, CLUSTERS)
        if start and home.require(past).facts["trained_through"] > dataset.log.end:  # it has seen today's test window
            start = None
        earlier = [last for name in ("interest_clusters", past) if (last := home.last(Clusters, name))]
        clusters = cluster_items(
            graph, text, catalogue.titles, catalogue.categories, settings.clusters, settings.seed, start, earlier
        )
        now = {"engagements": len(dataset.training.histories.values), "modularity": clusters.modularity}
        fresh = {
            f"{key}_when_fresh": home.require(past).facts[f"{key}_when_fresh"] if start else now[key] for key in now
        }
        sizes = clusters.sizes
        metadata = {
            "interests": len(clusters),
            "continued": start is not None,
            "trained_through": dataset.training.end,
            **now,
            **fresh,
            "largest": markdown(["interest", "items"], [(clusters.names[row], sizes[row]) for row in strongest(sizes)]),
        }
        return dg.Output(clusters, metadata=metadata)

    @asset("numba", "interests")
    def user_interests(
        dataset: Dataset, co_engagement_graph: ItemGraph, interest_clusters: Clusters, project: Project
    ) -> dg.Output[Interests]:
        """Personalized PageRank over the interests, solved for each item. A user's is the sum over their history."""
        engagements = dataset.training.histories.matrix(len(dataset.log.items))
        interests = find_interests(co_engagement_graph, interest_clusters, engagements, project.settings.interests)
        main = interests.of(engagements[:: 1 + engagements.shape[0] // 20_000], keep=1).sum(axis=0)
        rows = [(interest_clusters.names[row], f"{main[row] / main.sum():.1%}") for row in strongest(main)]
        return dg.Output(interests, metadata={"main_interests": markdown(["interest", "share of users"], rows)})

    @asset("pytorch", *_UIC, starts_from=RANKER)
    def uic_model(
        dataset: Dataset,
        co_engagement_graph: ItemGraph,
        interest_clusters: Clusters,
        user_interests: Interests,
        item_text_embeddings: ItemTexts,
        project: Project,
    ) -> dg.Output[UicModel]:
        """The retriever: two towers fused with the user's interests, searched within clusters by faiss."""
        settings, text = project.settings, item_text_embeddings.on(dataset.log.items)
        start = start_of(UicModel, _UIC, dataset, project)
        inputs = co_engagement_graph, interest_clusters, user_interests, text
        model = fitted("retrieval", fit_uic, project, *inputs, settings.retrieval, settings.seed, start)
        return dg.Output(model, metadata={"continued": bool(start)} | training(model.curve))

    @asset("pytorch", *_PCR_CA, starts_from=RANKER)
    def pcr_ca_model(
        dataset: Dataset,
        uic_model: UicModel,
        pcae_codebook: Codebook,
        item_text_embeddings: ItemTexts,
        project: Project,
    ) -> dg.Output[PcrCaModel]:
        """The ranker: ID and code vectors under dual attention, trained jointly with the codebook and alignment."""
        settings, text = project.settings, item_text_embeddings.on(dataset.log.items)
        start = start_of(PcrCaModel, _PCR_CA, dataset, project)
        model = fitted(
            "ranking", fit_behind, project, uic_model, pcae_codebook, text, settings.ranking, settings.seed, start
        )
        rows = "impressions" if model.on_impressions else "sampled negatives"
        return dg.Output(model, metadata={"continued": bool(start), "trained_on": rows, **training(model.curve)})

    if live:

        @asset("pytorch", *_RANKER, starts_from=RANKER)
        def final_ranker(
            dataset: Dataset,
            uic_model: UicModel,
            pcr_ca_model: PcrCaModel,
            item_text_embeddings: ItemTexts,
            project: Project,
        ) -> dg.Output[Model]:
            """The whole model to serve: the gated one, fine-tuned on the test window."""
            backtested, text = project.home.load(Backtested, RANKER), item_text_embeddings.on(dataset.log.items)
            model = fit_live(dataset, backtested, uic_model, pcr_ca_model, text, project.settings)
            return dg.Output(model, metadata=_ranker_metadata(model))

    else:

        @asset("pytorch", *_RANKER)
        def final_ranker(
            dataset: Dataset,
            uic_model: UicModel,
            pcr_ca_model: PcrCaModel,
            item_text_embeddings: ItemTexts,
            project: Project,
        ) -> dg.Output[Backtested]:
            """A listwise network, fitted on the pipeline's own candidates as both networks walk through the windows."""
            text = item_text_embeddings.on(dataset.log.items)
            backtested = fit_backtest(dataset, uic_model, pcr_ca_model, text, project.settings)
            counts = {"windows": len(dataset.cuts), "requests": len(backtested.examples.plain)}
            return dg.Output(backtested, metadata=counts | _ranker_metadata(backtested.model))

    return list(assets.values())


def _ranker_metadata(model: Model) -> dict[str, Any]:
    return {
        "sources": ", ".join(model.schema.sources),
        "features": len(model.ranker.columns),
        "trained_for_repeats": model.repeat_ranker.is_trained,
        "importance": markdown(["source or feature", "importance"], feature_gains(model.ranker).items()),
    }
