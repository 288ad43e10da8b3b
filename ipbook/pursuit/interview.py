"""Pursuit one question at a time, so that a person can be the input."""

from typing import Any

import numpy as np

from ipbook.arrays import Array, as_array
from ipbook.pursuit.loop import Asker
from ipbook.pursuit.trace import Trace
from ipbook.queries.layout import FittedQueries


class Interview:
    """Call `ask()` and `tell(answer)` in turn, until `ask()` returns None.

    The questions are those that `pursue` would put to an input with the same answers.
    """

    def __init__(self, asker: Asker, queries: FittedQueries, classes: Array) -> None:
        self.queries, self.classes = queries, classes
        self._asker, self._node = asker, asker.root()

    @property
    def trace(self) -> Trace:
        """The questions so far."""
        return self._node.trace

    @property
    def posterior(self) -> dict[Any, float]:
        """The probability of each label, given the answers so far."""
        return dict(zip(self.classes.tolist(), self.trace.posteriors[-1].tolist(), strict=True))

    @property
    def prediction(self) -> Any:
        """The likeliest label so far."""
        return self.classes.tolist()[self.trace.guesses[-1]]

    def ask(self) -> int | None:
        """The next query's number, or None once pursuit stops. `queries.name` puts it in words."""
        return self._node.query if self._node.waiting else None

    def tell(self, answer: Any) -> None:
        """Answer the current query: for each atom that it reveals, a value's name or its number."""
        query = self.ask()
        if query is None:
            raise ValueError("Pursuit has stopped, so there is no question to answer.")
        atoms = self._asker.layout.atoms_of(query)
        listed = isinstance(answer, list | tuple)
        given = (np.array(answer, dtype=object) if listed else as_array(answer)).ravel().tolist()
        if len(given) != len(atoms):
            raise ValueError(
                f"{self.queries.name(query)} takes {len(atoms)} values, not {len(given)}."
            )
        values = [self._number(atom, value) for atom, value in zip(atoms, given, strict=True)]
        (self._node,) = self._asker.children([self._node], [np.array(values)], [False])

    def _number(self, atom: int, value: Any) -> int:
        names = self.queries.value_names(atom)
        if value in names:
            return names.index(value)
        if value in range(len(names)):
            return int(value)
        raise ValueError(f"{value!r} is not an answer. Give one of {names}, or its place from 0.")
