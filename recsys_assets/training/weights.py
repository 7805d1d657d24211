"""A network's weights as plain arrays."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.storage import Weights

Network = TypeVar("Network", bound=nn.Module)


def weights_of(network: nn.Module) -> Weights:
    return {name: tensor.numpy(force=True).copy() for name, tensor in network.state_dict().items()}


def restore(network: Network, weights: Weights, moved: Mapping[str, np.ndarray] | None = None) -> Network:
    """Load `weights`, and switch to eval mode.

    `moved` is for tables whose vocabulary has changed: by weight name, each new row's old row.
    An `UNKNOWN` row keeps the value that `network` has for it.
    """
    state = {name: torch.as_tensor(array) for name, array in weights.items()}
    for name, old_rows in (moved or {}).items():
        table, kept = network.state_dict()[name].clone(), np.flatnonzero(old_rows != UNKNOWN)
        table[kept] = state[name][old_rows[kept].astype(np.int64)]
        state[name] = table
    network.load_state_dict(state)
    return network.eval()
