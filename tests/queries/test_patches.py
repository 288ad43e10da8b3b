"""Patches, and the reduction of pictures that comes before them."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipbook import Columns, Patches, Words
from ipbook.queries import default_queries
from ipbook.queries.patches import best_cuts, to_grey

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BINARY = np.random.default_rng(0).random((20, 6, 9)) < 0.4


@pytest.mark.parametrize(("k", "stride"), [(1, 1), (3, 1), (3, 2), (6, 4)])
def test_patch_j_reveals_the_square_at_the_jth_corner(k, stride):
    patches = Patches(k, stride=stride).fit(BINARY)
    corners = [(r, c) for r in range(0, 7 - k, stride) for c in range(0, 10 - k, stride)]
    assert [patches.corner(j) for j in range(patches.layout.n_queries)] == corners
    atoms = patches.encode(BINARY)
    for j, (r, c) in enumerate(corners):
        square = BINARY[:, r : r + k, c : c + k].reshape(20, -1)
        assert np.array_equal(atoms[:, patches.layout.atoms_of(j)], square)


@pytest.mark.parametrize(
    "pictures",
    [
        BINARY.astype(float),
        BINARY * np.uint8(255),
        BINARY * 2.0 - 1,
        BINARY * np.uint16(3000) + 500,
        BINARY[..., None],
        BINARY[:, None],
        np.stack([BINARY * 255] * 3, axis=3),
        np.stack([BINARY * 255] * 3, axis=1),
        list(BINARY),
    ],
)
def test_type_range_and_channels_make_no_difference(pictures):
    assert np.array_equal(Patches().fit(pictures).encode(pictures), BINARY.reshape(20, -1))


def test_grey_64_by_64_pictures_halve_by_default_and_the_summary_says_so():
    small = np.random.default_rng(0).random((5, 32, 32)) < 0.5
    pictures = np.kron(small, np.ones((2, 2))) * 60 + 20
    patches = default_queries(pictures).fit(pictures)
    assert np.array_equal(patches.encode(pictures), small.reshape(5, -1))
    summary = patches.summary()
    assert (summary["original size"], summary["size"]) == ([64, 64], [32, 32])
    assert summary["thresholds"] == pytest.approx([50], abs=0.5)


def test_levels_recover_the_shades_that_were_used():
    shades = np.random.default_rng(0).integers(4, size=(10, 5, 5))
    pictures = np.array([0, 10, 100, 255])[shades]
    assert np.array_equal(Patches(levels=4).fit(pictures).encode(pictures), shades.reshape(10, -1))


def test_shrinking_takes_the_mean_over_the_area_covered():
    assert to_grey(np.array([[[3.0, 6, 12]]]), (1, 2)).ravel() == pytest.approx([4, 10])


@given(st.lists(st.integers(1, 9), min_size=4, max_size=7), st.integers(2, 4))
def test_thresholds_leave_the_least_variance_that_brute_force_finds(counts, levels):
    shades = np.repeat(np.arange(len(counts)), counts)

    def loss(cuts):
        return sum(run.var() * len(run) for run in np.split(shades, np.searchsorted(shades, cuts)))

    least = min(map(loss, combinations(np.arange(len(counts) - 1) + 0.5, levels - 1)))
    assert loss(best_cuts(np.array(counts), levels)) == pytest.approx(least)


def test_a_reduction_that_leaves_pictures_nearly_blank_warns():
    pictures = np.zeros((8, 64, 64))
    pictures[:, 10, 10] = 200
    with pytest.warns(UserWarning, match="nearly blank"):
        Patches().fit(pictures)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Patches(7).fit(BINARY), "larger than the 6 × 9 picture.*at most 6"),
        (lambda: Patches(0), "equal to 1"),
        (lambda: Patches(2.5), "valid integer"),
        (lambda: Patches(levels=1), "levels"),
        (lambda: Patches(size=1000), "equal to 256"),
        (lambda: Patches().fit(np.where(BINARY, np.nan, 0)), "Picture 0 has NaN"),
        (lambda: Patches().fit(BINARY.reshape(20, -1)), "Reshape"),
        (lambda: Patches().fit(BINARY[:0]), r"shape \(0, 6, 9\)"),
        (lambda: Patches().fit([BINARY[0], BINARY[0].T]), "differ in size"),
        (lambda: Patches().fit(BINARY.astype(str)), "must be numbers"),
        (lambda: Patches().fit(BINARY).encode(BINARY[:, :5]), "training pictures were 6 × 9"),
        (lambda: Patches().fit(BINARY).encode(BINARY * 255), "same scale"),
        (lambda: Patches().fit(BINARY * 255).encode(BINARY * 1.0), "same scale"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_default_is_patches_for_pictures_and_columns_for_tables():
    assert default_queries(BINARY) == Patches(3)
    assert default_queries(BINARY[:, :2]) == Patches(2)
    assert default_queries(BINARY[:, 0]) == default_queries([["a", 1]]) == Columns()


@pytest.mark.parametrize(
    ("pattern", "distinct", "kind"),
    [("red hat {}", 60, Words), ("red hat {}", 20, Columns), ("{}.5", 60, Columns)],
)
def test_a_lone_column_of_short_texts_that_mostly_differ_gets_words(pattern, distinct, kind):
    table = np.array([[pattern.format(i % distinct)] for i in range(60)])
    default_queries(table).fit(table, np.arange(60) % 2, 0)
    assert type(default_queries(table)) is kind
