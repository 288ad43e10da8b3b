"""The training pictures that are nearest to a whole picture, at half the size.

The search runs on the CPU for either engine. It skips blank squares, and keeps no distances but
the least, which makes it quicker than a product of matrices.
"""

import numpy as np

from ipbook.arrays import Array
from ipbook.models.exemplars import lanes
from ipbook.models.exemplars.kernels import compiled, in_threads
from ipbook.models.exemplars.lanes import WIDTH

AT_ONCE = 32  # pictures share one pass over the training pictures


class Shortlist:
    """A search among `originals`: pictures × height × width, with values from 0 to `top`."""

    def __init__(self, originals: Array, top: int, size: int) -> None:
        self.size = min(size, len(originals))
        self.exact = np.min_scalar_type(-8 * originals[0].size * top**2)  # holds any distance
        squares = np.pad(_halved(originals), ((0, -len(originals) % WIDTH), (0, 0)))
        # A tile holds `WIDTH` pictures, one to a lane.
        tiles = squares.reshape(-1, WIDTH, squares.shape[1]).transpose(0, 2, 1)
        self.tiles: Array = np.ascontiguousarray(tiles, self.exact)
        self.norms = np.einsum("tsl,tsl->tl", self.tiles, self.tiles).ravel()[: len(originals)]

    def __call__(self, pictures: Array) -> Array:
        """The places of each picture's nearest originals, in order. Ties go to the first."""
        squares = _halved(pictures).astype(self.exact)
        parts = np.split(squares, range(AT_ONCE, len(squares), AT_ONCE))
        found = in_threads(lambda some: _nearest(self.tiles, self.norms, some, self.size), parts)
        return np.concatenate(found)


def _halved(pictures: Array) -> Array:
    """Sums over squares of 2 × 2 pixels. They are whole, so distances are exact."""
    _, height, width = pictures.shape
    even = np.pad(pictures, ((0, 0), (0, height % 2), (0, width % 2)))
    rows = np.add(even[:, ::2], even[:, 1::2], dtype=np.int16, casting="unsafe")
    return np.asarray(rows[:, :, ::2] + rows[:, :, 1::2]).reshape(len(pictures), -1)


@compiled
def _nearest(tiles: Array, norms: Array, pictures: Array, size: int) -> Array:
    """Distances here leave out the picture's own norm, which changes no order."""
    squares, factors = np.empty(pictures.shape, np.int64), np.empty_like(pictures)
    counts, far = np.zeros(len(pictures), np.int64), norms.max() + 1
    for p in range(len(pictures)):
        for square in np.flatnonzero(pictures[p]):
            squares[p, counts[p]], factors[p, counts[p]] = square, -2 * pictures[p, square]
            counts[p] += 1
    least, places = np.full((len(pictures), size), far), np.zeros((len(pictures), size), np.int64)
    inside = np.empty(WIDTH, norms.dtype)
    for tile in range(len(tiles)):
        first, start = tile * WIDTH, tile * tiles.shape[1]
        for p in range(len(pictures)):
            distances = lanes.load(norms, first, len(norms) - first, far)
            for k in range(counts[p]):
                row = lanes.load(tiles, (start + squares[p, k]) * WIDTH, WIDTH, 0)
                distances = distances + row * factors[p, k]
            hits = np.int64(lanes.flags(distances < least[p, size - 1]))
            lanes.store(inside, 0, distances)
            while hits:
                lane, hits = lanes.lowest(hits), hits & (hits - 1)
                _insert(least[p], places[p], inside[lane], first + lane)
    return places


@compiled
def _insert(least: Array, places: Array, distance: int, place: int) -> None:
    """Put a distance among the rising `least`, if it is below the last, which then drops out."""
    i = len(least) - 1
    if distance < least[i]:
        while i and distance < least[i - 1]:
            least[i], places[i] = least[i - 1], places[i - 1]
            i -= 1
        least[i], places[i] = distance, place
