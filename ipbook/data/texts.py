"""Texts, from a list, a column or a folder with a folder inside it for each class."""

from typing import Any

import pandas as pd

from ipbook.data.cells import as_frame, in_words


def is_texts(X: Any) -> bool:
    """Whether the inputs are one string each, as in a list of strings or a text column."""
    if len(shape := getattr(X, "shape", ())) == 2 and shape[1] == 1:
        X = as_frame(X).iloc[:, 0]
    return len(getattr(X, "shape", ())) < 2 and any(isinstance(item, str) for item in X)


def as_texts(X: Any) -> list[str]:
    """A list, a column or a table of one column, as strings. A missing text is empty."""
    if isinstance(X, str):
        raise ValueError("Give a list of texts, even if there is only one: [text].")
    if len(getattr(X, "shape", ())) == 2 and X.shape[1] == 1:
        X = as_frame(X).iloc[:, 0]
    items = list(X)
    if len(getattr(X, "shape", ())) > 1 or not all(map(pd.api.types.is_scalar, items)):
        raise ValueError("Each input must be one text. Give a list of strings, or one column.")
    return ["" if pd.isna(item) else in_words(item) for item in items]
