"""Training: first the VAE, then the flow on its latents."""

import hashlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample, interpolate

from ipbook.devices import deterministic
from ipbook.models.protocol import Sample
from ipbook.models.vae.networks import Networks
from ipbook.models.vae.settings import ASKING, FLOW, VAESettings
from ipbook.training import History, one_cycle, seeded, train


def deform(images: Tensor, grid: tuple[int, int], pixels: float) -> Tensor:
    """Bend each binary image by its own smooth random field, of about `pixels` on each axis."""
    n, device = len(images), images.device
    knots = pixels * torch.randn(n, 2, 4, 4, device=device)
    field = interpolate(knots, grid, mode="bicubic", align_corners=True).permute(0, 2, 3, 1)
    identity = torch.eye(2, 3, device=device).expand(n, 2, 3)
    places = affine_grid(identity, [n, 1, *grid], align_corners=False)
    places = places + 2 * field / torch.tensor(grid[::-1], device=device)
    # The nearest pixel, because interpolating would also smooth away an image's noise.
    bent = grid_sample(images.view(n, 1, *grid), places, "nearest", "border", align_corners=False)
    return bent.flatten(1)


class RandomHistories:
    """Draws the queries that the flow is trained on. They never depend on the image in hand.

    "poisson" is the paper's: Poisson(10) queries, placed uniformly. "varied" has geometric lengths,
    so that both very short and long histories occur, and favours queries whose pixels vary.
    """

    def __init__(self, sample: Sample, kind: str, device: torch.device) -> None:
        reveals = sample.layout.reveals
        share = sample.atoms.mean(axis=0)
        spread = np.append(share * (1 - share), 0)[reveals].mean(axis=1)
        self.poisson = kind == "poisson"
        self.mean_length = 10.0 if self.poisson else max(100 / reveals.shape[1], 2)
        weights = np.ones(len(reveals)) if self.poisson else spread + 0.01
        self.weights = torch.tensor(weights, device=device)
        # The padding of `reveals` points to a spare pixel after the last.
        self.reveals = torch.tensor(reveals % (sample.layout.n_atoms + 1), device=device)

    def __call__(self, images: Tensor) -> Tensor:
        """A history of each image, in the form that the flow reads."""
        n, pixels = images.shape
        means = images.new_full((n,), self.mean_length)
        lengths = (
            torch.poisson(means) if self.poisson else means * torch.empty_like(means).exponential_()
        )
        owners = torch.repeat_interleave(lengths.long())
        seen = images.new_zeros(n, pixels + 1)
        if len(owners):
            queries = torch.multinomial(self.weights, len(owners), replacement=True)
            seen[owners[:, None], self.reveals[queries]] = 1
        return seen[:, :-1] * (2 * images - 1)


@deterministic()
def fit_networks(
    sample: Sample, settings: VAESettings, seed: int, device: torch.device, folder: Path | None
) -> Networks:
    """Train both networks, resuming from whatever checkpoints `folder` holds for this very fit."""
    grid = sample.layout.grid
    assert grid is not None
    with seeded(seed):
        networks = Networks(grid, len(sample.prior), settings).to(device)
    vae, flow = networks.vae, networks.flow
    atoms, labels = torch.tensor(sample.atoms.astype(np.uint8)), torch.tensor(sample.labels).long()
    data = (grid, seed, atoms.numpy().tobytes(), labels.numpy().tobytes())

    def stage(
        name: str,
        network: nn.Module,
        loss: Callable[..., Any],
        examples: Sequence[Tensor],
        epochs: int,
        penalty: float,
        identity: Sequence[Any],
    ) -> History:
        if settings.budget is not None:
            epochs = min(epochs, max(settings.budget // len(atoms), 1))
        clock = [time.process_time()]

        def seconds(_: int) -> dict[str, float]:
            clock.append(time.process_time())
            return {"seconds": clock[-1] - clock[-2]}

        return train(
            network,
            loss,
            examples,
            torch.optim.Adam(
                network.parameters(), settings.learning_rate, weight_decay=penalty, fused=True
            ),
            epochs=epochs,
            batch_size=settings.batch_size,
            schedule=one_cycle if settings.anneal else lambda done: 1.0,
            max_grad_norm=10.0 if network is flow else None,
            seed=seed,
            checkpoint=folder and folder / f"{name}-{_digest(*data, *identity)}.safetensors",
            monitor=seconds,
            description=f"Training the {name}",
        )

    def vae_loss(images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        images = images.float()
        if settings.elastic:
            images = deform(images, grid, settings.elastic)
        return vae.loss(images, labels, settings.beta)

    identity: list[Any] = [settings.model_dump(exclude=set(ASKING | FLOW))]
    networks.log["vae"] = stage(
        "vae", vae, vae_loss, (atoms, labels), settings.vae_epochs, 0, identity
    )

    with torch.no_grad():
        chunks = zip(atoms.split(512), labels.split(512), strict=True)
        encoded = [vae.encode(x.to(device).float(), y.to(device)) for x, y in chunks]
    means, log_sds = (torch.cat(parts) for parts in zip(*encoded, strict=True))
    histories = RandomHistories(sample, settings.histories, device)

    # Latents are looked up by row, so that a checkpoint's identity does not hang on their rounding.
    def flow_loss(images: Tensor, labels: Tensor, rows: Tensor) -> Tensor:
        latents = means[rows] + log_sds[rows].exp() * torch.randn_like(means[rows])
        return -flow.log_density(latents, flow.context(histories(images.float()), labels)).mean()

    examples = (atoms, labels, torch.arange(len(atoms)))
    identity = [settings.model_dump(exclude=set(ASKING)), sample.layout.reveals.tobytes()]
    for i, (penalty, epochs) in enumerate([*settings.penalties, (0, settings.flow_epochs)]):
        networks.log["flow"] += stage(
            "flow", flow, flow_loss, examples, epochs, penalty, [*identity, i]
        )
    return networks.eval()


def _digest(*parts: Any) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()
