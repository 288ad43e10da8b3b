"""When a tree may stop: where posteriors are equal, or within some distance of their mean."""

import math
import time
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from ipbook.arrays import Array
from ipbook.finite.information import as_amounts, as_weights
from ipbook.finite.task import FiniteTask, InsufficientQueries, first_places, insufficient
from ipbook.models.protocol import TIE

DENSE = 1_000_000
"""The most numbers to hold in one unpacked table of posteriors."""


def distance(p: Any, r: Any, kind: str = "tv", ground_cost: Any = None) -> float:
    """The distance from distribution `p` to distribution `r`.

    Args:
        p: Probabilities or counts, one for each class.
        r: The same.
        kind: "tv" is half the sum of absolute differences. "kl" is KL(p ‖ r) in bits, which may be
            infinite. "wasserstein" is the least cost of moving `p` onto `r`.
        ground_cost: For "wasserstein", the cost of moving a unit from class i to class j. By
            default it is |i - j|.

    >>> distance([1, 0, 0], [0.5, 0, 0.5]), distance([1, 0, 0], [0.5, 0, 0.5], "wasserstein")
    (0.5, 1.0)
    """
    p, r = as_weights(p, "The first distribution"), as_weights(r, "The second distribution")
    if len(p) != len(r):
        raise ValueError(f"The distributions must be equally long, not {len(p)} and {len(r)}.")
    return float(Distance(kind, ground_cost, len(p))(p[None], r)[0])


class Distance:
    """One of the distances, checked once and then applied to many rows."""

    def __init__(self, kind: str, ground_cost: Any, n_classes: int) -> None:
        if kind not in ("tv", "kl", "wasserstein"):
            raise ValueError(f"Unknown distance {kind!r}. Choose 'tv', 'kl' or 'wasserstein'.")
        if ground_cost is not None and kind != "wasserstein":
            raise ValueError("ground_cost belongs to the distance 'wasserstein'. Name that too.")
        ground = None if ground_cost is None else as_amounts(ground_cost, "ground_cost", ndim=2)
        if ground is not None and (ground.shape != (n_classes,) * 2 or ground.diagonal().any()):
            raise ValueError(
                f"ground_cost must be a {n_classes} × {n_classes} table, a row and a column for "
                "each class, with zeros on its diagonal."
            )
        self.kind, self.ground = kind, ground

    def __call__(self, rows: Array, r: Array) -> Array:
        """The distance from each row to `r`."""
        if self.kind == "tv":
            return np.asarray(np.abs(rows - r).sum(axis=1) / 2)
        if self.kind == "kl":
            with np.errstate(divide="ignore"):
                ratios = np.divide(rows, r, out=np.ones_like(rows), where=rows > 0)
            return np.asarray(np.maximum((rows * np.log2(ratios)).sum(axis=1), 0.0))
        if self.ground is None:
            return np.asarray(np.abs(np.cumsum(rows - r, axis=1)[:, :-1]).sum(axis=1))
        return np.array([_transport(row, r, self.ground) for row in rows])

    def reach(self, tolerance: float) -> float:
        """The most total variation that a distance of `tolerance` can hide."""
        if self.kind == "kl":
            return float(np.sqrt(tolerance * np.log(2) / 2))  # Pinsker's inequality
        if self.ground is None:
            return tolerance
        least = self.ground[~np.eye(len(self.ground), dtype=bool)].min(initial=np.inf)
        return float(tolerance / least) if least else np.inf


def _transport(p: Array, r: Array, cost: Array) -> float:
    """The cheapest way to move `p` onto `r`."""
    if p.max() == 1:  # all of it starts in one place, so there is no choice
        return float(cost[p.argmax()] @ r)
    if len(p) == 2:
        return float(max(cost[0, 1] * (p[0] - r[0]), cost[1, 0] * (p[1] - r[1]), 0))
    from scipy.optimize import linprog

    eye, ones = np.eye(len(p)), np.ones(len(p))
    sums = np.vstack([np.kron(eye, ones), np.kron(ones, eye)])
    # The last sum follows from the others, and with rounding it could contradict them.
    options = {"primal_feasibility_tolerance": 1e-10}
    plan = linprog(cost.ravel(), A_eq=sums[:-1], b_eq=np.r_[p, r[:-1]], options=options)
    return max(float(plan.fun), 0.0)


class Goal:
    """What a search must achieve, and by when.

    Attributes:
        weights: The probability of each input, scaled so that equal ones are exactly 1.
        groups: A number for each input. No leaf can hold inputs from two groups.
        exact: Whether the groups are the posterior classes, so that leaves must be pure.
    """

    def __init__(self, task: FiniteTask, tolerance: float, distance: Distance) -> None:
        self.task, self.tolerance, self.distance = task, tolerance, distance
        self.deadline = math.inf
        self.weights = task.p / task.p.max()
        self.groups = task.posterior_classes
        if tolerance > 0:
            self.groups = self._neighbourhoods()[task.posterior_classes]
        self.exact = bool(self.groups.max() == task.posterior_classes.max())
        self._refuse_hopeless()

    def check_time(self) -> None:
        """Raise TimeoutError once the deadline has passed."""
        if time.monotonic() > self.deadline:
            raise TimeoutError

    def _posteriors(self, inputs: Array) -> Array:
        """These inputs' posteriors, without unpacking those of a whole large task."""
        task = self.task
        if task.n_inputs * len(task.classes) <= DENSE:
            return task.posteriors[inputs]
        return np.asarray(task.sparse_posteriors[inputs].toarray())

    @property
    def _span(self) -> float:
        """The most total variation between two inputs of one leaf, by the triangle inequality."""
        return 2 * self.distance.reach(self.tolerance + TIE) + TIE

    def _neighbourhoods(self) -> Array:
        """Link the posterior classes that might share a leaf, and number the linked sets."""
        n = int(self.task.posterior_classes.max()) + 1
        if self.task.sparse_posteriors.nnz == self.task.n_inputs and self._span < 1:
            return np.arange(n)  # certain labels lie a whole unit apart
        if n * n * len(self.task.classes) > DENSE:
            return np.zeros(n, dtype=np.int64)
        rows = self._posteriors(first_places(self.task.posterior_classes))
        near = np.abs(rows[:, None] - rows).sum(axis=2) / 2 <= self._span
        return np.asarray(connected_components(near, directed=False)[1])

    def met(self, cell: Array) -> bool:
        """Whether a cell may be a leaf."""
        groups = self.groups[cell]
        if (groups != groups[0]).any():
            return False
        if self.exact:
            return True
        task = self.task
        distinct = cell[first_places(task.posterior_classes[cell])]
        if len(distinct) == 1:
            return True
        mean, step = task.posterior(cell), DENSE // len(task.classes) + 1
        blocks = (distinct[start : start + step] for start in range(0, len(distinct), step))
        return all(self._near(self._posteriors(block), mean) for block in blocks)

    def _near(self, rows: Array, mean: Array) -> bool:
        limit = self.tolerance + TIE
        if self.distance.ground is None:
            return bool(self.distance(rows, mean).max() <= limit)
        # Each transport problem is slow, so try the furthest first and skip the plainly near.
        moved = np.abs(rows - mean).sum(axis=1) / 2
        for i in np.argsort(-moved):
            if moved[i] * self.distance.ground.max() <= limit:
                break
            self.check_time()
            if self.distance(rows[i : i + 1], mean)[0] > limit:
                return False
        return True

    def _refuse_hopeless(self) -> None:
        """Raise if two inputs that no query separates can never share a leaf."""
        task = self.task
        first = first_places(task.answer_classes)[task.answer_classes]
        apart = self.groups != self.groups[first]
        if not self.exact and not task.sufficient:
            gaps = abs(task.sparse_posteriors - task.sparse_posteriors[first]).sum(axis=1) / 2
            apart |= gaps > self._span
        if apart.any():
            i = int(apart.argmax())
            more = " by more than the tolerance allows" if self.tolerance else ""
            raise insufficient(task, (int(first[i]), i), more)

    def failure(self, proved: bool) -> InsufficientQueries:
        """The error for a search that found no tree, which only insufficient queries can cause."""
        pair = self.task.confused_pair()
        assert pair is not None
        when = "" if proved else " that was found in the time allowed"
        return insufficient(self.task, pair, f", and no tree{when} meets the tolerance")
