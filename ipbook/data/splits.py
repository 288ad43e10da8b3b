"""Which examples to test on, with classes spread evenly and groups kept whole."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ipbook.arrays import Array
from ipbook.data.cells import same_names
from ipbook.data.labels import class_numbers, number_classes

NEVER = -1
"""The fold of an example that always stays in training."""


class Examples(NamedTuple):
    """Inputs, their class and group numbers, and their places in the user's data."""

    X: Any
    labels: Array
    groups: Array
    rows: Array

    def only(self, chosen: Array) -> "Examples":
        rows = np.flatnonzero(chosen)
        return Examples(take(self.X, rows), self.labels[rows], self.groups[rows], rows)


def number_examples(X: Any, y: Any, groups: Any) -> tuple[Examples, Array, Array]:
    """The examples with their classes and groups numbered, the classes, and the groups' names."""
    if isinstance(X, str) or not hasattr(X, "__len__"):
        raise ValueError(
            f"X must hold the examples, not {X!r}. Read a file with ip.read_table or "
            "ip.read_images, or a benchmark with ip.load_dataset."
        )
    classes, labels = number_classes(y)
    _check_lengths(X, labels, "")
    if len(classes) == 1:
        raise ValueError(
            f"There is only one class, {classes.tolist()[0]!r}, so nothing needs asking. "
            "Give examples of at least two classes."
        )
    X, numbers, names = number_groups(X, groups)
    return Examples(X, labels, numbers, np.arange(len(labels))), classes, names


def _check_lengths(X: Any, labels: Array, which: str) -> None:
    if len(X) != len(labels):
        raise ValueError(
            f"There are {len(X)} {which}inputs but {len(labels)} {which}labels. "
            "Give one label for each input."
        )
    if not len(labels):
        raise ValueError(f"There are no {which}examples. Give some of at least two classes.")


def split(
    examples: Examples, classes: Array, group_names: Array, test: Any, cv: int | None, seed: int
) -> tuple[Iterator[tuple[Examples, Examples]], list[str]]:
    """Pairs of training and test examples, and any warning about them."""
    if test is not None:
        if cv is not None:
            raise ValueError("cv makes its own test sets. Give either test or cv, not both.")
        return iter([(examples, _given(test, classes, group_names))]), []
    n_groups = examples.groups.max() + 1
    if cv is not None and (not isinstance(cv, int | np.integer) or not 2 <= cv <= n_groups):
        raise ValueError(
            f"cv must be a number of folds from 2 to {n_groups}, the number of "
            f"{'groups' if len(group_names) else 'examples'}, not {cv!r}."
        )
    folds = deal(examples.labels, examples.groups, cv or 4, seed)
    used = np.unique(folds[folds != NEVER])[: cv or 1]
    quantity = classes.dtype.kind in "iuf" and len(classes) > 20
    hint = " If y is a quantity, bin it, as with pandas.qcut(y, 4, labels=False)." * quantity
    if not len(used):
        raise ValueError(
            "Nothing can be held out, as each class has only one example or lies in one group. "
            f"Check that y holds classes, not identifiers, and give more examples of each.{hint}"
        )
    untested = classes[
        np.setdiff1d(examples.labels, examples.labels[np.isin(folds, used)])
    ].tolist()
    note = (
        f"Too few examples or groups to test {len(untested)} of the classes, such as "
        f"{untested[:3]}. They were kept for training only.{hint}"
    )
    pairs = ((examples.only(folds != fold), examples.only(folds == fold)) for fold in used)
    return pairs, [note] if untested else []


def _given(test: Any, classes: Array, training_groups: Array) -> Examples:
    """The user's own test set, checked against the training set."""
    if not isinstance(test, tuple | list) or len(test) not in (2, 3) or np.isscalar(test[0]):
        raise ValueError("test must be (X_test, y_test), or (X_test, y_test, groups_test).")
    labels = class_numbers(test[1], classes)
    _check_lengths(test[0], labels, "test ")
    X, groups, names = number_groups(test[0], test[2] if len(test) == 3 else None)
    if shared := set(names) & set(training_groups):
        raise ValueError(
            f"The group {min(shared, key=str)!r} is in both the training and the test set. "
            "Move each group to one side, or leave test out."
        )
    return Examples(X, labels, groups, np.arange(len(labels)))


def take(X: Any, rows: Array) -> Any:
    """Some examples, in the kind of container that they came in."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def number_groups(X: Any, groups: Any) -> tuple[Any, Array, Array]:
    """Return the inputs, each one's group number and the groups' names.

    `groups` holds a value for each input, or names a column, which is then no longer an input.
    """
    if groups is None:
        return X, np.arange(len(X)), np.empty(0)
    if isinstance(groups, str):
        matches = same_names(getattr(X, "columns", ()), groups)
        if len(matches) != 1:
            raise ValueError(
                f"There is no column {groups!r} to take groups from. "
                "Name a column of the table, or give one value for each example."
            )
        X, groups = X.drop(columns=matches), X[matches[0]]
    values = groups.tolist() if hasattr(groups, "tolist") else list(groups)
    numbers, names = pd.factorize(pd.Series(values, dtype=object))
    if len(numbers) != len(X):
        raise ValueError(
            f"There are {len(X)} inputs but {len(numbers)} groups. Give one for each input."
        )
    if (numbers < 0).any():
        raise ValueError(
            f"The group of example {numbers.argmin()} is missing. Give every example a group."
        )
    return X, numbers, names.to_numpy()


def deal(labels: Array, groups: Array, n_folds: int, seed: int) -> Array:
    """Deal the groups into folds like cards, class by class, and return each example's fold.

    A fold that holds all of some class could not be tested, so those groups are never tested.
    """
    rng = np.random.default_rng(seed)
    rarest_last = np.argsort(-np.bincount(labels)[labels], kind="stable")
    suit = pd.Series(labels[rarest_last]).groupby(groups[rarest_last]).last().to_numpy()
    order = np.lexsort((rng.random(len(suit)), suit))
    folds = (np.argsort(order) % n_folds)[groups]
    spread = pd.Series(folds).groupby(labels).nunique().to_numpy()
    return np.where(np.isin(groups, groups[spread[labels] == 1]), NEVER, folds)


def hold_out(labels: Array, groups: Array, most: int, seed: int) -> Array:
    """Which examples to hold out: a fifth, or about `most` if that is fewer. It may be none."""
    numbers = np.unique(groups, return_inverse=True)[1]
    return np.asarray(deal(labels, numbers, max(5, round(len(labels) / most)), seed) == 0)
