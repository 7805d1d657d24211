"""A stand-in for a GPU. It computes on the CPU, and refuses what CUDA would: numpy, and tensors left on the host."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree
from torch.utils._device import _device_constructors

_CROSSING = {"__getitem__", "__setitem__", "copy_", "__set__"}  # these may mix devices


class FarRows:
    """A sparse gradient, which torch can't turn into a subclass."""

    is_sparse = True

    def __init__(self, gradient):
        self.gradient = gradient

    def coalesce(self):
        return FarRows(self.gradient.coalesce())

    def indices(self):
        return self.gradient.indices().as_subclass(Far)

    def values(self):
        return self.gradient.values().as_subclass(Far)


class Far(torch.Tensor):
    is_cpu = False

    def numpy(self, *, force=False):
        assert force, "a GPU's tensor has to be copied to the host first"
        return self.detach().as_subclass(torch.Tensor).numpy()

    def __array__(self, *_, **__):
        raise AssertionError("numpy can't read a GPU's tensor")

    def __deepcopy__(self, _):
        return self.detach().clone()

    @property
    def grad(self):
        found = super().grad
        return None if found is None else FarRows(found) if found.is_sparse else found.as_subclass(Far)

    @grad.setter
    def grad(self, value):
        torch.Tensor.grad.__set__(self, value)

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function.__name__ not in _CROSSING:
            given = _pytree.tree_leaves((args, kwargs))
            assert not any(type(part) is torch.Tensor and part.ndim for part in given), f"{function} mixes devices"
        return super().__torch_function__(function, types, args, kwargs)


class OnFarDevice(TorchFunctionMode):
    """What `with torch.device("cuda")` does: the same factories make their tensors there."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        return result.as_subclass(Far) if function in _device_constructors() else result
