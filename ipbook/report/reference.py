"""A standard classifier on the unreduced data, to notice when the model is the weak link."""

from typing import Any

import numpy as np
import pandas as pd

from ipbook.arrays import Array, as_array
from ipbook.data.splits import take

TEST_EXAMPLES = 1000
NO_GUESS = -1


def reference_guesses(X: Any, labels: Array, X_test: Any, n_test: int, seed: int) -> Array:
    """A forest's class for up to `n_test` test inputs, and `NO_GUESS` for the others.

    It trains on a subsample, to take seconds at most. That can only make it slower to complain.
    """
    from sklearn.ensemble import ExtraTreesClassifier  # slow to import

    rng = np.random.default_rng(seed)
    guesses = np.full(len(X_test), NO_GUESS)
    n_train = min(4000, 200_000 // (labels.max() + 1))
    train, test = rng.permutation(len(X))[:n_train], rng.permutation(len(X_test))[:n_test]
    features = _features(take(X, train), take(X_test, test)) if len(test) else None
    if features is not None:
        forest = ExtraTreesClassifier(50, random_state=rng.integers(2**31))
        guesses[test] = forest.fit(features[: len(train)], labels[train]).predict(
            features[len(train) :]
        )
    return guesses


def weak_model(forest: Array, model: Array, labels: Array, *, balanced: bool) -> list[str]:
    """A warning if the forest wins by three points and by three standard errors as well."""
    forest, model, labels = (part[forest != NO_GUESS] for part in (forest, model, labels))
    weights = 1 / np.bincount(labels)[labels] if balanced else np.ones(len(labels))
    theirs, ours = (weights / weights.sum() * (guess == labels) for guess in (forest, model))
    if (theirs - ours).sum() <= max(0.03, 3 * float(np.linalg.norm(theirs - ours))):
        return []
    return [
        f"On {len(labels)} test examples, a random forest on the unreduced data scores "
        f"{theirs.sum():.1%}, and this model, shown everything, only {ours.sum():.1%}. So relative "
        "accuracy makes the task look easier than it is. Keep more detail in the queries, or use "
        "a better model."
    ]


def _features(X: Any, X_test: Any) -> Array | None:
    """Both sets of inputs as rows of numbers, or None if they are neither tables nor arrays."""
    if isinstance(X, pd.DataFrame) and isinstance(X_test, pd.DataFrame):
        table = pd.concat([X, X_test], ignore_index=True)[X.columns]
    else:
        try:
            values = np.concatenate([as_array(X), as_array(X_test)])
        except ValueError:  # pictures of mixed sizes, say
            return None
        values = values.reshape(len(values), -1)
        values = values[:, :: max(1, values.shape[1] // 4096)]
        if values.dtype.kind in "biuf":
            return _finite(values)
        table = pd.DataFrame(values).infer_objects()
    columns = [_numbers(column) for _, column in table.items()]
    kept = [column for column in columns if column is not None]
    return _finite(np.column_stack(kept)) if kept else None


def _numbers(column: pd.Series) -> Array | None:
    """A column as numbers. Identifiers are left out: in a sorted file they give the label away."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(dtype=float, na_value=np.nan)
        whole = np.array_equal(values, values.round())
        return None if whole and column.is_unique else values
    codes = pd.factorize(column.astype(str))[0]
    return None if codes.max() >= len(codes) / 2 else np.asarray(codes)


def _finite(values: Array) -> Array:
    """Missing and huge values made into ones that a forest accepts."""
    return np.nan_to_num(np.clip(values.astype(float), -1e30, 1e30), nan=-2e30).astype(np.float32)
