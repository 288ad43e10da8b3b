"""A fitted exemplar model: a bank, and what it says after any history."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch

from ipbook.arrays import Array
from ipbook.models.exemplars.bank import Bank
from ipbook.models.exemplars.batched import Batched
from ipbook.models.exemplars.compiled import Compiled
from ipbook.models.exemplars.engine import (
    CANDIDATES,
    FAR,
    FEW_CANDIDATES,
    PANEL,
    PARTICLES,
    Belief,
    Engine,
    Step,
    rounded,
)
from ipbook.models.exemplars.evidence import evidence_from
from ipbook.models.exemplars.settings import Settings
from ipbook.models.exemplars.shortlist import Shortlist
from ipbook.models.protocol import Reveal, Sample
from ipbook.progress import progress

SURE, LONG = 0.99, 16  # a history this sure, or this long, gets less effort
FEW_PARTICLES = 600  # which is this many particles; or a panel's, if queries reveal several atoms
LARGE = 200_000  # a bank of this many pictures saves time by dropping a class from a history
HOPELESS = 2e-4  # once the class's probability is below this share of its prior
SHORTLIST = 64  # the training pictures whose copies a whole picture is compared with
FULL_NEIGHBOURS = 12  # and the effective number of them that keep weight
FULL_PARTICLES = 400  # that measure its misfit
COLUMNS_AT_ONCE = 256  # so that the best row's surprise stays far below FAR
PICTURES_AT_ONCE = 512
NOTHING, UNSEEN = np.empty(0, np.int64), np.empty(0, np.int16)


class FittedExemplars:
    """See `protocol.FittedModel`. Training examples in `hidden` are left out."""

    def __init__(
        self,
        bank: Bank,
        sample: Sample,
        settings: Settings,
        hidden: Array | Sequence[int] = (),
        engine: Engine | None = None,
        openings: Mapping[bytes, int] | None = None,
    ) -> None:
        self.openings = openings or {}
        self.bank, self.sample, self.settings = bank, sample, settings
        self.layout, self.prior = sample.layout, sample.prior
        self.engine: Engine = engine or (Compiled if bank.packed.is_cpu else Batched)(
            bank, self.layout
        )
        self._hidden = np.isin(bank.examples, hidden)
        shown = sample.labels[bank.examples[~self._hidden]]
        self._sizes = np.maximum(np.bincount(shown, minlength=len(self.prior)), 1) * bank.copies
        self._neighbours = len(shown) ** 0.5 * bank.copies
        hidden_copies = torch.from_numpy(self._hidden.repeat(bank.copies))
        far = hidden_copies.to(bank.packed.device).short() * FAR
        self._start, self._every = self.engine.start(far), np.ones(len(self.prior), bool)
        self._hopeless = self.prior * HOPELESS * bool(self.layout.grid and len(bank) >= LARGE)

    @property
    def batch_size(self) -> int:
        return self.engine.batch_size

    def start(self, seed: int) -> Belief:
        unseen = np.full(self.layout.n_atoms, -1, np.int16)
        blank = Belief(self._start, unseen, -1, seed, NOTHING, self.prior, self._every, 0)
        return self.update([blank], [Reveal(NOTHING, NOTHING, int(seed))])[0]

    def update(self, states: Sequence[Belief], reveals: Sequence[Reveal]) -> list[Belief]:
        values, before = np.array([state.values for state in states]), self.posterior(states)
        for row, reveal in zip(values, reveals, strict=True):
            row[reveal.atoms] = reveal.values
        live = np.array([state.live for state in states]) & (before >= self._hopeless)
        depths = [state.depth + 1 for state in states]
        sizes, candidates = zip(*map(self._effort, depths, before.max(axis=1)), strict=True)
        n_seen, steps = np.count_nonzero(values >= 0, axis=1), []
        for i, reveal in enumerate(reveals):
            rows = self.bank.first_row[reveal.atoms] + reveal.values
            sharpness = 0.0 if self.layout.grid else rounded(self.settings.sharpness_at(n_seen[i]))
            wanted = sharpness, self._neighbours, sizes[i]
            steps.append(Step(rows, values[i], live[i], *wanted, reveal.seed, reveal.last))
        swarms, evidence = self._add([state.swarm for state in states], steps)
        posteriors = self.settings.trust.posterior(evidence, n_seen, self.prior)
        seeds = [reveal.seed for reveal in reveals]
        return list(
            map(Belief, swarms, values, depths, seeds, evidence, posteriors, live, candidates)
        )

    def posterior(self, states: Sequence[Belief]) -> Array:
        return np.array([state.posterior for state in states])

    def choose(
        self, states: Sequence[Belief], allowed: Array, measured: bool = True
    ) -> tuple[Array, Array]:
        allowed = allowed.copy()
        for state, mask in zip(states, allowed, strict=True):
            planned = self.openings.get(state.values.tobytes())
            if planned is not None and mask[planned]:
                mask &= np.arange(len(mask)) == planned
        return self.engine.choose(states, allowed, measured)

    def full_posterior(self, atoms: Array) -> Array:
        n_seen = np.full(len(atoms), self.layout.n_atoms)
        return self.settings.full_trust.posterior(self.full_evidence(atoms), n_seen, self.prior)

    def full_evidence(self, atoms: Array) -> Array:
        """The evidence for each class when every atom is shown: inputs × classes × 4."""
        grid, parts = self.layout.grid, []
        with progress("Showing everything", len(atoms)) as bar:
            for evidence in self._whole_pictures(atoms, grid) if grid else self._whole_rows(atoms):
                parts.append(evidence)
                bar.update(len(evidence))
        return np.concatenate(parts)

    def _whole_rows(self, atoms: Array) -> Iterator[Array]:
        for first in range(0, len(atoms), self.batch_size):
            rows = self.bank.first_row + atoms[first : first + self.batch_size]
            swarms, sharpness = [self._start] * len(rows), rounded(self.settings.full_sharpness)
            for part in np.array_split(rows, rows.shape[1] // COLUMNS_AT_ONCE + 1, axis=1):
                steps = [Step(row, UNSEEN, self._every, sharpness, 0, 1, 0) for row in part]
                swarms, evidence = self._add(swarms, steps)
            yield evidence

    def _whole_pictures(self, atoms: Array, grid: tuple[int, int]) -> Iterator[Array]:
        """Only the copies of the training pictures that are nearest, at half the size, count."""
        bank, scale = self.bank, self.prior / self._sizes
        wanted = self._every, 0.0, FULL_NEIGHBOURS * bank.copies, FULL_PARTICLES, 0
        # In the bank's own order, ties would give every place on a shortlist to one class.
        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(~self._hidden))
        shape, top = (-1, *grid), int(self.layout.n_values[0]) - 1
        originals = self.sample.atoms[bank.examples[shuffled]].reshape(shape)
        nearest = Shortlist(originals, top, SHORTLIST)
        for first in range(0, len(atoms), PICTURES_AT_ONCE):
            some = atoms[first : first + PICTURES_AT_ONCE].astype(np.int16)
            steps = [Step(bank.first_row + row, row, *wanted) for row in some]
            sums = self.engine.add_within(shuffled[nearest(some.reshape(shape))], steps, scale)
            yield evidence_from(sums, self._sizes)

    def _add(self, swarms: Sequence[object], steps: Sequence[Step]) -> tuple[list[object], Array]:
        added, sums = self.engine.add(swarms, steps, self.prior / self._sizes)
        return added, evidence_from(sums, self._sizes)

    def _effort(self, depth: int, confidence: float) -> tuple[int, int]:
        """A history's numbers of particles and of candidates, given the confidence before it."""
        size, candidates = PARTICLES[min(depth, len(PARTICLES) - 1)], CANDIDATES
        single = self.layout.reveals.shape[1] == 1
        if single:
            size, candidates = PARTICLES[-1] if depth > 1 else size, FEW_CANDIDATES
        if confidence > SURE or depth >= LONG:
            size, candidates = FEW_PARTICLES if single else PANEL, FEW_CANDIDATES
        return max(size, 2 * len(self.prior)), candidates  # or no class might get a particle
