"""Encoders: strategies for asking questions, as trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ipbook.arrays import Array
from ipbook.finite.task import FiniteTask, first_places
from ipbook.finite.tolerance import Distance
from ipbook.models.protocol import TIE


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """An encoder, or one node of it and all that follows. `print(tree)` gives an outline.

    Attributes:
        task: The task that it asks about.
        paths: The queries asked of each of the task's inputs, in order, padded with -1.
        cell: The inputs that reach this node.
        depth: How many questions come before this node.

    >>> from ipbook.finite import exact_complexity, gallery
    >>> weather = gallery.guessing([2, 1, 1], ["sun", "rain", "snow"])
    >>> print(exact_complexity(weather).tree)
    sun?
      no: rain?
        no: snow
        yes: rain
      yes: sun
    """

    task: FiniteTask
    paths: Array
    cell: Array
    depth: int = 0

    def __repr__(self) -> str:
        return f"Tree({len(self.cell)} inputs, {self.mean_length:.3f} questions on average)"

    def __str__(self) -> str:
        lines = []
        for node in self.nodes():
            answer = self.code(node.cell[0])[: node.depth - self.depth][-1:]
            start = "  " * (node.depth - self.depth) + "".join(f"{a}: " for _, a in answer)
            lines.append(start + node.text)
        return "\n".join(lines)

    @property
    def query(self) -> int | None:
        """The number of the query asked here, or None at a leaf."""
        ahead = self.paths[self.cell[0], self.depth :]
        return int(ahead[0]) if len(ahead) and ahead[0] >= 0 else None

    @cached_property
    def children(self) -> dict[int, "Tree"]:
        """The node that follows each answer that can occur."""
        parts = {} if self.query is None else self.task.split(self.cell, self.query)
        return {a: Tree(self.task, self.paths, part, self.depth + 1) for a, part in parts.items()}

    @property
    def probability(self) -> float:
        """The probability of reaching this node."""
        return float(self.task.p[self.cell].sum())

    @property
    def posterior(self) -> Array:
        """The probability of each label at this node."""
        return self.task.posterior(self.cell)

    @property
    def text(self) -> str:
        """The question asked here or, at a leaf, the likeliest label and any doubt about it."""
        if self.query is not None:
            return self.task.query_names[self.query].removesuffix("?") + "?"
        posterior = self.posterior
        best = np.argmax(posterior >= posterior.max() - TIE)
        doubt = f" ({min(posterior[best], 0.99):.0%})" if posterior[best] < 1 - TIE else ""
        return f"{self.task.classes[best]}{doubt}"

    def nodes(self) -> Iterator["Tree"]:
        """This node and all below it, each before its children."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children.values())

    def leaves(self) -> list["Tree"]:
        """The nodes where asking stops. Their cells are the encoder's equivalence classes."""
        return [node for node in self.nodes() if node.query is None]

    def depths(self) -> Array:
        """How many questions each input of `cell` is asked from here on."""
        return np.asarray((self.paths[self.cell, self.depth :] >= 0).sum(axis=1))

    @property
    def mean_length(self) -> float:
        """The expected number of questions from here on."""
        return float(np.average(self.depths(), weights=self.task.p[self.cell]))

    @property
    def mean_cost(self) -> float:
        """The expected cost of the questions from here on."""
        prices = np.append(self.task.costs, 0)[self.paths[self.cell, self.depth :]]
        return float(np.average(prices.sum(axis=1), weights=self.task.p[self.cell]))

    def code(self, i: int) -> list[tuple[str, str]]:
        """The questions asked of input number `i` from here on, and its answers, in words."""
        if i not in self.cell:
            raise ValueError(f"Input {i!r} does not reach this node. Give a number from its cell.")
        task, asked = self.task, [q for q in self.paths[i, self.depth :] if q >= 0]
        return [(task.query_names[q], task.answer_names[q][task.answers[i, q]]) for q in asked]

    def error(self, distance: str = "tv", ground_cost: Any = None) -> float:
        """The greatest distance from any input's posterior to that of its leaf."""
        task, worst = self.task, 0.0
        measure = Distance(distance, ground_cost, len(task.classes))
        for leaf in self.leaves():
            distinct = leaf.cell[first_places(task.posterior_classes[leaf.cell])]
            if len(distinct) > 1:
                rows = task.sparse_posteriors[distinct].toarray()
                worst = max(worst, float(measure(rows, leaf.posterior).max()))
        return worst

    def table(self) -> pd.DataFrame:
        """One row for each leaf: its code, length, inputs, probability and prediction."""
        rows = []
        for leaf in self.leaves():
            code = self.code(leaf.cell[0])
            words = ", ".join(f"{query}: {answer}" for query, answer in code)
            rows.append((words, len(code), len(leaf.cell), leaf.probability, leaf.text))
        return pd.DataFrame(rows, columns=["code", "length", "inputs", "probability", "prediction"])


def tree_of(task: FiniteTask, paths: Array) -> Tree:
    """The root of the tree that asks these queries of each input. Rows are padded with -1."""
    return Tree(task, paths[:, (paths >= 0).any(axis=0)], np.arange(task.n_inputs))
