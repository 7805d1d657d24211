"""Softmax loss over many items, with several targets a row."""

from typing import Any

import torch
from torch import Tensor


class _SoftmaxLoss(torch.autograd.Function):
    """Autograd would make five more passes over the [users, items] matrix, which is most of a step's time."""

    @staticmethod
    def forward(
        context: Any, users: Tensor, items: Tensor, bias: Tensor, targets: Tensor, weights: Tensor, excluded: Tensor
    ) -> Tensor:
        logits = torch.addmm(bias, users, items.T)
        logits.view(-1).index_fill_(0, excluded, -torch.inf)
        chances = torch.softmax(logits, dim=1, out=logits)
        loss = -(weights * chances.gather(1, targets).clamp(min=1e-30).log()).sum() / len(users)
        context.save_for_backward(users, items, chances.scatter_add_(1, targets, -weights))
        return loss

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        users, items, errors = context.saved_tensors
        scale = gradient / len(users)
        return errors @ items * scale, errors.T @ (users * scale), None, None, None, None


def softmax_loss(
    users: Tensor, items: Tensor, bias: Tensor, targets: Tensor, weights: Tensor, excluded: Tensor
) -> Tensor:
    """Mean cross-entropy of `users @ items.T + bias`.

    `targets` are [users, n] columns, with `weights` that sum to 1 a row. `excluded` are flat places in the matrix
    that take no part.
    """
    return _SoftmaxLoss.apply(users, items, bias, targets, weights, excluded)
