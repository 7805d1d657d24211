"""Training PCR-CA."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import optimize, special

from recsys_assets import metrics
from recsys_assets.content.codebook import Codebook
from recsys_assets.dataset.splits import Dataset
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.ranking.examples import Examples, Propose, Sampler, impression_rows, shown_examples
from recsys_assets.ranking.losses import joint_losses
from recsys_assets.ranking.model import PcrCaModel
from recsys_assets.ranking.network import PcrCa
from recsys_assets.ranking.ranker import Ranker
from recsys_assets.settings.models import RankingSettings
from recsys_assets.training.loop import Curve, best_epoch, seeded, train
from recsys_assets.training.weights import restore, weights_of

_FEWEST_OF_EACH_LABEL = 20
_GROUPS_FOR_VALIDATION = 20_000


def fit_pcr_ca(
    dataset: Dataset,
    codebook: Codebook,
    text: np.ndarray,
    propose: Propose,
    settings: RankingSettings,
    seed: int,
    start: PcrCaModel | None = None,
) -> PcrCaModel:
    """Train on the log's impressions or, if it has too few, on sampled negatives.

    A live dataset has no validation stretch: it continues from the backtest's model as `start`.
    """
    rng, training = seeded(seed), dataset.training
    items = Vocabulary(training.items.ids.filter(training.popularity > 0))
    network = PcrCa(len(items), codebook.network(), settings)
    if start:
        restore(network, start.weights, dict.fromkeys(network.ITEM_TABLES, start.items.rows(items)))
    live = start is not None and not len(dataset.validation)
    on_impressions = start.on_impressions if start and live else _has_impressions(dataset)
    model = PcrCaModel(settings, codebook.settings, codebook.text_width, items, {}, [], training.end, on_impressions)
    if start and live:
        model = replace(model, calibration=start.calibration, share=start.share)

    if on_impressions:
        ranker = Ranker(network, items, dataset.log, text)
        curve, calibration = _fit_shown(ranker, training.end, rng, start if live else None)
        return replace(model, weights=weights_of(network), curve=curve, calibration=calibration)
    curve = _fit_sampled(Ranker(network, items, training, text), dataset, propose, rng)
    return replace(model, weights=weights_of(network), curve=curve)


def _has_impressions(dataset: Dataset) -> bool:
    impressions = dataset.log.impressions
    later = impressions.shown.times >= dataset.validation_start
    return bool(np.bincount(2 * later + impressions.clicked, minlength=4).min() >= _FEWEST_OF_EACH_LABEL)


def _fit_shown(
    ranker: Ranker, end: int, rng: np.random.Generator, start: PcrCaModel | None
) -> tuple[Curve, tuple[float, float]]:
    log, settings = ranker.log, ranker.network.settings
    rows = impression_rows(log)
    group_times = rows.times[rows.starts + rows.sizes - 1]
    earlier = np.flatnonzero(group_times < (start.trained_through if start else end))
    later = np.setdiff1d(np.arange(len(rows)), earlier, assume_unique=True)
    checked = rng.permutation(later)[:_GROUPS_FOR_VALIDATION]

    def answers() -> tuple[np.ndarray, np.ndarray]:
        ranker.forget_vectors()
        logits = ranker.logits(rows, checked)
        return log.impressions.clicked[~np.isnan(logits)], logits[~np.isnan(logits)]

    def batches() -> Iterator[Examples]:
        # A live model learns the new rows, among as many old ones so that it doesn't forget.
        chosen = np.concatenate([later, rng.permutation(earlier)[: len(later)]]) if start else earlier
        return shown_examples(rows, chosen, settings, rng)

    curve = train(
        ranker.network,
        settings.model_copy(update={"epochs": best_epoch(start.curve)}) if start else settings,
        name="ranking",
        batches=batches,
        losses=lambda examples: joint_losses(ranker, examples, rng),
        validate=None if start else lambda: metrics.auc(*answers()),
    )
    return curve, _calibrate(*answers(), start.calibration[0] if start else None)


def _fit_sampled(ranker: Ranker, dataset: Dataset, propose: Propose, rng: np.random.Generator) -> Curve:
    settings = ranker.network.settings
    sampler = Sampler(ranker.log, propose, settings, rng)
    checked = list(sampler.of_cases(dataset.validation))

    def validate() -> float:
        ranker.forget_vectors()
        labels = np.concatenate([part.labels[part.real] for part in checked])
        logits = np.concatenate([ranker.explain(part.groups)[0][part.real] for part in checked])
        return float(np.nan_to_num(metrics.auc(labels, logits), nan=0.5))

    return train(
        ranker.network,
        settings if checked else settings.model_copy(update={"epochs": 1}),
        name="ranking",
        batches=sampler.epoch,
        losses=lambda examples: joint_losses(ranker, examples, rng),
        validate=validate if checked else None,
    )


def _calibrate(labels: np.ndarray, logits: np.ndarray, slope: float | None) -> tuple[float, float]:
    """Platt scaling. Rows that were trained on would overstate the slope, so a live model keeps the backtest's."""

    def loss(line: np.ndarray) -> float:
        return metrics.log_loss(labels, special.expit(line[0] * logits.astype(float) + line[1]))

    slopes = (0.05, 3.0) if slope is None else (slope, slope)
    fitted = optimize.minimize(loss, [slope or 1.0, 0.0], bounds=[slopes, (None, None)]).x
    return float(fitted[0]), float(fitted[1])
