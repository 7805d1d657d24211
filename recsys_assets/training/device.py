"""Where tensors are made, and in what precision they are multiplied.

The code names no device: it makes tensors with torch's factories and `torch.as_tensor`, which follow the default one.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch

from recsys_assets import progress
from recsys_assets.errors import RecsysError


def device_of(setting: str | None) -> torch.device:
    """None is the default device as it stands."""
    if setting is None:
        return torch.get_default_device()
    if setting == "auto":
        return _best_device()
    device = torch.device(setting)
    if device.type != "cuda":
        return device
    if (device.index or 0) >= (found := torch.cuda.device_count()):
        raise RecsysError(f'The setting device is "{setting}", but torch finds {found} CUDA devices. Set it to "auto".')
    if fault := _fault_of(device):
        raise RecsysError(
            f'The setting device is "{setting}", but torch can\'t compute there: {fault}\n'
            'Set it to "auto", or install a build of torch for this GPU (see docs/install.md).'
        )
    return device


@cache
def _best_device() -> torch.device:
    """The first GPU that works, or else the CPU."""
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        device = torch.device("cuda", index)
        if not (fault := _fault_of(device)):
            return device
        progress.say(f"Not using {device}, since torch can't compute there: {fault}")
    return torch.device("cpu")


def _fault_of(device: torch.device) -> str | None:
    """Try it: a GPU counts as available even if this build has no kernels for it, or its memory is taken."""
    try:
        square = torch.ones(8, 8, device=device)
        (square @ square).sum().item()  # errors are asynchronous, and surface when a result is read
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


@contextmanager
def computing_on(setting: str | None) -> Iterator[None]:
    """Make it this thread's default device, and suspend a caller's autocast.

    Networks and tables must be built and used on the same device.
    """
    device = device_of(setting)
    is_default = device == torch.get_default_device()
    with nullcontext() if is_default else device, full_precision():  # a device's hook slows every call to torch
        yield


def fast_precision() -> torch.dtype:
    """bfloat16 is three times as fast where the hardware has it, and far slower where it hasn't."""
    if (device := torch.get_default_device()).type == "cuda":
        with torch.cuda.device(device):
            native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def mixed_precision() -> AbstractContextManager[object]:
    """For a trainer's forward pass on a GPU. On a CPU, the casts would cost these small layers what they save."""
    on_gpu = torch.get_default_device().type == "cuda"
    return torch.autocast("cuda", torch.bfloat16) if on_gpu and fast_precision() == torch.bfloat16 else full_precision()


@contextmanager
def full_precision() -> Iterator[None]:
    """Suspend any autocast, for code that hands tensors to numpy, writes in place, or compares close values."""
    kind = torch.get_default_device().type
    with torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext():
        yield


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
