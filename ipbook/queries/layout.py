"""What a query set tells the loop and the models about itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ipbook.arrays import Array


@dataclass(frozen=True, eq=False)
class Layout:
    """The atoms of an input, and which of them each query reveals. Models see nothing else.

    Attributes:
        reveals: One row of atom numbers for each query, padded with -1.
        n_values: For each atom, how many values it has: 0, 1, and so on.
        n_ordered: For each atom, how many of its first values lie on a scale. It is 0 for
            categories, and one fewer than `n_values` for bins followed by "missing".
        costs: What each query costs.
        grid: Height and width, if the atoms are the pixels of a picture in row-major order.
        fees: Pairs of an amount and some atoms. The first query to reveal any of them pays it.
    """

    reveals: Array
    n_values: Array
    n_ordered: Array
    costs: Array
    grid: tuple[int, int] | None = None
    fees: Sequence[tuple[float, Sequence[int]]] = ()

    @classmethod
    def of(
        cls,
        n_values: Any,
        reveals: Sequence[Any] | Array | None = None,
        n_ordered: Any = 0,
        costs: Any = 1.0,
        grid: tuple[int, int] | None = None,
        fees: Sequence[tuple[float, Sequence[int]]] = (),
    ) -> "Layout":
        """Build a layout. By default each query reveals one unordered atom and costs 1."""
        n_values = np.asarray(n_values, dtype=np.int64)
        groups = np.arange(len(n_values))[:, None] if reveals is None else reveals
        padded = np.full((len(groups), max(map(len, groups), default=1)), -1, dtype=np.int64)
        for row, atoms in zip(padded, groups, strict=True):
            row[: len(atoms)] = atoms
        prices = np.full(len(padded), costs, dtype=np.float64)
        if not (np.isfinite(prices) & (prices >= 0)).all():
            raise ValueError("Every query's cost must be a finite number, 0 or more.")
        ordered = np.full(len(n_values), n_ordered, np.int64)
        return cls(padded, n_values, ordered, prices, grid, fees)

    @property
    def n_atoms(self) -> int:
        return len(self.n_values)

    @property
    def n_queries(self) -> int:
        return len(self.reveals)

    @cached_property
    def first_values(self) -> Array:
        """Where each atom's value 0 comes, if all the atoms' values are listed in turn."""
        return np.asarray(self.n_values.cumsum() - self.n_values)

    @cached_property
    def asking_only(self) -> Array:
        """For each atom, a query that reveals it and nothing else, or -1."""
        queries = np.full(self.n_atoms, -1)
        single = np.flatnonzero((self.reveals >= 0).sum(axis=1) == 1)
        queries[self.reveals[single].max(axis=1)] = single
        return queries

    def atoms_of(self, query: int) -> Array:
        """The atoms that one query reveals."""
        return self._atoms[query]

    def reveal_any(self, marked: Array) -> Array:
        """Which queries reveal a marked atom: from cases × atoms to cases × queries."""
        padded = np.zeros((self.n_atoms + 1, len(marked)), bool)  # the padding points to the last
        padded[:-1] = marked.T
        return np.ascontiguousarray(padded.take(self.reveals.T, axis=0).any(axis=0).T)

    @cached_property
    def priced(self) -> bool:
        """Whether cost is anything but the number of questions."""
        return bool(self.fees) or bool((self.costs != 1).any())

    def prices(self, seen: Array) -> Array:
        """What each query costs with the fees still owed: from cases × atoms to cases × queries."""
        prices = np.tile(self.costs, (len(seen), 1))
        for amount, atoms in self.fees:
            owed = ~seen[:, list(atoms)].any(axis=1)
            prices += amount * np.outer(owed, np.isin(self.reveals, atoms).any(axis=1))
        return prices

    def divisors(self, seen: Array) -> Array:
        """`prices` to divide information by: a free query counts as a very cheap one."""
        return np.maximum(self.prices(seen), 1e-4 * self.costs.mean() or 1e-4)

    def spent(self, queries: Array) -> Array:
        """The total cost of these queries, asked in order, at each step from step 0."""
        paid = np.append(0.0, self.costs[queries])
        for amount, atoms in self.fees:
            paid[1 + np.flatnonzero(np.isin(self.reveals[queries], atoms).any(axis=1))[:1]] += (
                amount
            )
        return paid.cumsum()

    @cached_property
    def _atoms(self) -> list[Array]:
        return [row[row >= 0] for row in self.reveals]


class FittedQueries(Protocol):
    """A query set that has seen the training inputs. Its `repr` names it in reports."""

    @property
    def layout(self) -> Layout: ...

    def encode(self, X: Any) -> Array:
        """The atoms of each input: unsigned integers, n × atoms."""

    def name(self, query: int) -> str:
        """The question, in words."""

    def value_names(self, atom: int) -> list[str]:
        """Each value of an atom, in words."""

    def summary(self) -> dict[str, Any]:
        """What was done to the inputs on the way to atoms, as JSON values, for the report."""


class QuerySet(Protocol):
    """What may be asked."""

    def fit(self, X: Any, labels: Array, seed: int) -> FittedQueries:
        """Check the inputs and learn bins, sizes or hyperplanes. Leaves `self` as it is."""
