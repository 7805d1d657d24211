import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from recsys_assets import metrics, storage
from recsys_assets.content.codebook import pretrain
from recsys_assets.dataset.log import DAY, NO_TIME, Impressions
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.splits import Dataset, whole
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.ranking.features.exposure import Exposure
from recsys_assets.ranking.features.groups import Rows
from recsys_assets.ranking.features.rows import NAMES, Features
from recsys_assets.ranking.pcr_ca.examples import Shown, in_batches
from recsys_assets.ranking.pcr_ca.ranker import Ranker
from recsys_assets.recommender.model import Schema
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.recommender.training import fit_behind
from recsys_assets.retrieval.sources.towers import UIC
from recsys_assets.settings.root import Settings
from recsys_assets.training.loop import seeded


def features(trained, log, asked):
    rows = Rows(log, asked.shown.owners, asked.shown.values, asked.shown.times, asked.tokens)
    groups, places = rows.take(np.arange(len(rows)))
    return Features(log, trained.pcr_ca.reference, trained.text).of(groups)[places >= 0]


def held_out(trained):
    impressions = trained.log.impressions
    return impressions.where(impressions.shown.times >= trained.backtest.log.end)


def scores_of(trained, model, asked):
    ranker = Ranker(model, model.network(), trained.log, trained.text)
    return ranker.score(asked.shown.owners, asked.shown.values, asked.shown.times, asked.tokens)


def refit(trained, dataset=None, **settings):
    chosen, dataset = Settings(**settings), dataset or trained.backtest
    codebook = pretrain(trained.texts, chosen.codebook, 0) if "codebook" in settings else trained.codebook
    return fit_behind(dataset, trained.backtest_uic, codebook, trained.texts.on(dataset.log.items), chosen.ranking, 0)


@pytest.mark.parametrize("dated", [True, False])
def test_no_feature_sees_its_own_label_or_the_future(trained, dated):
    log = trained.log
    if not dated:
        log = replace(log, catalogue=replace(log.catalogue, published=np.full(len(log.items), NO_TIME)))
    refresh, times = log.end - 5 * DAY, log.impressions.shown.times
    asked = log.impressions.where((times >= refresh) & (times < refresh + DAY))
    with_everything = features(trained, log, asked)
    np.testing.assert_array_equal(with_everything, features(trained, log.before(refresh), asked))
    assert not np.array_equal(
        with_everything, features(trained, replace(log.before(refresh - DAY), end=refresh), asked)
    )


def test_features_are_the_same_in_any_order_of_groups(trained):
    log, shown = trained.log, trained.log.impressions.shown
    rows = Rows(log, shown.owners, shown.values, shown.times, log.impressions.tokens)
    groups, order = rows.take(np.arange(len(rows)))[0], np.random.default_rng(0).permutation(len(rows))
    describe = Features(log, trained.pcr_ca.reference, trained.text).of
    np.testing.assert_array_equal(describe(groups)[order], describe(groups.take(order)))


def test_features_equal_plain_sums_over_the_users_past(trained):
    log, asked = trained.log, held_out(trained)
    found, text = features(trained, log, asked), trained.pcr_ca.reference.basis.project(trained.text)
    everyone, clicks = log.impressions.shown, log.impressions.clicked
    for row in range(0, len(asked), 97):
        user, item, refresh = asked.shown.owners[row], asked.shown.values[row], log.last_refresh(asked.shown.times[row])
        history = log.histories.values[(log.histories.owners == user) & (log.histories.times < refresh)]
        lately = (everyone.owners == user) & (everyone.times >= refresh - 7 * DAY) & (everyone.times < refresh)
        met, rate = everyone.values[lately], (clicks[lately].sum() + 0.5) / (lately.sum() + 5)
        expected = {
            "history_length": np.log1p(len(history)) / 2,
            "times_engaged": item in history,
            "mean_text": 5 * text[history].sum(0) @ text[item] / (len(history) + 3),
            "closest_text": 2 * (text[history[-50:]] @ text[item]).max(initial=0),
            "user_impressions": np.log1p(len(met)) / 2,
            "user_click_rate": np.log(10 * rate),
            "times_shown": np.log1p(np.sum(met == item)) / 2,
            "shown_text": 5 * text[met].sum(0) @ text[item] / (len(met) + 10),
            "clicked_text": 10 * (clicks[lately] - rate) @ text[met] @ text[item] / (clicks[lately].sum() + 10),
        }
        assert found[row, list(map(NAMES.index, expected))] == pytest.approx(
            np.array(list(expected.values())), abs=0.01
        )


def test_an_epoch_meets_each_row_once_in_memory_that_does_not_grow_with_them(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("recsys_assets.dataset.log.BLOCK", 2048)
    monkeypatch.setattr("recsys_assets.ranking.pcr_ca.examples._GROUPS_CHECKED", 16)
    log, settings, peaks = trained.log, Settings().ranking, []
    for copies in (1, 8):
        old, shown = log.impressions, log.impressions.shown
        many = Sequences.of_lengths(shown.lengths * copies, shown.values.repeat(copies), shown.times.repeat(copies))
        impressions = Impressions(many, *(part.repeat(copies, 0) for part in (old.clicked, old.requests, old.tokens)))
        storage.save(whole(replace(log, impressions=impressions)), tmp_path / str(copies))
        tracemalloc.start()
        dataset = storage.load(Dataset, tmp_path / str(copies))
        ranker, rng = Ranker(trained.pcr_ca, trained.pcr_ca.network(), dataset.log, trained.text), seeded(0)
        epoch = in_batches(Shown(dataset, None, settings, rng).pools(), ranker.describe, 24, settings.history, rng)
        assert sum(examples.labels.sum() for examples in epoch) == copies * old.clicked.sum()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_exposure_equals_counting_the_rows(trained):
    log, shown = trained.log, trained.log.impressions.shown
    items, refresh = np.arange(len(log.items)), log.end - 3 * DAY
    counted, clicked = Exposure(log).within(items[:, None], np.array([refresh, refresh - DAY]))
    inside = (shown.times >= refresh - DAY) & (shown.times < refresh)
    assert counted[:, 0].tolist() == np.bincount(shown.values, inside, len(items)).tolist()
    assert clicked[:, 0].tolist() == np.bincount(shown.values, inside & log.impressions.clicked, len(items)).tolist()


def test_a_rows_score_is_the_same_alone_as_among_others(trained):
    asked = held_out(trained)
    together = scores_of(trained, trained.pcr_ca, asked)
    for row in (0, 17, len(asked) - 1):
        alone = scores_of(trained, trained.pcr_ca, asked.where(np.arange(len(asked)) == row))
        assert alone == pytest.approx([together[row]], rel=1e-5)


def test_it_learns_the_planted_clicks_and_is_calibrated(trained):
    asked = held_out(trained)
    found = scores_of(trained, trained.backtest_pcr_ca, asked)
    assert metrics.auc(asked.clicked, found) > 0.72
    assert found.sum() / asked.clicked.sum() == pytest.approx(1, abs=0.25)


def test_continuing_on_a_few_new_rows_keeps_the_calibration_and_on_none_the_weights(trained):
    def continued(since):
        start, settings = replace(trained.pcr_ca, trained_through=since), trained.pcr_ca.settings
        return fit_behind(whole(trained.log), trained.uic, trained.codebook, trained.text, settings, 0, start)

    asked = held_out(trained)
    found = scores_of(trained, continued(trained.log.impressions.shown.times.max()), asked)
    assert found.sum() / asked.clicked.sum() == pytest.approx(1, abs=0.25)
    np.testing.assert_equal(continued(trained.log.end).weights, trained.pcr_ca.weights)


def test_codes_alone_score_items_that_have_no_id_vector(trained):
    model, asked = refit(trained, ranking={"features": False, "batch_size": 256, "epochs": 3}), held_out(trained)
    strangers = replace(model, items=Vocabulary.of(f"gone-{row}" for row in range(len(model.items))))
    assert metrics.auc(asked.clicked, scores_of(trained, strangers, asked)) > 0.6


def test_without_impressions_it_learns_from_sampled_negatives_and_gives_no_probability(trained):
    log = trained.backtest.log
    nothing = log.impressions.where(np.zeros(len(log.impressions), bool))
    model, asked = refit(trained, replace(trained.backtest, log=replace(log, impressions=nothing))), held_out(trained)
    scores = scores_of(trained, model, asked)
    assert not model.on_impressions and scores.min() < 0
    assert metrics.auc(asked.clicked, scores) > 0.68


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "paper", "codebook": {"epochs": 2}},
        {"ranking": {"epochs": 1, "content": False, "text_features": False}},
        {
            "ranking": {"epochs": 1, "alignment_weight": 0, "attention": "gated"},
            "codebook": {"epochs": 2, "quantizer": "none"},
        },
        {
            "ranking": {"epochs": 1, "attention": "single"},
            "codebook": {"epochs": 2, "quantizer": "residual", "top_k": 1},
        },
    ],
)
def test_the_papers_variants_train_and_beat_a_coin(trained, settings):
    asked = held_out(trained)
    assert metrics.auc(asked.clicked, scores_of(trained, refit(trained, **settings), asked)) > 0.52


def test_alone_it_reorders_only_the_towers_best_candidates(trained):
    settings = trained.pcr_ca.settings.model_copy(update={"candidates": 20, "final": "pcr_ca"})
    model = replace(trained.model, pcr_ca=replace(trained.pcr_ca, settings=settings), schema=Schema([UIC], [], []))
    pipeline = Pipeline(model, trained.log, trained.text)
    requests = trained.log.requests(np.flatnonzero(trained.log.histories.lengths)[:20])
    retrieved, ranked = pipeline.lists(requests, 60, "retrieval"), pipeline.lists(requests, 60)
    assert (ranked.items[:, :20] != retrieved.items[:, :20]).any()
    assert (ranked.items[:, 40:] == retrieved.items[:, 40:]).all()
    np.testing.assert_allclose(ranked.scores[:, :20], pipeline.pcr_ca.of_requests(requests, ranked.items[:, :20]), 1e-4)
    assert (np.diff(ranked.scores) <= 0).all()
    assert (pipeline.lists(requests, 5).items == ranked.items[:, :5]).all()
