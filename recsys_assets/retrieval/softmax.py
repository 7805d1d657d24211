"""Softmax loss over many items, with several targets a row."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from recsys_assets.training.device import fast_precision

_ROUND_TO = 256  # items; oneDNN compiles a kernel for each new shape


class _SoftmaxLoss(torch.autograd.Function):
    """Autograd would make five more passes over the [users, items] matrix, which is most of a step's time."""

    @staticmethod
    def forward(
        context: Any, users: Tensor, items: Tensor, bias: Tensor, targets: Tensor, weights: Tensor, excluded: Tensor
    ) -> Tensor:
        context.count, padding = len(items), -len(items) % _ROUND_TO
        precision = fast_precision()
        users, items = users.to(precision), functional.pad(items, (0, 0, 0, padding)).to(precision)
        logits = functional.linear(users, items, functional.pad(bias, (0, padding), value=-torch.inf).to(precision))
        logits.view(-1).index_fill_(0, excluded[0] * len(items) + excluded[1], -torch.inf)
        chances = torch.softmax(logits, dim=1, dtype=precision, out=logits)
        loss = -(weights * chances.gather(1, targets).float().clamp(min=1e-30).log()).sum() / len(users)
        context.save_for_backward(users, items, chances.scatter_add_(1, targets, -weights.to(precision)))
        return loss

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        users, items, errors = context.saved_tensors
        scale = gradient / len(users)
        return (errors @ items).float() * scale, (users.T @ errors).T[: context.count].float() * scale, *[None] * 4


def softmax_loss(
    users: Tensor, items: Tensor, bias: Tensor, targets: Tensor, weights: Tensor, excluded: Tensor
) -> Tensor:
    """Mean cross-entropy of `users @ items.T + bias`.

    `targets` are [users, n] columns, with `weights` that sum to 1 a row. `excluded` are the [2, n] rows and columns of
    the cells that take no part.
    """
    return _SoftmaxLoss.apply(users, items, bias, targets, weights, excluded)
