"""The choice of device and precision. Each test means the same on any hardware."""

import pytest
import torch

from recsys_assets.content.autoencoder import AutoEncoder
from recsys_assets.errors import RecsysError
from recsys_assets.settings.codebook import CodebookSettings
from recsys_assets.training import device
from recsys_assets.training.device import computing_on, device_of, fast_precision, mixed_precision

NO_KERNELS = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def gpus(monkeypatch):
    """Stands in for GPUs that torch lists: for each, whether this build has kernels for it."""
    working, ones = [], torch.ones

    def ones_on(*shape, device):
        if not working[device.index or 0]:
            raise torch.AcceleratorError(f"{NO_KERNELS}\nCUDA kernel errors might be asynchronously reported")
        return ones(*shape)

    monkeypatch.setattr(torch, "ones", ones_on)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(working))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(working))
    device._best_device.cache_clear()
    yield working
    device._best_device.cache_clear()


@pytest.mark.parametrize(
    ("working", "chosen"), [([], "cpu"), ([False], "cpu"), ([True], "cuda:0"), ([False, True], "cuda:1")]
)
def test_auto_takes_the_first_gpu_that_works_and_says_once_why_not_another(gpus, capsys, working, chosen):
    gpus += working
    assert device_of("auto") == device_of("auto") == torch.device(chosen)
    assert capsys.readouterr().err.count(NO_KERNELS) == working.count(False)


@pytest.mark.parametrize(("setting", "cause"), [("cuda:1", "finds 1 CUDA devices"), ("cuda", NO_KERNELS)])
def test_a_named_gpu_that_is_missing_or_unusable_is_refused(gpus, setting, cause):
    gpus.append(False)
    with pytest.raises(RecsysError, match=f'"{setting}".*{cause}'):
        device_of(setting)


@pytest.mark.parametrize(("native", "precision"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bfloat16_is_used_only_where_the_cpu_has_it(monkeypatch, native, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert fast_precision() == precision


@pytest.mark.parametrize("block", [lambda: computing_on("cpu"), mixed_precision])
def test_a_callers_autocast_is_suspended(block):
    square = torch.ones(2, 2)
    with torch.autocast("cpu", torch.bfloat16):
        with block():
            assert (square @ square).dtype == torch.float32
        assert (square @ square).dtype == torch.bfloat16


@pytest.mark.parametrize("quantizer", ["parallel", "residual", "none"])
def test_an_item_has_the_same_codes_under_autocast(quantizer):
    network, texts = AutoEncoder(16, CodebookSettings(quantizer=quantizer)), torch.randn(500, 16)
    with torch.autocast("cpu", torch.bfloat16):
        encoded, semantic = network(texts), network.semantic(texts)
    torch.testing.assert_close((*encoded, semantic), (*network(texts), network.semantic(texts)), rtol=0, atol=0)
