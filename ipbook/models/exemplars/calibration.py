"""Choosing the settings for pictures, by the log-loss of labels that the bank has not seen.

Some training examples are set aside, and a small pilot bank asks them questions. Those histories
judge the deformation, blur and noise, each on a pilot bank of its own. Then the real bank, with
those examples left out, asks them again, and its own histories say how to trust its evidence.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from ipbook.arrays import Array
from ipbook.models.exemplars.bank import Bank, make_bank
from ipbook.models.exemplars.engine import PARTICLES, Belief
from ipbook.models.exemplars.evidence import Cases, Trust
from ipbook.models.exemplars.fitted import FittedExemplars
from ipbook.models.exemplars.settings import Settings
from ipbook.models.protocol import Reveal, Sample
from ipbook.progress import progress

FIRST = Settings(
    warp=0.8,
    shift=0.35,
    blur=0.6,
    noise=0.01,
    trust=Trust(early=(1.2, -0.1, 2.0, 3.0), late=(-0.2, 0.7, 0.0, 10.0)),
    full_trust=Trust(early=(0.0, 0.6, 0.0, 9.0), late=(0.0, 0.6, 0.0, 9.0)),
)
# From its first value, a setting follows one of these paths for as long as each step clearly helps.
PATHS: dict[str, list[tuple[float, ...]]] = {
    "shift": [(1.0, 2.5)],
    "warp": [(0.35, 0.0), (1.3,)],
    "blur": [(1.1,), (0.3,)],
    "noise": [(0.1,)],
}
# A pilot, being sparse, gains more than the real bank from anything that fills gaps. So a step up
# must save more than this share of the loss, and a step down is credited with that one.
FLATTERY, CREDIT = 0.03, 0.01
JUDGED = (2, 4, 6, 9, 13)  # the lengths at which a pilot's history is judged
LONGEST = 24  # of the real bank's histories
SURE = 0.99  # a history ends at this confidence
FEWEST = 20  # with fewer examples to set aside, the first settings stand
PILOT_COPIES = 6
MAX_CELLS = 500_000  # cases × classes that trust is fitted on


class Case(NamedTuple):
    """One step of a history of an example that is set aside."""

    example: int
    evidence: Array
    n_seen: int
    weight: float = 1.0


class Calibration:
    """The examples set aside, and the questions that they are asked."""

    def __init__(self, sample: Sample, copies: int, seed: int, on: torch.device) -> None:
        self.sample, self.copies, self.seed, self.on = sample, min(copies, PILOT_COPIES), seed, on
        n, random = len(sample.labels), np.random.default_rng(seed)
        wanted = int(min(n / 5, np.clip(n / 50, 300, 1000)))
        self.aside, rest = set_aside(sample, wanted, random)
        self.asked = self.aside[:wanted]
        pilot_size = int(max(np.clip(n / 12, 1500, 4000), 10 * len(sample.prior)))
        self.pilot = np.union1d(rest[:pilot_size], _one_of_each(sample.labels, rest))

    def shape(self) -> Settings:
        """Choose the deformation, blur and noise."""
        if len(self.asked) < FEWEST:
            return FIRST
        with progress("Calibrating", len(PATHS) + 1) as bar:
            # A bank looks worse on histories that it chose itself, so the asker does not compete.
            asker = self._pilot(FIRST, self.seed + 1)
            histories: dict[int, list[Array]] = {}
            for example, state, last in self._ask(asker, self.asked, JUDGED[-1]):
                if last or state.depth in JUDGED:
                    histories.setdefault(example, []).append(state.values >= 0)
            settings, losses = FIRST, self._judge(FIRST, histories)
            for name, paths in PATHS.items():
                bar.update(1)
                for path in paths:
                    before = settings
                    for value in path:
                        change: dict[str, Any] = {name: value}
                        trial = replace(settings, **change)
                        trial_losses = self._judge(trial, histories)
                        margin = FLATTERY if value > getattr(FIRST, name) else -CREDIT
                        if not _clearly_lower(trial_losses, losses, margin):
                            break
                        settings, losses = trial, trial_losses
                    if settings != before:
                        break
            bar.update(1)
        return settings

    def trust(self, bank: Bank, settings: Settings, openings: dict[bytes, int]) -> Settings:
        """Choose how much each kind of evidence counts, for this bank."""
        if len(self.asked) < FEWEST:
            return settings
        prior = self.sample.prior
        model = FittedExemplars(bank, self.sample, settings, self.aside, openings=openings)
        # The steps of one history repeat each other. At full weight, a few long ones would decide.
        found = [_case(e, s, 1 / s.depth) for e, s, _ in self._ask(model, self.asked, LONGEST)]
        whole = model.full_evidence(self.sample.atoms[self.asked])
        n_atoms = model.layout.n_atoms
        shown = [Case(e, each, n_atoms) for e, each in zip(self.asked, whole, strict=True)]
        return replace(
            settings,
            trust=settings.trust.fitted(self._cases(found)[1], prior),
            full_trust=settings.full_trust.fitted(self._cases(shown)[1], prior),
        )

    def _pilot(self, settings: Settings, seed: int) -> FittedExemplars:
        bank = make_bank(self.sample, self.pilot, self.copies, settings, seed, self.on)
        return FittedExemplars(bank, self.sample, settings)

    def _batches(self, model: FittedExemplars, examples: Array) -> Iterator[dict[int, Belief]]:
        """The examples at the root. They share no work, so none gets a root's extra particles."""
        root = model.start(self.seed)._replace(depth=len(PARTICLES))
        for first in range(0, len(examples), model.batch_size):
            yield dict.fromkeys(examples[first : first + model.batch_size].tolist(), root)

    def _show(
        self, model: FittedExemplars, states: dict[int, Belief], masks: list[Array]
    ) -> dict[int, Belief]:
        """Show each example the atoms in its mask."""
        reveals = []
        for (example, state), mask in zip(states.items(), masks, strict=True):
            new = np.flatnonzero(mask & (state.values < 0))
            last = state.depth > len(PARTICLES)  # only the root is shared
            reveals.append(
                Reveal(new, self.sample.atoms[example, new], example + state.depth, last)
            )
        return dict(zip(states, model.update(list(states.values()), reveals), strict=True))

    def _ask(
        self, model: FittedExemplars, examples: Array, longest: int
    ) -> Iterator[tuple[int, Belief, bool]]:
        """Pursue the examples. Give every state on the way, and whether it is the last."""
        reveals = self.sample.layout.reveals
        askable = np.unique(reveals[reveals >= 0])
        for states in self._batches(model, examples):
            root = next(iter(states.values()))
            masks = _next_masks(model, [root]) * len(states)
            for length in range(1, longest + 1):
                states = self._show(model, states, masks)
                for example, state in list(states.items()):
                    sure, spent = state.posterior.max() > SURE, state.values[askable].min() >= 0
                    last = sure or spent or length == longest
                    yield example, state._replace(depth=length), last
                    if last:
                        del states[example]
                if not states:
                    break
                masks = _next_masks(model, list(states.values()))

    def _judge(self, settings: Settings, histories: dict[int, list[Array]]) -> Array:
        """Each example's loss along its history, under a pilot bank with these settings."""
        model, found = self._pilot(settings, self.seed), []
        for states in self._batches(model, self.asked):
            for k in range(len(JUDGED)):
                if states := {e: state for e, state in states.items() if k < len(histories[e])}:
                    states = self._show(model, states, [histories[e][k] for e in states])
                    found += [_case(*each) for each in states.items()]
        examples, cases = self._cases(found)
        losses = settings.trust.fitted(cases, self.sample.prior).losses(cases, self.sample.prior)
        return np.bincount(np.unique(examples, return_inverse=True)[1], losses)

    def _cases(self, found: list[Case]) -> tuple[Array, Cases]:
        """Attach the labels, and weigh each class by the prior."""
        labels, prior = self.sample.labels, self.sample.prior
        found = found[:: len(found) * len(prior) // MAX_CELLS + 1]
        examples, evidence, n_seen, counts = map(np.array, zip(*found, strict=True))
        weights = counts * (prior * len(labels) / np.bincount(labels))[labels[examples]]
        return examples, Cases(evidence, n_seen, labels[examples], weights)


def _next_masks(model: FittedExemplars, states: list[Belief]) -> list[Array]:
    """Which atoms each state's next query reveals."""
    unseen = np.array([state.values for state in states]) < 0
    queries, _ = model.choose(states, model.layout.reveal_any(unseen), measured=False)
    masks = np.zeros_like(unseen)
    for mask, query in zip(masks, queries, strict=True):
        mask[model.layout.atoms_of(query)] = True
    return list(masks)


def _case(example: int, state: Belief, weight: float = 1.0) -> Case:
    return Case(example, state.evidence, int(np.count_nonzero(state.values >= 0)), weight)


def set_aside(sample: Sample, wanted: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Split the examples by whole groups, each part shuffled. Every class stays in the second."""
    order = random.permutation(len(sample.labels))
    sizes = np.bincount(sample.groups)
    free = np.setdiff1d(sample.groups, sample.groups[_one_of_each(sample.labels, order)])
    free = random.permutation(free)
    chosen = free[np.cumsum(sizes[free]) - sizes[free] < wanted]
    aside = np.isin(sample.groups[order], chosen)
    return order[aside], order[~aside]


def _one_of_each(labels: Array, examples: Array) -> Array:
    return examples[np.unique(labels[examples], return_index=True)[1]]


def _clearly_lower(losses: Array, others: Array, margin: float) -> bool:
    """Whether the mean gain is well above its standard error, plus a share of the loss."""
    gains = others * (1 - margin) - losses
    return bool(gains.mean() > 1.5 * gains.std() / np.sqrt(len(gains)))
