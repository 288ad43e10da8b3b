"""The steps in `engine.py` for one history, joined so that a thread makes one call for them."""

import numpy as np

from ipbook.arrays import Array
from ipbook.models.exemplars import choosing, engine, tilting, weighing
from ipbook.models.exemplars.kernels import compiled


@compiled
def believe(
    total: Array,
    least: int,
    counted: Array,
    starts: Array,
    members: Array,
    packed: Array,
    bits: int,
    top: int,
    values: Array,
    live: Array,
    sharpness: float,
    neighbours: float,
    size: int,
    offset: float,
    scale: Array,
) -> tuple[float, Array, Array, Array, Array, Array]:
    """Steps 2 and 3: the sharpness, particles, edges, weights and words, and the evidence's sums.

    `total` covers the exemplars in `members`, or all if that is empty. `top` is a pixel's
    greatest value, and 0 for a table.
    """
    if sharpness == 0:
        sharpness = engine.sharpness_for(weighing.histogram(counted, least), neighbours)
    window, sums = engine.window(sharpness), np.zeros((len(scale), 4))
    runs = weighing.weigh(total, least, starts, live, sharpness, window, sums)
    gaps = engine.gaps(sums[:, 0].copy(), scale, size, starts[-1])
    particles, edges, weights = weighing.draw(
        total, least, starts, live, sharpness, window, runs, gaps, offset, size
    )
    for i in range(len(particles) if len(members) else 0):
        particles[i] = members[particles[i]]
    words = tilting.gather(packed, particles)
    if top:
        misfits = tilting.tilt(words, weights, edges, bits, values, top, sharpness)
        for label in range(len(sums)):
            sums[label, 2], sums[label, 3] = misfits[0, label], misfits[1, label]
    return sharpness, particles, edges, weights, words, sums


@compiled
def pick(
    words: Array,
    bits: int,
    weights: Array,
    edges: Array,
    masses: Array,
    unseen: Array,
    allowed: Array,
    candidates: int,
    reveals: Array,
    radix: Array,
    n_codes: int,
    costs: Array,
) -> tuple[int, Array]:
    """Steps 4 and 5: the query, and the particles' weights across all the classes."""
    places, ends, kept = choosing.panel(weights, edges)
    few = np.empty((len(words), len(places)), np.int32)
    for j in range(len(words)):
        for i in range(len(places)):
            few[j, i] = words[j, places[i]]
    gains = choosing.atom_gains(tilting.bit_means(few, kept, ends), bits, masses, unseen)
    queries = choosing.leaders(choosing.promises(gains, reveals, costs), allowed, candidates)
    kept, every = choosing.overall(kept, ends, masses), choosing.overall(weights, edges, masses)
    worth = _worth(queries, few, bits, kept, ends, unseen, reveals, radix, n_codes, costs)
    if len(places) < len(weights) and len(queries) > 1:
        finalists = choosing.leaders(worth, np.ones(len(worth), np.bool_), engine.FINALISTS)
        queries = queries[finalists]
        worth = _worth(queries, words, bits, every, edges, unseen, reveals, radix, n_codes, costs)
    return queries[choosing.best(worth)], every


@compiled
def _worth(
    queries: Array,
    words: Array,
    bits: int,
    weights: Array,
    edges: Array,
    unseen: Array,
    reveals: Array,
    radix: Array,
    n_codes: int,
    costs: Array,
) -> Array:
    """Each query's score for its cost."""
    worth = choosing.score(queries, words, bits, weights, edges, unseen, reveals, radix, n_codes)
    for i, query in enumerate(queries):
        worth[i] *= 1 / costs[query] if worth[i] > 0 else costs[query]
    return worth
