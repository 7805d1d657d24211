"""Where tensors are made, and in what precision they are multiplied.

The code names no device: it makes tensors with torch's factories and `torch.as_tensor`, which follow the default one.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from recsys_assets.errors import RecsysError


def device_of(setting: str | None) -> torch.device:
    """None is the default device as it stands."""
    if setting is None:
        return torch.get_default_device()
    if setting == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(setting)
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise RecsysError(f'The setting device is "{setting}", but torch finds {found} CUDA devices. Set it to "auto".')
    return device


def computing_on(setting: str | None) -> AbstractContextManager[object]:
    """Make it this thread's default device. Networks and tables must be built and used on the same one."""
    device = device_of(setting)
    return nullcontext() if device == torch.get_default_device() else device  # the hook slows every call to torch


def fast_precision() -> torch.dtype:
    """bfloat16 is three times as fast where the hardware has it, and far slower where it hasn't."""
    if torch.get_default_device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def mixed_precision() -> AbstractContextManager[object]:
    """For a trainer's forward pass on a GPU. On a CPU, the casts would cost these small layers what they save."""
    on_gpu = torch.get_default_device().type == "cuda"
    return torch.autocast("cuda", torch.bfloat16) if on_gpu and fast_precision() == torch.bfloat16 else nullcontext()


@contextmanager
def fast_products() -> Iterator[None]:
    """For a training step on a CPU that has bfloat16: allow it within float32 matrix products.

    That moves them from MKL to oneDNN, which is twice as fast on AMD's cores even though it keeps to float32 there.
    """
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = products.fp32_precision
    if torch.get_default_device().type == "cpu" and fast_precision() == torch.bfloat16:
        products.fp32_precision = "bf16"
    try:
        yield
    finally:
        products.fp32_precision = before
