"""Trained networks as plain arrays, and as one safetensors file with a versioned JSON header."""

import os
from dataclasses import dataclass

import torch

from ipbook.arrays import Array
from ipbook.models.vae.networks import Networks
from ipbook.models.vae.settings import VAESettings
from ipbook.training import History, read_tensors, seeded, write_tensors

FORMAT = "ipbook-vae-flow"
VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class NetworkWeights:
    """All that training learned, in a form that belongs to no device."""

    grid: tuple[int, int]
    n_classes: int
    arrays: dict[str, Array]
    log: dict[str, History]

    @classmethod
    def of(cls, networks: Networks) -> "NetworkWeights":
        arrays = {name: t.cpu().numpy() for name, t in networks.state_dict().items()}
        return cls(networks.vae.grid, networks.vae.n_classes, arrays, networks.log)

    def networks(self, settings: VAESettings) -> Networks:
        """New networks with these weights, on the CPU and in evaluation mode."""
        with seeded(0):  # making layers draws random numbers, which are the caller's
            networks = Networks(self.grid, self.n_classes, settings)
        networks.load_state_dict({name: torch.tensor(a) for name, a in self.arrays.items()})
        networks.log = self.log
        return networks.eval()


def save_weights(
    path: str | os.PathLike[str], weights: NetworkWeights, settings: VAESettings
) -> None:
    header = {
        "version": VERSION,
        "grid": weights.grid,
        "n_classes": weights.n_classes,
        "settings": settings.model_dump(),
        "log": weights.log,
    }
    tensors = {name: torch.tensor(array) for name, array in weights.arrays.items()}
    write_tensors(path, FORMAT, header, tensors)


def load_weights(path: str | os.PathLike[str]) -> tuple[NetworkWeights, VAESettings]:
    """The weights, and the settings that they were saved with."""
    if os.path.isdir(path):
        raise ValueError(f"{path} is a folder. To reuse checkpoints, pass it as checkpoint=.")
    remedy = "Give a file that `save` wrote."
    header, tensors = read_tensors(path, FORMAT, "saved VAEFlow", VERSION, remedy)
    try:
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        weights = NetworkWeights(tuple(header["grid"]), header["n_classes"], arrays, header["log"])
        settings = VAESettings(**header["settings"])
        weights.networks(settings)
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged. {remedy}") from error
    return weights, settings
