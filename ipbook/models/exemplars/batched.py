"""The engine for any device: whole batches of histories as tensors, with no loop over inputs."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from ipbook.arrays import Array
from ipbook.models.exemplars import engine
from ipbook.models.exemplars.bank import Bank
from ipbook.models.exemplars.engine import FAR, WHOLE, Belief, Step
from ipbook.models.exemplars.surprises import ROWS_AT_ONCE, UNITS
from ipbook.queries.layout import Layout

TINY = 1e-300


class Swarm(NamedTuple):
    """Every exemplar's surprise above the least, and the particles with their weights."""

    total: Tensor
    sharpness: float = 1.0
    particles: Tensor = torch.empty(0)
    weights: Tensor = torch.empty(0)


class Batched:
    """See `engine.Engine`."""

    def __init__(self, bank: Bank, layout: Layout) -> None:
        self.bank, self.layout = bank, layout
        radix, self.n_codes = engine.answer_codes(layout)
        self.radix, self.reveals = self._put(radix), self._put(layout.reveals)
        self.costs = self._put(layout.costs / layout.costs.min())
        self.first_row, self.n_values = self._put(bank.first_row), self._put(layout.n_values)
        self.starts = self._put(bank.starts)
        self.labels = torch.repeat_interleave(self.starts.diff())
        widest = max(engine.ENUMERATED, engine.CANDIDATES * int(layout.n_values.max()))
        largest = max(len(bank), min(len(bank), engine.PARTICLES[1]) * widest)
        self.stride = engine.stride(len(bank), bank.copies)
        self.batch_size = int(np.clip(2**27 // largest, 1, 32))

    def start(self, surprise: Tensor) -> Swarm:
        return Swarm(surprise)

    def add(
        self, swarms: Sequence[Swarm], steps: Sequence[Step], scale: Array
    ) -> tuple[list[Swarm], Array]:
        totals = torch.stack([swarm.total for swarm in swarms]).int()
        everyone = torch.arange(len(self.bank), device=totals.device)
        for row in self._put(_padded([step.rows for step in steps], -1)).T[..., None]:
            totals += self.bank.surprises.at(row, everyone) * (row >= 0)
        dropped = ~self._put([step.live for step in steps])[:, self.labels]
        return self._believe(totals.masked_fill_(dropped, FAR), steps, self.stride, scale)

    def add_within(self, families: Array, steps: Sequence[Step], scale: Array) -> Array:
        members, sums = self.bank.members(families), []
        for first in range(0, len(steps), self.batch_size):
            batch = slice(first, first + self.batch_size)
            some, chosen = steps[batch], self._put(members[batch])
            parts = self._put([step.rows for step in some])[..., None].split(ROWS_AT_ONCE, dim=1)
            each = [self.bank.surprises.at(rows, chosen[:, None]).sum(dim=1) for rows in parts]
            found = torch.stack(each).sum(dim=0)
            totals = found.new_full((len(found), len(self.bank)), FAR)
            totals.scatter_(1, chosen, found - found.amin(dim=1, keepdim=True))
            sums.append(self._believe(totals, some, 1, scale)[1])
        return np.concatenate(sums)

    def _believe(
        self, totals: Tensor, steps: Sequence[Step], stride: int, scale: Array
    ) -> tuple[list[Swarm], Array]:
        totals = totals.clamp_(max=FAR).short()
        far = totals == FAR
        totals -= totals.amin(dim=1, keepdim=True)
        sharpnesses = self._sharpnesses(totals, steps, stride)
        sharpness = self._put(sharpnesses)[:, None]
        windows = self._put([engine.window(each) for each in sharpnesses])[:, None]
        weights = (totals * sharpness / -UNITS).exp() * (totals < windows)
        sums = torch.stack([self._by_class(each) for each in (weights, weights**2)], dim=2)
        particles, kept = self._draw(weights, sums[..., 0], steps, scale)
        misfits = torch.zeros_like(sums)
        if self.layout.grid:
            kept, misfits = self._tilt(particles, kept, steps, sharpness)
        parts = zip(totals.masked_fill_(far, FAR), sharpnesses, particles, kept, strict=True)
        added = [Swarm(total.clone(), each, drawn, share) for total, each, drawn, share in parts]
        return added, torch.cat([sums, misfits], dim=2).cpu().numpy()

    def choose(
        self, beliefs: Sequence[Belief], allowed: Array, measured: bool
    ) -> tuple[Array, Array]:
        particles = pad_sequence([belief.swarm.particles for belief in beliefs], batch_first=True)
        weights = pad_sequence([belief.swarm.weights for belief in beliefs], batch_first=True)
        shares, labels = self._within(particles, weights), self.labels[particles]
        masses = (self._put([b.posterior for b in beliefs]) * shares.sum(dim=1))[:, None]
        masses /= masses.sum(dim=2, keepdim=True)
        single = self.reveals.shape[1] == 1
        joint = shares * masses  # histories × particles × classes
        panel = joint if single else _panel(shares) * masses
        # The extra last atom is never unseen: it is where the -1 padding of `reveals` points.
        unseen = np.pad(np.stack([belief.values < 0 for belief in beliefs]), ((0, 0), (0, 1)))
        words, fresh = self.bank.packed[particles].transpose(1, 2), self._put(unseen)
        gains = functional.pad(self._atom_gains(words, panel), (0, 1)) * fresh
        promise = gains[:, self.reveals].sum(dim=2) / self.costs
        sizes = [belief.candidates for belief in beliefs]
        promise = promise.float().masked_fill(~self._put(allowed), -torch.inf)
        order = promise.argsort(dim=1, descending=True, stable=True)
        queries, ranks = order[:, : max(sizes)].sort(dim=1)
        banned = promise.gather(1, queries).isinf() | (ranks >= self._put(sizes)[:, None])
        if single:
            worth = self._atom_informations(self.reveals[queries, 0], particles, joint)
            worth = (worth / self.costs[queries]).masked_fill(banned, -torch.inf)
        else:
            worth = self._worth(queries, words, fresh, labels, panel).masked_fill(
                banned, -torch.inf
            )
            order = worth.float().argsort(dim=1, descending=True, stable=True)
            finalists = order[:, : engine.FINALISTS].sort(dim=1).values
            queries, banned = queries.gather(1, finalists), banned.gather(1, finalists)
            worth = self._worth(queries, words, fresh, labels, joint).masked_fill(
                banned, -torch.inf
            )
        near_best = worth >= worth.amax(dim=1, keepdim=True) - engine.CLOSE
        best = near_best.byte().argmax(dim=1, keepdim=True)
        chosen = queries.gather(1, best)[:, 0].cpu().numpy()
        if not measured:
            return chosen, np.zeros(len(chosen))
        new = [
            row[mask[row]] for row, mask in zip(self.layout.reveals[chosen], unseen, strict=True)
        ]
        return chosen, self._information(new, particles, joint, beliefs).cpu().numpy()

    def _worth(
        self, queries: Tensor, words: Tensor, fresh: Tensor, labels: Tensor, joint: Tensor
    ) -> Tensor:
        """Each query's score for its cost."""
        asked = functional.pad(queries, (0, 1))  # the last asks nothing: the score to beat
        atoms = self.reveals[asked]
        radix = self.radix[asked] * fresh[self._each(atoms), atoms]
        radix[:, -1] = 0
        codes = radix.new_zeros(*asked.shape, words.shape[2])
        for atom, step in zip(atoms.unbind(2), radix.unbind(2), strict=True):
            codes += self._values(words, atom.clamp(min=0)) * step[..., None]
        scores = _score(codes % self.n_codes, labels, joint)
        gain, costs = scores[:, :-1] - scores[:, -1:], self.costs[queries]
        return torch.where(gain > 0, gain / costs, gain * costs)

    def _put(self, values: Any) -> Tensor:
        return torch.as_tensor(np.asarray(values), device=self.bank.packed.device)

    def _each(self, index: Tensor) -> Tensor:
        """Numbers the histories, in a shape that broadcasts with `index`."""
        return torch.arange(len(index), device=index.device).view(-1, *[1] * (index.ndim - 1))

    def _sharpnesses(self, totals: Tensor, steps: Sequence[Step], stride: int) -> list[float]:
        bins = (totals[:, ::stride] >> engine.BIN_BITS).clamp(max=engine.BINS).long()
        counts = bins.new_zeros(len(bins), engine.BINS + 1)
        counts.scatter_add_(1, bins, torch.ones_like(bins))
        return [
            step.sharpness or engine.sharpness_for(row[:-1], step.neighbours / stride)
            for step, row in zip(steps, counts.cpu().numpy(), strict=True)
        ]

    def _by_class(self, values: Tensor) -> Tensor:
        parts = values.split(np.diff(self.bank.starts).tolist(), dim=1)
        return torch.stack([part.sum(dim=1) for part in parts], dim=1)

    def _values(self, words: Tensor, atoms: Tensor) -> Tensor:
        """Unpack histories × atoms × particles."""
        places, mask = atoms * self.bank.bits, 2**self.bank.bits - 1
        return (words[self._each(atoms), places // 32] >> (places % 32)[..., None]) & mask

    def _draw(
        self, weights: Tensor, masses: Tensor, steps: Sequence[Step], scale: Array
    ) -> tuple[Tensor, Tensor]:
        """Histories × particles, and weights that sum to 1 in each class. Spare places have 0."""
        each = zip(masses.contiguous().cpu().numpy(), steps, strict=True)
        gaps = self._put([engine.gaps(mass, scale, s.size, len(self.bank)) for mass, s in each])
        gaps = gaps[:, self.labels]
        # Whole numbers make the running total exact, whatever order a device adds in. An exemplar
        # that is due several draws is drawn once, so only the fraction of its due is carried on.
        due = weights / gaps
        running = functional.pad((due.frac() * 2.0**36).long().cumsum(dim=1), (1, 0))
        offsets = self._put([int((1 - engine.offset(step.seed)) * 2**36) for step in steps])
        origins = running[:, self.starts[self.labels]] - offsets[:, None]
        drawn = (due >= 1) | ((running[:, 1:] - origins) >> 36 > (running[:, :-1] - origins) >> 36)
        passed = drawn.cumsum(dim=1)
        marks = torch.arange(1, int(passed[:, -1].max()) + 1, device=passed.device)
        marks = marks.repeat(len(steps), 1)
        particles = torch.searchsorted(passed, marks).clamp(max=len(self.bank) - 1)
        kept = torch.maximum(weights, gaps).gather(1, particles) * (marks <= passed[:, -1:])
        return particles, self._within(particles, kept).sum(dim=2)

    def _within(self, particles: Tensor, weights: Tensor) -> Tensor:
        """Each particle's share of its class's weight: histories × particles × classes."""
        member = functional.one_hot(self.labels[particles], len(self.starts) - 1)
        joint = member * weights[..., None]
        return joint / joint.sum(dim=1, keepdim=True).clamp(min=TINY)

    def _tilt(
        self, particles: Tensor, weights: Tensor, steps: Sequence[Step], sharpness: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The tilted weights, and each class's misfit before and after."""
        atoms = self._put(_padded([np.flatnonzero(step.values >= 0) for step in steps], -1))
        seen = self._put([step.values for step in steps]).gather(1, atoms.clamp(min=0))
        theirs = self._values(self.bank.packed[particles].transpose(1, 2), atoms.clamp(min=0))
        top = int(self.layout.n_values[0]) - 1
        errors = (theirs - seen[..., None]).double() * (atoms >= 0)[..., None] / top
        shares = self._within(particles, weights)
        before = errors @ shares  # histories × atoms × classes
        leans = (errors.mT @ before).masked_fill(shares == 0, torch.inf)
        excess = (leans - leans.amin(dim=1, keepdim=True)).gather(2, self.labels[particles, None])
        tilts = (engine.TILT * sharpness * excess[..., 0].nan_to_num()).clamp(max=20)
        shares = self._within(particles, weights * (-tilts).exp())
        misfits = torch.stack([before, errors @ shares], dim=3).square().sum(dim=1)
        absent = shares.sum(dim=1)[..., None] == 0
        return shares.sum(dim=2), (sharpness[..., None] * misfits).masked_fill(absent, torch.nan)

    def _atom_gains(self, words: Tensor, joint: Tensor) -> Tensor:
        """How far the bits of each atom, one at a time, separate the classes (Gini's measure)."""
        masses, n_bits = joint.sum(dim=1, keepdim=True), self.layout.n_atoms * self.bank.bits
        ones = torch.stack([((words >> bit) & 1).double() @ joint for bit in range(32)], dim=2)
        ones = ones.flatten(1, 2)[:, :n_bits]
        on = ones.sum(dim=2, keepdim=True)
        chi = (ones - on * masses) ** 2 / (masses + 0.01) / (on * (1 - on) + 0.01)
        return chi.sum(dim=2).unflatten(1, (-1, self.bank.bits)).sum(dim=2)

    def _chances(self, atoms: Tensor, sizes: Tensor, particles: Tensor) -> Tensor:
        """Each particle's probability for each value: histories × atoms × values × particles."""
        values = torch.arange(int(self.layout.n_values.max()), device=atoms.device)
        rows = self.first_row[atoms][..., None] + values % sizes
        surprise = self.bank.surprises.at(rows[..., None], particles[:, None, None]).double()
        chances = (surprise / -UNITS).exp() * (values < sizes)[..., None]
        return chances / chances.sum(dim=2, keepdim=True)

    def _atom_informations(self, atoms: Tensor, particles: Tensor, joint: Tensor) -> Tensor:
        """The information of each atom alone, histories × atoms."""
        chances = self._chances(atoms, self.n_values[atoms][..., None], particles)
        chance, bits = _divergences(chances.flatten(1, 2), joint)
        return (chance * bits).view(*atoms.shape, -1).sum(dim=2).clamp(min=0)

    def _information(
        self, atoms: list[Array], particles: Tensor, joint: Tensor, beliefs: Sequence[Belief]
    ) -> Tensor:
        """The mean divergence of the next posterior from this one, over all or sampled answers."""
        sizes = [self.layout.n_values[each] for each in atoms]
        size = self._put(_padded(sizes, 1))[..., None]  # a padding atom has one, certain, value
        chances = self._chances(self._put(_padded(atoms, 0)), size, particles)
        shapes = [tuple(each.tolist()) for each in sizes]
        listed = [_every_answer(s) if prod(s) <= engine.ENUMERATED else None for s in shapes]
        sampled = self._put([answers is None for answers in listed])[:, None]
        counts = [engine.SAMPLED if answers is None else len(answers) for answers in listed]
        table = np.zeros((len(atoms), size.shape[1], max(*counts, engine.SAMPLED)), np.int64)
        for out, answers in zip(table, listed, strict=True):
            if answers is not None:
                out[: answers.shape[1], : len(answers)] = answers.T
        marks = self._put([engine.marks(belief.seed) for belief in beliefs])
        sources = torch.searchsorted(joint.sum(dim=2).cumsum(dim=1), marks)
        below = chances.take_along_dim(sources[:, None, None], dim=3).cumsum(dim=2)
        uniforms = self._put([engine.uniforms(belief.seed, size.shape[1]) for belief in beliefs])
        drawn = torch.minimum((below < uniforms[:, :, None]).sum(dim=2), size - 1)
        chosen = self._put(table)
        chosen[..., : engine.SAMPLED] += drawn * sampled[..., None]

        likelihoods = torch.ones_like(chances[:, 0, :1])
        for k, value in enumerate(chosen.unbind(1), start=1):
            likelihoods = likelihoods * chances[self._each(value), k - 1, value]
            if k % engine.FACTORS == 0:
                largest = likelihoods.amax(dim=2, keepdim=True)
                likelihoods /= torch.where(sampled[..., None], largest, 1)
        chance, bits = _divergences(likelihoods, joint)
        real = self._put(np.arange(table.shape[2]) < np.array(counts)[:, None])
        shares = torch.where(sampled, 1 / engine.SAMPLED, chance) * real
        return (bits * shares).sum(dim=1).clamp(min=0)


def _panel(shares: Tensor) -> Tensor:
    """Resample each class's particles to fewer. The others' shares become 0."""
    counts = (shares > 0).sum(dim=1, keepdim=True).double()
    share = (engine.PANEL / counts.sum(dim=2, keepdim=True)).clamp(min=engine.PANEL_SHARE)
    draws = (counts * share).ceil().clamp(min=1)
    running = (shares * WHOLE**2).long().cumsum(dim=1) * (draws / WHOLE**2)
    done = functional.pad((running + 0.5).floor(), (0, 0, 1, 0))
    return torch.where(share < 1, done.diff(dim=1) / draws, shares)


def _divergences(likelihoods: Tensor, joint: Tensor) -> tuple[Tensor, Tensor]:
    """Each answer's probability, and how many bits it would move the posterior."""
    masses, before = likelihoods @ joint, joint.sum(dim=1, keepdim=True).clamp(min=TINY)
    chance = masses.sum(dim=2).clamp(min=TINY)
    after = masses / chance[..., None]
    return chance, torch.xlogy(after, after / before).sum(dim=2) / np.log(2)


def _score(codes: Tensor, labels: Tensor, joint: Tensor) -> Tensor:
    """Minus the mean root of the doubt that each candidate leaves: step 5 in `engine.py`.

    `codes` is histories × candidates × particles. Sorting brings each cell's particles together.
    """
    weights, n_classes = joint.sum(dim=2)[:, None], joint.shape[2]
    keys, order = (codes * n_classes + labels[:, None]).sort(dim=2, stable=True)
    pseudo = engine.SMOOTHING / (weights > 0).sum(dim=2, keepdim=True)
    prior = joint.sum(dim=1, keepdim=True).take_along_dim(keys % n_classes, dim=2)
    weights = weights.take_along_dim(order, dim=2)

    def sums(values: Tensor, cells: Tensor) -> Tensor:
        running = functional.pad((values * WHOLE**2).long().cumsum(dim=2), (1, 0))
        first, last = (torch.searchsorted(cells, cells, side=side) for side in ("left", "right"))
        return (running.gather(2, last) - running.gather(2, first)).double() / WHOLE**2

    same, everyone = sums(weights, keys), sums(weights, keys // n_classes)
    own = engine.LEAVE * torch.minimum(sums(weights**2, keys) / same.clamp(min=TINY), same)
    chance = (same - own + pseudo * prior) / (everyone - own + pseudo)
    losses = 1 - chance ** (1 / 16)  # nearly a sixteenth of the log-loss
    doubt = 16 * sums(weights * losses, keys // n_classes) / everyone.clamp(min=TINY)
    return -(weights * (doubt + engine.SETTLED).sqrt()).sum(dim=2)


@lru_cache(maxsize=4096)
def _every_answer(sizes: tuple[int, ...]) -> Array:
    """All the values that atoms of these sizes can take, in order."""
    answers = np.zeros((prod(sizes), len(sizes)), np.uint8)
    for i, size in enumerate(sizes):
        answers[:, i] = np.arange(len(answers)) // prod(sizes[i + 1 :]) % size
    return answers


def _padded(rows: Sequence[Array], filler: int) -> Array:
    table = np.full((len(rows), max(map(len, rows))), filler, np.int64)
    for out, row in zip(table, rows, strict=True):
        out[: len(row)] = row
    return table
