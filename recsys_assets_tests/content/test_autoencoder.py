import pytest
import torch
from pydantic import ValidationError

from recsys_assets.content.autoencoder import NO_CODE, AutoEncoder
from recsys_assets.content.quantizers import Parallel, Residual
from recsys_assets.settings.codebook import CodebookSettings

VARIANTS = {
    "default": {},
    "shared latent": {"shared_latent": True},
    "one book": {"books": 1, "code_width": 64},
    "one code a book": {"top_k": 1},
    "residual": {"quantizer": "residual", "top_k": 1},
    "raw content": {"quantizer": "none"},
}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(params=VARIANTS)
def network(request, seed):
    return AutoEncoder(24, CodebookSettings(**VARIANTS[request.param]))


def texts(count):
    return torch.nn.functional.normalize(torch.randn(count, 24))


def nearest(book, latent, count):
    return sorted(range(len(book)), key=lambda code: (book[code] - latent).norm().item())[:count]


def test_parallel_books_each_sum_their_two_nearest_codes():
    quantizer, latents = Parallel(CodebookSettings()), torch.randn(6, 64)
    quantized = quantizer(latents)
    for latent, codes, vector in zip(latents, quantized.codes, quantized.vector, strict=True):
        chosen = [nearest(book, part, 2) for book, part in zip(quantizer.books, latent.split(16), strict=True)]
        assert codes.tolist() == chosen
        sums = [book[pair].sum(0) for book, pair in zip(quantizer.books, chosen, strict=True)]
        torch.testing.assert_close(vector, torch.cat(sums))


def test_residual_books_each_code_what_is_left():
    quantizer, latents = Residual(CodebookSettings(top_k=1)), torch.randn(6, 64)
    quantized = quantizer(latents)
    for latent, codes, vector in zip(latents, quantized.codes, quantized.vector, strict=True):
        total = torch.zeros(64)
        for book, code in zip(quantizer.books, codes, strict=True):
            assert code.tolist() == nearest(book, latent - total, 1)
            total = total + book[code[0]]
        torch.testing.assert_close(vector, total)


def test_the_papers_books_all_see_one_latent():
    inputs = AutoEncoder(24, CodebookSettings(shared_latent=True)).quantize(texts(5)).inputs
    assert inputs.shape == (5, 4, 16)
    assert (inputs == inputs[:, :1]).all()


def test_commitment_pulls_latents_fully_and_codes_by_beta():
    network, text = AutoEncoder(24, CodebookSettings(beta=0.5)), texts(1)
    commitment, quantized = network(text).commitment, network.quantize(text)
    gap = (quantized.outputs - quantized.inputs)[0]
    torch.testing.assert_close(commitment, 1.5 * gap.square().sum() / 64)
    commitment.backward()
    expected = torch.zeros_like(network.quantizer.books)
    expected[torch.arange(4)[:, None], quantized.codes[0]] = 0.5 * 2 * gap[:, None] / 64
    torch.testing.assert_close(network.quantizer.books.grad, expected)


def test_the_semantic_vector_is_that_of_the_codes_alone(network):
    text = texts(9)
    semantic = network.semantic(text)
    assert semantic.shape == (9, network.width) == (9, 64)
    assert torch.equal(semantic, network(text).semantic)
    assert torch.equal(semantic, network.quantize(text).vector)


def test_a_loss_on_the_semantic_vector_trains_the_encoder(network):
    (network.semantic(texts(9)) * torch.randn(9, 64)).sum().backward()
    assert all(parameter.grad.any() for parameter in network.encoder.parameters())


def test_items_without_text_leave_the_losses_alone(network):
    text = texts(5)
    alone, padded = network(text), network(torch.cat([text, torch.zeros(3, 24)]))
    torch.testing.assert_close(padded.reconstruction, alone.reconstruction)
    torch.testing.assert_close(padded.commitment, alone.commitment)
    assert not padded.semantic[5:].any()
    assert (padded.codes[5:] == NO_CODE).all()


@pytest.mark.parametrize("count", [0, 3])
def test_a_batch_with_no_text_moves_no_weight(network, count):
    encoded = network(torch.zeros(count, 24))
    loss = encoded.reconstruction + encoded.commitment + encoded.semantic.sum()
    loss.backward()
    assert loss == 0
    assert not any(parameter.grad.any() for parameter in network.parameters() if parameter.grad is not None)


def test_taking_every_code_is_refused():
    with pytest.raises(ValidationError, match="top_k must be less than codes"):
        CodebookSettings(codes=4, top_k=4)
