"""Choosing a device on machines with troubled cards, which mocks stand in for."""

from unittest.mock import Mock

import pytest
import torch
import torch._dynamo  # optimisers import it, and it should not meet the mocks

from ipbook.devices import deterministic, resolve_device
from ipbook.training import seeded, train


@pytest.fixture
def card(monkeypatch):
    """Give the machine one card, on which starting CUDA raises `fault`."""

    def install(available, fault):
        start = Mock(side_effect=RuntimeError(fault))
        ones = torch.ones
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
        for name in ("_lazy_init", "get_rng_state", "manual_seed_all"):
            monkeypatch.setattr(torch.cuda, name, lambda *_: start())
        monkeypatch.setattr(torch, "ones", lambda n, device: start() if fault else ones(n))
        return start

    return install


@pytest.mark.parametrize(
    ("available", "fault"), [(False, "too old"), (True, "no kernel image is available")]
)
def test_a_card_that_cannot_compute_is_passed_over(card, available, fault):
    card(available, fault)
    assert resolve_device(None) == torch.device("cpu")
    with pytest.raises(ValueError, match=f"'cuda' cannot run.*{fault}"):
        resolve_device("cuda")


def test_a_card_that_computes_is_taken(card):
    card(True, None)
    assert resolve_device(None) == torch.device("cuda")
    assert resolve_device("cuda:0") == torch.device("cuda:0")
    for device in ("cuda:1", "gpu"):
        with pytest.raises(ValueError, match="unknown or not available"):
            resolve_device(device)


def test_work_on_the_cpu_never_starts_cuda(card):
    start = card(False, "too old")
    with seeded(0):
        line = torch.nn.Linear(1, 1).to(resolve_device("cpu"))
    optimiser, x = torch.optim.Adam(line.parameters(), 0.1), torch.eye(1)
    history = train(line, lambda x: line(x).sum(), [x], optimiser, epochs=2, batch_size=1)
    assert history[1]["loss"] < history[0]["loss"]
    start.assert_not_called()


@pytest.mark.parametrize("precision", ["ieee", "tf32"])
def test_repeatable_convolutions_leave_the_precision_alone(monkeypatch, precision):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "benchmark", True)
    before, cudnn.conv.fp32_precision = cudnn.conv.fp32_precision, precision
    try:
        with deterministic():
            assert cudnn.deterministic and not cudnn.benchmark
            assert cudnn.conv.fp32_precision == precision
    finally:
        cudnn.conv.fp32_precision = before
    assert cudnn.benchmark and not cudnn.deterministic


@pytest.mark.cuda
def test_seeding_reaches_the_gpu_and_is_undone():
    device, before, draws = resolve_device(None), torch.cuda.get_rng_state(), []
    for seed in (0, 0, 1):
        with seeded(seed):
            draws.append(torch.rand(1, device=device).item())
    assert draws[0] == draws[1] != draws[2]
    assert torch.equal(torch.cuda.get_rng_state(), before)
