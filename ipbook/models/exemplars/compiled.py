"""The engine for the CPU: compiled loops, one history to a thread."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import repeat
from math import prod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ipbook.arrays import Array
from ipbook.models.exemplars import adding, choosing, engine, information, tilting
from ipbook.models.exemplars.bank import Bank
from ipbook.models.exemplars.engine import Belief, Step
from ipbook.models.exemplars.kernels import in_threads
from ipbook.models.exemplars.steps import believe, pick
from ipbook.models.exemplars.surprises import BLOCK, Surprises, row_sums
from ipbook.queries.layout import Layout

EVERYONE = np.empty(0, np.uint32)


class Swarm(NamedTuple):
    """Every exemplar's surprise, and the particles: in order of class, which begin at `edges`."""

    total: Array
    least: int
    sharpness: float = 1.0
    particles: Array = np.empty(0)
    edges: Array = np.empty(0)
    weights: Array = np.empty(0)
    words: Array = np.empty(0)


class Compiled:
    """See `engine.Engine`."""

    batch_size = 32

    def __init__(self, bank: Bank, layout: Layout) -> None:
        self.bank, self.layout = bank, layout
        self.surprises = Surprises(*(each.numpy() for each in bank.surprises))
        self.packed = bank.packed.numpy()
        self.costs = layout.costs / layout.costs.min()
        self.radix, self.n_codes = engine.answer_codes(layout)
        self.stride = engine.stride(len(bank), bank.copies)
        self.top = int(layout.n_values[0]) - 1 if layout.grid else 0

    def start(self, surprise: Tensor) -> Swarm:
        return Swarm(np.pad(surprise.numpy(), (0, -len(surprise) % BLOCK)), 0)

    def add(
        self, swarms: Sequence[Swarm], steps: Sequence[Step], scale: Array
    ) -> tuple[list[Swarm], Array]:
        added, sums = zip(*in_threads(self._add, swarms, steps, repeat(scale)), strict=True)
        return list(added), np.stack(sums)

    def choose(
        self, beliefs: Sequence[Belief], allowed: Array, measured: bool
    ) -> tuple[Array, Array]:
        masses = np.array([b.posterior * (b.swarm.edges[1:] > b.swarm.edges[:-1]) for b in beliefs])
        masses /= masses.sum(axis=1, keepdims=True)
        unseen = np.array([belief.values for belief in beliefs]) < 0
        single = self.layout.reveals.shape[1] == 1
        choose = self._choose_atom if single else partial(self._choose, measured=measured)
        queries, bits = zip(*in_threads(choose, beliefs, masses, unseen, allowed), strict=True)
        return np.array(queries), np.array(bits)

    def add_within(self, families: Array, steps: Sequence[Step], scale: Array) -> Array:
        """An input differs from the usual picture at few atoms, so only those rows are read."""
        usual, base = self._usual
        shortlists = self.bank.members(np.sort(families)).astype(np.uint32)

        def sums(members: Array, step: Step) -> Array:
            total = adding.whole_surprise(self.surprises, step.rows, usual, base, members)
            starts = members.searchsorted(self.bank.starts)
            return self._believe(total, 0, total, 1, starts, members, step, scale)[1]

        return np.stack(in_threads(sums, shortlists, steps))

    @cached_property
    def _usual(self) -> tuple[Array, Array]:
        """The row of each atom's least surprising value, and the sum of those rows."""
        size, every = len(self.bank), torch.arange(len(self.surprises.planes))
        some = self.bank.surprises.at(every[:, None], torch.arange(0, size, size // 1000 + 1))
        sums = some.numpy().sum(axis=1).reshape(self.layout.n_atoms, -1)
        rows = self.bank.first_row + sums.argmin(axis=1)
        return rows, row_sums(self.surprises, rows, np.arange(size, dtype=np.uint32))

    def _add(self, parent: Swarm, step: Step, scale: Array) -> tuple[Swarm, Array]:
        starts, before = self.bank.starts, (parent.total, parent.least, self.surprises)
        total = parent.total if step.last else np.empty_like(parent.total)
        added = adding.add_surprise(*before, step.rows, starts, step.live, self.stride, total)
        return self._believe(total, *added, self.stride, starts, EVERYONE, step, scale)

    def _believe(
        self,
        total: Array,
        least: int,
        counted: Array,
        stride: int,
        starts: Array,
        members: Array,
        step: Step,
        scale: Array,
    ) -> tuple[Swarm, Array]:
        bank = starts, members, self.packed, self.bank.bits, self.top
        wanted = step.sharpness, step.neighbours / stride, step.size, engine.offset(step.seed)
        found = believe(total, least, counted, *bank, step.values, step.live, *wanted, scale)
        return Swarm(total, least, *found[:-1]), found[-1]

    def _choose_atom(
        self, belief: Belief, masses: Array, unseen: Array, allowed: Array
    ) -> tuple[int, float]:
        *_, particles, edges, weights, words = belief.swarm
        means, reveals = tilting.bit_means(words, weights, edges), self.layout.reveals
        gains = choosing.atom_gains(means, self.bank.bits, masses, unseen)
        promises = choosing.promises(gains, reveals, self.costs)
        queries = choosing.leaders(promises, allowed, belief.candidates)
        atoms, weights = reveals[queries, 0], choosing.overall(weights, edges, masses)
        rows, sizes = self.bank.first_row[atoms], self.layout.n_values[atoms]
        bits = information.of_each_atom(
            self.surprises, rows, sizes, particles, weights, edges, masses
        )
        best = choosing.best(bits / self.costs[queries])
        return queries[best], bits[best]

    def _choose(
        self, belief: Belief, masses: Array, unseen: Array, allowed: Array, measured: bool
    ) -> tuple[int, float]:
        *_, particles, edges, weights, words = belief.swarm
        swarm = words, self.bank.bits, weights, edges, masses
        queries = belief.candidates, self.layout.reveals, self.radix, self.n_codes, self.costs
        query, weights = pick(*swarm, unseen, allowed, *queries)
        if not measured:
            return query, 0.0
        atoms = self.layout.atoms_of(query)
        atoms = atoms[unseen[atoms]]
        sizes, rows = self.layout.n_values[atoms], self.bank.first_row[atoms]
        if prod(sizes.tolist()) <= engine.ENUMERATED:
            drawn = particles, weights, edges, masses
            return query, information.enumerated(self.surprises, rows, sizes, *drawn)
        chances = information.value_chances(self.surprises, rows, sizes, particles)
        return query, _sampled_information(chances, sizes, weights, edges, masses, belief.seed)


def _sampled_information(
    chances: Array, sizes: Array, weights: Array, edges: Array, masses: Array, seed: int
) -> float:
    """The information of atoms that have too many answers to list, from a sample of them."""
    weights = weights.astype(np.float64)
    sources = weights.cumsum().searchsorted(engine.marks(seed))
    below = chances[:, :, sources].cumsum(axis=1) < engine.uniforms(seed, len(sizes))[:, None]
    answers = np.minimum(below.sum(axis=1).T, sizes - 1).astype(np.uint8)
    heads = np.ones((len(answers), len(weights)))
    for start in range(0, len(sizes), engine.FACTORS):
        some = slice(start, start + engine.FACTORS)
        heads *= information.likelihoods(chances[some], answers[:, some].copy())
        heads /= heads.max(axis=1, keepdims=True)
    joint = information.by_class(heads, weights, edges)
    return information.divergence(joint / joint.sum(axis=0) / len(answers), masses)
