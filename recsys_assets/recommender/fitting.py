"""The asset graph's training steps, run in memory and from scratch."""

from recsys_assets.content.codebook import pretrain
from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import Dataset, whole
from recsys_assets.interests.clusters import Clusters, cluster_items
from recsys_assets.interests.graph import build_graph
from recsys_assets.interests.pagerank import find_interests
from recsys_assets.recommender.model import Model
from recsys_assets.recommender.training import Backtested, fit_backtest, fit_behind, fit_live, schema_of
from recsys_assets.retrieval.uic.fit import fit_uic
from recsys_assets.retrieval.uic.model import UicModel
from recsys_assets.settings.root import Settings


def fit_models(past: Dataset, log: Log, texts: ItemTexts, settings: Settings) -> tuple[Backtested, Model]:
    """The model at the end of `past`, and the one at the end of `log`."""
    schema_of(settings)  # a misspelt name fails before anything is trained
    codebook, text = pretrain(texts, settings.codebook, settings.seed), texts.on(past.log.items)
    uic = fit_retriever(past, texts, settings)
    pcr_ca = fit_behind(past, uic, codebook, text, settings.ranking, settings.seed)
    backtested = fit_backtest(past, uic, pcr_ca, text, settings)
    gated, live, text = backtested.model, whole(log), texts.on(log.items)
    uic = fit_retriever(live, texts, settings, gated.uic)
    pcr_ca = fit_behind(live, uic, codebook, text, settings.ranking, settings.seed, gated.pcr_ca)
    return backtested, fit_live(live, backtested, uic, pcr_ca, text, settings)


def fit_retriever(dataset: Dataset, texts: ItemTexts, settings: Settings, start: UicModel | None = None) -> UicModel:
    """The graph, the interests and the towers."""
    log, text = dataset.training, texts.on(dataset.log.items)
    graph = build_graph(log.histories, log.items, settings.graph)
    previous: Clusters | None = start.clusters if start else None
    names = log.catalogue.titles, log.catalogue.categories
    clusters = cluster_items(graph, text, *names, settings.clusters, settings.seed, previous)
    interests = find_interests(graph, clusters, log.histories.matrix(len(log.items)), settings.interests)
    return fit_uic(dataset, graph, clusters, interests, text, settings.retrieval, settings.seed, start)
