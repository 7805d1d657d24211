"""Walking the models forward through the held-out windows, and fitting the final ranker on what they propose.

At each cut, every model has been trained only on what came before it. So the final ranker learns how far to believe
their scores about the future, which is how it will meet them in service.
"""

from dataclasses import dataclass, replace

import numpy as np

from recsys_assets import progress
from recsys_assets.content.codebook import Codebook
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import Dataset, whole
from recsys_assets.parts import import_plugins
from recsys_assets.ranking.features.protocol import FEATURES
from recsys_assets.ranking.final import FinalRanker
from recsys_assets.ranking.pcr_ca.fit import fit_pcr_ca
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.recommender.examples import TrainingSet, window_examples
from recsys_assets.recommender.model import Model, Schema
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.retrieval.source import SOURCES
from recsys_assets.retrieval.sources.towers import UIC
from recsys_assets.retrieval.uic import fit as uic_fit
from recsys_assets.retrieval.uic.model import UicModel
from recsys_assets.retrieval.uic.protocol import TOWERS
from recsys_assets.settings.models import RankingSettings
from recsys_assets.settings.root import Settings


@dataclass(frozen=True)
class Backtested:
    """The model that is evaluated and gated, and the examples that its final ranker learnt from."""

    model: Model
    examples: TrainingSet


def schema_of(settings: Settings) -> Schema:
    import_plugins(settings.plugins)
    TOWERS.named(settings.retrieval.towers)
    sources = SOURCES.names(settings.retrieval.without, settings.plugins) if settings.retrieval.blend else [UIC]
    features = (
        FEATURES.names(settings.ranking.without, settings.plugins) if settings.ranking.final == "listwise" else []
    )
    return Schema(sources, features, list(settings.plugins))


def fit_behind(
    dataset: Dataset,
    uic: UicModel,
    codebook: Codebook | None,
    text: np.ndarray,
    settings: RankingSettings,
    seed: int,
    start: PcrCaModel | None = None,
) -> PcrCaModel:
    """PCR-CA, with hard negatives from the retriever."""
    return fit_pcr_ca(dataset, codebook, text, uic.search(dataset.training, text).propose, settings, seed, start)


def fit_backtest(
    dataset: Dataset, uic: UicModel, pcr_ca: PcrCaModel, text: np.ndarray, settings: Settings
) -> Backtested:
    """From models that stand at the start of validation, to one at the end of the dataset's log."""
    log, untrained = dataset.training, FinalRanker.untrained()
    model = _with_sources(Model(uic, pcr_ca, schema_of(settings), {}, untrained, untrained), log)
    windows: list[TrainingSet] = []
    ends = [*dataset.cuts[1:], dataset.log.end] if settings.ranking.final == "listwise" else [dataset.log.end]
    for end in progress.track(ends, "ranking: windows"):
        later = dataset.log.events_before(end)
        if settings.ranking.final == "listwise":
            windows.append(window_examples(Pipeline(model, log, text), later, settings))
        model, log = fine_tuned(model, later, text, settings), later
    examples = TrainingSet.joined(windows)
    return Backtested(_with_rankers(model, examples, settings.ranking.final_epochs, settings.seed), examples)


def fit_live(
    dataset: Dataset, backtested: Backtested, uic: UicModel, pcr_ca: PcrCaModel, text: np.ndarray, settings: Settings
) -> Model:
    """The gated model, fine-tuned on the test window. `uic` and `pcr_ca` are its own, after they were."""
    log, model = dataset.log, backtested.model
    if settings.ranking.final == "listwise":
        newest = window_examples(Pipeline(model, log.events_before(model.trained_through), text), log, settings)
        examples = TrainingSet.joined([backtested.examples, newest])
        model = _with_rankers(model, examples, max(1, settings.ranking.final_epochs // 2), settings.seed + 1)
    return _with_sources(replace(model, uic=uic, pcr_ca=pcr_ca), log)


def fine_tuned(model: Model, log: Log, text: np.ndarray, settings: Settings) -> Model:
    """As a daily refresh at the end of `log` would leave it, with the same final ranker."""
    uic = uic_fit.fine_tuned(model.uic, log, text, settings.graph, settings.seed)
    pcr_ca = fit_behind(whole(log), uic, None, text, model.pcr_ca.settings, settings.seed, model.pcr_ca)
    return _with_sources(replace(model, uic=uic, pcr_ca=pcr_ca), log)


def _with_sources(model: Model, log: Log) -> Model:
    fitted = {
        f"{name}/{key}": array for name in model.schema.sources for key, array in SOURCES.named(name).fit(log).items()
    }
    return replace(model, sources=fitted)


def _with_rankers(model: Model, examples: TrainingSet, epochs: int, seed: int) -> Model:
    return replace(
        model,
        ranker=model.ranker.trained(examples.plain, epochs, seed),
        repeat_ranker=model.repeat_ranker.trained(examples.with_repeats, epochs, seed),
    )
