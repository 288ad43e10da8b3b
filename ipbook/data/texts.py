"""Texts, from a list, a column or a folder with a folder inside it for each class."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ipbook.arrays import Array
from ipbook.data.frames import as_frame, in_words, tidy
from ipbook.data.images import files_in
from ipbook.data.tables import read_text


def is_texts(X: Any) -> bool:
    """Whether the inputs are one string each, as in a list of strings or a text column."""
    if getattr(X, "shape", ())[1:] == (1,):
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


def read_texts(folder: Path, encoding: str | None = None) -> tuple[Array, Array]:
    """The `.txt` files in each class's folder, in the order of their paths, and their classes."""
    files = [path.relative_to(folder) for path in files_in(folder)]
    paths = [path for path in files if path.suffix.lower() == ".txt" and len(path.parts) > 1]
    labels = [tidy(path.parts[0]) for path in paths]
    if not paths or {"train", "test"} <= {label.lower() for label in labels}:
        raise ValueError(
            f"{folder} must hold a folder of .txt files for each class, such as spam/1.txt and "
            "ham/1.txt, or else only the folders train and test, each laid out so."
        )
    if skipped := sorted(set(files) - set(paths)):
        warnings.warn(
            f"Skipped {len(skipped)} files, such as {skipped[0]}, which are not .txt files inside "
            "a class's folder.",
            stacklevel=4,
        )
    texts = [read_text(folder / path, encoding) for path in paths]
    return np.array(texts, dtype=object), np.array(labels)
