import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from recsys_assets import Recommender
from recsys_assets.pieces import side_by_side


@pytest.fixture
def three_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_pieces_run_together_on_a_core_each_and_come_back_in_order(three_cores):
    meeting = threading.Barrier(3, timeout=60)

    def work(piece):
        if piece:
            meeting.wait()
        return piece, torch.get_num_threads()

    assert list(side_by_side(work, range(4))) == [(0, 3), (1, 1), (2, 1), (3, 1)]


def test_torch_has_its_cores_again_after_a_piece_fails(three_cores):
    with pytest.raises(ZeroDivisionError):
        list(side_by_side(lambda piece: 1 / (piece - 2), range(5)))
    with ThreadPoolExecutor() as pool:
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3


def test_lists_and_scores_are_the_same_side_by_side(built_home, three_cores, monkeypatch):
    monkeypatch.setattr("recsys_assets.dataset.lists._USERS_AT_ONCE", 32)
    monkeypatch.setattr("recsys_assets.ranking.pcr_ca.ranker._GROUPS_DESCRIBED_AT_ONCE", 32)
    recommender = Recommender.load(built_home.root)
    together = recommender.export().read_all()
    scores = recommender.score(together)
    torch.set_num_threads(1)
    np.testing.assert_allclose(together["score"], recommender.export().read_all()["score"], atol=1e-3)
    np.testing.assert_allclose(scores, recommender.score(together), atol=1e-5)
