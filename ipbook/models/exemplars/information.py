"""The CPU's compiled loops for a query's information: step 6 in `engine.py`, for one history."""

import numpy as np

from ipbook.arrays import Array
from ipbook.models.exemplars import lanes
from ipbook.models.exemplars.kernels import compiled
from ipbook.models.exemplars.surprises import LEVELS, UNITS, Surprises, locate

CHANCE = np.exp(-np.arange(256) / UNITS).astype(np.float32)
RARE = 1e-30  # stands in for a probability of 0
AT_ONCE = 256  # particles: few enough for the cache, and for BLAS to keep to one thread


@compiled
def value_chances(surprises: Surprises, first_rows: Array, sizes: Array, particles: Array) -> Array:
    """Each particle's probability for each value of each atom: atoms × values × particles."""
    chances = np.zeros((len(sizes), sizes.max(), len(particles)), np.float32)
    words, planes, tables = surprises
    at, shifts = np.empty(len(particles), np.uint32), np.empty(len(particles), np.uint8)
    for i in range(len(particles)):
        at[i], shifts[i] = locate(particles[i])
    levels, table, plane = np.empty(len(particles), np.uint8), np.empty(LEVELS, np.float32), -1
    for k in range(len(sizes)):
        total, last = np.zeros(len(particles), np.float32), first_rows[k] + sizes[k] - 1
        for row in range(first_rows[k], last + 1):
            if planes[row] != plane:
                plane, next_atom = planes[row], first_rows[min(k + 1, len(sizes) - 1)]
                following = plane + 1 if plane < planes[last] else planes[next_atom]
                for i in range(len(particles)):
                    lanes.prefetch(words, following * words.shape[1] + at[i])
                    levels[i] = words[np.uint64(plane), at[i]] >> (shifts[i] & 15) & LEVELS - 1
            out = chances[k, row - first_rows[k]]
            for level in range(LEVELS):
                table[level] = CHANCE[tables[row, level]]
            for i in range(len(out)):
                out[i] = table[levels[i]]
            for i in range(len(out)):
                total[i] += out[i]
        for value in range(sizes[k]):
            out = chances[k, value]
            for i in range(len(out)):
                out[i] /= total[i]
    return chances


@compiled
def likelihoods(chances: Array, answers: Array) -> Array:
    """Each particle's probability for each answer: answers × particles."""
    products = np.ones((len(answers), chances.shape[2]))
    for a in range(len(answers)):
        product = products[a]
        for k in range(answers.shape[1]):
            chance = chances[k, answers[a, k]]
            for i in range(len(product)):
                product[i] *= chance[i]
    return products


@compiled
def _every_likelihood(chances: Array, sizes: Array, start: int, factors: Array) -> Array:
    """`likelihoods` of every answer, for the particles from `start`, each times its factor."""
    products, done = np.empty((sizes.prod(), len(factors)), np.float32), 1
    for i in range(len(factors)):
        products[0, i] = factors[i]
    for k in range(len(sizes)):
        for value in range(sizes[k] - 1, -1, -1):  # value 0 comes last, as it overwrites its source
            chance = chances[k, value, start:]
            for a in range(done):
                if value:
                    for i in range(len(factors)):
                        products[value * done + a, i] = products[a, i] * chance[i]
                else:
                    for i in range(len(factors)):
                        products[a, i] *= chance[i]
        done *= sizes[k]
    return products


@compiled
def every_joint(chances: Array, sizes: Array, weights: Array, edges: Array) -> Array:
    """The probability of each class and answer: classes × answers.

    An answer is a head and a tail, so the sum over particles is a product of two small matrices.
    """
    half, ones = (len(sizes) + 1) // 2, np.ones(AT_ONCE, np.float32)
    joint = np.zeros((len(edges) - 1, sizes.prod()))
    for label in range(len(joint)):
        for start in range(edges[label], edges[label + 1], AT_ONCE):
            some = weights[start : min(start + AT_ONCE, edges[label + 1])]
            heads = _every_likelihood(chances[:half], sizes[:half], start, some)
            tails = _every_likelihood(chances[half:], sizes[half:], start, ones[: len(some)])
            part = np.dot(heads, tails.T).ravel()
            for a in range(len(part)):
                joint[label, a] += part[a]
    return joint


@compiled
def enumerated(
    surprises: Surprises,
    first_rows: Array,
    sizes: Array,
    particles: Array,
    weights: Array,
    edges: Array,
    masses: Array,
) -> float:
    """The information of the atoms together, summed over all their answers."""
    chances = value_chances(surprises, first_rows, sizes, particles)
    return divergence(every_joint(chances, sizes, weights, edges), masses)


@compiled
def divergence(joint: Array, masses: Array) -> float:
    """The mean divergence of the next posterior from `masses`, in bits."""
    chances, nats = np.zeros(joint.shape[1]), 0.0
    for label in range(len(joint)):
        for a in range(len(chances)):
            chances[a] += joint[label, a]
    for k in np.flatnonzero(masses):
        for a in range(len(chances)):
            ratio = (joint[k, a] + RARE) / (chances[a] * masses[k] + RARE)
            nats += joint[k, a] * _log(np.float32(ratio))
    return max(nats / np.log(2), 0.0)


@compiled
def _log(x: np.float32) -> np.float32:
    """The logarithm, to a float's precision, in a form that the compiler can put in lanes."""
    octaves = np.int32(np.float32(x * np.float32(2**0.5)).view(np.int32) >> 23) - np.int32(127)
    near_1 = np.int32(np.float32(x).view(np.int32) - (octaves << 23)).view(np.float32)
    z = (near_1 - np.float32(1)) / (near_1 + np.float32(1))
    series = np.float32(2 / 3) + z * z * (np.float32(2 / 5) + z * z * np.float32(2 / 7))
    return np.float32(np.int32(octaves)) * np.float32(np.log(2)) + z * (
        np.float32(2) + z * z * series
    )


@compiled
def of_each_atom(
    surprises: Surprises,
    first_rows: Array,
    sizes: Array,
    particles: Array,
    weights: Array,
    edges: Array,
    masses: Array,
) -> Array:
    """The information of each atom alone."""
    bits = np.zeros(len(sizes))
    for k in range(len(sizes)):
        chances = value_chances(surprises, first_rows[k : k + 1], sizes[k : k + 1], particles)
        bits[k] = divergence(by_class(chances[0], weights, edges), masses)
    return bits


@compiled
def by_class(chances: Array, weights: Array, edges: Array) -> Array:
    """Sum weighted chances, answers × particles, over each class: classes × answers."""
    joint = np.empty((len(edges) - 1, len(chances)))
    for label in range(len(joint)):
        for a in range(len(chances)):
            total = weights.dtype.type(0)
            for j in range(edges[label + 1] - edges[label]):
                i = np.uint64(edges[label]) + np.uint64(j)
                total += chances[a, i] * weights[i]
            joint[label, a] = total
    return joint
