"""The CPU's compiled loops for choosing a query: steps 4 and 5 in `engine.py`, for one history."""

import numpy as np

from ipbook.arrays import Array
from ipbook.models.exemplars.engine import (
    CLOSE,
    LEAVE,
    PANEL,
    PANEL_SHARE,
    SETTLED,
    SMOOTHING,
    WHOLE,
)
from ipbook.models.exemplars.kernels import compiled

LOWEST = -(2**31)
TOGETHER = 8


@compiled
def panel(weights: Array, edges: Array) -> tuple[Array, Array, Array]:
    """Resample each class's particles to fewer: their places, edges and weights."""
    share = max(PANEL / len(weights), PANEL_SHARE)
    places, kept = np.empty(len(weights), np.uint32), np.empty_like(weights)
    ends, n = np.zeros_like(edges), 0
    for label in range(len(edges) - 1):
        draws, running, done = np.ceil((edges[label + 1] - edges[label]) * share), 0.5, 0
        for i in range(edges[label], edges[label + 1]):
            running += weights[i] * draws
            places[n], kept[n] = i, (int(running) - done) / draws if share < 1 else weights[i]
            done = int(running)
            n += kept[n] > 0
        ends[label + 1] = n
    return places[:n], ends, kept[:n]


@compiled
def atom_gains(means: Array, bits: int, masses: Array, unseen: Array) -> Array:
    """How far the bits of each unseen atom, singly, separate the classes (Gini's measure)."""
    on, chi = np.zeros(means.shape[1]), np.zeros(means.shape[1])
    present = np.flatnonzero(masses)
    for label in present:
        for i in range(len(on)):
            on[i] += masses[label] * means[label, i]
    for label in present:
        share = masses[label] ** 2 / (masses[label] + 0.01)
        for i in range(len(on)):
            chi[i] += share * (means[label, i] - on[i]) ** 2
    for i in range(len(on)):
        chi[i] /= on[i] * (1 - on[i]) + 0.01
    gains = np.zeros(len(unseen))
    for atom in range(len(unseen)):
        for i in range(atom * bits, (atom + unseen[atom]) * bits):
            gains[atom] += chi[np.uint64(i)]
    return gains


@compiled
def promises(gains: Array, reveals: Array, costs: Array) -> Array:
    """What each query's atoms gain for its cost."""
    totals = np.empty(len(reveals))
    for query in range(len(reveals)):
        total = 0.0
        for k in range(reveals.shape[1]):
            total += gains[np.uint64(reveals[query, k])] if reveals[query, k] >= 0 else 0.0
        totals[query] = total / costs[query]
    return totals


@compiled
def leaders(worth: Array, allowed: Array, size: int) -> Array:
    """Where the `size` greatest allowed values are, in order. Ties go to the first."""
    keys = np.empty(len(worth), np.int32)  # whole numbers in the order of the values
    for i in range(len(worth)):
        key = np.float32(worth[i]).view(np.int32)
        keys[i] = (key if key >= 0 else LOWEST - key) if allowed[i] else LOWEST
    bar, spare = LOWEST + 1, size  # the highest that `size` keys reach, and the room left at it
    for bit in range(31, -1, -1):
        trial, count = min(bar + (1 << bit), -LOWEST - 1), np.int32(0)
        for i in range(len(keys)):
            count = np.int32(count + (keys[i] >= np.int32(trial)))
        bar, spare = (trial, spare) if count >= size else (bar, size - int(count))
    places, n = np.empty(len(keys), np.int64), 0
    for i in range(len(keys)):
        tied = keys[i] == bar and spare > 0
        places[n], spare = i, spare - tied
        n += (keys[i] > bar) | tied
    return places[:n]


@compiled
def best(worth: Array) -> int:
    """The first of the best."""
    enough, i = worth.max() - CLOSE, 0
    while worth[i] < enough:
        i += 1
    return i


@compiled
def overall(weights: Array, edges: Array, masses: Array) -> Array:
    """Weights that sum to 1 in each class, times the classes' masses."""
    scaled = np.empty_like(weights)
    for label in range(len(masses)):
        for i in range(np.uint64(edges[label]), np.uint64(edges[label + 1])):
            scaled[i] = weights[i] * np.float32(masses[label])
    return scaled


@compiled
def score(
    queries: Array,
    words: Array,
    bits: int,
    weights: Array,
    edges: Array,
    unseen: Array,
    reveals: Array,
    radix: Array,
    n_codes: int,
) -> Array:
    """How far each candidate lowers the mean root of the doubt left: step 5 in `engine.py`.

    Candidates go `TOGETHER`, since one alone would keep waiting for the sum that it has just
    written. A *cell* is one answer to one of them.
    """
    m, heaviest = len(weights), weights.max()
    # One addition sums both the weights (low half) and their squares (high half).
    moments, masses = np.empty(m, np.uint64), class_masses(weights, edges)
    for i in range(m):
        square = np.uint64(np.int64(weights[i] ** 2 / heaviest * WHOLE))
        moments[i] = np.uint64(np.int64(weights[i] * WHOLE + 1)) + (square << np.uint64(32))
    room, n_cells = TOGETHER * min(m, n_codes * len(masses)) + 1, TOGETHER * n_codes
    codes, touched = np.empty((TOGETHER, m), np.uint32), np.empty(room, np.uint32)
    within, across = np.zeros(n_cells, np.uint64), np.zeros(n_cells, np.int32)
    same, squares = np.empty(room, np.int32), np.empty(room, np.int32)
    everyone, prior = np.empty(room, np.int32), np.empty(room, np.float32)
    losses, doubt = np.empty(room, np.float32), np.zeros(n_cells, np.float32)
    pseudo, unit = np.float32(SMOOTHING / m * WHOLE), np.float32(heaviest * WHOLE)
    scores, present = np.zeros(len(queries) + TOGETHER), np.flatnonzero(masses)
    for start in range(0, len(queries) + 1, TOGETHER):  # the last asks nothing: the score to beat
        codes[:] = 0
        for k, query in enumerate(queries[start : start + TOGETHER]):
            _encode(words, bits, reveals[query], unseen, radix[query], n_codes, codes[k])
        n = np.uint64(0)  # counts the groups of particles with one cell and one class
        for label in present:
            first, share = n, np.float32(masses[label])
            for i in range(np.uint64(edges[label]), np.uint64(edges[label + 1])):
                moment = moments[i]  # named, or it would be read again after every write
                for k in range(TOGETHER):
                    cell = np.uint64(codes[k, i] * TOGETHER + k)
                    both = within[cell]
                    within[cell], touched[n] = both + moment, cell
                    n += np.uint64(both == 0)
            for j in range(first, n):
                cell = touched[j]
                both = within[cell]
                within[cell] = 0
                same[j], squares[j] = np.int32(both), np.int32(both >> np.uint64(32))
                prior[j] = share
                across[cell] += np.int32(both)
        for j in range(n):
            everyone[j] = across[touched[j]]
        for j in range(n):
            mass, whole = np.float32(same[j]), np.float32(everyone[j])
            own = np.float32(LEAVE) * min(unit * np.float32(squares[j]) / mass, mass)
            chance = (mass - own + pseudo * prior[j]) / (whole - own + pseudo)
            losses[j] = -mass / whole * _log(chance)
        for j in range(n):
            doubt[touched[j]] += losses[j]
        for j in range(n):
            losses[j] = doubt[touched[j]]
        for j in range(n):
            losses[j] = np.float32(same[j]) * np.sqrt(losses[j] + np.float32(SETTLED))
        for j in range(n):
            cell = touched[j]
            across[cell], doubt[cell] = 0, 0
            scores[np.uint64(start + cell % TOGETHER)] += losses[j]
    return (scores[len(queries)] - scores[: len(queries)]) / WHOLE


@compiled
def _log(x: np.float32) -> np.float32:
    """Close to the logarithm, and much quicker."""
    return np.float32(16) * (np.sqrt(np.sqrt(np.sqrt(np.sqrt(x)))) - np.float32(1))


@compiled
def _encode(
    words: Array, bits: int, atoms: Array, unseen: Array, radix: Array, size: int, codes: Array
) -> None:
    """Add each particle's answer to `codes`. Atoms that are seen, or -1, are skipped."""
    wrap, k = np.int32(size - 1), 0
    while k < len(atoms):
        place, step, width = atoms[k] * bits, np.int32(radix[k]), bits
        k += 1
        if place < 0 or not unseen[atoms[k - 1]]:
            continue
        # Atoms that are neighbours both in a word and in the code are read together.
        while k < len(atoms) and atoms[k] * bits == place + width and radix[k] == step << width:
            if (place + width) % 32 == 0 or not unseen[atoms[k]]:
                break
            width, k = width + bits, k + 1
        word, shift, mask = words[place // 32], np.int32(place % 32), np.int32((1 << width) - 1)
        for i in range(len(codes)):
            value = np.int32(np.int32(np.uint32(word[i]) >> np.uint32(shift & 31)) & mask)
            codes[i] = np.int32(codes[i] + np.int32(value * step)) & wrap


@compiled
def class_masses(weights: Array, edges: Array) -> Array:
    """The total weight of each class."""
    masses = np.zeros(len(edges) - 1)
    for label in range(len(masses)):
        for i in range(np.uint64(edges[label]), np.uint64(edges[label + 1])):
            masses[label] += weights[i]
    return masses
