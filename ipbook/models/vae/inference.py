"""Beliefs about the label and the unseen pixels, given trained networks.

Inputs are taken one at a time, each with classes × samples latents. Floating-point arithmetic can
round differently when a tensor changes size, so in a batch one input could change another's trace.
"""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import log_softmax, softmax
from torch import Generator, Tensor
from torch.nn.functional import logsigmoid, pad, threshold

from ipbook.arrays import Array
from ipbook.devices import deterministic, resolve_device
from ipbook.models.protocol import Reveal, best_allowed
from ipbook.models.vae.networks import Networks, log_normal
from ipbook.models.vae.settings import VAESettings
from ipbook.models.vae.storage import NetworkWeights, save_weights
from ipbook.progress import progress
from ipbook.queries.layout import Layout

UNSCORED = -1.0
"""Stands for the information of a query that is not on the shortlist."""

MOST_ANSWERS = 512
"""A query with up to this many answers has them all summed. Otherwise this many are drawn."""

_FULL_SAMPLES = 16
_TINY = 1e-30
_SLIGHT = 1e-9
"""Smaller weights become zero: their products would underflow, which is slow on a CPU."""


class Belief(NamedTuple):
    """The state after one history.

    Attributes:
        history: For each pixel, 1 if seen on, -1 if seen off and 0 if not seen.
        log_posterior: For each class.
        classes: Those not ruled out.
        bits: Each query's information.
        carried: What those classes keep for the next step: their decoded samples if inference is
            "recursive", or the history's log-likelihood under each latent of a pool.
    """

    history: Array
    log_posterior: Array
    classes: Array
    bits: Array
    carried: Tensor


@dataclass(eq=False, repr=False)
class FittedVAEFlow:
    """Trained networks, ready to be asked."""

    weights: NetworkWeights
    settings: VAESettings
    layout: Layout
    prior: Array
    seed: int
    device: str | None

    batch_size = 16
    held_out = None  # a second training would cost as much as the first

    @cached_property
    def networks(self) -> Networks:
        """The VAE and the flow, as `vae` and `flow`, and the `log` of their training."""
        return self.weights.networks(self.settings).to(self._device)

    @property
    def training_seconds(self) -> float:
        """The CPU seconds that training took, including any before a resumption."""
        return sum(epoch["seconds"] for log in self.weights.log.values() for epoch in log)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the networks and settings to a safetensors file, for `VAEFlow.load`."""
        save_weights(path, self.weights, self.settings)

    @torch.no_grad()
    @deterministic()
    def start(self, seed: int) -> Belief:
        history, classes = np.zeros(self.layout.n_atoms, np.float32), np.arange(len(self.prior))
        if self.settings.inference == "pool":
            carried = torch.zeros(self._pool.shape[1:], device=self._device)
            logits = self._from_pool(classes, carried, seed)
        else:
            noise = self._noise(seed, len(classes), self.settings.samples)
            carried = logits = self._decode(noise, classes)
        bits = self._information(history, self.prior, logits, _equal(logits), seed)
        return Belief(history, np.log(self.prior), classes, bits, carried)

    @torch.no_grad()
    @deterministic()
    def update(self, states: Sequence[Belief], reveals: Sequence[Reveal]) -> list[Belief]:
        return list(map(self._step, states, reveals))

    def posterior(self, states: Sequence[Belief]) -> Array:
        return np.stack([np.exp(state.log_posterior) for state in states])

    def choose(self, states: Sequence[Belief], allowed: Array) -> tuple[Array, Array]:
        bits = np.stack([state.bits for state in states])
        prices = self.layout.divisors(np.stack([state.history != 0 for state in states]))
        queries = best_allowed(bits / prices, allowed)
        return queries, bits[np.arange(len(bits)), queries].clip(min=0)

    @torch.no_grad()
    @deterministic()
    def full_posterior(self, atoms: Array) -> Array:
        """With nothing hidden, the encoder proposes the latents, and they are weighted as usual."""
        classes = np.arange(len(self.prior))
        noise, evidence = self._noise(self.seed, len(classes), _FULL_SAMPLES), []
        with progress("Reading whole images", len(atoms)) as bar:
            for row in atoms:
                image = self._tensor(row.astype(np.float32))
                copies = image.expand(len(classes), -1)
                mean, log_sd = self.networks.vae.encode(copies, self._tensor(classes))
                latents = mean[:, None] + log_sd[:, None].exp() * noise
                proposal = log_normal(noise) - log_sd.sum(1, keepdim=True)
                fit = _log_likelihood(self._decode(latents, classes), 2 * image - 1)
                evidence.append((fit + log_normal(latents) - proposal).logsumexp(1))
                bar.update()
        return softmax(np.log(self.prior) + torch.stack(evidence).cpu().numpy(), axis=1)

    def _step(self, state: Belief, reveal: Reveal) -> Belief:
        """Weigh one answer, and score the queries that may follow it."""
        history, classes, power = state.history.copy(), state.classes, self.settings.power
        history[reveal.atoms] = 2.0 * reveal.values - 1
        atoms, signs = self._tensor(reveal.atoms), self._tensor(history[reveal.atoms])
        before = np.log(self.prior[classes])
        if self.settings.inference == "weighted":
            # Importance sampling: the flow proposes, and the decoder judges by all the seen pixels.
            logits, log_ratio = self._from_flow(history, classes, reveal.seed)
            carried = fit = log_ratio + power * _log_likelihood(logits, self._tensor(history))
            weights = threshold(fit.softmax(1), _SLIGHT, 0.0)
        elif self.settings.inference == "pool":
            # The exact posterior over a fixed set of latents.
            new = self._pool[atoms][:, self._tensor(classes)].movedim(0, -1)
            carried = fit = state.carried + power * _log_likelihood(new, signs)
            logits = self._from_pool(classes, fit, reveal.seed)
            weights = _equal(logits)
        else:
            # The paper's recursion: Bayes' rule, with the answer's chance under the last samples.
            before = state.log_posterior[classes]
            fit = power * _log_likelihood(state.carried[..., atoms], signs)
            carried = logits = self._from_flow(history, classes, reveal.seed)[0]
            weights = _equal(logits)

        log_posterior = np.full(len(self.prior), -np.inf)
        log_posterior[classes] = log_softmax(before + fit.logsumexp(1).cpu().numpy())
        shares = np.exp(log_posterior[classes])
        running = shares > self.settings.negligible
        running[np.argsort(log_posterior[classes])[-2:]] = True  # to leave something to ask about
        kept = self._tensor(np.flatnonzero(running))
        shares = shares[running] / shares[running].sum()
        bits = self._information(history, shares, logits[kept], weights[kept], reveal.seed)
        return Belief(history, log_posterior, classes[running], bits, carried[kept])

    def _information(
        self, history: Array, shares: Array, logits: Tensor, weights: Tensor, seed: int
    ) -> Array:
        """The bits of each query, from classes with these shares and their weighted samples."""
        seen = history[None] != 0
        on = pad((logits.sigmoid() * self._tensor(~seen)).movedim(-1, 0), (0, 0, 0, 0, 0, 1))
        mixture = Mixture(self._tensor(shares).float(), weights, on.contiguous())
        promise = mixture.pixel_information().cpu().numpy()[self.layout.reveals].sum(1)
        promise = promise / self.layout.divisors(seen)[0]
        promise[~self.layout.reveal_any(~seen)[0]] = -np.inf
        queries = np.argsort(-promise, kind="stable")[: self.settings.shortlist]
        reveals = self._tensor(self.layout.reveals[queries])
        bits = np.full(self.layout.n_queries, UNSCORED)
        bits[queries] = mixture.information(reveals, _generator(seed, stream=1)).cpu().numpy()
        return bits

    def _from_flow(self, history: Array, classes: Array, seed: int) -> tuple[Tensor, Tensor]:
        """Fresh decoded samples, and the log of the prior's density over the flow's at each."""
        noise, flow = self._noise(seed, len(classes), self.settings.samples), self.networks.flow
        latents, log_density = flow.sample(noise, self._tensor(history), self._tensor(classes))
        return self._decode(latents, classes), log_normal(latents) - log_density

    def _from_pool(self, classes: Array, fit: Tensor, seed: int) -> Tensor:
        """Decoded samples, drawn from the pool by their log-likelihoods."""
        drawn = resample(fit.softmax(1), self.settings.samples, _generator(seed))
        return self._pool[:, self._tensor(classes)[:, None], drawn].float().movedim(0, -1)

    @cached_property
    def _pool(self) -> Tensor:
        """Latents decoded once, as pixels × classes × latents so that an update reads few rows."""
        k = len(self.prior)
        latents = self._noise(self.seed, k, math.ceil(self.settings.pool / k))
        decoded = [self._decode(latents[y], y)[0].half().T for y in np.arange(k)[:, None]]
        return torch.stack(decoded, dim=1)

    def _decode(self, latents: Tensor, classes: Array) -> Tensor:
        """The log-odds of each latent's pixels, kept short of certainty by `floor`."""
        labels = self._tensor(classes.repeat(latents.shape[1]))
        size = 512 if latents.is_cpu else 8192  # stay in cache, or fill a GPU
        chunks = zip(latents.flatten(0, 1).split(size), labels.split(size))
        logits = torch.cat([self.networks.vae.decode(*chunk) for chunk in chunks])
        limit = math.log(1 / self.settings.floor - 1)
        return logits.clamp_(-limit, limit).unflatten(0, latents.shape[:2])

    def _noise(self, seed: int, n_classes: int, count: int) -> Tensor:
        shape = (n_classes, count, self.settings.latent)
        return torch.randn(shape, generator=_generator(seed)).to(self._device)

    def _tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    @cached_property
    def _device(self) -> torch.device:
        return resolve_device(self.device)


class Mixture(NamedTuple):
    """What the unseen pixels may look like: for each class, a mixture of Bernoulli images.

    Attributes:
        shares: The probability of each class.
        weights: Classes × samples. Those of a class sum to one.
        on: The probability that a pixel is on, pixels × classes × samples. A pixel already seen
            tells nothing new, so it is entered as 0, and so is a spare last pixel, which is where
            the padding of a query points.
    """

    shares: Tensor
    weights: Tensor
    on: Tensor

    def pixel_information(self) -> Tensor:
        """The information about the label in each single pixel, in bits."""
        on = (self.on * self.weights).sum(-1)
        return self._mutual_information(torch.stack([1 - on, on], -1))

    def information(self, reveals: Tensor, source: Generator) -> Tensor:
        """Each query's information in bits, where `reveals` is queries × pixels."""
        exact = 2 ** reveals.shape[1] <= MOST_ANSWERS
        per_query = self.weights.numel() * (64 if exact else MOST_ANSWERS)
        room = 2**20 if reveals.is_cpu else 2**27  # stay in cache, or fill a GPU
        chunks = reveals.split(max(room // per_query, 1))
        if exact:
            bits = [self._mutual_information(self._answers(self.on[chunk])) for chunk in chunks]
        else:
            images = self._imagine(source)
            bits = [self._mean_divergence(self.on[chunk], images[chunk]) for chunk in chunks]
        return torch.cat(bits).clamp(min=0)  # rounding can leave a zero just negative

    def _answers(self, on: Tensor) -> Tensor:
        """p(answer | class), as queries × classes × answers.

        Given a sample, an answer's probability is the product of those of its two halves. So the
        mean over samples is a matrix product, of 16 × samples by samples × 32 for a 3 × 3 patch.
        """
        pixels, half = on.unbind(1), on.shape[1] // 2
        ones = torch.ones_like(pixels[0])
        left, right = _patterns(pixels[:half], ones * self.weights), _patterns(pixels[half:], ones)
        return (left @ right.mT).flatten(-2)

    def _mutual_information(self, table: Tensor) -> Tensor:
        """From p(answer | class). An impossible answer adds exactly zero."""
        marginal = (table * self.shares[:, None]).sum(1, keepdim=True)
        log_ratio = (table.clamp(min=_TINY) / marginal.clamp(min=_TINY)).log()
        return (table * log_ratio).sum(2) @ self.shares / math.log(2)

    def _imagine(self, source: Generator) -> Tensor:
        """Binary images drawn equally from each class, pixels × classes × draws."""
        drawn = resample(self.weights, math.ceil(MOST_ANSWERS / len(self.shares)), source)
        on = self.on.gather(2, drawn.expand(len(self.on), -1, -1))
        return (torch.rand(on.shape, generator=source).to(on.device) < on).float()

    def _mean_divergence(self, on: Tensor, answers: Tensor) -> Tensor:
        """How far the drawn answers move the label's posterior on average, in bits."""
        on, drawn = on.flatten(2), answers.flatten(2).mT
        log_on, log_off = on.clamp(min=_TINY).log(), (1 - on).clamp(min=_TINY).log()
        fits = drawn @ (log_on - log_off) + log_off.sum(1, keepdim=True)
        fits = fits.unflatten(2, self.weights.shape) + self.weights.log()
        log_shares = self.shares.clamp(min=_TINY).log()
        posterior = (fits.logsumexp(3) + log_shares).log_softmax(2)
        divergence = (posterior.exp() * (posterior - log_shares)).sum(2)
        return divergence.unflatten(1, answers.shape[2:]).mean(2) @ self.shares / math.log(2)


def resample(weights: Tensor, count: int, source: Generator) -> Tensor:
    """For each class, `count` samples in proportion to their weights, drawn systematically."""
    offsets = torch.rand(len(weights), 1, generator=source).double()
    marks = ((torch.arange(count) + offsets) / count).to(weights.device)
    # In integers, because a GPU's running sums of floats can differ from one call to the next.
    totals = (weights * 2**40).long().cumsum(-1)
    return torch.searchsorted(totals, (marks * totals[:, -1:]).long(), right=True)


def _generator(seed: int, stream: int = 0) -> Generator:
    """It is on the CPU, so that every device sees the same draws."""
    return Generator().manual_seed(int(np.random.SeedSequence([seed, stream]).generate_state(1)[0]))


def _patterns(pixels: Sequence[Tensor], start: Tensor) -> Tensor:
    """`start` times the probability of each pattern, on a new axis before that of the samples."""
    table = start.new_empty(*start.shape[:-1], 2 ** len(pixels), start.shape[-1])
    table[..., 0, :] = start
    for i, on in enumerate(pixels):
        table[..., 2**i : 2 ** (i + 1), :] = table[..., : 2**i, :] * on[..., None, :]
        table[..., : 2**i, :] *= 1 - on[..., None, :]
    return table


def _equal(logits: Tensor) -> Tensor:
    return logits.new_full(logits.shape[:2], 1 / logits.shape[1])


def _log_likelihood(logits: Tensor, signs: Tensor) -> Tensor:
    """Of some pixels under each sample. A sign of zero leaves a pixel out."""
    return (logsigmoid(logits * signs) * signs.abs()).sum(-1)
