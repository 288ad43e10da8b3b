"""The bank's compiled rendering, against the same mathematics in SciPy."""

import multiprocessing
import threading

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.special import expit, logit

from ipbook.models.exemplars.bank import bytes_per_exemplar, make_bank
from ipbook.models.exemplars.deform import patterns, random_moves
from ipbook.models.exemplars.kernels import in_threads
from ipbook.models.exemplars.rendering import GROUP
from ipbook.models.exemplars.settings import Settings
from ipbook.models.exemplars.surprises import BLOCK, LEVELS, UNITS
from ipbook.models.protocol import Sample
from ipbook.queries.layout import Layout


@pytest.mark.parametrize(("levels", "grid"), [(2, (9, 7)), (5, (4, 11)), (17, (1, 6))])
def test_each_exemplar_is_its_picture_moved_blurred_and_noisy(levels, grid):
    n, copies, pixels = BLOCK + 3, 3, np.prod(grid)
    atoms = np.random.default_rng(0).integers(levels, size=(n, pixels)).astype(np.uint8)
    layout, everyone = Layout.of([levels] * pixels, grid=grid), np.arange(n)
    sample = Sample(atoms, np.zeros(n, int), layout, np.ones(1), everyone)
    bank = make_bank(sample, everyone, copies, Settings(1.2, 0.7, 0.8, 0.1), 4, torch.device("cpu"))
    flat = np.unpackbits(bank.packed.numpy().view(np.uint8), 1, bitorder="little")
    held = (flat.reshape(len(flat), -1, bank.bits) @ 2 ** np.arange(bank.bits))[:, :pixels]
    assert np.array_equal(held[::copies], atoms)

    def blur(picture):
        return ndimage.gaussian_filter(picture, 0.8, mode="constant")

    random = np.random.default_rng(4)
    moves = [random_moves(grid, copies, 1.2, 0.7, random) for _ in range(0, n, GROUP)]
    matrix = bank.surprises.at(torch.arange(levels * pixels)[:, None], torch.arange(n * copies))
    half_step = np.ptp(logit([0.1 / levels, 0.9 + 0.1 / levels])) / (LEVELS - 1) / 2 + 0.005
    for exemplar, (i, copy) in enumerate(np.ndindex(n, copies)):
        places = np.indices(grid) + (moves[i // GROUP][copy] @ patterns(grid)).reshape(2, *grid)
        picture = atoms[i].reshape(grid).astype(float)
        moved = ndimage.map_coordinates(picture, places, order=1, mode="nearest")
        assert abs(held[exemplar] - moved.ravel()).max() < 0.5001
        for level in range(levels):
            sharp = np.maximum(1 - abs(moved - level), 0)
            share = 0.3 * sharp + 0.7 * blur(sharp) / blur(np.ones(grid))
            odds = logit(0.9 * share + 0.1 / levels).ravel()
            most, least = (-np.log(expit(odds + way * half_step)) * UNITS for way in (-1, 1))
            found = matrix[level::levels, exemplar].numpy()
            assert np.all((least - 0.5 <= found) & (found <= most + 0.5))


@pytest.mark.parametrize("levels", [2, 3, 16])
def test_the_memory_that_is_foreseen_is_what_a_bank_takes(levels):
    layout, everyone = Layout.of([levels] * 99, grid=(9, 11)), np.arange(BLOCK)
    atoms, labels = np.zeros((BLOCK, 99), np.uint8), np.zeros(BLOCK, int)
    sample = Sample(atoms, labels, layout, np.ones(1), everyone)
    bank = make_bank(sample, everyone, 2, Settings(), 0, torch.device("cpu"))
    taken = (bank.surprises.words.nbytes + bank.packed.nbytes) / len(bank)
    assert taken <= bytes_per_exemplar(layout) <= taken + 5


def test_a_shift_is_in_pixels_and_a_warp_in_proportion_to_the_side():
    def spreads(warp, shift):
        moves = random_moves((20, 60), 2000, warp, shift, np.random.default_rng(0))
        return (moves @ patterns((20, 60))).std(axis=(0, 2))

    assert spreads(0, 1.5) == pytest.approx([1.5, 1.5], rel=0.05)
    down, across = spreads(1, 0)
    assert across / down == pytest.approx(3, rel=0.05)


def test_threads_keep_the_order_and_pass_on_a_failure(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert in_threads(pow, range(200), [2] * 200) == [i * i for i in range(200)]
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda x: 1 / x, range(-100, 100))
    assert in_threads(lambda n: sum(in_threads(abs, range(n))), range(9))[-1] == 28


def test_a_forked_process_gets_helper_threads_of_its_own(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)

    def meet():
        both = threading.Barrier(2)
        assert sorted(in_threads(both.wait, [30, 30])) == [0, 1]

    meet()
    child = multiprocessing.get_context("fork").Process(target=meet)
    child.start()
    child.join()
    assert child.exitcode == 0
