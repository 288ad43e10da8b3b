"""The two networks: a class-conditional β-VAE with Bernoulli pixels, and a conditional RealNVP
flow for p(latent | label, history)."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid, one_hot

from ipbook.models.vae.settings import VAESettings
from ipbook.training import History

SLOPE = 0.3
"""The published slope of every leaky ReLU."""


def _block(layer: nn.Linear | nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    """A layer, then batch normalisation, then a leaky ReLU."""
    norm = (
        nn.BatchNorm1d(layer.out_features)
        if isinstance(layer, nn.Linear)
        else nn.BatchNorm2d(layer.out_channels)
    )
    return nn.Sequential(layer, norm, nn.LeakyReLU(SLOPE, inplace=True))


def _quarter(grid: tuple[int, int]) -> tuple[int, int]:
    return math.ceil(grid[0] / 4), math.ceil(grid[1] / 4)


def _image_features(planes: int, grid: tuple[int, int], settings: VAESettings) -> nn.Module:
    """Convolutions that turn `planes` flattened images into `settings.hidden` numbers."""
    c = settings.channels
    if settings.lean:
        layers = [_block(nn.Conv2d(planes, c, 7, stride=4, padding=3))]
        layers += [_block(nn.Conv2d(c, c, 3, padding=1))]
    else:
        layers = []
        for before, after in ((planes, c // 2 + c % 2), (c // 2 + c % 2, c)):
            layers += [_block(nn.Conv2d(before, after, 3, padding=1))]
            layers += [_block(nn.Conv2d(after, after, 3, padding=1))]
            layers += [nn.MaxPool2d(2, ceil_mode=True)]
    last = _block(nn.Linear(c * math.prod(_quarter(grid)), settings.hidden))
    return nn.Sequential(nn.Unflatten(1, (planes, *grid)), *layers, nn.Flatten(), last)


class Autoencoder(nn.Module):
    """An encoder from (image, label) to a Gaussian over latents, and a decoder back to pixels.

    Images are rows of zeros and ones. Any height and width will do: the decoder paints up to the
    next multiple of four, and the rest is cropped.
    """

    def __init__(self, grid: tuple[int, int], n_classes: int, settings: VAESettings) -> None:
        super().__init__()
        self.grid, self.n_classes = grid, n_classes
        c, hidden, latent = settings.channels, settings.hidden, settings.latent
        self.features = _image_features(1, grid, settings)
        self.label = nn.Embedding(n_classes, hidden)
        self.mix = nn.Linear(hidden, hidden)
        self.gaussian = nn.Sequential(nn.LeakyReLU(SLOPE), nn.Linear(hidden, 2 * latent))
        if settings.lean:  # each place in the coarse grid paints its own 4 × 4 pixels
            paint = [_block(nn.Conv2d(c, c, 3, padding=1)), nn.Conv2d(c, 16, 3, padding=1)]
            paint += [nn.PixelShuffle(4)]
        else:
            paint = [_block(nn.ConvTranspose2d(c, c, 4, stride=2, padding=1)) for _ in range(2)]
            paint += [nn.ConvTranspose2d(c, 1, 3, padding=1)]
        self.decoder = nn.Sequential(
            _block(nn.Linear(latent + n_classes, hidden)),
            _block(nn.Linear(hidden, c * math.prod(_quarter(grid)))),
            nn.Unflatten(1, (c, *_quarter(grid))),
            *paint,
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]  # a third faster

    def encode(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log standard deviation of each image's latent."""
        mixed = self.mix(self.features(images)) + self.label(labels)
        mean, log_sd = self.gaussian(mixed).chunk(2, dim=1)
        return mean, log_sd.clamp(-8, 3)

    def decode(self, latents: Tensor, labels: Tensor) -> Tensor:
        """The log-odds that each pixel is on, latents × pixels."""
        # A one among zeros would be drowned by the latent's many unit-variance entries.
        label = math.sqrt(latents.shape[1]) * one_hot(labels, self.n_classes)
        canvas: Tensor = self.decoder(torch.cat([latents, label], dim=1))
        return canvas[:, 0, : self.grid[0], : self.grid[1]].flatten(1)

    def loss(self, images: Tensor, labels: Tensor, beta: float) -> dict[str, Tensor]:
        """The negative of the β-weighted evidence bound, and its two terms, in nats an image."""
        mean, log_sd = self.encode(images, labels)
        logits = self.decode(mean + log_sd.exp() * torch.randn_like(mean), labels)
        error = binary_cross_entropy_with_logits(logits, images, reduction="sum") / len(images)
        kl = ((mean.square() + (2 * log_sd).exp() - 1) / 2 - log_sd).sum() / len(images)
        return {"loss": error + beta * kl, "reconstruction": error, "kl": kl}


def log_normal(values: Tensor) -> Tensor:
    """The log-density of the standard normal distribution, over the last axis."""
    return -(values.square() + math.log(2 * math.pi)).sum(-1) / 2


def _zeroed(layer: nn.Linear) -> nn.Linear:
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


class FlowLayer(nn.Module):
    """ActNorm, a swap of the two halves, and a gated affine map of the second half.

    Both directions return the log-determinant of the forward one, which goes from latent to noise.
    """

    def __init__(self, latent: int, context: int, hidden: int) -> None:
        super().__init__()
        self.halves = [latent // 2, latent - latent // 2]
        self.actnorm = _zeroed(nn.Linear(context, 2 * latent))
        self.from_context = nn.Linear(context, hidden)
        self.from_half = nn.Linear(self.halves[0], hidden, bias=False)
        self.affine = nn.Sequential(
            nn.LeakyReLU(SLOPE),
            nn.Linear(hidden, hidden),
            nn.LeakyReLU(SLOPE),
            _zeroed(nn.Linear(hidden, 2 * self.halves[1])),
        )

    def _scale_and_shift(self, context: Tensor) -> tuple[Tensor, Tensor]:
        raw, shift = self.actnorm(context).chunk(2, dim=-1)
        return 2 * torch.tanh(raw / 2), shift  # bounded, so that a strange history cannot overflow

    def _gate_and_target(self, half: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        raw, target = self.affine(self.from_half(half) + self.from_context(context)).chunk(2, -1)
        return logsigmoid(2 + 4 * torch.tanh(raw / 4)), target

    def forward(self, values: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        log_scale, shift = self._scale_and_shift(context)
        values = values * log_scale.exp() + shift
        kept, moved = values.roll(self.halves[0], -1).split(self.halves, -1)
        log_gate, target = self._gate_and_target(kept, context)
        moved = target + (moved - target) * log_gate.exp()
        return torch.cat([kept, moved], -1), log_scale.sum(-1) + log_gate.sum(-1)

    def inverse(self, values: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        kept, moved = values.split(self.halves, -1)
        log_gate, target = self._gate_and_target(kept, context)
        moved = target + (moved - target) / log_gate.exp()
        values = torch.cat([kept, moved], -1).roll(-self.halves[0], -1)
        log_scale, shift = self._scale_and_shift(context)
        return (values - shift) / log_scale.exp(), log_scale.sum(-1) + log_gate.sum(-1)


class Flow(nn.Module):
    """An invertible map between latents and normal noise, steered by a label and a history.

    A history is a row with 1 for each pixel seen on, -1 for each seen off, and 0 for the rest.
    """

    def __init__(self, grid: tuple[int, int], n_classes: int, settings: VAESettings) -> None:
        super().__init__()
        hidden = settings.hidden
        self.features = (
            nn.Linear(2 * math.prod(grid), hidden)
            if settings.lean
            else _image_features(2, grid, settings)
        )
        self.label = nn.Embedding(n_classes, 2 * hidden)
        nn.init.normal_(self.label.weight, std=0.1)
        self.mix = nn.Sequential(
            nn.LeakyReLU(SLOPE),
            nn.Linear(hidden, hidden),
            nn.LayerNorm(hidden),
            nn.LeakyReLU(SLOPE),
        )
        self.steps = [
            FlowLayer(settings.latent, hidden, settings.flow_hidden)
            for _ in range(settings.flow_layers)
        ]
        self.layers = nn.ModuleList(self.steps)

    def context(self, histories: Tensor, labels: Tensor) -> Tensor:
        """What the layers are told, for each label. One history may serve all the labels."""
        planes = torch.cat([histories.clamp(min=0), (-histories).clamp(min=0)], dim=1)
        gain, bias = self.label(labels).chunk(2, dim=-1)
        mixed: Tensor = self.mix(self.features(planes) * (1 + gain) + bias)
        return mixed / 4  # every layer adds a shift from this, so each should start gently

    def forward(self, latents: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """The noise that each latent comes from, and the log-determinant of that map."""
        log_det = latents.new_zeros(latents.shape[:-1])
        for layer in self.steps:
            latents, term = layer(latents, context)
            log_det = log_det + term
        return latents, log_det

    def log_density(self, latents: Tensor, context: Tensor) -> Tensor:
        """The log-density of each latent, in nats."""
        noise, log_det = self.forward(latents, context)
        return log_normal(noise) + log_det

    def sample(self, noise: Tensor, history: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Turn noise, labels × samples × latent, into latents and their log-densities."""
        context = self.context(history[None], labels)[:, None]
        latents, log_density = noise, log_normal(noise)
        for layer in reversed(self.steps):
            latents, term = layer.inverse(latents, context)
            log_density = log_density + term
        return latents, log_density


class Networks(nn.Module):
    """The VAE and the flow, and the mean losses and CPU seconds of each epoch that made them."""

    def __init__(self, grid: tuple[int, int], n_classes: int, settings: VAESettings) -> None:
        super().__init__()
        self.vae = Autoencoder(grid, n_classes, settings)
        self.flow = Flow(grid, n_classes, settings)
        self.log: dict[str, History] = {"vae": [], "flow": []}
