"""Softmax loss over many items, with several targets a row."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from recsys_assets.training.device import fast_precision
from recsys_assets.training.layers import padded


class _SoftmaxLoss(torch.autograd.Function):
    """Autograd would make five more passes over the [users, items] matrix, which is most of a step's time."""

    @staticmethod
    def forward(
        context: Any, users: Tensor, items: Tensor, bias: Tensor, targets: Tensor, weights: Tensor, excluded: Tensor
    ) -> Tensor:
        context.count, precision = len(items), fast_precision()
        users, items = users.to(precision), padded(items.to(precision))
        logits = functional.linear(users, items, padded(bias.to(precision), -torch.inf))
        logits.view(-1).index_fill_(0, excluded[0] * len(items) + excluded[1], -torch.inf)
        probabilities = torch.softmax(logits, dim=1, dtype=precision, out=logits)
        loss = -(weights * probabilities.gather(1, targets).float().clamp(min=1e-30).log()).sum() / len(users)
        # Not `scatter_add_`, which would copy the matrix to full precision and back.
        cells = torch.arange(len(users))[:, None] * len(items) + targets
        probabilities.view(-1).index_add_(0, cells.flatten(), -weights.to(precision).flatten())
        context.save_for_backward(users, items, probabilities)
        return loss

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        users, items, errors = context.saved_tensors
        scale = gradient / len(users)
        of_users = (errors @ items).float() * scale if context.needs_input_grad[0] else None
        return of_users, (users.T @ errors).T[: context.count].float() * scale, *[None] * 4


def softmax_loss(
    users: Tensor, items: Tensor, bias: Tensor, targets: Tensor, weights: Tensor, excluded: Tensor
) -> Tensor:
    """Mean cross-entropy of `users @ items.T + bias`.

    `targets` are [users, n] columns, with `weights` that sum to 1 a row. `excluded` are the [2, n] rows and columns of
    the cells that take no part.
    """
    with torch.autocast(users.device.type, enabled=False):  # it chooses its own precision
        return _SoftmaxLoss.apply(users, items, bias, targets, weights, excluded)
