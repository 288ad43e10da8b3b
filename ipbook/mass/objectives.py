"""Three ways to train a network as a classifier: MASS, and its two baselines."""

import math
import os
from collections.abc import Callable
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ipbook.arrays import as_array
from ipbook.devices import resolve_device
from ipbook.mass.density import ClassMixture
from ipbook.mass.jacobian import as_input, forward_with_log_jacobian
from ipbook.training import History, one_cycle, seeded, train

Loss = Callable[[Tensor, Tensor], dict[str, Tensor]]
NOISE = 0.3


class Classifier(nn.Module):
    """What the three objectives share. Labels are class numbers, counted from zero."""

    history_: History

    def __init__(self, network: nn.Module, classes: int, **settings: Any) -> None:
        super().__init__()
        if not 0 <= settings.get("beta", 0) < math.inf:
            raise ValueError(f"beta is {settings['beta']}. Give zero or a positive number.")
        self.network, self.classes = network, classes
        self.settings = {"objective": type(self).__name__, **settings}

    def loss(self, x: Tensor, y: Tensor) -> dict[str, Tensor]:
        """Return a batch's "loss" and its terms, in nats, for use in any training loop."""
        raise NotImplementedError

    def read(self, outputs: Tensor) -> dict[str, Tensor]:
        """Turn the outputs into "z", "log_probabilities" and any out-of-distribution scores."""
        raise NotImplementedError

    def fit(
        self,
        x: Any,
        y: Any,
        *,
        epochs: int = 20,
        batch_size: int = 64,
        learning_rate: float = 0.004,
        seed: int = 0,
        device: str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Train by Adam on a one-cycle schedule, resuming `checkpoint` if that file exists.

        Each epoch's mean loss and terms are kept in `history_`.
        """
        inputs, labels = as_input(self, x), as_array(y)
        if labels.ndim != 1 or not set(labels.tolist()) <= set(range(self.classes)):
            raise ValueError(
                f"Give one label for each example, a class number from 0 to {self.classes - 1}. "
                "To number other labels, use numpy.unique(y, return_inverse=True)."
            )
        targets = torch.tensor(labels.astype("int64"))
        self.history_ = train(
            self.to(resolve_device(device)),
            self._training_loss(inputs, targets),
            (inputs, targets),
            torch.optim.Adam(self.parameters(), learning_rate),
            epochs=epochs,
            batch_size=batch_size,
            schedule=one_cycle,
            seed=seed,
            checkpoint=checkpoint,
            settings=self.settings,
        )
        return self

    def _training_loss(self, x: Tensor, y: Tensor) -> Loss:
        """Take note of the training set, and return the loss for `fit` to minimise."""
        return self.loss

    @torch.no_grad()
    def evaluate(self, x: Any) -> dict[str, Tensor]:
        """Switch to evaluation mode, and return `read` of every example, on the CPU."""
        self.eval()
        with seeded(0):
            parts = [self.read(self.network(rows)) for rows in as_input(self, x).split(64)]
        return {name: torch.cat([part[name] for part in parts]).cpu() for name in parts[0]}

    def transform(self, x: Any) -> Tensor:
        """Return each example's representation z."""
        return self.evaluate(x)["z"]

    def predict_proba(self, x: Any) -> Tensor:
        """Return each example's class probabilities."""
        return self.evaluate(x)["log_probabilities"].exp()

    def predict(self, x: Any) -> Tensor:
        """Return each example's likeliest class."""
        return self.evaluate(x)["log_probabilities"].argmax(1)


class SoftmaxCE(Classifier):
    """Ordinary training: the network gives a logit for each class, and z is those logits."""

    def loss(self, x: Tensor, y: Tensor) -> dict[str, Tensor]:
        logits = self.network(x)
        if logits.shape[1:] != (self.classes,):
            raise ValueError(
                f"The network's outputs have shape {tuple(logits.shape)}. Cross-entropy needs "
                f"{self.classes} for each example, a logit for each class."
            )
        cross_entropy = F.cross_entropy(logits, y)
        return {"loss": cross_entropy, "cross_entropy": cross_entropy}

    def read(self, outputs: Tensor) -> dict[str, Tensor]:
        return {"z": outputs, "log_probabilities": outputs.log_softmax(1)}


class MASS(Classifier):
    """Minimal achievable sufficient statistic learning: H(Y|Z) + β h(Z) − β E[log J].

    `network` maps an input to `dimensions` numbers, and a `ClassMixture` classifies them. Unless
    `frequencies` gives the classes' shares, they are equal until `fit` counts them. The Jacobian
    term uses the first `subsample` examples of each batch (by default one in `dimensions`). Its
    `gradient` is "exact", or the cheaper, unbiased "probe". `jitter` is as in `log_jacobian`.

    The loss rewards sensitivity to directions in which the data never vary. So `fit` adds Gaussian
    `noise`, a share of each feature's spread, in directions where they vary by less than that. Zero
    gives the published method, as does `loss` in your own loop. Give the features similar scales.

    >>> x = torch.linspace(-1, 1, 40).reshape(20, 2)
    >>> model = MASS(nn.Linear(2, 1), classes=2, dimensions=1, beta=0.01)
    >>> model.fit(x, x[:, 0] > 0, epochs=60, learning_rate=0.1).predict([[-1, -1], [1, 1]])
    tensor([0, 1])
    """

    def __init__(
        self,
        network: nn.Module,
        classes: int,
        dimensions: int,
        beta: float = 1e-4,
        *,
        components: int = 10,
        frequencies: Any = None,
        gradient: Literal["probe", "exact"] = "probe",
        subsample: int | None = None,
        jitter: float = 0.0,
        noise: float = NOISE,
    ) -> None:
        counted = frequencies is None
        frequencies = [1] * classes if frequencies is None else as_array(frequencies).tolist()
        if gradient not in ("probe", "exact"):
            raise ValueError(f"gradient is {gradient!r}. Choose 'probe' or 'exact'.")
        if subsample is not None and subsample < 1:
            raise ValueError(f"subsample is {subsample}. Give one or more, or leave it out.")
        if len(frequencies) != classes:
            raise ValueError(f"Give {classes} frequencies, one for each class.")
        if not 0 <= noise < math.inf:
            raise ValueError(f"noise is {noise}. Give zero or a positive number.")
        options = {"gradient": gradient, "subsample": subsample, "jitter": jitter}
        options |= {} if noise == NOISE else {"noise": noise}  # no entry means the default
        super().__init__(network, classes, beta=beta, frequencies=frequencies, **options)
        self.beta, self.gradient, self.subsample, self.jitter = beta, gradient, subsample, jitter
        self.density = _like(network, ClassMixture(frequencies, dimensions, components))
        self.noise, self._counted = noise, counted

    def _training_loss(self, x: Tensor, y: Tensor) -> Loss:
        if self._counted:
            self.density.log_prior.copy_((y.bincount(minlength=self.classes) / len(y)).log())
        if not self.noise:
            return self.loss
        scale, spared = (t.to(self.density.means) for t in _noise_shape(x.detach(), self.noise))

        def noisy_loss(x: Tensor, y: Tensor) -> dict[str, Tensor]:
            draw = torch.randn_like(x.flatten(1))
            return self.loss(x + (scale * (draw - draw @ spared @ spared.T)).view_as(x), y)

        return noisy_loss

    def loss(self, x: Tensor, y: Tensor) -> dict[str, Tensor]:
        terms = {}
        if self.beta:
            probe = self.gradient == "probe"
            z, log_j = forward_with_log_jacobian(
                self.network, x, self.subsample, probe, self.jitter
            )
            terms["log_jacobian"] = log_j.mean()
        else:
            z = self.network(x)
        log_joint = self.density.log_joint(z)
        terms["cross_entropy"] = F.cross_entropy(log_joint, y)
        terms["entropy"] = -log_joint.logsumexp(1).mean()
        conserved = terms["entropy"] - terms.get("log_jacobian", 0)
        return {"loss": terms["cross_entropy"] + self.beta * conserved, **terms}

    def read(self, outputs: Tensor) -> dict[str, Tensor]:
        by_class = self.density(outputs)
        return {
            "z": outputs,
            "log_probabilities": (by_class + self.density.log_prior).log_softmax(1),
            "learned_density": -by_class.amax(1),
        }


class VIB(Classifier):
    """The variational information bottleneck: cross-entropy plus β times a bound on I(X;Z).

    `network` gives the mean and scale of a Gaussian code for each input: `VIB.outputs(dimensions,
    full_covariance)` numbers. Training averages over `draws` codes, and prediction over twice as
    many. `transform` returns the mean.
    """

    def __init__(
        self,
        network: nn.Module,
        classes: int,
        dimensions: int,
        beta: float = 1e-4,
        *,
        full_covariance: bool = False,
        draws: int = 10,
    ) -> None:
        super().__init__(network, classes, beta=beta, draws=draws)
        self.beta, self.dimensions, self.draws = beta, dimensions, draws
        self.full_covariance = full_covariance
        self.decoder = _like(network, nn.Linear(dimensions, classes))
        self.marginal = _like(network, ClassMixture([1], dimensions))
        nn.init.uniform_(self.marginal.means, -0.1, 0.1)

    @staticmethod
    def outputs(dimensions: int, full_covariance: bool = False) -> int:
        """Return how many numbers the network must give for each input."""
        return 2 * dimensions + (math.comb(dimensions, 2) if full_covariance else 0)

    def loss(self, x: Tensor, y: Tensor) -> dict[str, Tensor]:
        logits, rate = self._draw(self.network(x), self.draws)
        cross_entropy = F.cross_entropy(logits.flatten(0, 1), y.repeat(self.draws))
        loss = cross_entropy + self.beta * rate.mean()
        return {"loss": loss, "cross_entropy": cross_entropy, "rate": rate.mean()}

    def read(self, outputs: Tensor) -> dict[str, Tensor]:
        logits, rate = self._draw(outputs, 2 * self.draws)
        z = outputs[:, : self.dimensions]
        return {"z": z, "log_probabilities": logits.mean(0).log_softmax(1), "rate": rate}

    def _draw(self, outputs: Tensor, draws: int) -> tuple[Tensor, Tensor]:
        """Return the logits of each draw, and each input's rate E[log e(z|x) − log m(z)]."""
        r, needed = self.dimensions, self.outputs(self.dimensions, self.full_covariance)
        if outputs.shape[1:] != (needed,):
            raise ValueError(
                f"The network's outputs have shape {tuple(outputs.shape)}. VIB needs {needed} "
                f"for each example: {r} means, then the scales."
            )
        mean, scale = outputs[:, :r], F.softplus(outputs[:, r : 2 * r])
        factor = scale.diag_embed()
        if self.full_covariance:
            rows, columns = torch.tril_indices(r, r, -1, device=outputs.device)
            factor[:, rows, columns] = outputs[:, 2 * r :]
        noise = torch.randn(draws, *mean.shape, dtype=mean.dtype, device=mean.device)
        z = mean + torch.einsum("nij,dnj->dni", factor, noise)
        entropy = scale.log().sum(1) + r / 2 * math.log(2 * math.pi * math.e)
        log_marginal = self.marginal(z.flatten(0, 1)).reshape(draws, -1).mean(0)
        return self.decoder(z), -entropy - log_marginal


def _noise_shape(x: Tensor, noise: float) -> tuple[Tensor, Tensor]:
    """Return each feature's noise, and up to 100 directions in which the data vary by more.

    A feature's spread is its median distance from its median. A value at the median counts as a
    typical feature's distance, so that blank and nearly blank pixels get as much noise as the rest.
    """
    x = x[:: math.ceil(len(x) / 5000)].flatten(1)
    distance = (x - x.median(0).values).abs()
    typical = distance.where(distance > 0, math.nan).nanmedian(0).values.nanmedian().nan_to_num(1)
    typical = typical.clamp(max=1)  # so that a flag of 0 or 1 is not drowned among large numbers
    scale = noise * distance.where(distance > 0, typical).median(0).values
    with seeded(0):
        _, lengths, directions = torch.pca_lowrank(x / scale, min(100, *x.shape))
    return scale, directions[:, lengths > math.sqrt(len(x))]


def _like(network: nn.Module, module: Any) -> Any:
    """Move `module` to the device and precision of `network`."""
    return module.to(next(network.parameters(), torch.empty(0)))
