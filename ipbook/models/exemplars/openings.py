"""The first questions about a picture, chosen by looking two questions ahead.

The greedy choice ignores how well the next question can build on it. Looking further takes many
exemplars and much time, so it is done once, on the CPU, for the few histories that many exemplars
share exactly. Those are the histories that most inputs pass through.
"""

from typing import Any

import numpy as np

from ipbook.arrays import Array
from ipbook.models.exemplars import choosing, tilting
from ipbook.models.exemplars.bank import Bank
from ipbook.models.exemplars.engine import FEW_CANDIDATES, answer_codes
from ipbook.models.exemplars.kernels import compiled, in_threads
from ipbook.models.protocol import Sample

COMMON = 1000  # training examples' worth of exemplars must share a history
DEEPEST = 2  # questions are planned; planning more saved nothing on held-out pictures
JUDGES = 40_000  # of a history's exemplars, at most, judge its queries
TRIED = 48  # queries, the best by the greedy score, are followed by a second
FEWEST = 30  # judges must give an answer for a second query to be chosen after it
COVERED = 0.75  # of them must give such answers, or the answers are too varied to plan for


def plan_openings(bank: Bank, sample: Sample, seed: int) -> dict[bytes, int]:
    """The query for each common history, keyed by the bytes of its `Belief.values`."""
    layout = sample.layout
    if layout.reveals.shape[1] == 1 or np.ptp(layout.costs) > 0:
        return {}
    planner, random, openings = Planner(bank, sample), np.random.default_rng(seed), {}
    histories = [(np.arange(len(bank), dtype=np.uint32), np.full(layout.n_atoms, -1, np.int16), 1)]
    for rows, values, length in histories:
        if len(rows) < COMMON * bank.copies:
            continue
        query = planner.best(np.sort(random.permutation(rows)[:JUDGES]), values < 0)
        if query is None:
            continue
        openings[values.tobytes()], atoms = query, layout.atoms_of(query)
        for group in planner.split(rows, query) if length < DEEPEST else []:
            after = values.copy()
            after[atoms] = planner.values(group[0], atoms)
            histories.append((group, after, length + 1))
    return openings


class Planner:
    """Scores queries on rows of the bank, in rising order, as step 5 in `engine.py` does."""

    def __init__(self, bank: Bank, sample: Sample) -> None:
        self.bank, self.layout, self.packed = bank, sample.layout, bank.packed.cpu().numpy()
        self.radix, self.n_codes = answer_codes(self.layout)
        self.shares = sample.prior / np.diff(bank.starts)

    def best(self, rows: Array, unseen: Array) -> int | None:
        """The query that gains most together with the best query after each of its answers."""
        queries = np.flatnonzero(self.layout.reveal_any(unseen[None]))
        if len(queries) < 2:
            return None
        # A copy of the judges' values is small enough for the cache.
        packed, starts = self.packed[rows], rows.searchsorted(self.bank.starts)
        everyone, layout = np.arange(len(rows), dtype=np.uint32), self.layout
        judges = packed, self.bank.bits, starts, self.shares
        asking = layout.reveals, self.radix, self.n_codes
        gains = _gains(everyone, queries, unseen, *judges, *asking)
        tried = np.argsort(-gains, kind="stable")[:TRIED]
        if len(self._grouped(packed, everyone, queries[tried[0]])[0]) < COVERED * len(rows):
            return None

        def next_gain(query: int) -> float:
            left = unseen.copy()
            left[layout.atoms_of(query)] = False
            return _next_gain(*self._grouped(packed, everyone, query), left, *judges, *asking)

        later = in_threads(next_gain, queries[tried])
        return int(queries[tried[np.argmax(gains[tried] + later)]])

    def values(self, row: int, atoms: Array) -> Array:
        """What this exemplar holds at these atoms."""
        bits = self.bank.bits
        return (self.packed[row, atoms * bits // 32] >> atoms * bits % 32) & (2**bits - 1)

    def split(self, rows: Array, query: int) -> list[Array]:
        """The rows that give each answer, unless they are few."""
        kept, ends = self._grouped(self.packed, rows, query)
        return np.split(kept, ends)[:-1]

    def _grouped(self, packed: Array, rows: Array, query: int) -> tuple[Array, Array]:
        """`split` as one array, and where each group ends."""
        codes = _codes(packed, rows, self.layout.atoms_of(query), self.bank.bits)
        order = np.argsort(codes, kind="stable")
        sizes = np.diff(np.flatnonzero(np.diff(codes[order])), prepend=-1, append=len(rows) - 1)
        enough = sizes >= FEWEST
        return rows[order[enough.repeat(sizes)]], sizes[enough].cumsum()


@compiled
def _gains(
    rows: Array,
    queries: Array,
    unseen: Array,
    packed: Array,
    bits: int,
    starts: Array,
    shares: Array,
    reveals: Array,
    radix: Array,
    n_codes: int,
) -> Array:
    """Each query's score on these rows, times their share of the weight of all in `packed`.

    Given no queries, it scores those that pass the screen.
    """
    edges, within = np.zeros(len(starts), np.int64), np.empty(len(rows), np.float32)
    masses, mass, whole = np.empty(len(shares)), 0.0, 0.0
    for label in range(len(shares)):
        first = last = edges[label]
        while last < len(rows) and rows[last] < starts[label + 1]:
            last += 1
        edges[label + 1], masses[label] = last, (last - first) * shares[label]
        within[first:last] = 1 / max(last - first, 1)
        mass += masses[label]
        whole += (starts[label + 1] - starts[label]) * shares[label]
    for label in range(len(shares)):
        masses[label] /= mass
    words = tilting.gather(packed, rows)
    if len(queries) == 0:
        gains = choosing.atom_gains(tilting.bit_means(words, within, edges), bits, masses, unseen)
        promises = choosing.promises(gains, reveals, np.ones(len(reveals)))
        queries = choosing.leaders(promises, np.ones(len(reveals), np.bool_), FEW_CANDIDATES)
    weights = choosing.overall(within, edges, masses)
    scores = choosing.score(queries, words, bits, weights, edges, unseen, reveals, radix, n_codes)
    for i in range(len(scores)):
        scores[i] *= mass / whole
    return scores


@compiled
def _next_gain(rows: Array, ends: Array, *others: Any) -> float:
    """The best of `_gains` in each group of the rows, added up."""
    total, start = 0.0, 0
    for end in ends:
        total += _gains(rows[start:end], np.empty(0, np.int64), *others).max()
        start = end
    return total


@compiled
def _codes(packed: Array, rows: Array, atoms: Array, bits: int) -> Array:
    """One number for each row's values at the atoms. It may wrap round: a hash."""
    codes = np.zeros(len(rows), np.int64)
    for i in range(len(rows)):
        for k in range(len(atoms)):
            value = packed[rows[i], np.uint64(atoms[k] * bits >> 5)] >> (atoms[k] * bits & 31)
            codes[i] = codes[i] * 257 + (value & ((1 << bits) - 1))
    return codes
