"""Models that predict from a partly seen row, and so need no other state."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import entr

from ipbook.arrays import Array
from ipbook.models.lookahead import Synergy
from ipbook.models.protocol import Reveal, best_allowed
from ipbook.queries.layout import Layout

UNSEEN = -1


class PartialRow(NamedTuple):
    """Each atom's value, or `UNSEEN`, and the posterior that they give."""

    values: Array
    posterior: Array


@dataclass(frozen=True, eq=False)
class MaskedModel(ABC):
    """The five methods of `protocol.FittedModel`, from `predict` and `information`.

    Those two compute in double precision. Their results are rounded to single precision here,
    which hides the last digits, where a product of matrices depends on the size of the batch.
    """

    layout: Layout
    synergies: list[Synergy]
    batch_size: ClassVar[int] = 256

    @abstractmethod
    def predict(self, values: Array) -> Array:
        """The posterior of each row: from rows × atoms to rows × classes."""

    @abstractmethod
    def information(self, values: Array, posteriors: Array) -> Array:
        """What each atom alone would say about each row's label, in bits: rows × atoms."""

    def start(self, seed: int) -> PartialRow:
        values = np.full(self.layout.n_atoms, UNSEEN, np.int16)
        return PartialRow(values, self.full_posterior(values[None])[0])

    def update(self, states: Sequence[PartialRow], reveals: Sequence[Reveal]) -> list[PartialRow]:
        rows = [state.values.copy() for state in states]
        for row, reveal in zip(rows, reveals, strict=True):
            row[reveal.atoms] = reveal.values
        return list(map(PartialRow, rows, self.full_posterior(np.array(rows))))

    def posterior(self, states: Sequence[PartialRow]) -> Array:
        return np.array([state.posterior for state in states])

    def choose(self, states: Sequence[PartialRow], allowed: Array) -> tuple[Array, Array]:
        return self.choose_for(
            np.array([s.values for s in states]), self.posterior(states), allowed
        )

    def full_posterior(self, atoms: Array) -> Array:
        parts = np.split(atoms.astype(np.int16), range(1024, len(atoms), 1024))
        rounded = np.concatenate([self.predict(part) for part in parts]).astype(np.float32)
        return np.asarray(rounded / rounded.sum(axis=1, keepdims=True, dtype=np.float64))

    def choose_for(self, values: Array, posteriors: Array, allowed: Array) -> tuple[Array, Array]:
        """Each row's next query, by information for its price, and that information."""
        layout, rows, seen = self.layout, np.arange(len(values)), values != UNSEEN
        entropy = entr(posteriors).sum(axis=1, keepdims=True) / np.log(2) + 1e-12
        by_atom = self.information(values, posteriors).astype(np.float32).clip(0) * ~seen
        prices = layout.divisors(seen)
        for synergy in self.synergies:
            its_prices = prices[:, layout.asking_only[synergy.atoms]]
            credit = synergy.credit(values, posteriors, its_prices)
            by_atom[:, synergy.atoms] = np.maximum(by_atom[:, synergy.atoms], credit)
        # Several atoms are taken to remove their shares of the entropy independently.
        left = np.pad(1 - np.minimum(by_atom / entropy, 1), ((0, 0), (0, 1)), constant_values=1)
        bits = entropy * (1 - left[:, layout.reveals].prod(axis=2)) * allowed
        worth = bits / prices
        for _, atoms in layout.fees:
            group = np.flatnonzero(np.isin(layout.reveals, atoms).any(axis=1))
            first, rate = _opening(bits[:, group], entropy, prices[:, group], layout.costs[group])
            worth[rows, group[first]] = np.maximum(worth[rows, group[first]], rate)
        queries = best_allowed(worth / (worth.max(axis=1, keepdims=True) + 1e-30), allowed)
        return queries, bits[rows, queries]


def _opening(bits: Array, entropy: Array, prices: Array, costs: Array) -> tuple[Array, Array]:
    """Among queries that share a fee: the one to start with, and the most bits for their price.

    The fee is spread over the best one, the best two, and so on.
    """
    order = np.argsort(-bits / np.maximum(costs, 1e-3 * prices), axis=1, kind="stable")
    together = entropy * (1 - (1 - np.take_along_axis(bits, order, 1) / entropy).cumprod(axis=1))
    fees = np.take_along_axis(prices - costs, order[:, :1], 1)
    return order[:, 0], (together / (fees + costs[order].cumsum(axis=1) + 1e-9)).max(axis=1)
