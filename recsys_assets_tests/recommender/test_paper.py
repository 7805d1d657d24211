import numpy as np
import pytest

from recsys_assets.dataset.events import Level
from recsys_assets.recommender.fitting import fit_retriever
from recsys_assets.recommender.model import Schema
from recsys_assets_tests.shop import Shop, topic_of


@pytest.fixture(scope="module")
def paper():
    return Shop(
        preset="paper", retrieval={"epochs": 4, "batch_size": 512}, codebook={"epochs": 1, "items_per_epoch": 2000}
    )


def test_pcr_ca_alone_ranks_the_towers_candidates(paper):
    pipeline, requests = paper.recommender.pipeline, paper.log.requests(np.arange(10, 30))
    assert paper.model.schema == Schema(["uic"], [], []) and not paper.model.ranker.columns
    lists, candidates = pipeline.lists(requests, 100), pipeline.lists(requests, 100, "retrieval")
    np.testing.assert_equal(np.sort(lists.items), np.sort(candidates.items))
    np.testing.assert_allclose(lists.scores, pipeline.pcr_ca.of_requests(requests, lists.items), atol=1e-5)


def test_the_best_epoch_is_chosen_by_recall_at_50(paper):
    model = fit_retriever(paper.past, paper.texts, paper.settings)
    held_out, search = paper.past.validation, model.search(paper.past.training, paper.texts.vectors)
    recall, ndcg = held_out.quality(search.retrieve(held_out.requests, 50, held_out.requests.excluded).items)
    best = max(epoch["validation"] for epoch in model.curve)
    assert recall.mean() == pytest.approx(best, abs=1e-3) != ndcg.mean()


def test_a_user_and_an_item_are_one_bit(paper):
    feedback, events = paper.log.feedback, paper.log.events
    assert feedback.firsts[feedback.strengths > 0].all() and {*feedback.strengths} == {1}
    assert {*events.levels} == {Level.IGNORED, Level.VIEW} and np.isnan([events.ratings, events.quantities]).all()
    fan, critic = (paper.log.histories.take(paper.log.users.rows([user])).values for user in ("fan", "critic"))
    np.testing.assert_equal(fan, critic)


def test_similar_keeps_every_dimension_of_the_id_towers(paper, shop):
    for trained, popularity in ((paper, 0), (shop, 2)):  # only the default towers keep dimensions for popularity
        pipeline = trained.recommender.pipeline
        tastes = pipeline.similarity_vectors.shape[1] - pipeline.search.space.text.shape[1]
        assert tastes == trained.settings.retrieval.width - popularity
    assert {*map(topic_of, paper.recommender.similar("chess-1", 5).item_ids)} == {"chess"}
