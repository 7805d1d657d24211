"""One suite for every kind of retriever, on logs with a planted answer."""

from dataclasses import replace

import numpy as np
import pytest

from recsys_assets.content.codebook import pretrain
from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.events import Events
from recsys_assets.dataset.log import DAY
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.splits import evaluation_set, time_cut, whole, with_validation
from recsys_assets.dataset.vocabulary import UNKNOWN, Vocabulary
from recsys_assets.evaluation.baselines import best_recent_share, popular
from recsys_assets.recommender.fitting import fit_retriever
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.recommender.training import fit_backtest, fit_behind
from recsys_assets.settings.root import Settings
from recsys_assets_tests.support import engagements, log_of

TOPICS, ITEMS, UNPLAYED = 6, 300, 12
PAPER = {"batch_size": 256, "epochs": 12}
KINDS = {
    "default": {"retrieval": {"epochs": 4}},
    "within clusters, sampled softmax": {"retrieval": {"epochs": 4, "search_at_least": 60, "negatives": 50}},
    "paper": {"preset": "paper", "retrieval": PAPER},
    "paper with attention": {"preset": "paper", "retrieval": PAPER | {"fusion": "attention"}},
}


def topics(vocabulary):
    return np.array([int(name) % TOPICS for name in vocabulary.ids.to_pylist()])


def topical_events(users=range(400)):
    rng = np.random.default_rng(users[0])
    chosen = {user: user % TOPICS + TOPICS * rng.permutation(ITEMS // TOPICS)[:12] for user in users}
    return engagements(
        {user: zip(items, rng.integers(60 * DAY, size=12), strict=True) for user, items in chosen.items()}
    )


def text_of(log):
    noise = [np.random.default_rng(int(name)).normal(size=16) for name in log.items.ids.to_pylist()]
    text = np.eye(16)[topics(log.items)] + 0.1 * np.array(noise)
    return (text / np.linalg.norm(text, axis=1, keepdims=True)).astype(np.float32)


def fit(dataset, settings, text, start=None):
    return fit_retriever(dataset, ItemTexts(dataset.log.items, text, ""), settings, start)


def retrieve(search, requests, k, allowed=None):
    return search.retrieve(requests, k, requests.excluded, allowed)


@pytest.fixture(scope="module")
def log():
    return log_of(topical_events())


@pytest.fixture(scope="module")
def models(log):
    dataset = with_validation(log, Settings().split, 0)
    return {kind: fit(dataset, Settings(**settings), text_of(log)) for kind, settings in KINDS.items()}


def own_topic_fraction(retriever, users, k=10):
    log = retriever.log
    items = retrieve(retriever, log.requests(users), k).items
    return (topics(log.items)[items] == topics(log.users)[users, None]).mean()


@pytest.mark.parametrize("kind", KINDS)
def test_lists_follow_the_planted_topics(log, models, kind):
    assert own_topic_fraction(models[kind].search(log, text_of(log)), np.arange(100)) > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_a_list_past_the_catalogues_size_has_each_unseen_item_once(log, models, kind):
    requests = log.requests(np.arange(5))
    lists = retrieve(models[kind].search(log, text_of(log)), requests, 1000)
    for row, (items, scores) in enumerate(zip(lists.items, lists.scores, strict=True)):
        seen = requests.histories.take(np.array([row])).values
        assert sorted([*items[items != UNKNOWN], *seen]) == list(range(ITEMS))
        assert (np.diff(scores[items != UNKNOWN]) <= 0).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_list_is_the_same_alone_as_in_a_batch(log, models, kind):
    retriever = models[kind].search(log, text_of(log))
    together = retrieve(retriever, log.requests(np.arange(30)), 10).items
    assert retrieve(retriever, log.requests(np.array([7])), 10).items[0].tolist() == together[7].tolist()


@pytest.mark.parametrize("kind", ["default", "paper"])
def test_a_warm_start_on_a_grown_vocabulary_keeps_old_users_and_learns_new_ones(models, kind):
    grown = log_of(topical_events() + topical_events(range(1000, 1100)), [{"item_id": "1000"}])
    model = fit(whole(grown), Settings(**KINDS[kind]), text_of(grown), models[kind])
    retriever = model.search(grown, text_of(grown))
    for names in (range(100), range(1000, 1100)):
        assert own_topic_fraction(retriever, grown.users.rows(map(str, names))) > 0.85


def test_one_event_of_a_stranger_gives_a_personal_list(log, models):
    history = Sequences.of_lengths(np.array([1]), log.items.rows(["4"]), np.array([log.end - 1]))
    requests = Requests.of(Events.plain(history), np.array([UNKNOWN]), log.end)
    items = retrieve(models["default"].search(log, text_of(log)), requests, 10).items
    assert (topics(log.items)[items] == 4).all()


def test_an_item_added_after_training_is_placed_and_found_by_its_text(models):
    added = [str(item) for item in range(ITEMS, ITEMS + UNPLAYED)]
    log = log_of(topical_events(), [{"item_id": item} for item in added])
    retriever = models["default"].search(log, text_of(log))
    rows, labels, item_topics = log.items.rows(added), retriever.space.clusters, topics(log.items)
    assert all((item_topics[labels == labels[row]] == item_topics[row]).mean() > 0.9 for row in rows)
    allowed = np.isin(np.arange(len(log.items)), rows)
    best = retrieve(retriever, log.requests(np.arange(60)), 2, allowed=allowed).items
    assert (item_topics[best] == topics(log.users)[:60, None]).mean() > 0.9


def test_where_only_the_trend_matters_lists_are_no_worse_than_recent_popularity():
    rng = np.random.default_rng(0)
    users, times = rng.integers(1500, size=30_000), rng.integers(400 * DAY, size=30_000)
    items = (times / DAY - rng.exponential(40, size=30_000)).clip(0).astype(int)
    log = log_of(
        {"user_id": str(u), "item_id": str(i), "time": int(t)} for u, i, t in zip(users, items, times, strict=True)
    )
    settings, text = (
        Settings(split={"windows": 1}, retrieval={"epochs": 2}, ranking={"epochs": 1, "sampled_rows": 20_000}),
        np.zeros((len(log.items), 1), np.float32),
    )
    cut = time_cut(log, settings.split)
    past, held_out = log.before(cut), evaluation_set(log, cut, settings.split, 0)
    dataset = with_validation(past, settings.split, 0)
    uic, codebook = fit(dataset, settings, text), pretrain(ItemTexts(log.items, text, ""), settings.codebook, 0)
    pcr_ca = fit_behind(dataset, uic, codebook, text, settings.ranking, 0)
    model = fit_backtest(dataset, uic, pcr_ca, text, settings).model
    ours = Pipeline(model, past, text).lists(held_out.requests, 50).items
    trend = popular(past, held_out.requests, 50, best_recent_share(dataset, 50))
    assert held_out.quality(ours)[1].mean() >= held_out.quality(trend)[1].mean()


def test_a_graph_and_clusters_of_different_vocabularies_cannot_be_combined(models):
    other = replace(models["default"].graph, items=Vocabulary.of(f"x{row}" for row in range(ITEMS)))
    with pytest.raises(ValueError, match="different vocabularies"):
        replace(models["default"], graph=other)
