"""Training the ranker behind a retriever, and deciding how much say it gets."""

from dataclasses import replace

import numpy as np

from recsys_assets import metrics
from recsys_assets.content.codebook import Codebook
from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.splits import Cases, Dataset
from recsys_assets.ranking.fit import fit_pcr_ca
from recsys_assets.ranking.model import PcrCaModel
from recsys_assets.recommender.stages import Stages
from recsys_assets.retrieval.model import UicModel
from recsys_assets.retrieval.retriever import Retriever
from recsys_assets.settings.models import RankingSettings

_SHARES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
_K = 50
_MOST_CASES = 2500


def fit_ranker(
    dataset: Dataset,
    uic: UicModel,
    codebook: Codebook,
    text: np.ndarray,
    settings: RankingSettings,
    seed: int,
    start: PcrCaModel | None = None,
) -> PcrCaModel:
    """PCR-CA, with its share of the final score. From a `start`, that share is kept."""
    retriever = Retriever(uic, dataset.training, text)
    model = fit_pcr_ca(dataset, codebook, text, retriever.search.propose, settings, seed, start)
    cases = dataset.validation
    # Trained on impressions, the ranker has seen the clicks behind every case before the cut.
    rows = np.flatnonzero(cases.after_cut) if model.on_impressions else np.arange(len(cases))
    if len(rows) < 2 or (start and start.on_impressions == model.on_impressions):
        return model
    sample = np.random.default_rng(seed).permutation(rows)[:_MOST_CASES]
    stages = Stages(uic, model, dataset.training, text)
    stages.retriever = retriever
    return replace(model, share=_best_share(stages, cases.take(sample)))


def _best_share(stages: Stages, cases: Cases) -> float:
    """The share whose gain in NDCG is surest, or 0 if none is: ranking must not make lists worse."""
    count = stages.pcr_ca.settings.candidates
    found = stages.lists(cases.queries, count, "retrieval")
    logits = stages.logits(cases.queries, found.items)

    def ndcg(share: float) -> np.ndarray:
        return cases.quality(Lists.best(found.items, found.scores + share * logits, _K).items)[1] * cases.weights

    alone = ndcg(0)
    gains = {share: ndcg(share) - alone for share in _SHARES}
    # By the whole margin: a large share that validation favours by luck costs more than a small one forgoes.
    best = max(gains, key=lambda share: gains[share].mean() - metrics.margin(gains[share]))
    return best if gains[best].mean() > metrics.margin(gains[best]) / 2 else 0.0
