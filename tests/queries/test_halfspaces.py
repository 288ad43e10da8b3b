"""Half-spaces: the user's own, and the pool."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

from ipbook import HalfSpaces

X, Y = make_blobs(200, centers=[[0, 0, 0], [6, 6, 0]], random_state=0)


def test_your_own_planes_answer_by_the_formula_and_a_point_on_one_says_no():
    sides = HalfSpaces(normals=[[1, -2], [0.1, 0.2]], offsets=[0, 0.3]).fit([[0, 0]])
    assert sides.encode([[2, 1], [3, 1], [1, 1], [0, 0]]).tolist() == [
        [0, 1],
        [1, 1],
        [0, 0],
        [0, 0],
    ]
    assert sides.name(0) == "1 x0 - 2 x1 > 0"


@pytest.mark.parametrize("n", [1, 2, 50])
def test_the_first_plane_separates_separable_classes(n):
    answers = HalfSpaces(n).fit(X, Y).encode(X)
    assert answers.shape == (200, n)
    assert (answers[:, 0] == Y).mean() in (0, 1)


def test_the_pool_depends_on_the_seed_but_not_on_units_or_constant_columns():
    moved = X * [1000, 1, 0.01] + [5, -300, 0]
    answers = HalfSpaces(50).fit(X, Y, 1).encode(X)
    assert (HalfSpaces(50).fit(moved, Y, 1).encode(moved) == answers).mean() > 0.999
    assert (HalfSpaces(50).fit(X, Y, 2).encode(X) == answers).mean() < 0.9
    assert not HalfSpaces(50).fit(X * [1, 1, 0], Y).normals[:, 2].any()


def test_many_classes_share_a_few_fitted_planes():
    points, labels = make_blobs(400, 2, centers=[[10 * i, 0] for i in range(4)], random_state=0)
    codes = HalfSpaces(12).fit(points, labels).encode(points)[:, :3] @ [1, 2, 4]
    assert len(set(codes)) == len(set(zip(codes, labels))) == 4


def test_a_table_is_matched_by_name_and_its_row_numbers_are_left_out():
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(row=range(200))
    with pytest.warns(UserWarning, match="identifiers: 'row'"):
        sides = HalfSpaces(20).fit(table, Y)
    assert np.array_equal(sides.encode(table.iloc[:, ::-1].assign(row=0)), sides.encode(table))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HalfSpaces(0), "equal to 1"),
        (lambda: HalfSpaces(normals=[1, 2]), "one row for each"),
        (lambda: HalfSpaces(offsets=[1]), "one row for each"),
        (lambda: HalfSpaces(normals=[[1, 2]], offsets=[1, 2]), "one offset"),
        (lambda: HalfSpaces(normals=[[np.nan]]), "finite"),
        (lambda: HalfSpaces(normals=[[1, 2]]).fit(X), "3 coordinates"),
        (lambda: HalfSpaces().fit([[1.0], [np.nan]]), "Input 1 has a missing"),
        (lambda: HalfSpaces().fit(pd.DataFrame({"town": ["a", "b"]})), "'town'.*get_dummies"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
