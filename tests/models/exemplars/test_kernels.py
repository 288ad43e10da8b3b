"""The compiled loops that work in lanes, against plain NumPy, at lengths that do not fill them."""

import numpy as np
import pytest
import torch
from scipy.stats import entropy

from ipbook.models.exemplars import adding, choosing, engine, information, tilting, weighing
from ipbook.models.exemplars.engine import FAR
from ipbook.models.exemplars.shortlist import Shortlist
from ipbook.models.exemplars.surprises import BLOCK, LEVELS, UNITS, Surprises, set_row

SEEDS = pytest.mark.parametrize("seed", range(12))


def classes(random):
    """Where five classes begin, and which are live. Some end just short of a run, or just past."""
    sizes = random.choice([1, 2, 31, 32, 33, 64, 95, 400], 5)
    return np.append(0, sizes.cumsum()), (random.random(5) < 0.7) | (np.arange(5) == 2)


def held(random, n_rows, size):
    """A random matrix of surprises, rows × exemplars, and the same as the bank keeps it."""
    surprises, kinds = Surprises.blank(np.arange(n_rows), size), random.integers(LEVELS, size=size)
    tables = random.integers(256, size=(n_rows, LEVELS), dtype=np.uint8)
    tables[:, 0] = 255  # the greatest sums
    for row, table in enumerate(tables):
        set_row(surprises, row, kinds, table)
    return tables[:, kinds], surprises


@pytest.mark.parametrize("n_kinds", [1, 16, 17, 200])
def test_a_row_is_kept_exactly_unless_it_has_too_many_distinct_surprises(n_kinds):
    random, surprises = np.random.default_rng(n_kinds), Surprises.blank(np.arange(2), 700)
    surprise, kinds = random.permutation(256)[:n_kinds].astype(np.uint8), np.arange(700) % n_kinds
    set_row(surprises, 1, kinds, surprise)
    found = surprises.to("cpu").at(torch.arange(2)[:, None], torch.arange(700)).numpy().astype(int)
    half_step = (np.ptp(surprise) / (LEVELS - 1) + 1) / 2 if n_kinds > LEVELS else 0
    assert abs(found[1] - surprise[kinds]).max() <= half_step
    assert (found[1].min(), found[1].max(), found[0].max()) == (surprise.min(), surprise.max(), 0)


@SEEDS
@pytest.mark.parametrize("in_place", [False, True])
def test_surprise_is_added_to_the_live_classes_and_stops_at_the_most(seed, in_place):
    random = np.random.default_rng(seed)
    starts, live = classes(random)
    size, alive = starts[-1], live.repeat(np.diff(starts))
    parent = random.choice([40, 700, FAR - 60, FAR], size + -size % BLOCK).astype(np.int16)
    matrix, surprises = held(random, 300, size)
    rows = random.permutation(300)[: [0, 1, 9, 128, 129, 300][seed % 6]]
    before = np.where(parent == FAR, FAR, parent - 40)[:size]
    expected = np.minimum(before + matrix[rows].sum(axis=0, dtype=int), FAR)
    total = parent if in_place else np.empty_like(parent)
    least, counted = adding.add_surprise(parent, 40, surprises, rows, starts, live, 3, total)
    assert np.array_equal(total[:size][alive], expected[alive])
    assert least == expected[alive].min()
    assert np.array_equal(counted, expected[::3][alive[::3]])


@SEEDS
@pytest.mark.parametrize("size", [40, 5000])
def test_weights_and_particles_are_those_of_systematic_resampling(seed, size):
    random = np.random.default_rng(seed)
    starts, live = classes(random)
    total = random.choice([*range(7, 500, 9), FAR], starts[-1]).astype(np.int16)
    total[starts[2]], sharpness = 7, engine.rounded(0.5)
    window, offset, sums = engine.window(sharpness), random.random(), np.zeros((5, 4))
    runs = weighing.weigh(total, 7, starts, live, sharpness, window, sums)
    gaps = engine.gaps(sums[:, 0].copy(), np.ones(5), size, len(total))
    drawn = weighing.draw(total, 7, starts, live, sharpness, window, runs, gaps, offset, size)
    particles, edges, kept = drawn
    every = np.exp(-sharpness * (total - 7.0) / UNITS) * (total - 7 < window)
    for label, weights in enumerate(np.split(every, starts[1:-1])):
        weights, own = weights * live[label], slice(*edges[label : label + 2])
        assert sums[label, :2] == pytest.approx([weights.sum(), weights @ weights], rel=2.5e-4)
        marks = np.floor(np.append(0, weights.cumsum()) / gaps[label] - offset)
        expected = np.flatnonzero(np.diff(marks))
        assert np.array_equal(particles[own] - starts[label], expected)
        shares = np.maximum(weights[expected], gaps[label])
        assert kept[own] == pytest.approx(shares / shares.sum(), rel=2.5e-4)


@pytest.mark.parametrize("wanted", [0, 0.003, *engine.SHARPNESSES[::12], 3, 1000])
def test_every_weight_is_close_to_its_exponential_at_any_sharpness(wanted):
    sharpness = engine.rounded(wanted)
    assert sharpness == pytest.approx(min(wanted, 5.545), abs=2e-4)
    window = engine.window(sharpness)
    total = np.append(np.arange(9, window + 20), FAR).astype(np.int16)
    starts, sums = np.arange(len(total) + 1), np.zeros((len(total), 4))  # a class for each
    weighing.weigh(total, 9, starts, np.ones(len(total), bool), sharpness, window, sums)
    expected = np.exp(-sharpness * (total - 9.0) / UNITS) * (total - 9 < window)
    assert sums[:, 0] == pytest.approx(expected, rel=1 / 8000, abs=0)


@SEEDS
def test_the_divergence_of_a_joint_table_is_its_mutual_information(seed):
    joint = np.random.default_rng(seed).random((5, 70)) ** (1 + 10 * seed)
    joint[2], joint[:, 3], joint[0, 0] = 0, 0, 0
    joint /= joint.sum()
    nats = entropy(joint.sum(axis=0)) + entropy(joint.sum(axis=1)) - entropy(joint.ravel())
    assert information.divergence(joint, joint.sum(axis=1)) == pytest.approx(nats / np.log(2), 1e-6)


@pytest.mark.parametrize("copies", [1, 12, 32, 150])
@pytest.mark.parametrize("n_atoms", [30, 300])
def test_a_whole_picture_is_summed_over_families_of_any_size(copies, n_atoms):
    random = np.random.default_rng(copies)
    (matrix, surprises), usual = held(random, 2 * n_atoms, 9 * copies), 2 * np.arange(n_atoms)
    rows, base = usual + random.integers(2, size=n_atoms), matrix[usual].sum(axis=0, dtype=np.int32)
    members = (np.array([[0], [3], [4], [8]]) * copies + np.arange(copies)).ravel()
    found = adding.whole_surprise(surprises, rows, usual, base, members.astype(np.uint32))
    expected = matrix[rows][:, members].sum(axis=0, dtype=int)
    assert np.array_equal(found, np.minimum(expected - expected.min(), FAR))


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
@pytest.mark.parametrize("share", [0, 0.1, 0.8, 1])
def test_the_misfit_covers_the_atoms_seen_wherever_they_are_packed(bits, share):
    random, top = np.random.default_rng(bits), 2**bits - 1
    own = random.integers(top + 1, size=(50, 96))
    places = np.unpackbits(own[..., None].astype(np.uint8), axis=2, count=bits, bitorder="little")
    packed = np.packbits(places.reshape(50, -1), axis=1, bitorder="little").view(np.int32)
    seen = random.random(96) < share
    values = np.where(seen, random.integers(top + 1, size=96), -1).astype(np.int16)
    edges, weights = np.array([0, 10, 50]), np.repeat(np.float32([1 / 10, 1 / 40]), [10, 40])
    words = tilting.gather(packed, np.arange(50, dtype=np.uint32))
    misfits = tilting.tilt(words, weights, edges, bits, values, top, 0.5)
    for label, errors in enumerate(np.split((own - values)[:, seen] / top, [10])):
        tilted = np.exp(-engine.TILT * 0.5 * errors @ errors.mean(axis=0))
        after = tilted @ errors / tilted.sum()
        expected = [0.5 * np.sum(errors.mean(axis=0) ** 2), 0.5 * after @ after]
        assert misfits[:, label] == pytest.approx(expected, rel=1e-3)


@SEEDS
def test_the_leaders_are_the_first_of_a_stable_sort(seed):
    random = np.random.default_rng(seed)
    worth = random.choice([-3, -1e-20, -0.0, 0.0, 1e-20, 2, *random.normal(size=9)], 70)
    allowed = random.random(70) < 0.7
    order = np.flatnonzero(allowed)[np.argsort(-worth[allowed], kind="stable")]
    for size in range(1, 72):
        assert np.array_equal(choosing.leaders(worth, allowed, size), np.sort(order[:size]))


@pytest.mark.parametrize("n", [1, 31, 33, 200])
@pytest.mark.parametrize(
    "shape, low, top",
    [((1, 9), 0, 1), ((4, 4), 0, 1), ((7, 5), 0, 3), ((64, 64), 0, 1), ((160, 160), 14, 15)],
)
def test_a_shortlist_holds_the_nearest_at_half_the_size_and_ties_go_to_the_first(
    n, shape, low, top
):
    pictures = np.random.default_rng(n).integers(low, top + 1, (n + 40, *shape), np.uint8)
    pictures[[0, -1]], pictures[[n - 1, -2]] = 0, top  # as far apart as any can be
    sums = pictures.astype(int)
    for axis in (1, 2):
        sums = np.add.reduceat(sums, range(0, sums.shape[axis], 2), axis)
    distances = np.array([((sums[:n] - each) ** 2).sum(axis=(1, 2)) for each in sums[n:]])
    found = Shortlist(pictures[:n], top, 32)(pictures[n:])
    assert np.array_equal(found, distances.argsort(kind="stable")[:, :32])
