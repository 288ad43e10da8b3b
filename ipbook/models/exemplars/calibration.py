"""Fitting the model for pictures, by the log-loss of labels that the bank has not seen.

Some training examples are set aside. They limit the warp, and a small pilot bank asks them
questions. Those histories judge each distortion, on a pilot bank of its own. Then the real bank,
with those examples hidden, asks them again, and its posterior is fitted on its own histories.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ipbook.arrays import Array
from ipbook.data.splits import hold_out
from ipbook.models.exemplars.fitted import PARTICLES, SURE, FittedPictures, State
from ipbook.models.exemplars.openings import plan_openings
from ipbook.models.exemplars.pictures import Distortion, natural_warp
from ipbook.models.exemplars.posterior import Cases, Coefficients
from ipbook.models.protocol import Reveal, Sample
from ipbook.progress import progress

USUAL = Coefficients(early=(1.2, -0.1, 2.0, 3.0), late=(-0.2, 0.7, 0.0, 10.0))
USUAL_FULL = Coefficients(early=(0.0, 0.6, 0.0, 9.0), late=(0.0, 0.6, 0.0, 9.0))
# From its default, a setting tries the values along each path, with the share of the loss that a
# step must save. A pilot, being sparse, gains more than the real bank from whatever fills gaps.
PATHS: dict[str, list[tuple[tuple[float, ...], float]]] = {
    "shift": [((1.0, 2.5), 0.03)],
    "warp": [((1.3,), 0.03)],
    "blur": [((1.1,), 0.03), ((0.3,), 0.0)],
    "noise": [((0.1,), 0.03)],
}
CLEAR = 1.5  # standard errors: a step that saves this much more is taken halfway
JUDGED = (2, 4, 6, 9, 13)  # the lengths at which a pilot's history is judged
LONGEST = 24  # of the real bank's histories
FEWEST = 20  # with fewer examples to set aside, the defaults stand
SPARE = 500  # further examples are left for `held_out`
PILOT_COPIES, PILOT_ASKED = 6, 750
MAX_SCORES = 500_000  # cases × classes that coefficients are fitted on


class Case(NamedTuple):
    """One step of a history of an example that is set aside."""

    example: int
    features: Array
    n_seen: int
    weight: float = 1.0


def fit_pictures(sample: Sample, copies: int, seed: int) -> FittedPictures:
    """Choose the distortion, make the bank, plan the openings and fit the coefficients."""
    calibration = Calibration(sample, copies, seed)
    enough = len(calibration.asked) >= FEWEST
    distortion = calibration.distortion() if enough else Distortion()
    model = _model(sample, distortion, copies, seed).but(spare=calibration.spare)
    model = model.but(openings=plan_openings(model.but(hidden=model.spare), seed))
    return calibration.with_coefficients(model) if enough else model


class Calibration:
    """The examples that are set `aside`, by whole groups, and the questions that they are asked."""

    def __init__(self, sample: Sample, copies: int, seed: int) -> None:
        self.sample, self.copies, self.seed = sample, min(copies, PILOT_COPIES), seed
        labels, groups, random = sample.labels, sample.groups, np.random.default_rng(seed)
        wanted = int(np.clip(len(labels) / 50, 300, 1000))
        aside = hold_out(labels, groups, wanted, seed)
        self.aside, rest = np.flatnonzero(aside), random.permutation(np.flatnonzero(~aside))
        self.asked = random.permutation(self.aside)[:wanted]
        self.spare = np.sort(rest[hold_out(labels[rest], groups[rest], SPARE, seed)])
        size = int(max(np.clip(len(labels) / 12, 1500, 4000), 10 * len(sample.prior)))
        one_of_each = rest[np.unique(labels[rest], return_index=True)[1]]
        self.pilot = sample.only(np.union1d(rest[:size], one_of_each))

    def distortion(self) -> Distortion:
        """Move each setting along its paths, as far as the loss falls.

        Neighbouring values often tie. A choice between them would jump with the seed, so each step
        is taken in part: the more of it, the more clearly it helps.
        """
        with progress("Calibrating", len(PATHS) + 1) as bar:
            # A bank looks worse on histories that it chose itself, so the asker does not compete.
            asker = _model(self.pilot, Distortion(), self.copies, self.seed + 1)
            histories: dict[int, list[Array]] = {}
            for example, state, last in self._ask(asker, self.asked[:PILOT_ASKED], JUDGED[-1]):
                if last or state.depth in JUDGED:
                    histories.setdefault(example, []).append(state.values >= 0)
            # Outlines that bear less bending bear less blur, which a sparse pilot would not show.
            warp = natural_warp(self.pilot, self.sample.atoms[self.asked], self.seed)
            best = Distortion(warp=warp, blur=Distortion.blur - (Distortion.warp - warp) / 2)
            losses, chosen = self._judge(best, histories), {}
            for name, paths in PATHS.items():
                bar.update(1)
                chosen[name] = default = getattr(best, name)
                for values, margin in paths:
                    share, before, losses_before = 1.0, default, losses
                    for value in values:
                        trial = replace(best, **{name: value})
                        trial_losses = self._judge(trial, histories)
                        share *= _share_of_step(losses_before * (1 - margin) - trial_losses)
                        chosen[name] += share * (value - before)
                        before, losses_before = value, trial_losses
                        if share > 0.5:
                            best, losses = trial, trial_losses
                        elif share < 0.2:
                            break
                    if getattr(best, name) != default:
                        break
        return Distortion(**{name: round(value, 3) for name, value in chosen.items()})

    def with_coefficients(self, model: FittedPictures) -> FittedPictures:
        """The model, with the coefficients that suit its bank."""
        prior, hiding, found = self.sample.prior, model.but(hidden=self.aside), []
        with progress("Calibrating the posterior", len(self.asked)) as bar:
            for example, state, last in self._ask(hiding, self.asked, LONGEST):
                # A history's steps repeat each other. At full weight, a few long ones would decide.
                found.append(_case(example, state, 1 / state.depth))
                bar.update(last)
        whole, n_atoms = hiding.full_features(self.sample.atoms[self.asked]), len(state.values)
        shown = [Case(e, features, n_atoms) for e, features in zip(self.asked, whole, strict=True)]
        return model.but(
            coefficients=USUAL.fitted(self._cases(found)[1], prior),
            full_coefficients=USUAL_FULL.fitted(self._cases(shown)[1], prior),
        )

    def _batches(self, model: FittedPictures, examples: Array) -> Iterator[dict[int, State]]:
        """The examples at the root. They share no work, so none gets a root's extra particles."""
        root = model.start(self.seed)._replace(depth=len(PARTICLES))
        for first in range(0, len(examples), model.batch_size):
            yield dict.fromkeys(examples[first : first + model.batch_size].tolist(), root)

    def _show(
        self, model: FittedPictures, states: dict[int, State], masks: list[Array]
    ) -> dict[int, State]:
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
        self, model: FittedPictures, examples: Array, longest: int
    ) -> Iterator[tuple[int, State, bool]]:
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
                    last = bool(sure or spent or length == longest)
                    yield example, state._replace(depth=length), last
                    if last:
                        del states[example]
                if not states:
                    break
                masks = _next_masks(model, list(states.values()))

    def _judge(self, distortion: Distortion, histories: dict[int, list[Array]]) -> Array:
        """Each example's loss along its history, under a pilot bank with this distortion."""
        model, found = _model(self.pilot, distortion, self.copies, self.seed), []
        for states in self._batches(model, self.asked[:PILOT_ASKED]):
            for k in range(len(JUDGED)):
                if states := {e: state for e, state in states.items() if k < len(histories[e])}:
                    states = self._show(model, states, [histories[e][k] for e in states])
                    found += [_case(*each) for each in states.items()]
        examples, cases = self._cases(found)
        losses = USUAL.fitted(cases, self.sample.prior).losses(cases, self.sample.prior)
        return np.bincount(np.unique(examples, return_inverse=True)[1], losses)

    def _cases(self, found: list[Case]) -> tuple[Array, Cases]:
        """Attach the labels, and weigh each class by the prior."""
        labels, prior = self.sample.labels, self.sample.prior
        found = found[:: len(found) * len(prior) // MAX_SCORES + 1]
        examples, features, n_seen, counts = map(np.array, zip(*found, strict=True))
        weights = counts * self.sample.weights[examples]
        return examples, Cases(features, n_seen, labels[examples], weights)


def _model(sample: Sample, distortion: Distortion, copies: int, seed: int) -> FittedPictures:
    usual: dict[str, Any] = {"coefficients": USUAL, "full_coefficients": USUAL_FULL}
    return FittedPictures(sample=sample, settings=distortion, copies=copies, seed=seed, **usual)


def _next_masks(model: FittedPictures, states: list[State]) -> list[Array]:
    """Which atoms each state's next query reveals."""
    layout, unseen = model.sample.layout, np.array([state.values for state in states]) < 0
    queries, _ = model.choose(states, layout.reveal_any(unseen), measured=False)
    masks = np.zeros_like(unseen)
    for mask, query in zip(masks, queries, strict=True):
        mask[layout.atoms_of(query)] = True
    return list(masks)


def _case(example: int, state: State, weight: float = 1.0) -> Case:
    return Case(example, state.features, int(np.count_nonzero(state.values >= 0)), weight)


def _share_of_step(gains: Array) -> float:
    """From 0 to 1, as the mean gain passes `CLEAR` standard errors."""
    error = gains.std() / np.sqrt(len(gains)) + 1e-9
    return float(expit(2 * (gains.mean() / error - CLEAR)))
