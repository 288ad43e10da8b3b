"""The simple model, for tables that are small or sparse: atoms are independent given the class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import entr, log_softmax, softmax

from ipbook.arrays import Array
from ipbook.models.lookahead import Synergy, find_synergies
from ipbook.models.masked import UNSEEN, MaskedModel
from ipbook.models.protocol import Sample

WIDTHS = (0, 0.04, 0.08, 0.16)  # of the smoothing along a scale, as shares of its length
PSEUDO_COUNTS = (0.3, 2.0, 10.0, 50.0, 1000.0)  # rows' worth of all the classes, added to each
EXPONENTS = np.linspace(0, 0.6, 13)


@dataclass(frozen=True)
class NaiveBayes:
    """Naive Bayes, smoothed and tempered as suits the training rows when each is left out.

    Atoms repeat each other's evidence, so the log-likelihood of n of them is divided by a power
    of n, whose exponent is fitted.
    """

    def fit(self, sample: Sample, seed: int, device: str | None) -> "FittedNaiveBayes":
        """Count the values in each class, and search for atoms that matter only together."""
        return fit_naive_bayes(sample, find_synergies(sample, seed))


def fit_naive_bayes(sample: Sample, synergies: list[Synergy]) -> "FittedNaiveBayes":
    """The model, given the synergies."""
    labels, rows = sample.labels, np.arange(len(sample.labels))
    tables, evidence = [], np.zeros((len(rows), len(sample.prior)))
    for atom, column in enumerate(sample.atoms.T):
        table, left_out = _smoothed(sample, atom)
        tables.append(table)
        logs = np.log(table)[column]
        logs[rows, labels] = np.log(left_out)[column, labels]
        evidence += logs
    weights, n_atoms = sample.weights, sample.layout.n_atoms
    scores = (log_softmax(evidence / n_atoms**e + np.log(sample.prior), axis=1) for e in EXPONENTS)
    exponent = EXPONENTS[np.argmax([weights @ score[rows, labels] for score in scores])]
    chances = np.concatenate(tables)
    return FittedNaiveBayes(sample.layout, synergies, sample.prior, chances, float(exponent))


def _smoothed(sample: Sample, atom: int) -> tuple[Array, Array]:
    """Values × classes: the probabilities, and the same without one row that has that value.

    The smoothing is the one under which the rows that are left out are likeliest.
    """
    n_values, n_ordered = sample.layout.n_values[atom], sample.layout.n_ordered[atom]
    counts = np.zeros((n_values, len(sample.prior)))
    np.add.at(counts, (sample.atoms[:, atom], sample.labels), 1)
    totals, values = counts.sum(axis=1, keepdims=True) + 0.1, np.arange(n_values)
    sizes, on_scale = counts.sum(axis=0), np.maximum(values[:, None], values) < n_ordered
    options = []
    for width in WIDTHS if n_ordered > 2 else WIDTHS[:1]:
        distances = (values[:, None] - values) / max(width * n_ordered, 1e-3)
        kernel = np.where(on_scale, np.exp(-(distances**2) / 2), np.eye(n_values)) * totals
        kernel /= kernel.sum(axis=0)
        for pseudo in PSEUDO_COUNTS:
            added = pseudo * totals / totals.sum()
            table = kernel @ counts + added
            left_out = np.maximum(table - kernel.diagonal()[:, None], added) / (sizes - 1 + pseudo)
            options.append((table / (sizes + pseudo), left_out))
    return max(options, key=lambda option: (counts * np.log(option[1])).sum())


@dataclass(frozen=True, eq=False)
class FittedNaiveBayes(MaskedModel):
    """`chances` has a row for each value of each atom in turn, and a column for each class."""

    prior: Array
    chances: Array
    exponent: float

    def predict(self, values: Array) -> Array:
        rows, atoms = np.nonzero(values != UNSEEN)
        places = rows, self.layout.first_values[atoms] + values[rows, atoms]
        shown = sparse.csr_array((np.ones(len(rows)), places), (len(values), len(self.chances)))
        temperatures = np.maximum(shown.sum(axis=1), 1)[:, None] ** self.exponent
        return np.asarray(softmax(shown @ self._logs / temperatures + np.log(self.prior), axis=1))

    def information(self, values: Array, posteriors: Array) -> Array:
        mixed = np.add.reduceat(entr(posteriors @ self.chances.T), self.layout.first_values, axis=1)
        return np.asarray(mixed - posteriors @ self._entropies.T) / np.log(2)

    @cached_property
    def _logs(self) -> Array:
        return np.asarray(np.log(self.chances))

    @cached_property
    def _entropies(self) -> Array:
        return np.asarray(np.add.reduceat(entr(self.chances), self.layout.first_values))
