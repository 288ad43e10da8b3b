"""The CPU's compiled loops over the particles' own values: step 3 in `engine.py`."""

from typing import Any

import numpy as np

from ipbook.arrays import Array
from ipbook.models.exemplars import lanes
from ipbook.models.exemplars.engine import TILT
from ipbook.models.exemplars.kernels import compiled, inlined
from ipbook.models.exemplars.lanes import WIDTH

AHEAD = 12  # particles: how far ahead their values are fetched
LINE = 16  # words in a line of the cache
MASKS = (1 << np.arange(WIDTH)).astype(np.int32)  # a word has one bit for each lane


@compiled
def gather(packed: Array, particles: Array) -> Array:
    """The particles' packed values, words × particles."""
    words = np.empty((packed.shape[1], len(particles)), np.int32)
    for i in range(len(particles)):
        later = particles[min(i + AHEAD, len(particles) - 1)] * len(words)
        for j in range(0, len(words) + LINE - 1, LINE):
            lanes.prefetch(packed, later + min(j, len(words) - 1))
        particle = particles[i]
        for j in range(len(words)):
            words[j, i] = packed[particle, j]
    return words


@inlined
def _where_set(word: np.int32, values: Any) -> Any:
    """The value for each bit of the word that is set, and 0 for the others."""
    masks = lanes.load(MASKS, 0, WIDTH, 0)
    return lanes.where(masks & word == masks, values, 0)


@compiled
def bit_means(words: Array, weights: Array, edges: Array) -> Array:
    """Each class's weighted mean of each bit of the words: classes × bits."""
    means = np.empty((len(edges) - 1, WIDTH * len(words)), np.float32)
    for label in range(len(means)):
        for j in range(len(words)):
            sums = lanes.spread(np.float32(0))
            for i in range(np.uint64(edges[label]), np.uint64(edges[label + 1])):
                sums = sums + _where_set(words[j, i], lanes.spread(weights[i]))
            lanes.store(means, (label * len(words) + j) * WIDTH, sums)
    return means


@compiled
def _only(words: Array, bits: int, atoms: Array) -> Array:
    """The particles' values at these atoms, packed anew."""
    kept, k = np.zeros(((len(atoms) * bits + 31) // 32, words.shape[1]), np.int32), 0
    while k < len(atoms):
        source, target, width = atoms[k] * bits, k * bits, bits
        k += 1
        # Atoms that are neighbours in both words move together.
        room = 32 - max(source % 32, target % 32)
        while k < len(atoms) and atoms[k] * bits == source + width and width < room:
            width, k = width + bits, k + 1
        word, out, mask = words[source // 32], kept[target // 32], np.uint32((1 << width) - 1)
        down, up = np.uint32(source & 31), np.uint32(target & 31)
        for i in range(len(out)):
            out[i] |= np.uint32(np.uint32(np.uint32(word[i]) >> down) & mask) << up
    return kept


@compiled
def _misses(means: Array, bits: int, values: Array, top: int, distances: Array) -> Array:
    """Set each class's squared distance from the values, which run from 0 to `top`.

    Returns what each bit of a particle adds to its lean towards its class's error.
    """
    leans = np.zeros(means.shape, np.float32)
    for label in range(len(means)):
        for atom in range(len(values)):
            error = -float(values[atom])
            for bit in range(bits):
                error += means[label, atom * bits + bit] * (1 << bit)
            distances[label] += (error / top) ** 2
            for bit in range(bits):
                leans[label, atom * bits + bit] = error * (1 << bit) / top**2
    return leans


@compiled
def _lean(words: Array, weights: Array, edges: Array, leans: Array, strength: float) -> None:
    """Move each class's weight away from the particles that lean towards its error."""
    totals = np.empty(len(weights), np.float32)
    for label in range(len(leans)):
        first, last, mass = np.uint64(edges[label]), np.uint64(edges[label + 1]), 0.0
        least = np.float32(1e30)
        for i in range(first, last):
            sums = lanes.spread(np.float32(0))
            for j in range(len(words)):
                each = lanes.load(leans, (label * len(words) + j) * WIDTH, WIDTH, 0)
                sums = sums + _where_set(words[j, i], each)
            totals[i] = lanes.total(sums)
            least = min(least, totals[i])
        for i in range(first, last):
            weights[i] *= np.exp(np.float32(max(strength * (least - totals[i]), -20)))
            mass += weights[i]
        for i in range(first, last):
            weights[i] /= mass


@compiled
def tilt(
    words: Array, weights: Array, edges: Array, bits: int, values: Array, top: int, sharpness: float
) -> Array:
    """Tilt the weights. Return each class's misfit before and after."""
    seen, misfits = np.flatnonzero(values >= 0), np.zeros((2, len(edges) - 1))
    words, values = _only(words, bits, seen), values[seen]
    leans = _misses(bit_means(words, weights, edges), bits, values, top, misfits[0])
    _lean(words, weights, edges, leans, TILT * sharpness)
    _misses(bit_means(words, weights, edges), bits, values, top, misfits[1])
    for label in range(len(edges) - 1):
        for k in range(2):
            misfits[k, label] *= sharpness if edges[label + 1] > edges[label] else np.nan
    return misfits
