import numpy as np
import pytest
from scipy import sparse

from recsys_assets.dataset.splits import with_validation
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.evaluation.baselines import popular
from recsys_assets.evaluation.peers import PEERS, ease, item_knn
from recsys_assets.evaluation.personal import Personal, tune
from recsys_assets.settings.models import SplitSettings
from recsys_assets_tests.support import engagements, log_of

TASTES, SIZE = 4, 30


def taste_of(log, items):
    return np.array(log.items.names(items.ravel()), int).reshape(items.shape) // SIZE


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    chosen = {user: user % TASTES * SIZE + rng.permutation(SIZE)[:10] for user in range(300)}
    return log_of(engagements({user: zip(items, range(10), strict=True) for user, items in chosen.items()}))


def test_ease_and_item_knn_equal_their_definitions(log):
    count = len(log.items)
    engaged, each = log.histories.matrix(count).toarray().astype(float), sparse.eye_array(count, format="csr")
    shared, off_diagonal = engaged.T @ engaged, 1 - np.eye(count)
    inverse = np.linalg.inv(shared + 20 * np.eye(count))
    expected = -inverse / inverse.diagonal() * off_diagonal
    np.testing.assert_allclose(ease(log.histories, log.items, 20, 0)(each), expected, atol=1e-5)
    norms = np.sqrt(shared.diagonal() + 5)
    expected = shared / np.outer(norms, norms) * off_diagonal
    np.testing.assert_allclose(item_knn(log.histories, log.items, 5, 0)(each), expected, atol=1e-5)


@pytest.mark.parametrize("name", PEERS)
def test_a_peer_lists_unseen_items_of_the_users_taste(log, name):
    requests = log.requests(np.arange(40))
    items = Personal(name, log, PEERS[name].penalties[0], 1000, 0).lists(requests, None, popular(log, requests, 10))
    own = taste_of(log, requests.histories.values[requests.histories.offsets[:-1]])
    assert (taste_of(log, items) == own[:, None]).mean() > 0.95
    assert not requests.histories.contains(items).any()


def test_a_capped_peer_knows_the_most_engaged_items_and_popular_ones_fill_its_lists(log):
    requests, peer = log.requests(np.arange(40)), Personal("EASE", log, 100, 12, 0)
    assert sorted(log.popularity[peer.items]) == sorted(log.popularity)[-12:]
    items = peer.lists(requests, None, popular(log, requests, 30))
    assert all(len(set(row) - {UNKNOWN}) == 30 for row in items.tolist())
    assert not requests.histories.contains(items).any()


def test_a_long_log_is_cut_to_its_newest_engagements(monkeypatch):
    monkeypatch.setattr("recsys_assets.evaluation.personal.MOST_ENGAGEMENTS", 50)
    log = log_of(engagements({user: [(f"day-{day}", day) for day in range(10)] for user in range(20)}))
    assert set(log.items.names(Personal("EASE", log, 100, 1000, 0).items)) == {"day-7", "day-8", "day-9"}


def test_tuning_picks_a_short_memory_where_tastes_drift():
    rng = np.random.default_rng(0)
    paths = {user: (rng.integers(400) + np.cumsum(rng.integers(1, 4, 40))) % 400 for user in range(300)}
    log = log_of(engagements({user: zip(path, range(40), strict=True) for user, path in paths.items()}))
    choices = tune(with_validation(log, SplitSettings(), 0), 10, 0).choices
    assert {name: choice.half_life for name, choice in choices.items()} == dict.fromkeys(PEERS, 4)
