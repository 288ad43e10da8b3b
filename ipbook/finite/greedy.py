"""Information pursuit on the true distribution, through the loop that also serves images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ipbook.arrays import Array
from ipbook.finite.task import FiniteTask, check_task, insufficient
from ipbook.finite.tree import Tree, tree_of
from ipbook.models.protocol import Reveal, best_allowed
from ipbook.pursuit.loop import Asker
from ipbook.pursuit.rules import Budget, Rule, check_count
from ipbook.pursuit.traces import Traces
from ipbook.queries.layout import Layout

MAX_PAIRS = 5_000_000
"""The most inputs times classes, since every trace keeps a posterior for each of its steps."""


@dataclass(frozen=True, eq=False, repr=False)
class GreedyRun:
    """Pursuit's trace on every input of a task. Means are taken under the task's distribution."""

    task: FiniteTask
    traces: Traces

    def __repr__(self) -> str:
        return f"GreedyRun({self.mean_length:.3f} questions, accuracy {self.accuracy:.3f})"

    @property
    def tree(self) -> Tree:
        """The encoder that pursuit amounts to."""
        paths = np.full((len(self.traces), self.traces.lengths.max()), -1)
        for row, trace in zip(paths, self.traces):
            row[: len(trace)] = trace.queries
        return tree_of(self.task, paths)

    @property
    def mean_length(self) -> float:
        """The expected number of questions, look-ahead included."""
        return float(self.task.p @ self.traces.lengths)

    @property
    def mean_paper_length(self) -> float:
        """The expected number of questions, leaving out those asked to look ahead."""
        return float(self.task.p @ self.traces.paper_lengths)

    @property
    def mean_cost(self) -> float:
        """The expected cost of the questions."""
        return float(self.task.p @ self.traces.costs)

    @property
    def accuracy(self) -> float:
        """The probability that the final guess is right."""
        guesses = [trace.guesses[-1] for trace in self.traces]
        return float(self.task.joint[np.arange(len(guesses)), guesses].sum())


def greedy_pursuit(
    task: FiniteTask, stop: Rule | None = None, max_queries: int | None = None
) -> GreedyRun:
    """Always ask the query with the most information about the label, for each unit of its cost.

    Ties, to within rounding, go to the query with the lowest number. None is asked twice.

    Args:
        task: The true distribution. Inputs times classes may be at most five million.
        stop: A stopping rule, as for images. Without one, pursuit stops as soon as the inputs left
            share one posterior, and skips queries whose answer is certain. That needs sufficient
            queries, and gives the greedy length G_Q.
        max_queries: The most questions to ask of one input.

    >>> from ipbook.finite import gallery
    >>> greedy_pursuit(gallery.guessing([4, 3, 2, 1]))
    GreedyRun(2.000 questions, accuracy 1.000)
    """
    check_task(task)
    if not isinstance(stop, Rule | None):
        raise TypeError(f"stop must be a rule such as Confidence(0.99), or None, not {stop!r}.")
    if max_queries is not None:
        check_count("max_queries", max_queries)
    if task.n_inputs * len(task.classes) > MAX_PAIRS:
        raise ValueError(
            f"{task} is too large to trace: inputs times classes may be at most {MAX_PAIRS:,}. "
            "exact_complexity with a time_limit gives a tree for a task of any size."
        )
    if stop is None and (pair := task.confused_pair()):
        raise insufficient(task, pair)
    layout = Layout.of([len(names) for names in task.answer_names], costs=task.costs)
    rules = (Budget(task.n_queries) if stop is None else stop,)
    asker = Asker(TrueModel(task, until_pure=stop is None), layout, rules, max_queries)
    return GreedyRun(task, Traces(asker.pursue(task.answers), task.classes, layout, rules))


@dataclass(frozen=True)
class TrueModel:
    """The model that knows the distribution. Its state is the cell of inputs still possible."""

    task: FiniteTask
    until_pure: bool
    batch_size: int = 256

    def start(self, seed: int) -> Array:
        return np.arange(self.task.n_inputs)

    def update(self, states: Sequence[Array], reveals: Sequence[Reveal]) -> list[Array]:
        return [
            cell[(self.task.answers[cell[:, None], reveal.atoms] == reveal.values).all(axis=1)]
            for cell, reveal in zip(states, reveals)
        ]

    def posterior(self, states: Sequence[Array]) -> Array:
        return np.array([self.task.posterior(cell) for cell in states])

    def choose(self, states: Sequence[Array], allowed: Array) -> tuple[Array, Array]:
        queries, bits = zip(*map(self._choose, states, allowed))
        return np.array(queries), np.array(bits)

    def _choose(self, cell: Array, allowed: Array) -> tuple[int, float]:
        task = self.task
        if self.until_pure:
            if not np.ptp(task.posterior_classes[cell]):
                return -1, 0.0  # the loop's sign that nothing is left to ask
            allowed = allowed & (np.ptp(task.answers[cell], axis=0) > 0)
        bits = task.information(cell)
        query = int(best_allowed(bits * (task.costs.min() / task.costs), allowed))
        return query, float(bits[query])

    def full_posterior(self, atoms: Array) -> Array:
        answers = self.task.answers
        return self.posterior([np.flatnonzero((answers == row).all(axis=1)) for row in atoms])
