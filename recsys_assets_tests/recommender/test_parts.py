"""One contract for every registered candidate source and feature."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.ranking.features.protocol import Candidates, FeatureSet
from recsys_assets.recommender.request import Request, on_rows
from recsys_assets.recommender.training import schema_of
from recsys_assets.settings.root import Settings

SCHEMA = schema_of(Settings())
ASKED = [
    Request("user-1"),
    Request("regretful"),
    Request("stranger"),
    Request("daily", context=(("device", "tv"),)),
    Request("critic", history=("garden-3",)),
    Request(None, history=("music-4", "chess-1")),
    Request("user-8"),
]


def requests_of(pipeline, repeats):
    return replace(on_rows(pipeline.log, ASKED, pipeline.log.end + 5000), repeats=repeats)


@torch.inference_mode()
def columns_of(pipeline, name, requests, items):
    if name in pipeline.sources:
        found = pipeline.sources[name].score(requests, items)
    else:
        found = FeatureSet([name], pipeline.log).of(Candidates(pipeline.log, requests, items, pipeline.pcr_ca))
    return {key: np.broadcast_to(values, items.shape) for key, values in found.items()}


def check_independence(pipeline, name):
    """A candidate's value is the same with other candidates, in another order, beside padding, and in no batch."""
    rng, requests = np.random.default_rng(0), requests_of(pipeline, repeats=True)
    items = np.array([rng.permutation(len(pipeline.log.items)) for _ in ASKED], np.int32)
    together = columns_of(pipeline, name, requests, items)
    assert not any(np.isinf(values).any() for values in together.values())
    for row in range(len(ASKED)):
        places = rng.permutation(items.shape[1])[: 1 + 20 * row]
        few = np.append(items[row, places], [UNKNOWN] * (row % 3)).astype(np.int32)[None]
        alone = columns_of(pipeline, name, requests.take(np.array([row])), few)
        assert list(alone) == list(together)
        for key, values in alone.items():
            np.testing.assert_allclose(values[0, : len(places)], together[key][row, places], 1e-3, 1e-4, err_msg=key)


@pytest.mark.parametrize("name", [*SCHEMA.sources, *SCHEMA.features])
def test_a_value_depends_on_neither_the_other_candidates_nor_the_batch(shop, name):
    check_independence(shop.recommender.pipeline, name)


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("name", SCHEMA.sources)
@torch.inference_mode()
def test_a_source_proposes_only_what_the_list_may_hold_and_the_same_in_any_batch(shop, name, repeats):
    pipeline = shop.recommender.pipeline
    source, requests = pipeline.sources[name], requests_of(pipeline, repeats)
    allowed = pipeline.eligible & (np.arange(len(pipeline.eligible)) % 3 > 0)
    items = source.propose(requests, allowed)
    assert (items != UNKNOWN).any() == (repeats or name != "own")
    assert allowed[items[items != UNKNOWN]].all() and not requests.excluded.contains(items).any()
    for row in range(len(ASKED)):
        [alone] = source.propose(requests.take(np.array([row])), allowed)
        assert {*alone} - {UNKNOWN} == {*items[row]} - {UNKNOWN}


def test_the_towers_propose_as_many_candidates_as_the_setting_says(shop):
    source = shop.recommender.pipeline.sources["uic"]
    fewer = type(source)(replace(source.context, tower_candidates=10), {})
    requests, allowed = shop.log.requests(np.arange(5)), shop.recommender.eligible
    assert 10 <= fewer.propose(requests, allowed).shape[1] < 20 < 100 <= source.propose(requests, allowed).shape[1]
