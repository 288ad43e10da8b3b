"""Array types, the one conversion from what users pass to NumPy, and pictures as short text."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def as_array(values: Any) -> Array:
    """Return a list, array, DataFrame or torch tensor (on any device) as a NumPy array."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    return np.asarray(values)


def pack(picture: Any) -> str:
    """Values from 0 to 1 as sixteen shades, the letters a to p. A run is written as in `a12`.

    >>> pack([[0, 0, 0], [1, 0.4, 0.4]])
    'a3pgg'
    """
    values = np.asarray(picture, float).ravel()
    if not np.all((values > -1e-6) & (values < 1 + 1e-6)):
        raise ValueError("An image's values must lie between 0 and 1. Divide by the largest.")
    letters = (np.rint(values * 15).astype(np.uint8) + ord("a")).tobytes().decode()
    return re.sub(r"(.)\1{2,}", lambda run: f"{run[1]}{len(run[0])}", letters)
