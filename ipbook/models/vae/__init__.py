"""The paper's generative model: a variational autoencoder, and a flow over its latents."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ipbook.devices import resolve_device
from ipbook.models.protocol import Model, Sample
from ipbook.models.vae.fitting import fit_networks
from ipbook.models.vae.inference import FittedVAEFlow
from ipbook.models.vae.settings import ASKING, PRESETS, VAESettings
from ipbook.models.vae.storage import NetworkWeights, load_weights


class VAEFlow:
    """A class-conditional β-VAE for binary images, with a flow that infers its latents.

    Args:
        preset: `"paper"` has the published sizes, schedule and method, and wants a GPU. `"cpu"`
            trains in about four minutes of one core, and `"tiny"` in about twenty seconds.
        checkpoint: A folder. A fit that was interrupted resumes from it, and a finished one is
            reused. Fits with different data, seeds or settings can share it.
        **settings: Any of those below, in place of the preset's value.

    Settings for asking, which can change without training again:

    - `inference`: `"recursive"` is the paper's method: fresh samples from the flow, and Bayes' rule
      one answer at a time. `"weighted"` weights those samples by how well they explain every pixel
      seen. `"pool"` weights `pool` latents that are decoded once, and does not use the flow.
    - `samples`: How many latents stand for each class.
    - `shortlist`: Score this many queries, those whose single pixels say most. None scores all.
    - `power`: The likelihood of the seen pixels is raised to this.
    - `floor`: No pixel's probability is nearer than this to 0 or 1.
    - `negligible`: A class less likely than this is ruled out, and skipped from then on.

    Settings for training:

    - `latent`, `channels`, `hidden`, `flow_layers`, `flow_hidden`: The networks' sizes.
    - `lean`: Convolve only at a quarter of the resolution, and read histories with a linear layer.
    - `beta`: The weight of the KL term.
    - `elastic`: Bend the VAE's training images by about this many pixels.
    - `vae_epochs`, `flow_epochs`, `batch_size`, `learning_rate`: Adam's schedule.
    - `budget`: Cut the epochs so that each network sees at most about this many examples.
    - `anneal`: Raise the learning rate and then lower it to zero, or else keep it constant.
    - `penalties`: Pairs of an L2 constant and a number of epochs, for the start of the flow.
    - `histories`: What the flow trains on. `"poisson"` is the paper's: Poisson(10) queries, placed
      uniformly. `"varied"` has geometric lengths, and favours places where the images differ.

    After fitting, `pursuit.model_.save(path)` writes the model for `VAEFlow.load`.

    Examples:
        >>> VAEFlow("cpu", inference="recursive")
        VAEFlow('cpu', inference='recursive')
        >>> VAEFlow("paper").settings.flow_layers
        25
    """

    def __init__(
        self,
        preset: str = "cpu",
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        if preset not in list(PRESETS):
            raise ValueError(f"There is no preset {preset!r}. Use one of {list(PRESETS)}.")
        self.preset, self.checkpoint, self._changes = preset, checkpoint, settings
        self.settings = VAESettings(**PRESETS[preset] | settings)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments that make this model again."""
        return {"preset": self.preset, "checkpoint": self.checkpoint, **self._changes}

    def __repr__(self) -> str:
        return _describe(self.preset, self.settings)

    def fit(self, sample: Sample, seed: int, device: str | None) -> FittedVAEFlow:
        """Train the VAE and then the flow. `InformationPursuit` and `measure` call this."""
        _check_pixels(sample)
        folder = None if self.checkpoint is None else Path(self.checkpoint).expanduser()
        if folder is not None:
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise ValueError(
                    f"Cannot keep checkpoints in {folder}: {error.strerror}. "
                    "Give a folder that can be written to."
                ) from error
        networks = fit_networks(sample, self.settings, int(seed), resolve_device(device), folder)
        return TrainedVAEFlow(NetworkWeights.of(networks), self.settings).fit(sample, seed, device)

    @staticmethod
    def load(path: str | os.PathLike[str], **settings: Any) -> Model:
        """A saved model, optionally with other settings for asking.

        Fitting it trains nothing, and takes only the classes' shares from the examples. They must
        have the size and the classes that it was trained on.
        """
        weights, saved = load_weights(Path(path).expanduser())
        changed = VAESettings(**saved.model_dump() | settings)
        if fixed := sorted(set(settings) - ASKING):
            raise ValueError(
                f"{fixed[0]} was fixed by training. A saved model can change only "
                f"{', '.join(sorted(ASKING))}."
            )
        return TrainedVAEFlow(weights, changed)


@dataclass(frozen=True, eq=False, repr=False)
class TrainedVAEFlow:
    """A model whose networks are trained already."""

    weights: NetworkWeights
    settings: VAESettings

    def __repr__(self) -> str:
        return min((_describe(preset, self.settings) for preset in PRESETS), key=len)

    def fit(self, sample: Sample, seed: int, device: str | None) -> FittedVAEFlow:
        _check_pixels(sample)
        grid, n_classes = self.weights.grid, self.weights.n_classes
        if (grid, n_classes) != (sample.layout.grid, len(sample.prior)):
            raise ValueError(
                f"This model was trained on {n_classes} classes of size {grid}, not "
                f"{len(sample.prior)} of size {sample.layout.grid}. Give examples like those, "
                "or train a new VAEFlow."
            )
        return FittedVAEFlow(self.weights, self.settings, sample.layout, sample.prior, seed, device)


def _describe(preset: str, settings: VAESettings) -> str:
    usual = VAESettings(**PRESETS[preset])
    changes = [f", {name}={value!r}" for name, value in settings if value != getattr(usual, name)]
    return f"VAEFlow({preset!r}{''.join(changes)})"


def _check_pixels(sample: Sample) -> None:
    if sample.layout.grid is None:
        raise ValueError(
            "VAEFlow models the pixels of images, and these queries reveal something else. "
            "Use ip.Patches on images, or the model ip.Exemplars()."
        )
    if sample.layout.n_values.max() > 2:
        raise ValueError(
            f"VAEFlow models binary pixels, and these have {sample.layout.n_values.max()} values. "
            "Threshold the images first, or use the model ip.Exemplars()."
        )
