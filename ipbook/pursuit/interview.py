"""Pursuit one question at a time, so that a person can be the input."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ipbook.arrays import Array, as_array
from ipbook.pursuit.loop import Asker, Node
from ipbook.pursuit.traces import Trace
from ipbook.queries.coding import Coding
from ipbook.queries.columns import FittedColumns
from ipbook.queries.layout import FittedQueries

Known = Mapping[Any, Any] | Iterable[tuple[Any, Any]]


class Field(NamedTuple):
    """One value that a question wants. `given` is its answer, if an earlier question got it."""

    name: str
    answers: list[str]
    measured: bool
    given: str | None


class _Turn(NamedTuple):
    """A line of the history, and where it led. The rules look at steps from `since` on."""

    line: tuple[str, Any]
    node: Node
    since: int


class Interview:
    """Call `ask()` and `tell(answer)` in turn, until `ask()` returns None.

    The questions are those that `pursue` would put to an input with the same answers. `known`
    gives answers by the question's name, with None for one that cannot be had. They count as
    questions asked. An earlier interview's `history`, given as `known`, resumes it.
    """

    def __init__(
        self, asker: Asker, queries: FittedQueries, classes: Array, known: Known | None = None
    ) -> None:
        self.queries, self.classes, self._asker = queries, classes, asker
        self._turns = [_Turn(("", None), asker.root(), 0)]
        pairs = () if known is None else known.items() if hasattr(known, "items") else known
        for pair in pairs:
            if isinstance(pair, str) or len(pair) != 2:
                raise ValueError("known must be a dictionary, such as {'age': 63}, or a history.")
            query = self._find(pair[0])
            if len(queries.layout.atoms_of(query)):  # a constant column has nothing to tell
                self._skip(query) if pair[1] is None else self._tell(query, pair[1])

    @property
    def trace(self) -> Trace:
        """The questions answered so far."""
        return self._turns[-1].node.trace

    @property
    def history(self) -> list[tuple[str, Any]]:
        """Each question's name and answer, with None if it was skipped. JSON can hold it."""
        return [turn.line for turn in self._turns[1:]]

    @property
    def posterior(self) -> dict[Any, float]:
        """The probability of each label, given the answers so far."""
        return dict(zip(self.classes.tolist(), self.trace.posteriors[-1].tolist(), strict=True))

    @property
    def prediction(self) -> Any:
        """The likeliest label so far."""
        return self.classes.tolist()[self.trace.guesses[-1]]

    @property
    def cost(self) -> float:
        """What the answers so far cost, fees included."""
        return float(self.queries.layout.spent(self.trace.queries)[-1])

    @property
    def decided(self) -> bool:
        """Whether the interview is over, and its rule gives an answer. `Risk` may decline to."""
        return self.ask() is None and all(rule.decides(self.trace) for rule in self._asker.rules)

    @property
    def fields(self) -> list[Field]:
        """What the current question wants: one value, or one for each pixel or panel's column."""
        if (query := self.ask()) is None:
            return []
        queries, layout, fields = self.queries, self.queries.layout, []
        seen = dict(zip(layout.reveals[self.trace.queries].flat, self.trace.answers.flat))
        for atom in layout.atoms_of(query).tolist():
            answers = queries.value_names(atom)
            given = answers[seen[atom]] if atom in seen else None
            measured = getattr(coding_of(queries, atom), "measured", False)
            fields.append(Field(atom_name(queries, atom), answers, measured, given))
        return fields

    def ask(self) -> int | None:
        """The next query's number, or None once pursuit stops. `queries.name` puts it in words."""
        (_, node, since), limit = self._turns[-1], self._asker.max_queries
        if node.trace.exhausted or (limit is not None and len(node.trace) >= limit):
            return None
        met = [rule.met(node.trace, np.array([[rule.threshold]])) for rule in self._asker.rules]
        return None if all(steps[0, since:].any() for steps in met) else node.query

    def tell(self, answer: Any) -> None:
        """Answer the current question with the value itself, or with the answer's name.

        None or NaN says that the value is missing, which is an answer like any other. A panel takes
        a list or a dictionary of values. A patch takes its pixels' levels in the reduced picture.
        """
        self._tell(self._current(), answer)

    def skip(self) -> None:
        """Pass over the current question. Nothing is learned from that, and nothing is paid."""
        self._skip(self._current())

    def undo(self) -> None:
        """Take back the last line of the history."""
        if len(self._turns) == 1:
            raise ValueError("Nothing has been answered or skipped, so there is nothing to undo.")
        self._turns.pop()

    def _current(self) -> int:
        if (query := self.ask()) is None:
            raise ValueError("Pursuit has stopped, so there is no question to answer.")
        return query

    def _tell(self, query: int, answer: Any) -> None:
        name, atoms = self.queries.name(query), self.queries.layout.atoms_of(query).tolist()
        if len(atoms) > 1 and hasattr(answer, "keys"):
            named = {str(key): value for key, value in answer.items()}
            wanted = [atom_name(self.queries, atom) for atom in atoms]
            if absent := [column for column in wanted if column not in named]:
                raise ValueError(f"{name} also needs a value for {absent[0]!r}.")
            answer = [named[column] for column in wanted]
        listed = isinstance(answer, list | tuple)
        array = np.array(answer, dtype=object) if listed else as_array(answer)
        values = list(array.flat) if array.dtype.kind in "Mm" else array.ravel().tolist()
        if len(values) != len(atoms):
            raise ValueError(f"{name} takes {len(atoms)} values, not {len(values)}.")
        codes = [self._code(atom, value) for atom, value in zip(atoms, values)]
        said = [
            value
            if isinstance(value, str | int | float) and value == value  # which NaN is not
            else self.queries.value_names(atom)[code]
            for atom, value, code in zip(atoms, values, codes)
        ]
        last = self._turns[-1]
        (node,) = self._asker.children(
            [last.node._replace(query=query)], [np.array(codes)], [False]
        )
        # An answer that pursuit did not ask for may undo a confidence reached before it.
        since = last.since if query == self.ask() else len(node.trace)
        self._turns.append(_Turn((name, said if len(said) > 1 else said[0]), node, since))

    def _skip(self, query: int) -> None:
        last = self._turns[-1]
        node = self._asker.skip(last.node._replace(query=query))
        self._turns.append(_Turn((self.queries.name(query), None), node, last.since))

    def _code(self, atom: int, value: Any) -> int:
        if coding := coding_of(self.queries, atom):
            return coding.code(value)
        names = self.queries.value_names(atom)
        number = isinstance(value, int | float | np.number | np.bool_)
        word = f"{float(value):g}" if number else str(value)
        if word in names:
            return names.index(word)
        if names in (["no", "yes"], ["0", "1"]) and word.lower() in ("no", "yes", "0", "1"):
            return int(word.lower() in ("yes", "1"))
        raise ValueError(f"{value!r} is not an answer. Give one of {names}.")

    def _find(self, name: Any) -> int:
        for spelling in (str(name), f"column {name}", f"contains “{name}”"):
            if spelling in self._numbers:
                return self._numbers[spelling]
        close = get_close_matches(str(name), self._numbers, cutoff=0)
        raise ValueError(
            f"There is no question {name!r}. The nearest names are {close}. A column that is asked "
            "only in a panel is given under the panel's name."
        )

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {self.queries.name(query): query for query in range(self.queries.layout.n_queries)}


def coding_of(queries: FittedQueries, atom: int) -> Coding | None:
    """How an atom is read, if it is a table's column. Beside words, such columns come first."""
    table = getattr(queries, "columns", queries)
    if isinstance(table, FittedColumns) and atom < len(table.codings):
        return table.codings[atom]
    return None


def atom_name(queries: FittedQueries, atom: int) -> str:
    """An atom in words: the question that reveals it alone, or else its column or its pixel."""
    layout = queries.layout
    if (alone := int(layout.asking_only[atom])) >= 0:
        return queries.name(alone)
    if coding := coding_of(queries, atom):
        return coding.column
    if layout.grid:
        return "pixel at row {}, column {}".format(*divmod(atom, layout.grid[1]))
    return f"atom {atom}"
