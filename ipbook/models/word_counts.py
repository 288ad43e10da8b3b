"""A model of sparse answers, such as whether a text contains each of thousands of words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.special import entr, log_softmax, softmax

from ipbook.arrays import Array
from ipbook.data.splits import hold_out
from ipbook.models.protocol import HeldOut, Reveal, Sample, best_allowed
from ipbook.queries.layout import Layout

PSEUDO_COUNTS = (0.3, 2.0, 20.0)
GENERATIVE_WEIGHTS = (1.0, 0.1, 0.01)
HELD_OUT = 1000
ITERATIONS = 50
NORM_WEIGHT = 4  # bits that a unit of the posterior's 3-norm is worth
DRIFT = 0.1  # most noes move beliefs so little that the ranking of the queries can be kept


@dataclass(frozen=True)
class WordCounts:
    """Count the training examples that gave the same answers, and back off to naive Bayes.

    Suppose that n examples of a class match every answer so far, and k of them have a value. Its
    probability in that class is (k + m θ) / (n + m), where θ is its probability under naive Bayes,
    and m is a twentieth of the mean class size, or 8 if that is more. Once fewer than m / 2
    examples match, it is θ. So pursuit starts as a decision tree does, knowing that "top" comes
    with "up", and goes on learning from each answer long after a tree has run out of examples.

    θ maximises log p(label | atoms) + λ log p(atoms | label), which lies between logistic
    regression and plain counting (Bouchard and Triggs, 2004). λ, the smoothing and an inverse
    temperature for whole inputs are chosen on held-out training rows.

    Information alone favours common words that seldom change the guess. So a query's merit adds
    the expected rise in the posterior's 3-norm, which is a smooth stand-in for its largest entry.

    The fitted model, and so a saved pursuit, keeps which words each training text had.
    """

    def fit(self, sample: Sample, seed: int, device: str | None) -> "FittedWordCounts":
        sample = replace(sample, atoms=sparse.csr_array(sample.atoms))
        held = hold_out(sample.labels, sample.groups, HELD_OUT, seed)
        if not held.any():
            return _fit(sample, PSEUDO_COUNTS[1], GENERATIVE_WEIGHTS[0])
        rest, rows = sample.only(np.flatnonzero(~held)), np.flatnonzero(held)
        trials = []
        for settings in product(PSEUDO_COUNTS, GENERATIVE_WEIGHTS):
            model = _fit(rest, *settings)
            loss, beta = _calibrate(model.evidence(sample.atoms[rows]), sample.labels[rows], rest)
            trials.append((loss, beta, settings, model))
        _, beta, settings, model = min(trials, key=lambda trial: trial[0])
        held_out = HeldOut(rows, replace(model, beta=beta))
        return replace(_fit(sample, *settings), beta=beta, held_out=held_out)


class State(NamedTuple):
    """One history.

    Attributes:
        logits: Each class's log-probability, up to a constant.
        seen: Which atoms have been revealed.
        matches: The training rows that gave the same answers, for as long as there were enough.
        bits: Each query's information, H(answer) − H(answer | label), when last worked out.
        merits: What each query was then worth.
        drift: The most that any two classes' log-odds can have moved since then.
    """

    logits: Array
    seen: Array
    matches: Array
    bits: Array
    merits: Array
    drift: float


@dataclass(frozen=True, eq=False)
class FittedWordCounts:
    """`theta` has a row for each value of each atom in turn, and a column for each class."""

    layout: Layout
    prior: Array
    theta: Array
    atoms: sparse.csr_array
    labels: Array
    pseudo_count: float
    generative_weight: float
    beta: float = 1.0
    held_out: HeldOut | None = None

    @property
    def batch_size(self) -> int:
        return max(1, 200_000 // len(self.theta))

    def summary(self) -> dict[str, Any]:
        return {
            "pseudo-count": self.pseudo_count,
            "generative weight": self.generative_weight,
            "inverse temperature": round(self.beta, 3),
        }

    def start(self, seed: int) -> State:
        seen, rows = np.zeros(self.layout.n_atoms, dtype=bool), np.arange(len(self.labels))
        root = State(np.log(self.prior), seen, rows, np.empty(0), np.empty(0), np.inf)
        return self._refreshed([root])[0]

    def update(self, states: Sequence[State], reveals: Sequence[Reveal]) -> list[State]:
        return self._refreshed([self._update(*pair) for pair in zip(states, reveals, strict=True)])

    def _update(self, state: State, reveal: Reveal) -> State:
        logits, seen, matches = state.logits, state.seen.copy(), state.matches
        drift = state.drift
        for atom, value in zip(reveal.atoms, reveal.values, strict=True):
            seen[atom], theta = True, self.theta[self.layout.first_values[atom] + value]
            if len(matches) >= self._backoff / 2:
                theirs = self.atoms[matches, np.full(len(matches), atom)]
                before, matches = matches, matches[theirs == value]
                n, k = (np.bincount(self.labels[r], None, len(theta)) for r in (before, matches))
                theta, drift = (k + self._backoff * theta) / (n + self._backoff), np.inf
            logits, drift = logits + np.log(theta), drift + np.log(theta.max() / theta.min())
        return State(logits, seen, matches, state.bits, state.merits, drift)

    def _refreshed(self, states: list[State]) -> list[State]:
        """Work out bits and merits anew where beliefs have drifted. A panel gets its atoms' sum."""
        if not (stale := [i for i, state in enumerate(states) if state.drift > DRIFT]):
            return states
        posteriors = self.posterior([states[i] for i in stale])
        answers, noise = self.theta @ posteriors.T, self._noise @ posteriors.T
        cubes = self._cubes @ posteriors.T**3
        for j, i in enumerate(stale):
            if len(states[i].matches) >= self._backoff / 2:
                classes, theta = self._among(states[i].matches)
                weights = posteriors[j, classes]
                answers[:, j] += (theta - self.theta[:, classes]) @ weights
                noise[:, j] += (self._entropy(theta) - self._noise[:, classes]) @ weights
                cubes[:, j] += (theta**2 * theta - self._cubes[:, classes]) @ weights**3
        unseen = ~np.stack([states[i].seen for i in stale], axis=1)
        bits = self._reveals @ ((self._entropy(answers) - noise) * unseen)
        rises = self._owns @ np.cbrt(cubes) - np.linalg.norm(posteriors, 3, axis=1)
        bits = bits.clip(0, entr(posteriors).sum(axis=1) / np.log(2))
        merits = bits + NORM_WEIGHT * (self._reveals @ (rises * unseen))
        for i, own, merit in zip(stale, bits.T, merits.T.astype(np.float32, "C"), strict=True):
            states[i] = states[i]._replace(bits=own, merits=merit, drift=0.0)
        return states

    def posterior(self, states: Sequence[State]) -> Array:
        return np.asarray(softmax([state.logits for state in states], axis=1))

    def choose(self, states: Sequence[State], allowed: Array) -> tuple[Array, Array]:
        scores = np.array([state.merits for state in states])
        if self.layout.priced:
            scores /= self.layout.divisors(np.array([state.seen for state in states]))
        queries = best_allowed(scores, allowed)
        return queries, np.array([state.bits[query] for state, query in zip(states, queries)])

    def full_posterior(self, atoms: Any) -> Array:
        return np.asarray(softmax(np.log(self.prior) + self.beta * self.evidence(atoms), axis=1))

    def evidence(self, atoms: Any) -> Array:
        """log p(atoms | label) under naive Bayes, inputs × classes."""
        log = np.log(self.theta)
        zeros = log[self.layout.first_values]
        return np.asarray(_marks(atoms, self.layout) @ (log - self._owns.T @ zeros) + zeros.sum(0))

    def _among(self, matches: Array) -> tuple[Array, Array]:
        """The classes of some training rows, and each value's probability in each of them."""
        classes, labels = np.unique(self.labels[matches], return_inverse=True)
        counts = _counts(self._marks[matches], labels, self._owns)
        counts += self._backoff * self.theta[:, classes]
        return classes, counts / (np.bincount(labels) + self._backoff)

    def _entropy(self, probabilities: Array) -> Array:
        """From values × cases to each atom's entropy in bits, atoms × cases."""
        return np.asarray(-(self._owns @ (probabilities * np.log2(probabilities))))

    @cached_property
    def _backoff(self) -> float:
        return max(8, len(self.labels) / len(self.prior) / 20)

    @cached_property
    def _marks(self) -> sparse.csr_array:
        return _marks(self.atoms, self.layout)

    @cached_property
    def _owns(self) -> sparse.csr_array:
        return _owns(self.layout)

    @cached_property
    def _noise(self) -> Array:
        return self._entropy(self.theta)

    @cached_property
    def _cubes(self) -> Array:
        return self.theta**3

    @cached_property
    def _reveals(self) -> sparse.csr_array:
        queries, places = np.nonzero(self.layout.reveals >= 0)
        pairs = queries, self.layout.reveals[queries, places]
        shape = self.layout.n_queries, self.layout.n_atoms
        return sparse.csr_array((np.ones(len(queries)), pairs), shape)


def _owns(layout: Layout) -> sparse.csr_array:
    """Atoms × values: 1 where the value is one of the atom's."""
    ends = np.append(0, layout.n_values.cumsum())
    return sparse.csr_array((np.ones(ends[-1]), np.arange(ends[-1]), ends))


def _marks(atoms: Any, layout: Layout) -> sparse.csr_array:
    """Inputs × values: 1 where the input has the value. An atom's value 0 is never marked."""
    atoms, firsts = sparse.csr_array(atoms), layout.first_values
    marks = np.sign(atoms.data, dtype=float), firsts[atoms.indices] + atoms.data, atoms.indptr
    return sparse.csr_array(marks, (atoms.shape[0], layout.n_values.sum()))


def _counts(marks: sparse.csr_array, labels: Array, owns: sparse.csr_array) -> Array:
    """How many rows of each class have each value, values × classes."""
    sizes = np.bincount(labels)
    places = marks.indices * len(sizes) + labels.repeat(np.diff(marks.indptr))
    counts = np.bincount(places, marks.data, marks.shape[1] * len(sizes))
    counts = counts.reshape(-1, len(sizes)).astype(float, copy=False)
    counts[owns.indptr[:-1]] = sizes - owns @ counts
    return counts


def _fit(sample: Sample, pseudo_count: float, weight: float) -> FittedWordCounts:
    """Start from smoothed counts, and minimise the mixed loss by L-BFGS."""
    marks, owns = _marks(sample.atoms, sample.layout), _owns(sample.layout)
    first, owner = owns.indptr[:-1], owns.tocoo().row
    counts = _counts(marks, sample.labels, owns)
    overall = counts.sum(axis=1) + 0.5
    # Each class gains examples like the average, enough to give each word `pseudo_count` uses.
    rarer = np.maximum(owns @ overall - np.maximum.reduceat(overall, first), 0.5)
    counts += pseudo_count * (overall / rarer[owner])[:, None]

    # The parameters are log-odds against each atom's value 0, scaled so that steps are even.
    free = np.setdiff1d(np.arange(len(counts)), first)
    start, totals = np.log(counts[free] / counts[first][owner[free]]), owns @ counts
    marks, members, counts, atom = marks[:, free], owns[:, free], counts[free], owner[free]
    truths = np.arange(len(sample.labels)), sample.labels
    scale, log_prior = counts**-0.5, np.log(np.bincount(sample.labels))

    def odds_and_norms(steps: Array) -> tuple[Array, Array]:
        odds = start + scale * steps.reshape(start.shape)
        return odds, np.log1p(members @ np.exp(odds))

    def loss_and_slope(steps: Array) -> tuple[float, Array]:
        odds, norms = odds_and_norms(steps)
        log_posterior = log_softmax(marks @ odds - norms.sum(axis=0) + log_prior, axis=1)
        loss = weight * ((totals * norms).sum() - (counts * odds).sum())
        errors = np.exp(log_posterior)
        errors[truths] -= 1
        expected = np.exp(odds - norms[atom]) * (weight * totals[atom] - errors.sum(axis=0))
        slope = marks.T @ errors + expected - weight * counts
        return loss - log_posterior[truths].sum(), (scale * slope).ravel()

    steps, limits = np.zeros(start.size), {"maxiter": ITERATIONS, "maxcor": 5}
    if steps.size:
        steps = optimize.minimize(loss_and_slope, steps, (), "L-BFGS-B", True, options=limits).x
    odds, norms = odds_and_norms(steps)
    theta = np.exp(-norms[owner])
    theta[free] *= np.exp(odds)
    examples = sample.atoms, sample.labels
    return FittedWordCounts(sample.layout, sample.prior, theta, *examples, pseudo_count, weight)


def _calibrate(evidence: Array, labels: Array, trained_on: Sample) -> tuple[float, float]:
    """The least log-loss that an inverse temperature of at most 1 gives, and that one."""
    log_prior = np.log(np.bincount(trained_on.labels))

    def loss(beta: float) -> float:
        log_posterior = log_softmax(log_prior + beta * evidence, axis=1)
        return float(-log_posterior[np.arange(len(labels)), labels].mean())

    best = optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-3})
    return best.fun, float(best.x)
