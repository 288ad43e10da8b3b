"""The banks, against the same mathematics in plain NumPy and SciPy."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit, logit

from ipbook.models.exemplars import bytes_per_exemplar, pictures
from ipbook.models.exemplars.bank import BLOCK, EXCLUDED, LEVELS, UNITS
from ipbook.models.exemplars.columns import table_bank
from ipbook.models.exemplars.pictures import Distortion, Shortlist, picture_bank
from ipbook.models.protocol import Sample
from ipbook.queries.layout import Layout


def sample_of(n_values, sizes, grid=None, seed=0):
    labels = np.arange(len(sizes)).repeat(sizes)
    atoms = np.random.default_rng(seed).integers(n_values, size=(len(labels), len(n_values)))
    layout, prior = Layout.of(n_values, grid=grid), np.full(len(sizes), 1 / len(sizes))
    return Sample(atoms.astype(np.uint8), labels, layout, prior, np.arange(len(labels)))


def likelihoods(n_values):
    random = np.random.default_rng(0)
    tables = [random.dirichlet([0.5] * n, n) * 0.999 + 0.001 / n for n in n_values]
    return np.vstack([np.pad(t, ((0, 0), (0, max(n_values) - len(t)))) for t in tables])


@pytest.mark.parametrize(("levels", "grid"), [(2, (9, 7)), (5, (4, 11)), (17, (1, 6))])
def test_each_exemplar_is_its_picture_moved_blurred_and_noisy(levels, grid, unpacked):
    sample = sample_of([levels] * np.prod(grid), [BLOCK + 3], grid)
    nats, held = unpacked(picture_bank(sample, 3, Distortion(0, 0.7, 0.8, 0.1), 4))
    assert np.array_equal(held[::3], sample.atoms)

    def blur(picture, axis):
        spread = [
            ndimage.gaussian_filter1d(each, 0.8, axis, mode="constant", radius=2)
            for each in (picture, np.ones(grid))
        ]
        return 0.35 * picture + 0.65 * spread[0] / spread[1]

    draws = np.random.default_rng(4).normal(size=(5, 3, 2, 19))  # a group has one for each copy
    half_step = np.ptp(logit([0.1 / levels, 0.9 + 0.1 / levels])) / (LEVELS - 1) / 2 + 0.005
    for exemplar, (i, copy) in enumerate(np.ndindex(BLOCK + 3, 3)):
        shift = 0.7 * draws[i // pictures.GROUP, copy, ::-1, 0] * (copy > 0)
        picture = sample.atoms[i].reshape(grid).astype(float)
        moved = ndimage.shift(picture, -shift, order=1, mode="nearest")
        assert abs(held[exemplar] - moved.ravel()).max() < 0.5001
        sharp = [np.maximum(1 - abs(moved - level), 0) for level in range(levels)]
        shares = np.stack([blur(blur(each, 0), 1) for each in sharp], axis=2).ravel()
        odds = logit(0.9 * shares + 0.1 / levels)
        most, least = (-np.log(expit(odds + way * half_step)) for way in (-1, 1))
        assert np.all(abs(nats[:, exemplar].clip(least, most) - nats[:, exemplar]) <= 0.5 / UNITS)


def test_a_warp_is_in_proportion_to_the_side():
    ramps, random = np.indices((20, 60)), np.random.default_rng(0)
    patterns = pictures._patterns((20, 60))
    moved = pictures._deformed(ramps, 500, Distortion(1, 0), patterns, random)
    down, across = (moved.reshape(2, 500, 20, 60) - ramps[:, None])[:, :, 10, 30].std(axis=1)
    assert down == pytest.approx(0.35, abs=0.1) and across / down == pytest.approx(3, rel=0.15)


def test_a_column_of_any_size_keeps_its_likelihoods(unpacked):
    n_values = [1, 2, 16, 17, 24, 30, 31, 256]
    sample, matrix = sample_of(n_values, [200, 100]), likelihoods(n_values)
    bank = table_bank(sample, matrix)
    nats, held = unpacked(bank)
    assert np.array_equal(held, sample.atoms)
    chances = bank.chances(np.arange(8), np.arange(300))
    for j, (row, n) in enumerate(zip(bank.layout.first_values, n_values)):
        expected = matrix[row + held[:, j]].T
        assert nats[row : row + n] == pytest.approx(-np.log(expected[:n]), abs=0.501 / UNITS)
        assert np.allclose(chances[j], expected, rtol=1 / UNITS)


@pytest.mark.parametrize("seed", range(12))
def test_answers_are_added_to_the_live_classes_and_stop_at_the_most(seed, unpacked):
    random, n_values = np.random.default_rng(seed), [2, 3, 16, 20] * 20
    sizes = random.choice([1, 2, 31, 127, 128, 129, 4200], 5)
    live = (random.random(5) < 0.7) | (np.arange(5) == 2)
    bank = table_bank(sample_of(n_values, sizes), likelihoods(n_values))
    nll = random.choice([40, 700, EXCLUDED - 60, EXCLUDED], len(bank.start([]))).astype(np.int16)
    atoms = random.permutation(80)[: [0, 1, 9, 80][seed % 4]]
    values = random.integers(bank.layout.n_values[atoms])
    added = UNITS * unpacked(bank)[0][bank.layout.first_values[atoms] + values].sum(axis=0)
    expected = np.minimum(np.where(nll == EXCLUDED, nll, nll - 40)[: len(bank)] + added, EXCLUDED)
    out, alive = nll if seed % 3 else np.empty_like(nll), live.repeat(sizes)
    assert bank.add(nll, 40, atoms, values, live, out) == expected[alive].min()
    assert np.array_equal(out[: len(bank)][alive], expected[alive])


@pytest.mark.parametrize("copies", [1, 12, 150])
def test_whole_pictures_are_summed_over_families_of_any_size(copies, unpacked):
    sample = sample_of([3] * 225, [20], (15, 15))
    bank, families = (
        picture_bank(sample, copies, Distortion(), 0),
        np.array([[0, 3, 10], [3, 4, 19]]),
    )
    nats = (
        unpacked(bank)[0][bank.layout.first_values + sample.atoms[:2]]
        .sum(axis=1)
        .reshape(2, 20, -1)
    )
    expected = UNITS * nats[[[0], [1]], families].reshape(2, -1)
    found = bank.of_families(sample.atoms[:2], families)
    assert np.array_equal(found, expected - expected.min(axis=1, keepdims=True))


@pytest.mark.parametrize(("levels", "grid"), [(2, (9, 11)), (3, (9, 11)), (5, None), (24, None)])
def test_the_memory_that_is_foreseen_is_what_a_bank_takes(levels, grid):
    sample = sample_of([levels] * 99, [BLOCK], grid)
    matrix = likelihoods([levels] * 99)
    bank = picture_bank(sample, 2, Distortion(), 0) if grid else table_bank(sample, matrix)
    taken = (bank.levels.nbytes + bank.packed.nbytes) / len(bank)
    assert taken <= bytes_per_exemplar(sample.layout) <= taken + 5


def test_a_shortlist_holds_the_nearest_pictures():
    random = np.random.default_rng(0)
    points = random.integers(8, size=(340, 20)).repeat(5, axis=1).astype(np.uint8)
    distances = ((points[300:, None] - points[:300].astype(int)) ** 2).sum(axis=2)
    found = Shortlist(points[:300], 8)(points[300:])
    assert (1.03 * np.sort(distances)[:, 7] >= np.take_along_axis(distances, found, 1).T).all()
    assert (np.diff(found) > 0).all()
