"""Training PCR-CA."""

from dataclasses import replace

import numpy as np

from recsys_assets import metrics
from recsys_assets.content.autoencoder import AutoEncoder
from recsys_assets.content.codebook import Codebook
from recsys_assets.dataset.splits import Dataset
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.ranking.features.rows import Reference
from recsys_assets.ranking.pcr_ca.calibration import calibrate
from recsys_assets.ranking.pcr_ca.examples import Examples, Propose, Sampled, Shown, in_batches
from recsys_assets.ranking.pcr_ca.losses import JointLosses
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.ranking.pcr_ca.network import PcrCa
from recsys_assets.ranking.pcr_ca.ranker import Ranker
from recsys_assets.settings.models import RankingSettings
from recsys_assets.training.loop import best_epoch, seeded, train
from recsys_assets.training.weights import restore, weights_of

_FEWEST_OF_EACH_LABEL = 20
_GROUPS_CHECKED_AT_ONCE = 128


def fit_pcr_ca(
    dataset: Dataset,
    codebook: Codebook | None,
    text: np.ndarray,
    propose: Propose,
    settings: RankingSettings,
    seed: int,
    start: PcrCaModel | None = None,
    kind: type[PcrCa] = PcrCa,
) -> PcrCaModel:
    """Train on the log's impressions or, if it has too few, on sampled negatives.

    From a `start`, only learn the rows since its time, among some older ones so that it doesn't forget.
    """
    rng, training = seeded(seed), dataset.training
    on_impressions = start.on_impressions if start and not len(dataset.validation) else _has_impressions(dataset)
    if start and start.on_impressions != on_impressions:
        start = None
    items = Vocabulary(training.items.ids.filter(training.popularity > 0))
    if start:
        network = kind(len(items), AutoEncoder(start.text_width, start.codebook), settings)
        restore(network, start.weights, dict.fromkeys(network.ITEM_TABLES, start.items.rows(items)))
        model = replace(start, settings=settings, items=items, trained_through=training.end)
        if start.trained_through >= training.end:  # steps on a few old rows would only add noise
            return replace(model, weights=weights_of(network), curve=[])
    else:
        assert codebook, "Training from scratch needs a codebook."
        network = kind(len(items), codebook.network(), settings)
        reference = Reference.of(training, text)
        model = PcrCaModel(
            settings, codebook.settings, codebook.text_width, items, reference, training.end, on_impressions
        )

    since = start.trained_through if start else None
    source = Shown(dataset, since, settings, rng) if on_impressions else Sampled(dataset, since, propose, settings, rng)
    ranker = Ranker(model, network, source.log, text)
    checked = list(in_batches(source.checked, ranker.describe, _GROUPS_CHECKED_AT_ONCE, settings.history, rng))

    def validate() -> float:
        labels, parts = _answers(ranker, checked)
        return float(np.nan_to_num(metrics.auc(labels, calibrate(labels, parts).logits(parts)), nan=0.5))

    curve = train(
        network,
        settings.continuing(start.passes) if start else settings,
        name="ranking",
        batches=lambda: in_batches(source.pools(), ranker.describe, source.groups_in_a_step, settings.history, rng),
        losses=JointLosses(ranker, rng),
        validate=None if start else validate,
    )
    model = replace(
        model, weights=weights_of(network), curve=curve, passes=start.passes if start else best_epoch(curve)
    )
    if not checked:
        return model
    slopes = None if len(dataset.validation) else model.calibration
    return replace(model, calibration=calibrate(*_answers(ranker, checked), slopes))


def _has_impressions(dataset: Dataset) -> bool:
    impressions, counts = dataset.log.impressions, np.zeros(4, int)
    for block in impressions.blocks():
        later = impressions.shown.times[block] >= dataset.validation_start
        counts += np.bincount(2 * later + impressions.clicked[block], minlength=4)
    return bool(counts.min() >= _FEWEST_OF_EACH_LABEL)


def _answers(ranker: Ranker, checked: list[Examples]) -> tuple[np.ndarray, np.ndarray]:
    ranker.forget_vectors()
    labels = np.concatenate([examples.labels[examples.real] for examples in checked])
    return labels, np.concatenate(
        [ranker.parts(examples.groups, examples.features)[examples.real] for examples in checked]
    )
