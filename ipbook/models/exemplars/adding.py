"""The CPU's compiled loops that add up surprises: step 1 in `engine.py`, for one history."""

from typing import Any

import numpy as np

from ipbook.arrays import Array
from ipbook.models.exemplars import lanes
from ipbook.models.exemplars.engine import FAR
from ipbook.models.exemplars.kernels import compiled, inlined
from ipbook.models.exemplars.lanes import WIDTH
from ipbook.models.exemplars.surprises import (
    BLOCK,
    ROWS_AT_ONCE,
    Surprises,
    block_sums,
    of_rows,
    row_sums,
)

AHEAD = 4  # blocks: how far ahead a row is fetched


@compiled
def add_surprise(
    parent: Array,
    least: int,
    surprises: Surprises,
    rows: Array,
    starts: Array,
    live: Array,
    stride: int,
    total: Array,
) -> tuple[int, Array]:
    """Set `total`, which may be `parent`, to the parent's surprise above `least` plus the rows.

    Both have room for whole blocks. The totals of a class that is not live mean nothing. Returns
    the least of the others, and every `stride`-th.
    """
    counted, best = np.empty(len(total) // stride + 1, np.int16), lanes.spread(np.int16(FAR))
    (words, firsts, tables), n, done = of_rows(surprises, rows), 0, 0
    for label in np.flatnonzero(live):
        start, stop = starts[label], starts[label + 1]
        begin, done = max(start // BLOCK, done), -(-stop // BLOCK)  # classes may share a block
        for k in range(0, max(len(rows), 1), ROWS_AT_ONCE):
            before, less = (total, 0) if k else (parent, least)
            for block in range(begin, done):
                a, b, c, d = block_sums(words, firsts, tables, k, block, block + AHEAD)
                _add_run(before, less, a, total, block * BLOCK)
                _add_run(before, less, b, total, block * BLOCK + WIDTH)
                _add_run(before, less, c, total, block * BLOCK + 2 * WIDTH)
                _add_run(before, less, d, total, block * BLOCK + 3 * WIDTH)
        for place in range(start, stop, WIDTH):  # while they are in the cache
            run = lanes.load(total, place, stop - place, FAR)
            best = lanes.where(run < best, run, best)
        for i in range(-(-start // stride), -(-stop // stride)):
            counted[np.uint64(n)] = total[np.uint64(i * stride)]
            n += 1
    bests = np.empty(WIDTH, np.int16)
    lanes.store(bests, 0, best)
    return int(bests.min()), counted[:n]


@inlined
def _add_run(parent: Array, least: int, more: Any, total: Array, place: int) -> None:
    lanes.prefetch(parent, place + AHEAD * BLOCK)
    before = lanes.load(parent, place, WIDTH, 0)
    before = lanes.where(before < FAR, before - least, FAR)
    room = lanes.spread(np.int16(FAR)) - before
    lanes.store(total, place, before + lanes.where(more < room, more, room))


@compiled
def whole_surprise(
    surprises: Surprises, rows: Array, usual: Array, base: Array, members: Array
) -> Array:
    """The members' surprise at the rows, above its least. `base` is the sum of the `usual` rows."""
    odd = np.flatnonzero(rows != usual)
    more, less = row_sums(surprises, rows[odd], members), row_sums(surprises, usual[odd], members)
    for i in range(len(members)):
        more[i] += base[members[i]] - less[i]
    total, least = np.empty(len(members), np.int16), more.min()
    for i in range(len(members)):
        total[i] = min(more[i] - least, FAR)
    return total
