"""What the loop needs from a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ipbook.arrays import Array
from ipbook.queries.layout import Layout

State = TypeVar("State")

TIE = 1e-9
"""Scores closer than this are equal but for rounding."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The training data, as a model sees it.

    Attributes:
        atoms: Unsigned integers, examples × atoms.
        labels: Class numbers from 0. Every class occurs.
        layout: What the atoms are, and which of them each query reveals.
        prior: The probability of each class before any question.
        groups: A number for each example. Examples that share one belong on the same side of any
            split that the model makes.
    """

    atoms: Array
    labels: Array
    layout: Layout
    prior: Array
    groups: Array

    @cached_property
    def weights(self) -> Array:
        """What each example counts, 1 on average, if the classes are to have the prior's shares."""
        return np.asarray((self.prior * len(self.labels) / np.bincount(self.labels))[self.labels])

    def only(self, rows: Array) -> "Sample":
        """Some of the examples, among which every class must occur."""
        return Sample(
            self.atoms[rows], self.labels[rows], self.layout, self.prior, self.groups[rows]
        )


class Reveal(NamedTuple):
    """The atoms that one answer showed for the first time, and their values.

    `seed` depends only on the user's seed and the history up to and including this answer. `last`
    says that the state which this answer continues will never be used again.
    """

    atoms: Array
    values: Array
    seed: int
    last: bool = False


class FittedModel(Protocol[State]):
    """Beliefs about the label and the answers to come.

    A state stands for one history. The loop never looks inside it, and may continue it with several
    different answers, so `update` must leave it as it is, unless the `Reveal` is its `last`. What a
    method returns for one state must not depend on the others in the batch.
    """

    @property
    def batch_size(self) -> int:
        """How many states to work on at once."""

    def start(self, seed: int) -> State:
        """The state before any question."""

    def update(self, states: Sequence[State], reveals: Sequence[Reveal]) -> list[State]:
        """The state that follows each state and its newly revealed atoms."""

    def posterior(self, states: Sequence[State]) -> Array:
        """The probability of each class, states × classes."""

    def choose(self, states: Sequence[State], allowed: Array) -> tuple[Array, Array]:
        """Each state's next query, and that query's information about the label in bits.

        `allowed` is boolean, states × queries, with at least one true entry in each row.
        """

    def full_posterior(self, atoms: Array) -> Array:
        """The probability of each class when every atom is shown, inputs × classes."""


class HeldOut(NamedTuple):
    """Rows of the sample, and a model like the fitted one that was not trained on them.

    Pursuit on those rows calibrates the confidence and chooses the stopping rule. A fitted model
    may offer this as its attribute `held_out`, or set that to None to go without. If it has no
    such attribute, the estimator fits a second model on part of the sample.
    """

    rows: Array
    model: FittedModel[Any]


class Model(Protocol):
    """A model's settings. Its `repr` names it in reports."""

    def fit(self, sample: Sample, seed: int, device: str | None) -> FittedModel[Any]:
        """Learn from the sample. Leaves `self` as it is."""


def best_allowed(scores: Array, allowed: Array) -> Array:
    """The allowed query with the highest score in each row; among ties, the lowest index."""
    scores = np.where(allowed, scores, -np.inf)
    return np.asarray(np.argmax(scores >= scores.max(axis=-1, keepdims=True) - TIE, axis=-1))
