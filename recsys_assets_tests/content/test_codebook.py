import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from recsys_assets import storage
from recsys_assets.content.codebook import Codebook, pretrain
from recsys_assets.content.codes import health
from recsys_assets.content.seeding import revive_codes
from recsys_assets.settings.codebook import CodebookSettings
from recsys_assets_tests.content.planted import VALUES, planted_texts, texts_of

BRIEF = CodebookSettings(epochs=2)


def recovery(codebook, texts, values):
    """[aspects, books]: how often a book's nearest code tells an aspect's value, by a vote among other items."""
    nearest = codebook.network()(torch.from_numpy(texts.vectors)).codes[:, :, 0].numpy()

    def accuracy(value, code):
        votes = np.zeros((codebook.settings.codes, VALUES))
        np.add.at(votes, (code[::2], value[::2]), 1)
        return np.mean(votes.argmax(1)[code[1::2]] == value[1::2])

    return np.array([[accuracy(value, code) for code in nearest.T] for value in values.T])


def test_each_book_recovers_one_planted_aspect(planted_codebook, planted):
    found = recovery(planted_codebook, *planted)
    assert sorted(found.argmax(1)) == [0, 1, 2, 3]
    assert found.max(1).min() > 0.95
    assert np.sort(found)[:, :-1].max() < 0.3


@pytest.mark.parametrize("rival", [{"books": 1, "code_width": 64}, {"quantizer": "residual", "top_k": 1}], ids=str)
def test_parallel_books_beat_one_book_and_residual_books(planted_codebook, planted, rival):
    other = pretrain(planted[0], CodebookSettings(**rival), seed=0)
    assert recovery(planted_codebook, *planted).max(1).mean() > recovery(other, *planted).max(1).mean() + 0.3
    assert planted_codebook.health.explained > other.health.explained


def test_training_lowers_the_reconstruction_loss(planted_codebook):
    assert planted_codebook.curve[-1]["reconstruction"] < 0.2 * planted_codebook.curve[0]["reconstruction"]


def test_dead_codes_come_back(planted_codebook, planted):
    network = planted_codebook.network()
    network.quantizer.books.data[:, 16:] = 100
    assert health(network, planted[0]).dead_codes >= 64
    torch.manual_seed(0)
    revive_codes(network, torch.from_numpy(planted[0].vectors))
    used = network.quantize(torch.from_numpy(planted[0].vectors)).codes
    assert all(set(range(16, 32)) <= set(book.flatten().tolist()) for book in used.unbind(1))


def test_a_stored_codebook_gives_the_same_vectors(planted_codebook, planted, tmp_path):
    storage.save(planted_codebook, tmp_path / "codebook")
    loaded, text = storage.load(Codebook, tmp_path / "codebook"), torch.from_numpy(planted[0].vectors)
    assert torch.equal(loaded.network().semantic(text), planted_codebook.network().semantic(text))
    assert (loaded.health, loaded.settings) == (planted_codebook.health, planted_codebook.settings)


def test_training_a_network_further_leaves_the_codebook_alone(planted_codebook):
    planted_codebook.network().quantizer.books.data.zero_()
    assert planted_codebook.network().quantizer.books.any()


def test_the_seed_decides_the_weights():
    texts, _ = planted_texts(100)
    first, again, other = (pretrain(texts, BRIEF, seed).weights["quantizer.books"] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("quantizer", ["parallel", "residual", "none"])
@pytest.mark.parametrize("rows", [[0], [0] * 300, [0, 1], [0, 1, 2, 3, 4]], ids=["one", "all alike", "two", "five"])
def test_a_tiny_catalogue_is_healthy_and_its_items_stay_apart(rows, quantizer):
    texts = texts_of(planted_texts(5)[0].vectors[rows])
    codebook = pretrain(texts, CodebookSettings(epochs=2, quantizer=quantizer), seed=0)
    semantic = codebook.network().semantic(torch.from_numpy(texts.vectors)).detach()
    assert codebook.health.healthy
    assert len(semantic.round(decimals=2).unique(dim=0)) == len(set(rows))


def test_a_catalogue_with_no_text_needs_no_training():
    codebook = pretrain(texts_of(np.zeros((7, 1))), BRIEF, seed=0)
    assert codebook.curve == []
    assert codebook.health.healthy
    assert not codebook.network().semantic(torch.zeros(7, 1)).any()


def test_items_without_text_change_nothing():
    vectors = planted_texts(100)[0].vectors
    plain, padded = (pretrain(texts_of(some), BRIEF, 0) for some in (vectors, np.vstack([0 * vectors, vectors])))
    np.testing.assert_equal(plain.weights, padded.weights)


def test_work_does_not_grow_with_a_large_catalogue():
    def operations(items):
        texts = texts_of(np.random.default_rng(0).normal(size=(items, 8)))
        with FlopCounterMode(display=False) as counter:
            pretrain(texts, CodebookSettings(epochs=1, books=1, codes=4), seed=0)
        return counter.get_total_flops()

    assert operations(20_000) == operations(100_000)
