"""Labels of any hashable type, as class numbers."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ipbook.arrays import Array, as_array


def as_labels(y: Any) -> Array:
    """Return labels as a one-dimensional array, without turning a mixture of types into text."""
    if isinstance(y, list | tuple | range):
        rows = [as_array(v).tolist() if hasattr(v, "ndim") and not np.isscalar(v) else v for v in y]
        values = [
            row[0] if isinstance(row, list | tuple) and len(row) == 1 else row for row in rows
        ]
        nested = any(isinstance(value, list) for value in values)
        series = pd.Series(values, dtype=None if values else object)
        labels = np.array(values, dtype=object, ndmin=2) if nested else series.to_numpy()
    else:
        labels = as_array(y.toarray() if hasattr(y, "toarray") else y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(
            f"Labels have shape {labels.shape}. Give one label for each example; "
            "for one-hot labels, pass y.argmax(axis=1)."
        )
    missing = np.flatnonzero(pd.isna(labels))
    if len(missing):
        raise ValueError(
            f"{len(missing)} labels are missing, the first at position {missing[0]}. "
            "Drop those examples, or give them a class of their own."
        )
    return labels


def number_classes(y: Any) -> tuple[Array, Array]:
    """Return the distinct labels, sorted where they can be, and each example's place among them."""
    labels = as_labels(y)
    classes = pd.unique(labels)
    if labels.dtype.kind == "f" and len(classes) > 20 and (classes % 1).any():
        raise ValueError(
            f"The labels look continuous: {len(classes)} distinct numbers, not all whole. "
            "Bin them into classes first, for example with pandas.qcut(y, 4, labels=False)."
        )
    with suppress(TypeError):
        classes = np.sort(classes)
    return classes, class_numbers(labels, classes)


def class_numbers(y: Any, classes: Array) -> Array:
    """Return each label's place among `classes`, the labels seen in training."""
    place = {label: i for i, label in enumerate(classes.tolist())}
    spelt = {str(label): i for label, i in place.items()}  # 1 may be text in only one of two files
    try:
        places = [place[v] if v in place else spelt[str(v)] for v in as_labels(y).tolist()]
        return np.array(places, dtype=np.int64)
    except KeyError as error:
        raise ValueError(
            f"The label {error.args[0]!r} was never seen in training. "
            "Add training examples of that class, or drop it from the test set."
        ) from None
