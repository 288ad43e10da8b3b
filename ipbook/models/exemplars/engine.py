"""What the model's two engines share: `compiled.py` for the CPU, and `batched.py` for any device.

Both take in an answer in three steps.

1. Add its surprise to the total of every exemplar whose class is live. An exemplar's weight falls
   exponentially with that.
2. Draw particles: hundreds or thousands of exemplars that stand for all. Unlikely classes get more
   than their share, so that the runner-up is well represented.
3. For pictures, measure each class's misfit (see `evidence.py`), and tilt its particles' weights.

They choose a query in three more, starting on a *panel*: a smaller sample of the particles.

4. Screen the queries by how far their atoms, taken singly, separate the classes.
5. Score each query that is left, and the best of them again on all the particles. The *doubt* after
   an answer is the log-loss of its particles' labels, each predicted by the others: plug-in
   information would reward answers that merely vary. The score is the fall in the mean square root
   of the doubt. The root favours a query that may settle the label at once over one that always
   helps a little, and so shortens traces.
6. Work out the winner's information, under the model's own answer probabilities. This takes all
   the particles: on the panel it comes out too high, and the information rule stops late.

When every query reveals one atom, there is no panel. Information is then cheap, and takes the place
of the score.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from ipbook.arrays import Array
from ipbook.models.exemplars.kernels import compiled
from ipbook.models.exemplars.surprises import UNITS
from ipbook.queries.layout import Layout

WINDOW = 12.0  # nats; an exemplar further than this below the best has no weight
FAR = 30_000  # the most surprise, so that it fits in 16 bits; an exemplar that reaches it stays
FINEST = float(UNITS * np.log(2) / 2**16)  # a sharpness is a 16-bit multiple of this
SHARPNESSES = FINEST * np.rint(2 ** (np.arange(-48, 1) / 8) / FINEST)  # for histories of pictures
BINS, BIN_BITS = 1024, 3  # of the histogram of surprises, from which a sharpness is chosen
COUNTED = 30_000  # about this many exemplars go into that histogram
PARTICLES = (32_000, 8000, 4000, 2000, 1500, 1200, 1000)  # by depth; then the last
SHARE = 0.4  # a class's number of particles goes with this power of its probability
TILT = 2.0  # times the sharpness: how hard weights are tilted towards a smaller misfit
PANEL, PANEL_SHARE = 300, 0.2  # the panel has this many particles, or this share if that is more
CANDIDATES, FEW_CANDIDATES = 100, 40  # queries that pass the screen
FINALISTS = 12  # of them are scored on all the particles
SMOOTHING = 1.5  # particles' worth of the posterior that is added to each answer's cell
LEAVE = 0.8  # of a particle's weight is left out; all of it would undervalue varied answers
SETTLED = 0.01  # nats are added to the doubt, since less than that saves no more questions
CLOSE = 1e-6  # scores closer than this are equal but for rounding
WHOLE = 2.0**30  # particle weights are whole multiples of one over this, so sums are exact
MAX_CODES = 2**14  # more answers than this are hashed
ENUMERATED = 1024  # with more answers than this, information is estimated from a sample
SAMPLED = 128
FACTORS = 32  # chances that a sampled answer multiplies before it is rescaled, lest it underflow


class Step(NamedTuple):
    """What an engine needs to extend one history.

    Attributes:
        rows: The bank's rows for the values just revealed.
        values: The value of every atom, or -1 while it is unseen.
        live: Whether each class still counts. One that does not never will again.
        sharpness: From `rounded`, or 0 for one that leaves `neighbours` exemplars with weight.
        size: How many particles to draw.
        last: Whether the swarm that is extended may be overwritten.
    """

    rows: Array
    values: Array
    live: Array
    sharpness: float
    neighbours: float
    size: int
    seed: int
    last: bool = False


class Belief(NamedTuple):
    """The state of one history. `swarm` is the engine's record of surprises and particles."""

    swarm: Any
    values: Array
    depth: int
    seed: int
    evidence: Array
    posterior: Array
    live: Array
    candidates: int


class Engine(Protocol):
    """The heavy arithmetic on a bank."""

    batch_size: int

    def start(self, surprise: Tensor) -> Any:
        """A swarm with this surprise for each exemplar, of which the least is 0."""

    def add(
        self, swarms: Sequence[Any], steps: Sequence[Step], scale: Array
    ) -> tuple[list[Any], Array]:
        """Each next swarm, and the sums behind its evidence: histories × classes × 4.

        They are the total weight, the total squared weight, and the two misfits. `scale` turns a
        class's total weight into its probability, up to a factor.
        """

    def choose(
        self, beliefs: Sequence[Belief], allowed: Array, measured: bool
    ) -> tuple[Array, Array]:
        """Each belief's next query, and its information in bits if that is to be `measured`."""

    def add_within(self, families: Array, steps: Sequence[Step], scale: Array) -> Array:
        """The sums for whole pictures, each compared only with the copies in its families."""


def rounded(sharpness: float) -> float:
    """The nearest sharpness that the engines take."""
    return FINEST * min(max(round(sharpness / FINEST), 1), 2**15 - 1)


@compiled
def window(sharpness: float) -> int:
    """How much more surprised than the best an exemplar must be to have no weight."""
    return min(int(WINDOW * UNITS / sharpness) + 1, FAR // 2)


def stride(size: int, copies: int) -> int:
    """The gap between the exemplars in the histogram. It meets each copy equally often."""
    gap = size // COUNTED + 1
    return next(each for each in range(gap, gap + copies) if np.gcd(each, copies) == 1)


@compiled
def sharpness_for(counts: Array, neighbours: float) -> float:
    """The greatest sharpness that leaves this effective number of the counted exemplars.

    So a history that many exemplars fit is matched closely, and a rare or a long one loosely.
    """
    low, high = 0, len(SHARPNESSES)
    while high - low > 1:
        middle = (low + high) // 2
        fall = np.exp(-SHARPNESSES[middle] * 2**BIN_BITS / UNITS)
        weight, mass, squares = 1.0, 0.0, 0.0
        for count in counts:
            mass += count * weight
            squares += count * weight**2
            weight *= fall
            if weight < 1e-12:
                break
        low, high = (middle, high) if mass**2 > neighbours * squares else (low, middle)
    return float(SHARPNESSES[low])


@compiled
def gaps(masses: Array, scale: Array, size: int, available: int) -> Array:
    """The weight between one particle of each class and the next: huge, if it is to get none."""
    between, shares, whole = np.empty(len(masses)), np.empty(len(masses)), 0.0
    for label in range(len(masses)):
        whole += masses[label] * scale[label]
    for label in range(len(masses)):
        odds = masses[label] * scale[label] / whole
        shares[label] = odds**SHARE if odds > 1e-5 else 0.0
    whole = shares.sum()
    for label in range(len(masses)):
        gap = masses[label] * whole / (size * shares[label]) if shares[label] else 1e30
        between[label] = gap if size < available else 1e-7  # less than any weight: all are drawn
    return between


def answer_codes(layout: Layout) -> tuple[Array, int]:
    """Multipliers that turn each query's values into one code, and the number of codes."""
    sizes = np.where(layout.reveals >= 0, layout.n_values[layout.reveals], 1).astype(float)
    bits = np.log2(sizes).cumsum(axis=1)
    n_codes = int(2 ** np.ceil(min(bits.max(), np.log2(MAX_CODES)) - 1e-9))
    places = np.rint(2 ** np.minimum(bits - np.log2(sizes), 30)).astype(np.int64)
    hashed = np.random.default_rng(0).integers(n_codes, size=places.shape[1]) | 1
    return np.where(bits[:, -1:] <= np.log2(n_codes) + 1e-9, places, hashed), n_codes


def offset(seed: int) -> float:
    """Where systematic resampling starts, between 0 and 1."""
    return (seed * 0x9E3779B97F4A7C15 + 2**63) % 2**64 / 2**64


def marks(seed: int) -> Array:
    """The quantiles of the particles that give sampled answers."""
    return (np.arange(SAMPLED) + 0.999 * offset(seed + 1)) / SAMPLED  # short of 1, despite rounding


def uniforms(seed: int, n_atoms: int) -> Array:
    """The random numbers behind sampled answers, atoms × samples."""
    return np.random.default_rng(seed).random((n_atoms, SAMPLED))
