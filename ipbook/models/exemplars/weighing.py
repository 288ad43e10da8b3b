"""The CPU's compiled loops that weigh the whole bank: step 2 in `engine.py`, for one history.

They compute what `batched.py` does, where the mathematics is easier to read. They take the
exemplars of a class in *runs*, one to a lane.
"""

from typing import Any

import numpy as np

from ipbook.arrays import Array
from ipbook.models.exemplars import lanes
from ipbook.models.exemplars.engine import BIN_BITS, BINS, FINEST
from ipbook.models.exemplars.kernels import compiled, inlined
from ipbook.models.exemplars.lanes import WIDTH

STRETCH = 32 * WIDTH  # exemplars go through one short loop and then the next, while in the cache


@compiled
def histogram(surprises: Array, least: int) -> Array:
    """Count exemplars by their surprise."""
    counts = np.zeros(BINS + 1, np.int64)
    for i in range(len(surprises)):
        counts[np.uint32(min((surprises[i] - least) >> BIN_BITS, BINS))] += 1
    return counts[:-1]


@inlined
def _weights(total: Array, start: int, stop: int, least: int, rate: int, window: int) -> Any:
    """A run's weights: 2 to the power of -excess × rate / 2¹⁶, built as the bits of a float.

    The power's whole part is the float's exponent. A cubic raises 2 to the rest, within 1 in 8,000.
    The lanes are out of order.
    """
    excess = lanes.load(total, start, stop - start, least + window) - least
    whole = lanes.where(excess < window, lanes.high_half(excess, -rate) + 127, 0)
    rest = lanes.where(excess < window, excess * -rate, 0)
    cubic = lanes.unsigned_high_half(rest, 5051) + 14919
    cubic = lanes.unsigned_high_half(lanes.unsigned_high_half(cubic, rest) + 45555, rest)
    return lanes.reread(lanes.join(whole, cubic) << 7, np.float32)


@compiled
def _first_run(start: int, label: int) -> int:
    """Where a class's runs are kept. Every class before it has room for a last, short run."""
    return start // WIDTH + label


@compiled
def weigh(
    total: Array, least: int, starts: Array, live: Array, sharpness: float, window: int, sums: Array
) -> Array:
    """Add each class's weights, and their squares, to `sums`. Return each run's weight."""
    runs, rate = np.empty(len(total) // WIDTH + len(starts), np.float32), round(sharpness / FINEST)
    held = np.empty(STRETCH, np.float32)
    for label in np.flatnonzero(live):
        stop, n = starts[label + 1], np.uint64(_first_run(starts[label], int(label)))
        mass, squares = 0.0, lanes.spread(np.float32(0))
        for first in range(starts[label], stop, STRETCH):
            places = range(0, min(STRETCH, stop - first), WIDTH)
            for i in places:
                lanes.store(held, i, _weights(total, first + i, stop, least, rate, window))
            for i in places:
                weights = lanes.load(held, i, WIDTH, 0)
                runs[n] = run = lanes.total(weights)
                mass, squares, n = mass + run, squares + weights * weights, n + np.uint64(1)
        sums[label, 0], sums[label, 1] = mass, lanes.total(squares)
    return runs


@compiled
def draw(
    total: Array,
    least: int,
    starts: Array,
    live: Array,
    sharpness: float,
    window: int,
    runs: Array,
    gaps: Array,
    offset: float,
    size: int,
) -> tuple[Array, Array, Array]:
    """Systematic resampling within each class, which looks inside a run only if a draw is due.

    Returns the particles, where each class's begin, and weights that sum to 1 in each class.
    """
    drawn = np.empty(size + 2 * len(starts), np.uint32)
    weights, inside = np.empty(len(drawn), np.float32), np.empty(WIDTH, np.float32)
    edges, n, rate = np.zeros(len(starts), np.int64), 0, round(sharpness / FINEST)
    for label in range(len(gaps)):
        first, stop, gap, mass = starts[label], starts[label + 1], gaps[label], 0.0
        own = runs[_first_run(first, label) :][: -((first - stop) // WIDTH) * live[label]]
        due, phases = _due(own, 1 / gap, 1 - offset)
        for k in range(len(due)):
            start = first + due[k] * WIDTH
            lanes.prefetch(total, first + due[min(k + 8, len(due) - 1)] * WIDTH)
            run = lanes.in_order(_weights(total, start, stop, least, rate, window))
            lanes.store(inside, 0, run)
            shares = run * (1 / gap)
            # An exemplar is drawn if its share carries the running total past a whole number.
            passed = lanes.running(shares) + phases[k]
            whole = lanes.convert(lanes.convert(passed, np.int32), np.float32)
            hits = np.int64(lanes.flags(passed - whole < shares))
            while hits and n < len(drawn):
                lane = lanes.lowest(hits)
                drawn[n], weights[n] = start + lane, max(inside[lane], gap)
                mass, n, hits = mass + weights[n], n + 1, hits & (hits - 1)
        for i in range(edges[label], n):
            weights[i] /= mass
        edges[label + 1] = n
    return drawn[:n], edges, weights[:n]


@compiled
def _due(runs: Array, scale: float, passed: float) -> tuple[Array, Array]:
    """The runs in which the scaled running total passes a whole number, and its fraction before."""
    due, phases, n = np.empty(len(runs) + 1, np.int64), np.empty(len(runs) + 1), np.uint64(0)
    passed -= np.floor(passed)
    whole = 0.0
    for i in range(len(runs)):
        due[n], phases[n] = i, passed - whole
        passed += runs[i] * scale
        n += np.uint64(np.floor(passed) > whole)
        whole = np.floor(passed)
    return due[:n], phases[:n]
