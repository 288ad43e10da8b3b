"""How the bank keeps its surprises: in four bits each, since reading them is most of the work.

A *row* is one value of one atom. Each exemplar has one of `LEVELS` levels there, and the row's
table gives the surprise of each level. The levels lie in a *plane*, which rows may share: a pixel's
chance of being on also says its chance of being off.

A plane is cut into *blocks* of four runs of `WIDTH` exemplars. A block is `WIDTH` 16-bit words, one
line of the cache. A word holds an exemplar of each run, the first run in the lowest bits.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ipbook.arrays import Array
from ipbook.models.exemplars import lanes
from ipbook.models.exemplars.kernels import compiled, inlined
from ipbook.models.exemplars.lanes import WIDTH

UNITS = 16  # Surprises are whole sixteenths of a nat, so sums are exact, in any order.
LEVELS, BLOCK = 16, 4 * WIDTH
ROWS_AT_ONCE = 128  # so that their sum fits in 16 bits


class Surprises(NamedTuple):
    """Minus the log-probability of each row for each exemplar, as arrays or as tensors.

    Attributes:
        words: Planes × words.
        planes: Each row's plane.
        tables: Rows × levels, a byte each.
    """

    words: Any
    planes: Any
    tables: Any

    @classmethod
    def blank(cls, planes: Array, size: int) -> "Surprises":
        """Zeros for `size` exemplars, with each block at the start of a line of the cache."""
        shape = planes.max() + 1, -(-size // BLOCK) * WIDTH
        room = np.zeros(shape[0] * shape[1] + WIDTH, np.int16)
        words = room[-room.ctypes.data // 2 % WIDTH :][: len(room) - WIDTH].reshape(shape)
        return cls(words, planes, np.zeros((len(planes), LEVELS), np.uint8))

    def to(self, device: torch.device) -> "Surprises":
        """The same as tensors."""
        return Surprises(*(torch.from_numpy(each).to(device) for each in self))

    def at(self, rows: Tensor, exemplars: Tensor) -> Tensor:
        """As if these tensors were a matrix of rows × exemplars, and it were indexed."""
        word, shift = locate.py_func(exemplars)
        levels = self.words[self.planes[rows], word] >> shift & LEVELS - 1
        return torch.as_tensor(self.tables[rows, levels])


@compiled
def locate(exemplars: Any) -> tuple[Any, Any]:
    """The word of a plane that holds each exemplar's level, and the level's lowest bit."""
    return exemplars // BLOCK * WIDTH + exemplars % WIDTH, exemplars % BLOCK // WIDTH * 4


@compiled
def set_row(surprises: Surprises, row: int, kinds: Array, surprise: Array) -> None:
    """Fill a row's own plane: an exemplar of kind k has `surprise[k]`.

    More than `LEVELS` distinct surprises are rounded to even steps from the least to the most.
    """
    table = np.unique(surprise)
    if len(table) > LEVELS:
        table = (np.linspace(table[0], table[-1], LEVELS) + 0.5).astype(np.uint8)
    levels = [np.abs(table.astype(np.int64) - each).argmin() for each in surprise]
    surprises.tables[row, : len(table)] = table
    for exemplar, kind in enumerate(kinds):
        word, shift = locate(exemplar)
        surprises.words[surprises.planes[row], word] |= levels[kind] << shift


@inlined
def block_sums(words: Array, firsts: Array, tables: Array, k: int, block: int, coming: int) -> Any:
    """Each run's sum of `ROWS_AT_ONCE` rows from the `k`-th on. Fetches a coming block meanwhile.

    `firsts` and `tables` hold each row's first word and its table.
    """
    a = b = c = d = lanes.spread(np.int16(0))
    for row in range(np.uint64(k), np.uint64(min(k + ROWS_AT_ONCE, len(firsts)))):
        lanes.prefetch(words, firsts[row] + coming * WIDTH)
        levels = lanes.load(words, firsts[row] + block * WIDTH, WIDTH, 0)
        a_and_c = lanes.look_up(tables, row * LEVELS, levels)
        b_and_d = lanes.look_up(tables, row * LEVELS, levels >> 4)
        a, b, c, d = a + a_and_c, b + b_and_d, c + (a_and_c >> 8), d + (b_and_d >> 8)
    return a - (c << 8), b - (d << 8), c, d  # the high bytes went into `a` and `b` as well


@compiled
def of_rows(surprises: Surprises, rows: Array) -> tuple[Array, Array, Array]:
    """The first three arguments of `block_sums`."""
    words, planes, tables = surprises
    return words, planes[rows] * words.shape[1], tables[rows]


@compiled
def row_sums(surprises: Surprises, rows: Array, exemplars: Array) -> Array:
    """Sum the rows at these exemplars, which are in rising order."""
    totals, sums = np.zeros(len(exemplars), np.int32), np.empty(BLOCK, np.int16)
    words, firsts, tables = of_rows(surprises, rows)
    for first in range(0, len(rows), ROWS_AT_ONCE):
        start = 0
        while start < len(exemplars):
            block, stop = exemplars[start] // BLOCK, start
            while stop < len(exemplars) and exemplars[stop] // BLOCK == block:
                stop += 1
            coming = exemplars[min(stop, len(exemplars) - 1)] // BLOCK
            for k, run in enumerate(block_sums(words, firsts, tables, first, block, coming)):
                lanes.store(sums, k * WIDTH, run)
            for i in range(start, stop):
                totals[i] += sums[exemplars[i] % BLOCK]
            start = stop
    return totals
