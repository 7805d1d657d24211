"""Training one ranker on the backtest, and measuring it on the test window."""

from dataclasses import dataclass

import numpy as np

from recsys_assets.content.autoencoder import AutoEncoder
from recsys_assets.content.codebook import Codebook, pretrain
from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.splits import EvaluationSet, evaluation_set
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.evaluation.clicks import BUCKETS, held_out_clicks, popularity_ranks
from recsys_assets.experiments.study import Figures, Study
from recsys_assets.ranking.pcr_ca.fit import fit_pcr_ca
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.ranking.pcr_ca.network import PcrCa
from recsys_assets.ranking.pcr_ca.ranker import Ranker
from recsys_assets.training.weights import restore

READS = ("codebook", "ranking", "split")
TOP = 10
AUC, PER_REQUEST, TAIL_FRACTION, NDCG = "AUC", "AUC per request", f"Tail in top {TOP}", f"NDCG@{TOP}"

_SAMPLE_SEED = 0  # every row and seed is asked the same questions
_MOST_LISTS = 2000


@dataclass(frozen=True)
class _Variant(PcrCaModel):
    kind: type[PcrCa] = PcrCa

    def network(self) -> PcrCa:
        network = self.kind(len(self.items), AutoEncoder(self.text_width, self.codebook), self.settings)
        return restore(network, self.weights)


def fit(study: Study, codebook: Codebook, seed: int, kind: type[PcrCa] = PcrCa) -> PcrCaModel:
    """Reads nothing of the test window."""
    backtest = study.backtest
    text = study.kept("text of the backtest", lambda: study.texts.on(backtest.log.items))
    search = study.kept("proposals", lambda: study.uic.search(backtest.training, text))
    model = fit_pcr_ca(backtest, codebook, text, search.propose, study.settings.ranking, seed, kind=kind)
    return _Variant(**vars(model), kind=kind)


def trial(study: Study, seed: int, *, kind: type[PcrCa], lists: bool) -> Figures:
    settings, log, cut = study.settings, study.log, study.backtest.log.end
    codebook = study.shared(
        Codebook, ("codebook", settings.codebook, seed), lambda: pretrain(study.texts, settings.codebook, seed)
    )
    past = study.kept("log at the cut", lambda: log.before(cut))
    text = study.kept("text of the whole log", lambda: study.texts.on(log.items))
    held_out = study.kept(
        ("ranker's evaluation set", settings.split), lambda: evaluation_set(log, cut, settings.split, _SAMPLE_SEED)
    )
    model = fit(study, codebook, seed, kind)
    ranker = Ranker(model, model.network(), past, text)
    clicks = held_out_clicks(ranker, log, held_out, _SAMPLE_SEED)
    figures = {AUC: clicks.figures.get("auc", np.nan), PER_REQUEST: clicks.figures.get("auc_per_request", np.nan)}
    figures |= {bucket_figure(number): bucket.auc for number, bucket in enumerate(clicks.buckets)}
    return figures | (_top_lists(study, ranker, held_out) if lists else {})


def bucket_figure(number: int) -> str:
    low, high = BUCKETS[number : number + 2]
    return f"{low + 1} to {high}" if np.isfinite(high) else f"Over {low}"


def _top_lists(study: Study, ranker: Ranker, held_out: EvaluationSet) -> Figures:
    """The ranker's own order of the stored retriever's candidates."""
    held_out = held_out.take(np.random.default_rng(_SAMPLE_SEED).permutation(len(held_out))[:_MOST_LISTS])
    count = study.settings.ranking.candidates

    def retrieve() -> np.ndarray:
        search = study.uic.search(ranker.log, ranker.text)
        return Lists.in_batches(
            held_out.requests, count, lambda part: search.retrieve(part, count, part.excluded), "retrieving"
        ).items

    offered = study.kept(("candidates", study.settings.split, count), retrieve)
    top = Lists.best(offered, ranker.of_requests(held_out.requests, offered), TOP).items
    in_tail = popularity_ranks(ranker.log) >= BUCKETS[-2]
    fraction = in_tail[top[top != UNKNOWN]].mean() if in_tail.any() else np.nan
    return {TAIL_FRACTION: float(fraction), NDCG: float(held_out.quality(top)[1].mean())}
