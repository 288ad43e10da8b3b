"""What pursuit is judged against: plain classifiers shown everything, a tree and a fixed list."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from ipbook.arrays import Array, as_array
from ipbook.models.baselines import DecisionTree
from ipbook.models.protocol import Sample
from ipbook.pursuit.loop import Asker
from ipbook.pursuit.rules import Budget
from ipbook.queries.layout import FittedQueries

MOST_ROWS, MOST_CELLS = 20_000, 3_000_000  # of training data, so that all this takes seconds


def unreduced(queries: FittedQueries, *parts: tuple[Any, Any]) -> list[Any]:
    """Each pair of inputs and atoms as rows of numbers, with any detail that the atoms lost.

    Words stand for texts. Where questions come from an embedding, that stands for the inputs.
    """
    atoms = [atoms for _, atoms in parts]
    if sparse.issparse(atoms[0]):
        return [sparse.csr_matrix(each, dtype=np.float32) for each in atoms]
    if hasattr(queries, "embed"):
        return [queries.embed(X) for X, _ in parts]
    if hasattr(queries, "numbers"):
        tables = [each.astype(np.float32) for each in atoms]
        for table, (X, _) in zip(tables, parts, strict=True):
            for atom, numbers in queries.numbers(X).items():
                table[:, atom] = numbers.clip(-1e30, 1e30)
        return tables
    if queries.layout.grid is None and len(getattr(parts[0][0], "shape", ())) != 2:
        return atoms
    try:
        values = [as_array(X).reshape(len(each), -1) for X, each in parts]
    except ValueError:  # pictures of mixed sizes
        return atoms
    if any(v.dtype.kind not in "biuf" or v.shape[1] != values[0].shape[1] for v in values):
        return atoms
    return [each[:, :: each.shape[1] // 4096 + 1] for each in values]


class References:
    """Standard classifiers on the unreduced inputs: those that suit their size."""

    def __init__(self, sample: Sample, inputs: Any, seed: int) -> None:
        self.sample, self.inputs, self.seed = sample, inputs, seed
        n, width = inputs.shape
        forest = RandomForestClassifier if n * width < 50_000 else ExtraTreesClassifier
        self.classifiers: dict[str, Any] = {}
        if not sparse.issparse(inputs):
            self.classifiers["a random forest"] = forest(60, random_state=seed)
        if sample.layout.grid is None:
            self.classifiers["logistic regression"] = LogisticRegression(max_iter=200)
            if not sparse.issparse(inputs) and n > 1500 and width <= 300 and len(sample.prior) <= 6:
                self.classifiers["boosting"] = HistGradientBoostingClassifier(
                    learning_rate=0.06, max_iter=150, early_stopping=True, random_state=seed
                )

    def posteriors(self, name: str, rows: Array, tests: Any) -> Array:
        """Train one classifier on some rows, and give its posteriors for other inputs."""
        rows, classifier = _some(self.sample, rows, self.inputs, self.seed), self.classifiers[name]
        parts, labels = [self.inputs[rows], tests], self.sample.labels[rows]
        if not sparse.issparse(self.inputs):
            parts = self._prepared(parts, linear=isinstance(classifier, LogisticRegression))
        classifier = clone(classifier)
        if "early_stopping" in classifier.get_params() and np.bincount(labels).min() < 10:
            classifier.set_params(early_stopping=False, max_iter=60, l2_regularization=1.0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            classifier.fit(parts[0], labels, sample_weight=class_weights(self.sample)[labels])
        return np.asarray(classifier.predict_proba(parts[1]))

    def _prepared(self, parts: list[Array], linear: bool) -> list[Any]:
        """For trees, missing is lowest. A linear model gets standard scores and indicators."""
        parts = [np.clip(part.astype(np.float32), -1e30, 1e30) for part in parts]
        if not linear:
            return [np.nan_to_num(part, nan=-2e30) for part in parts]
        layout, train = self.sample.layout, pd.DataFrame(parts[0], dtype=float)
        middle, spread = train.mean().to_numpy(), train.std().to_numpy() + 1e-12
        kinds = []
        if train.shape[1] == layout.n_atoms:
            categories = np.flatnonzero((layout.n_ordered == 0) & (layout.n_values > 2))
            kinds = [(atom, value) for atom in categories for value in range(layout.n_values[atom])]
        atoms, values = np.array(kinds[:1000], dtype=int).reshape(-1, 2).T
        gaps, scales = train.isna().any().to_numpy(), np.where(train.nunique() > 2, spread, 1)
        return [
            np.column_stack(
                [
                    np.nan_to_num((part - middle) / scales).clip(-5, 5),
                    np.isnan(part[:, gaps]),
                    part[:, atoms] == values,
                ]
            )
            for part in parts
        ]


def baselines(
    sample: Sample, atoms: Any, longest: int, seed: int
) -> Iterator[tuple[str, int, Array, Array, Array]]:
    """For each method and budget: each test input's questions, cost and guess."""
    layout, n = sample.layout, atoms.shape[0]
    sample = sample.only(_some(sample, np.arange(len(sample.labels)), sample.atoms, seed))
    singly = 25 if layout.priced else 10
    budgets = np.append(np.arange(1, singly), singly * 1.5 ** np.arange(20)).astype(int)
    budgets = np.unique(budgets.clip(max=min(max(longest, singly), layout.n_queries)))
    tree = DecisionTree(leaf=5).fit(sample, seed, None)
    traces = Asker(tree, layout, [Budget(int(budgets[-1]))]).pursue(atoms)
    asked = np.minimum.outer([len(trace) for trace in traces], budgets)
    spent = np.array([layout.spent(trace.queries)[k] for trace, k in zip(traces, asked)])
    guesses = np.array([trace.guesses[k] for trace, k in zip(traces, asked)])
    for i, budget in enumerate(budgets):
        yield "tree", budget, asked[:, i], spent[:, i], guesses[:, i]
    for chosen, seen, forest in fixed_lists(sample, budgets, seed):
        cost, guesses = layout.spent(np.array(chosen))[-1], forest.predict(atoms[:, seen])
        yield "fixed list", len(chosen), np.full(n, len(chosen)), np.full(n, cost), guesses


def fixed_lists(
    sample: Sample, lengths: Array, seed: int
) -> Iterator[tuple[list[int], Array, Any]]:
    """Forward selection: lists of queries of these lengths, their atoms, and a forest on those.

    Queries are ranked by how much of the last forest's out-of-bag error they explain, for their
    price. On large tables the first few are picked from the top three by trying them.
    """
    layout, labels, n_classes = sample.layout, sample.labels, len(sample.prior)
    weights, truth = class_weights(sample)[labels], np.eye(n_classes)[labels]
    chosen: list[int] = []
    seen, beliefs = np.zeros(layout.n_atoms, dtype=bool), np.tile(sample.prior, (len(labels), 1))

    def tried(queries: list[int]) -> tuple[float, list[int], Array, Any]:
        atoms = np.setdiff1d(layout.reveals[queries], -1)
        forest = RandomForestClassifier(
            20, min_samples_leaf=max(10 // n_classes, 1), oob_score=True, random_state=seed
        )
        with warnings.catch_warnings(action="ignore"):  # a few rows are never out of bag
            forest.set_params(max_features=0.5 if len(atoms) < 20 else "sqrt")
            forest.set_params(max_samples=0.5 if len(labels) > 4000 else None)
            forest.fit(sample.atoms[:, atoms], labels, weights)
        error = weights @ np.square(forest.oob_decision_function_ - truth).sum(axis=1)
        return float(error), queries, atoms, forest

    for length in lengths:
        gains = np.append(_gains(sample, truth - beliefs, beliefs, weights) * ~seen, 0)
        merits = gains[layout.reveals].sum(axis=1).clip(1e-9) / layout.divisors(seen[None])[0]
        left = np.flatnonzero(layout.reveal_any(~seen[None])[0])
        if not len(left):
            return
        ranked = left[np.argsort(-merits[left], kind="stable")].tolist()
        options = [ranked[: length - len(chosen)]]
        if length <= 5 and len(labels) > 2000 and not (layout.priced or layout.grid):
            options = [[query] for query in ranked[:3]]
        _, chosen, atoms, forest = min((tried(chosen + o) for o in options), key=lambda t: t[0])
        seen[atoms], beliefs = True, forest.oob_decision_function_
        yield chosen, atoms, forest


def _gains(sample: Sample, residuals: Array, beliefs: Array, weights: Array) -> Array:
    """What one step of boosting on each atom's values would gain, beyond what chance gives."""
    cells, sizes = sparse.coo_array(sample.atoms), sample.layout.n_values
    firsts = np.cumsum(sizes) - sizes
    places = (firsts[cells.col] + cells.data.astype(int), cells.row)
    members = sparse.csr_array((np.ones(cells.nnz), places), (sizes.sum(), len(weights)))

    def sums(values: Array) -> Array:
        totals = members @ values
        totals[firsts] = values.sum(axis=0) - np.add.reduceat(totals, firsts)  # the value 0
        return np.asarray(totals)

    pulls = weights[:, None] * residuals
    curvature = sums(weights[:, None] * (beliefs * (1 - beliefs) + 0.01)) + 1
    return np.add.reduceat(((sums(pulls) ** 2 - sums(pulls**2)) / curvature).sum(axis=1), firsts)


def class_weights(sample: Sample) -> Array:
    """The weight of an example of each class, which makes the classes as common as the prior."""
    return np.asarray(sample.prior * len(sample.labels) / np.bincount(sample.labels))


def _some(sample: Sample, rows: Array, inputs: Any, seed: int) -> Array:
    """A limited number of the rows, at random, with every class among them."""
    width = inputs.size / inputs.shape[0]  # a sparse array's size counts only what it stores
    most = int(np.clip(MOST_CELLS / max(width, len(sample.prior) * 5), 2000, MOST_ROWS))
    rows = np.random.default_rng(seed).permutation(rows)
    return np.union1d(rows[:most], rows[np.unique(sample.labels[rows], return_index=True)[1]])
