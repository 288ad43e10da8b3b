"""The default model, which suits itself to the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ipbook.arrays import Array
from ipbook.data.splits import hold_out
from ipbook.models.exemplars import Exemplars
from ipbook.models.naive_bayes import NaiveBayes, fit_naive_bayes
from ipbook.models.network import HELD_OUT, MaskedNetwork
from ipbook.models.protocol import FittedModel, HeldOut, Reveal, Sample
from ipbook.models.word_counts import WordCounts

LARGEST = 24_000  # values of all atoms × (2 + classes, up to 10); a larger network is too slow
FIRST_WEIGHTS = {"network": 0.45, "exemplars": 0.2, "naive Bayes": 0.35}
LEAST_WEIGHT = 0.12  # a model that never has more is dropped, to save its time
SPREAD, DRIFT = 0.25, 0.15  # how far a weight is expected to lie from those, and from its neighbour
KNOTS = 4  # numbers of atoms seen, from one to all, between which the weights are interpolated
TRIED, DEPTH = 500, 10  # held-out rows that each model asks about, and questions for each
FLOOR = 1e-4  # of each posterior is the prior, so that no model has a veto


@dataclass(frozen=True)
class Auto:
    """The default: `Exemplars` for patches, `WordCounts` for words, and otherwise a blend.

    The blend is a weighted product of the posteriors of `MaskedNetwork`, `Exemplars` and naive
    Bayes. Held-out training rows choose the weights, and which of the three picks the questions.
    `report.setup["fitted model"]` says what they chose. A table does without the network if it has
    over 6,000 bins and categories in all, or over 2,000 with ten classes or more.
    """

    def fit(self, sample: Sample, seed: int, device: str | None) -> FittedModel[Any]:
        """Fit each model without the held-out rows, blend them, and fit them again with those."""
        if sample.layout.grid is not None:
            return Exemplars().fit(sample, seed, device)
        if sparse.issparse(sample.atoms):
            return WordCounts().fit(sample, seed, device)
        held = hold_out(sample.labels, sample.groups, HELD_OUT, seed)
        rows, rest = np.flatnonzero(held), sample.only(~held)
        simple = NaiveBayes().fit(rest, seed, device)
        models: dict[str, FittedModel[Any]] = {}
        if sample.layout.n_values.sum() * (2 + min(len(sample.prior), 10)) <= LARGEST:
            models["network"], network = MaskedNetwork().train(sample, held, simple, seed, device)
        exemplars = Exemplars().fit(rest, seed, device)
        models |= {"exemplars": exemplars, "naive Bayes": simple}
        knots = np.linspace(0, np.log(max(sample.layout.n_atoms, 2)), KNOTS)
        names = list(models)
        blend = Blend(names, list(models.values()), 0, sample.prior, knots, _first_weights(names))
        if not len(rows):
            return blend
        blend = _tuned(blend, sample, rows, seed)
        again: dict[str, Callable[[], FittedModel[Any]]] = {
            "network": lambda: network,
            "exemplars": lambda: replace(exemplars, sample=sample),
            "naive Bayes": lambda: fit_naive_bayes(sample, simple.synergies),
        }
        final = [again[name]() for name in blend.names]
        return replace(blend, models=final, held_out=HeldOut(rows, blend))


class Joint(NamedTuple):
    """The state of each model of a blend, and how many atoms they have seen."""

    states: tuple[Any, ...]
    n_seen: int


@dataclass(frozen=True, eq=False)
class Blend:
    """log p(y | h) = log p(y) + Σ wₘ log(pₘ(y | h) / p(y)), up to a constant.

    Attributes:
        asker: Which of the models chooses the questions.
        knots: Logarithms of numbers of atoms seen.
        weights: The w at each of those, knots × models.
    """

    names: list[str]
    models: list[FittedModel[Any]]
    asker: int
    prior: Array
    knots: Array
    weights: Array
    held_out: HeldOut | None = field(default=None, repr=False)
    batch_size: ClassVar[int] = 128

    def start(self, seed: int) -> Joint:
        return Joint(tuple(model.start(seed) for model in self.models), 0)

    def update(self, states: Sequence[Joint], reveals: Sequence[Reveal]) -> list[Joint]:
        updated = [model.update(own, reveals) for model, own in self._each(states)]
        n_seen = [state.n_seen + len(new.atoms) for state, new in zip(states, reveals, strict=True)]
        return list(map(Joint, zip(*updated), n_seen))

    def posterior(self, states: Sequence[Joint]) -> Array:
        return self._pooled(*self.evidence(states))

    def choose(self, states: Sequence[Joint], allowed: Array) -> tuple[Array, Array]:
        model, own = self._each(states)[self.asker]
        return model.choose(own, allowed)

    def full_posterior(self, atoms: Array) -> Array:
        return self._pooled(*self.full_evidence(atoms))

    def summary(self) -> dict[str, Any]:
        """What was chosen, for the report."""
        weights = dict(zip(self.names, self.weights.mean(axis=0).round(2).tolist(), strict=True))
        return {"questions chosen by": self.names[self.asker], "mean weights": weights}

    def evidence(self, states: Sequence[Joint]) -> tuple[Array, Array]:
        """Each model's log(p(y | h) / p(y)), states × classes × models, and each knot's share."""
        posteriors = [model.posterior(own) for model, own in self._each(states)]
        return self._evidence(posteriors, [state.n_seen for state in states])

    def full_evidence(self, atoms: Array) -> tuple[Array, Array]:
        """The same when everything is shown."""
        posteriors = [model.full_posterior(atoms) for model in self.models]
        return self._evidence(posteriors, [atoms.shape[1]] * len(atoms))

    def _evidence(self, posteriors: list[Array], n_seen: list[int]) -> tuple[Array, Array]:
        logs = np.log(np.stack(posteriors, axis=2) / self.prior[:, None] + FLOOR)
        seen = np.log(np.maximum(n_seen, 1))
        return logs, np.stack([np.interp(seen, self.knots, hat) for hat in np.eye(KNOTS)], axis=1)

    def _pooled(self, logs: Array, shares: Array) -> Array:
        weights = (shares[:, :, None] * self.weights).sum(axis=1)
        return np.asarray(softmax((logs * weights[:, None]).sum(axis=2) + np.log(self.prior), 1))

    def _each(self, states: Sequence[Joint]) -> list[tuple[FittedModel[Any], Sequence[Any]]]:
        return list(zip(self.models, zip(*(state.states for state in states)), strict=True))


class Cases(NamedTuple):
    """Steps of histories of held-out rows: their evidence, their rows, and how much each counts."""

    logs: Array
    shares: Array
    rows: Array
    counts: Array


def _tuned(blend: Blend, sample: Sample, rows: Array, seed: int) -> Blend:
    """Let each model ask about the held-out rows. Keep the best asker, and the best weights."""
    some, askers = np.random.default_rng(seed).permutation(rows)[:TRIED], range(len(blend.models))
    whole = Cases(*blend.full_evidence(sample.atoms[rows]), rows, np.full(len(rows), 0.5))
    trials = [_ask(replace(blend, asker=asker), sample, some, seed) for asker in askers]
    blend = replace(blend, weights=_best_weights([whole, *trials], sample, blend.names))
    losses = np.array([_losses(blend, cases, sample) for cases in trials])
    gains = losses[0] - losses[1:]  # the first model asks, unless another is clearly better
    margins = gains.mean(axis=1) - 1.5 * gains.std(axis=1) / len(some) ** 0.5
    asker = int(np.argmax([0.002, *margins]))
    kept = [m for m in askers if m == asker or blend.weights[:, m].max() > LEAST_WEIGHT]
    names, models = [blend.names[m] for m in kept], [blend.models[m] for m in kept]
    parts = [each._replace(logs=each.logs[..., kept]) for each in [whole, *[trials[asker]] * 3]]
    weights = _best_weights(parts, sample, names)
    return replace(blend, names=names, models=models, asker=kept.index(asker), weights=weights)


def _ask(blend: Blend, sample: Sample, rows: Array, seed: int) -> Cases:
    """The first steps of these rows' histories. Together, one row's count a third."""
    layout, root, steps = sample.layout, blend.start(seed), []
    states, unseen = [root] * len(rows), np.ones((len(rows), layout.n_atoms), bool)
    for turn in range(DEPTH):
        allowed = layout.reveal_any(unseen)
        live = np.flatnonzero(allowed.any(axis=1))
        if not len(live):
            break
        if turn:
            queries = blend.choose([states[i] for i in live], allowed[live])[0]
        else:
            queries = blend.choose([root], allowed[:1])[0].repeat(len(rows))
        reveals = []
        for i, query in zip(live, queries, strict=True):
            new = layout.atoms_of(query)[unseen[i, layout.atoms_of(query)]]
            reveals.append(Reveal(new, sample.atoms[rows[i], new], seed + int(i) + turn, turn > 0))
            unseen[i, new] = False
        for i, state in zip(live, blend.update([states[i] for i in live], reveals), strict=True):
            states[i] = state
        steps.append((*blend.evidence(states), rows, np.full(len(rows), 1 / (turn + 2) / 6)))
    return Cases(*map(np.concatenate, zip(*steps)))


def _losses(blend: Blend, cases: Cases, sample: Sample) -> Array:
    """Each row's log-loss along its history."""
    labels = sample.labels[cases.rows]
    chances = blend._pooled(cases.logs, cases.shares)[np.arange(len(labels)), labels]
    losses = -np.log(chances + 0.01) * cases.counts * sample.weights[cases.rows]
    return np.bincount(np.unique(cases.rows, return_inverse=True)[1], losses)


def _first_weights(names: list[str]) -> Array:
    weights = np.array([FIRST_WEIGHTS[name] for name in names])
    return np.tile(weights / weights.sum(), (KNOTS, 1))


def _best_weights(parts: list[Cases], sample: Sample, names: list[str]) -> Array:
    """The weights with the least log-loss, under a Gaussian prior. None is negative."""
    cases = Cases(*map(np.concatenate, zip(*parts)))
    centre, labels = _first_weights(names), sample.labels[cases.rows]
    counts, truth = cases.counts * sample.weights[cases.rows], np.eye(len(sample.prior))[labels]
    differences = np.diff(np.eye(KNOTS), axis=0)
    precision = np.eye(KNOTS) / KNOTS / SPREAD**2 + differences.T @ differences / DRIFT**2

    def loss(flat: Array) -> tuple[float, Array]:
        weights = flat.reshape(centre.shape)
        scores = (cases.logs @ (cases.shares @ weights)[:, :, None])[..., 0]
        logs = log_softmax(scores + np.log(sample.prior), axis=1)
        errors = (np.exp(logs) - truth) * counts[:, None]
        pull = precision @ (weights - centre)
        value = ((weights - centre) * pull).sum() / 2 - counts @ (logs * truth).sum(axis=1)
        return value, (pull + cases.shares.T @ (errors[:, None] @ cases.logs)[:, 0]).ravel()

    best = minimize(loss, centre.ravel(), jac=True, bounds=[(0, None)] * centre.size, tol=1e-5)
    return np.asarray(best.x.reshape(centre.shape))
