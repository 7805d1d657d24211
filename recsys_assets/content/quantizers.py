"""Interchangeable ways to turn a latent, [items, books * code_width], into codes and a vector of the same size."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets.settings.codebook import CodebookSettings


class Quantized(NamedTuple):
    vector: Tensor  # [items, dimension]; its gradient goes to the codes
    codes: Tensor  # [items, books, K], nearest first
    inputs: Tensor  # [items, books, code dimension]: what each book quantizes
    outputs: Tensor  # [items, books, code dimension]: the sum of its chosen codes


class Quantizer(nn.Module):
    def __init__(self, settings: CodebookSettings, books: int, dimension: int) -> None:
        super().__init__()
        self.top_k = settings.top_k
        self.books = nn.Parameter(torch.randn(books, settings.codes, dimension) / settings.top_k)

    def match(self, inputs: Tensor, books: Tensor) -> tuple[Tensor, Tensor]:
        """Pick the K nearest codes of each book and sum them (PCR-CA, section 3.2)."""
        with torch.no_grad():  # squared distances, less the latent's own norm, which changes no order
            distances = books.square().sum(-1) - 2 * torch.einsum("nbw,bcw->nbc", inputs, books)
            codes = distances.topk(self.top_k, largest=False).indices
        # A product's gradient is repeatable on any number of threads; that of indexing is not.
        chosen = functional.one_hot(codes, books.shape[1]).sum(2).to(books.dtype)  # [items, books, codes]
        return codes, torch.einsum("nbc,bcw->nbw", chosen, books)


class Parallel(Quantizer):
    """Each book codes its own slice of the latent, and the results stand side by side."""

    def __init__(self, settings: CodebookSettings) -> None:
        super().__init__(settings, settings.books, settings.code_width)

    def forward(self, latent: Tensor) -> Quantized:
        inputs = latent.unflatten(1, (len(self.books), -1))
        codes, outputs = self.match(inputs, self.books)
        return Quantized(outputs.flatten(1), codes, inputs, outputs)


class Residual(Quantizer):
    """Each book codes what the books before it left of the whole latent, and the results are summed (RQ-VAE)."""

    def __init__(self, settings: CodebookSettings) -> None:
        super().__init__(settings, settings.books, settings.books * settings.code_width)

    def forward(self, latent: Tensor) -> Quantized:
        residual, stages = latent[:, None], []
        for book in self.books.split(1):
            codes, outputs = self.match(residual, book)
            stages.append((codes, residual, outputs))
            residual = residual - outputs.detach()
        codes, inputs, outputs = (torch.cat(parts, 1) for parts in zip(*stages, strict=True))
        return Quantized(outputs.sum(1), codes, inputs, outputs)


class Unquantized(Quantizer):
    """No books: the latent passes as it is."""

    def __init__(self, settings: CodebookSettings) -> None:
        super().__init__(settings, 0, 1)

    def forward(self, latent: Tensor) -> Quantized:
        nothing = latent.new_zeros(len(latent), 0, 1)
        return Quantized(latent, nothing.long().expand(-1, -1, self.top_k), nothing, nothing)


QUANTIZERS = {"parallel": Parallel, "residual": Residual, "none": Unquantized}
