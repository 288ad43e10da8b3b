"""Tasks made from pictures: with noise, with shifts, and as scenes whose contents are known."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from ipbook.arrays import Array, as_array
from ipbook.data.checks import checked
from ipbook.data.frames import as_labels

ROWS = {1: [""], 2: ["top", "bottom"], 3: ["top", "middle", "bottom"]}
COLUMNS = {1: [""], 2: ["left", "right"], 3: ["left", "centre", "right"]}

Places = Annotated[int, Field(ge=1, le=3)]


def flip_pixels(images: Any, probability: float, seed: int = 0) -> Array:
    """Flip each pixel of binary images independently. Give each split a seed of its own.

    >>> flip_pixels(np.zeros((1, 1, 3), dtype=bool), 1.0)
    array([[[ True,  True,  True]]])
    """
    images = as_array(images)
    if not 0 <= probability <= 1:
        raise ValueError(f"probability must be from 0 to 1, not {probability!r}. For 5%, use 0.05.")
    if images.dtype != bool and not np.isin(images, (0, 1)).all():
        raise ValueError("Only binary pixels can be flipped. Threshold the images first.")
    draws = np.random.default_rng(seed).random(images.shape, dtype=np.float32)
    return np.asarray(images.astype(bool) ^ (draws < probability))


@checked
def translate(images: Any, most: NonNegativeInt, seed: int = 0) -> Array:
    """Shift each image by a random whole number of pixels, from `-most` to `most` on each axis.

    The frame keeps its size: what leaves it is lost, and what enters it is zero.
    """
    images = as_array(images)
    if images.ndim < 3:
        raise ValueError(f"Images must be n × height × width, not {images.shape}. Reshape them.")
    height, width = images.shape[1:3]
    if most >= min(height, width):
        raise ValueError(f"The largest shift must be from 0 to {min(height, width) - 1}.")
    padded = np.pad(images, [(0, 0), (most, most), (most, most)] + [(0, 0)] * (images.ndim - 3))
    corners = np.random.default_rng(seed).integers(0, 2 * most + 1, (len(images), 2))
    moved = np.empty_like(images)
    for i, (top, left) in enumerate(corners):
        moved[i] = padded[i, top : top + height, left : left + width]
    return moved


@dataclass(frozen=True, eq=False, repr=False)
class Scenes:
    """Pictures with an object in each place of a grid.

    Attributes:
        pictures: The scenes, n × height × width.
        contents: The label of the object in each place, n × places, row by row.
        places: The name of each place, such as "top left".
        classes: The labels that an object may have.
    """

    pictures: Array
    contents: Array
    places: list[str]
    classes: list[Any]

    def answers(self) -> pd.DataFrame:
        """The answer to "7 in the top left?", and so on, for each scene: a table for `Concepts`."""
        return pd.DataFrame(
            {
                f"{label} in the {place}?": self.contents[:, j] == label
                for j, place in enumerate(self.places)
                for label in self.classes
            }
        )


@checked
def compose_scenes(
    images: Any, labels: Any, n: PositiveInt, grid: tuple[Places, Places] = (2, 2), seed: int = 0
) -> Scenes:
    """Make `n` scenes by filling a grid of up to 3 × 3 with pictures drawn independently.

    Compose training and test scenes from different pictures, so that no object is in both.

    >>> scenes = compose_scenes(np.ones((2, 4, 4)), ["cat", "dog"], n=5, grid=(1, 2))
    >>> scenes.pictures.shape, scenes.answers().columns[-1]
    ((5, 4, 8), 'dog in the right?')
    """
    images, labels = as_array(images), as_labels(labels)
    rows, columns = grid
    if images.ndim < 3 or not len(images) == len(labels) > 0:
        raise ValueError(
            f"Give pictures, n × height × width, and a label for each; these have shape "
            f"{images.shape}, with {len(labels)} labels."
        )
    drawn = np.random.default_rng(seed).integers(len(images), size=(n, rows, columns))
    height, width, *channels = images.shape[1:]
    pictures = images[drawn].swapaxes(2, 3).reshape(n, rows * height, columns * width, *channels)
    places = [f"{r} {c}".strip() or "picture" for r in ROWS[rows] for c in COLUMNS[columns]]
    classes = sorted(set(labels.tolist()), key=str)
    return Scenes(pictures, labels[drawn].reshape(n, -1), places, classes)
