"""Getting past the greedy choice, where atoms matter only together.

No bit of a parity says anything alone, but k of them say everything: 1 / k bits a question. So the
training rows are searched for small sets of atoms that say clearly more together than apart.
Pursuit starts on such a set when its information per question beats that of any single query.
"""

from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np
from scipy.special import entr, gammaln

from ipbook.arrays import Array
from ipbook.models.protocol import Sample

LEVELS = 4  # an atom's values are merged into at most so many, or the counts would run out
LARGEST, MOST_TRIED, MOST_KEPT = 4, 25_000, 12  # atoms in a set, and sets
ROWS = 3000


@dataclass(frozen=True, eq=False)
class Synergy:
    """Atoms that say more together than apart.

    Attributes:
        atoms: Their numbers.
        levels: For each of them, the level into which each of its values is merged.
        chances: The probability of each combination of levels in each class, with an axis for
            each atom and a last for the classes.
    """

    atoms: list[int]
    levels: list[Array]
    chances: Array

    def credit(self, values: Array, posteriors: Array, prices: Array) -> Array:
        """The bits to credit to each of its atoms, for each row.

        Each has its own information. The one that says least alone is the one on which the worth
        of the others depends, so it goes first: it has its price's share of what all would say.
        """
        together, singly = self.information(values, posteriors)
        rows, unseen = np.arange(len(values)), values[:, self.atoms] < 0
        first = np.where(unseen, singly, np.inf).argmin(axis=1)
        share = prices[rows, first] / np.maximum((prices * unseen).sum(axis=1), 1e-30)
        singly[rows, first] = np.maximum(singly[rows, first], together * share)
        return np.where(unseen, singly, 0)

    def information(self, values: Array, posteriors: Array) -> tuple[Array, Array]:
        """Given its seen atoms, the bits that the others offer each row: together, and singly."""
        joint, axes = self.chances[None], set(range(1, self.chances.ndim))
        for axis, (atom, levels) in enumerate(zip(self.atoms, self.levels), start=1):
            value = values[:, atom, None]
            possible = (value < 0) | (levels[value] == np.arange(joint.shape[axis]))
            joint = joint * np.expand_dims(possible, [*(axes - {axis}), -1])
        joint /= joint.sum(axis=tuple(axes), keepdims=True)

        def bits(given: Array) -> Array:
            given = given.reshape(len(values), -1, posteriors.shape[1])
            mixed = entr((given * posteriors[:, None]).sum(axis=2)).sum(axis=1)
            return (mixed - (entr(given).sum(axis=1) * posteriors).sum(axis=1)) / np.log(2)

        singly = [bits(joint.sum(axis=tuple(axes - {axis}))) for axis in sorted(axes)]
        return bits(joint), np.stack(singly, axis=1)


def find_synergies(sample: Sample, seed: int) -> list[Synergy]:
    """Try all pairs of atoms, and larger sets too while there are few enough of them."""
    layout, n_classes = sample.layout, len(sample.prior)
    rows = np.random.default_rng(seed).permutation(len(sample.labels))[:ROWS]
    rows = rows[np.unique(sample.groups[rows], return_index=True)[1]]  # copies are no evidence
    atoms, labels = np.flatnonzero(layout.asking_only >= 0).tolist(), sample.labels[rows]
    sizes = [
        size
        for size in range(1, LARGEST + 1)
        if comb(len(atoms), min(size, len(atoms) // 2)) <= MOST_TRIED
        and 2**size * n_classes * 5 <= len(rows)
    ]
    if len(sizes) < 2:
        return []
    levels = {atom: _merged(sample, atom) for atom in atoms}
    columns = {atom: levels[atom][sample.atoms[rows, atom]] for atom in atoms}
    pseudo = np.bincount(labels, minlength=n_classes) / len(rows) + 1e-3
    log_rising = gammaln(np.arange(len(rows) + 1)[:, None] + np.append(pseudo, pseudo.sum()))
    log_rising -= log_rising[0]

    def counts(members: tuple[int, ...]) -> Array:
        codes = np.zeros(len(rows), np.int32)
        for atom in members:
            codes = codes * np.int32(LEVELS) + columns[atom]
        tally = np.bincount(codes * n_classes + labels, None, LEVELS ** len(members) * n_classes)
        return tally.reshape(-1, n_classes)

    def evidence(members: tuple[int, ...]) -> float:
        """The log-probability of the labels, each predicted from the earlier rows that match it."""
        table = counts(members)
        return float(
            log_rising[table, np.arange(n_classes)].sum() - log_rising[table.sum(axis=1), -1].sum()
        )

    nothing, gains, found = evidence(()), dict[tuple[int, ...], float](), []
    for size in sizes:
        for members in combinations(atoms, size):
            gain = gains[members] = max(evidence(members) - nothing, 0)
            if size > 1 and gain > 0:
                apart = max(gains[members[:i] + members[i + 1 :]] for i in range(size))
                singly = sum(gains[atom,] for atom in members)
                if gain > max(apart, 1.5 * singly) + np.log(len(gains)) + 5:
                    found.append(members)

    def synergy(members: tuple[int, ...]) -> Synergy:
        table = counts(members).reshape(*[LEVELS] * len(members), n_classes)
        table = table[tuple(slice(levels[atom].max() + 1) for atom in members)] + pseudo / 2
        chances = table / table.sum(axis=tuple(range(len(members))))
        return Synergy(list(members), [levels[atom] for atom in members], chances)

    found.sort(key=lambda members: -gains[members] / len(members))
    return [synergy(members) for members in found[:MOST_KEPT]]


def _merged(sample: Sample, atom: int) -> Array:
    """A level for each value: quartiles on a scale, or else the commonest values and the rest."""
    counts = np.bincount(sample.atoms[:, atom], minlength=sample.layout.n_values[atom])
    if sample.layout.n_ordered[atom] > LEVELS:
        levels = LEVELS * (counts.cumsum() - counts / 2) // counts.sum()
    else:
        levels = np.argsort(np.argsort(-counts, kind="stable"))
    return np.asarray(np.minimum(levels, min(LEVELS - 1, levels[counts > 0].max())), np.int32)
