"""The bank of exemplars: what each would answer, and how surprising any other answer would be."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor

from ipbook.arrays import Array
from ipbook.models.exemplars.deform import patterns, random_moves, spread
from ipbook.models.exemplars.kernels import in_threads
from ipbook.models.exemplars.rendering import GROUP, render
from ipbook.models.exemplars.settings import Settings
from ipbook.models.exemplars.surprises import BLOCK, LEVELS, UNITS, Surprises, set_row
from ipbook.models.protocol import Sample
from ipbook.progress import progress
from ipbook.queries.layout import Layout

STEPS = 2**14  # a pixel's probability is rounded to a multiple of one over this
ROUND = 32 * BLOCK  # pictures between two steps of the progress bar
LEAST = np.exp(-255 / UNITS)  # the least probability, whose surprise fills a byte


@dataclass(frozen=True, eq=False)
class Bank:
    """Exemplars in order of class. The `copies` made from one training example are neighbours.

    Attributes:
        surprises: Of each value of each atom. An answer reads a few contiguous rows of them.
        first_row: The row of each atom's value 0.
        packed: Each exemplar's own values, `bits` each, exemplars × 32-bit words.
        starts: Where each class begins, and where the last ends.
        examples: The training example behind each family of copies.
    """

    surprises: Surprises
    first_row: Array
    packed: Tensor
    bits: int
    starts: Array
    examples: Array
    copies: int

    def __len__(self) -> int:
        return len(self.packed)

    def members(self, families: Array) -> Array:
        """The exemplars in each row of families."""
        members = families[..., None] * self.copies + np.arange(self.copies)
        return members.reshape(len(families), -1)


def bytes_per_exemplar(layout: Layout) -> int:
    """The memory that one exemplar takes."""
    return int(_planes(layout)[-1]) // 2 + 1 + layout.n_atoms * _bits(layout) // 8 + 4


def make_bank(
    sample: Sample,
    examples: Array,
    copies: int,
    settings: Settings,
    seed: int,
    on: torch.device,
    tables: Sequence[Tensor] = (),
) -> Bank:
    """Make `copies` exemplars from each of the chosen examples. Rows need their `tables`."""
    layout, bits = sample.layout, _bits(sample.layout)
    examples = examples[np.argsort(sample.labels[examples], kind="stable")]
    size = len(examples) * copies
    surprises = Surprises.blank(_planes(layout), size)
    packed = np.empty((size, -(-layout.n_atoms * bits // 32)), np.int32)
    atoms = np.ascontiguousarray(sample.atoms[examples], np.uint8)
    first_row = np.cumsum(layout.n_values) - layout.n_values
    if layout.grid is None:
        for column, row, chances in zip(atoms.T, first_row, tables, strict=True):
            kinds = column.copy()
            for value, surprise in enumerate(_surprise(chances.numpy().T.copy())):
                set_row(surprises, row + value, kinds, surprise)
        packed[:] = _pack(atoms, bits)
    else:
        _render(atoms, layout, settings, seed, surprises, packed)
    starts = np.searchsorted(sample.labels[examples], np.arange(len(sample.prior) + 1)) * copies
    held = torch.from_numpy(packed).to(on)
    return Bank(surprises.to(on), first_row, held, bits, starts, examples, copies)


def _render(
    pictures: Array, layout: Layout, settings: Settings, seed: int, out: Surprises, packed: Array
) -> None:
    """Fill `out` and `packed` with deformed copies of the pictures."""
    assert layout.grid is not None
    grid, copies, random = layout.grid, len(packed) // len(pictures), np.random.default_rng(seed)
    chances, levels = _pixel_levels(settings.noise, layout.n_values[0])
    out.tables[:] = _surprise(chances)
    if layout.n_values[0] == 2:
        out.tables[::2] = _surprise(1 - chances)
    down, across = (spread(side, settings.blur) for side in grid)
    shared = patterns(grid), down, across, levels, _bits(layout), out.words, packed

    def fill(first: int, moves: list[Array]) -> None:
        """A thread takes whole blocks, since the exemplars of a block share its words."""
        for start, move in zip(range(first, len(pictures), GROUP), moves):
            render(pictures[start : start + GROUP], start * copies, move, *shared)

    def draw_moves(first: int) -> list[Array]:
        groups = range(first, min(first + BLOCK, len(pictures)), GROUP)
        return [random_moves(grid, copies, settings.warp, settings.shift, random) for _ in groups]

    with progress("Making exemplars", len(pictures)) as bar:
        for start in range(0, len(pictures), ROUND):
            firsts = range(start, min(start + ROUND, len(pictures)), BLOCK)
            in_threads(fill, firsts, map(draw_moves, firsts))
            bar.update(firsts.stop - start)


def _pixel_levels(noise: float, n_values: int) -> tuple[Array, Array]:
    """The probabilities that a pixel's value can have in the bank, at even steps of their log-odds.

    Also the nearest of them for each of `STEPS` probabilities before the noise is mixed in.
    """
    noisy = np.linspace(0, 1, STEPS + 1) * (1 - noise) + noise / n_values
    odds = logit(noisy.clip(LEAST, 1 - LEAST))
    steps, gap = np.linspace(odds[0], odds[-1], LEVELS, retstep=True)
    return expit(steps), np.rint((odds - odds[0]) / gap).astype(np.uint8)


def _surprise(chances: Array) -> Array:
    """Minus the log, in whole units."""
    return np.asarray(-np.log(np.maximum(chances, LEAST)) * UNITS + 0.5, np.uint8)


def _planes(layout: Layout) -> Array:
    """Each row's plane. The two values of a black-and-white pixel share one."""
    shared = layout.grid is not None and layout.n_values[0] == 2
    return np.arange(layout.n_values.sum()) // (2 if shared else 1)


def _bits(layout: Layout) -> int:
    return next(bits for bits in (1, 2, 4, 8) if layout.n_values.max() <= 2**bits)


def _pack(values: Array, bits: int) -> Array:
    """Pack each row into words, the first atom in the lowest bits."""
    padded = np.pad(values, ((0, 0), (0, -values.shape[1] % (32 // bits))))
    parts = padded.reshape(len(values), -1, 8 // bits) << np.arange(0, 8, bits, dtype=np.uint8)
    return np.asarray(parts.sum(axis=2, dtype=np.uint8).view(np.int32))
