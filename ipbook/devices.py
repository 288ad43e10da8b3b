"""Where torch computes, and how to make it repeatable there."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def resolve_device(device: str | torch.device | None) -> torch.device:
    """Return the device asked for. By default that is a GPU if one works, and otherwise the CPU.

    Asking for the CPU never starts CUDA.
    """
    if str(device) in ("cpu", "cpu:0"):
        return torch.device("cpu")
    if device is None:
        return torch.device("cpu" if _cuda_fault("cuda") else "cuda")
    known = ["cpu", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    if {"cuda": "cuda:0"}.get(str(device), str(device)) not in known:
        raise ValueError(
            f"Device {str(device)!r} is unknown or not available. Use one of {known}, "
            "or leave device out to take the best one."
        )
    if fault := _cuda_fault(device):
        raise ValueError(f"Device {str(device)!r} cannot run this torch ({fault}). Use 'cpu'.")
    return torch.device(device)


def _cuda_fault(device: str | torch.device) -> str | None:
    """Why the card cannot compute, if it cannot. torch also lists cards that it cannot use."""
    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return "no driver is installed, or it is too old"
        try:
            torch.ones(1, device=device).add(1).item()
        except RuntimeError as error:
            return str(error).partition("\n")[0]
    return None


@contextmanager
def deterministic() -> Iterator[None]:
    """Make cuDNN's convolutions repeatable inside the block.

    `torch.backends.cudnn.flags` would also reset the user's choice of precision.
    """
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before
