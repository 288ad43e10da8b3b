"""Copies and identifiers are found, and what merely resembles them is left alone."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import ipbook as ip
from ipbook.data.leaks import Schema, find_copies
from ipbook.data.splits import Examples, split

N = 300
rng = np.random.default_rng(0)
LABELS = rng.integers(0, 2, N)
ORIGINALS = {
    "measurements": rng.normal(size=(N, 4)),
    "bits": rng.integers(0, 2, (N, 16)),
    "categories": rng.choice(list("abcde"), (N, 6)),
    "pictures": rng.random((N, 9, 9)) < 0.5,
    "texts": np.array([f"the text number {i}" for i in range(N)], dtype=object),
}
COPYING = {
    "twice": np.tile(range(N), 2),
    "five times": np.repeat(range(N), 5),
    "some": np.r_[:N, :60],
    "resampled": rng.integers(N, size=3 * N),
    "oversampled": np.r_[:N, np.repeat(range(20), 9)],
}


def whole(groups, originals):
    """Whether all the copies of each original are in one group."""
    return (pd.Series(groups).groupby(originals).nunique() == 1).all()


@pytest.mark.parametrize("copying", COPYING)
@pytest.mark.parametrize("kind", ORIGINALS)
def test_copies_stay_on_one_side_of_every_fold(kind, copying):
    rows = COPYING[copying]
    data = split(ORIGINALS[kind][rows], LABELS[rows], cv=3)
    for train, tested in data.folds:
        assert not set(rows[train.rows]) & set(rows[tested.rows])
        assert whole(train.groups, rows[train.rows])
    assert "are copies" in data.notes[0]


@pytest.mark.parametrize("form", [list, sparse.csr_array, pl.DataFrame])
def test_copies_are_found_in_any_form(form):
    rows = COPYING["some"]
    assert whole(Examples.of(form(ORIGINALS["bits"][rows]), LABELS[rows]).groups, rows)


def test_a_stacked_table_is_found_even_where_rows_also_recur_by_chance():
    rows = COPYING["five times"]
    groups = Examples.of(ORIGINALS["bits"][rows, :8], LABELS[rows]).groups
    assert whole(groups, rows)


def test_copies_may_differ_in_an_identifier_or_in_their_label():
    rows = COPYING["twice"]
    X = pd.DataFrame(ORIGINALS["measurements"][rows]).assign(id=range(2 * N))
    assert whole(Examples.of(X, np.r_[LABELS, 1 - LABELS]).groups, rows)


def test_copies_join_the_users_groups():
    X = ORIGINALS["measurements"][[0, 1, 2, 3, 4, 5, 6, 7, 8, 0]]
    groups = Examples.of(X, [0, 1] * 5, list("aabbccddee")).groups
    assert groups.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 0, 0]


def honest_tables(n):
    rng = np.random.default_rng(1)
    bits, kinds = rng.integers(0, 2, (n, 12)), rng.integers(0, 30, n)
    parity, trait = bits[:, 0] ^ bits[:, 1], rng.normal(size=(n, 1))
    symptoms = rng.random((30, 80)) * (rng.random((30, 80)) < 0.07)
    return {
        "three bits": (bits[:, :3], parity),
        "eight bits": (bits[:, :8], parity),
        "twelve bits, random labels": (bits, kinds % 2),
        "a full design": (np.tile(np.indices([2] * 5).reshape(5, -1).T, (4, 1)), [0, 1] * 64),
        "derived columns": (np.c_[bits[:, :8].sum(axis=1), bits[:, :8], bits[:, :3]], parity),
        "one-hot columns": (
            pd.get_dummies(pd.DataFrame(rng.choice(list("abcde"), (n, 4)))),
            parity,
        ),
        "symptoms": (rng.random((n, 80)) < symptoms[kinds], kinds),
        "a questionnaire": ((3 + trait + rng.normal(0, 0.5, (n, 8))).round().clip(1, 5), trait > 0),
        "rounded measurements": (rng.normal(size=(n, 2)).round(1), parity),
        "one column": (rng.integers(0, n // 3, (n, 1)), parity),
        "one picture for each class": (ORIGINALS["pictures"][kinds], kinds),
        "tiny pictures": (bits[:, :9].reshape(n, 3, 3), parity),
    }


@pytest.mark.parametrize("n", [400, 3000])
def test_honest_repeats_stay_apart(n):
    for name, (X, y) in honest_tables(n).items():
        data = split(X, y, cv=False)
        assert data.examples.groups.max() + 1 > 0.99 * len(y), name
        assert not any("copies" in note for note in data.notes), name


@pytest.mark.data
def test_the_test_images_of_silhouettes_that_occur_in_training_are_counted():
    data = ip.load_dataset("caltech-silhouettes")
    assert split(data.x_train, data.y_train, test=(data.x_test, data.y_test)).copies_in_test == 11


@pytest.mark.parametrize("kind", ORIGINALS)
@pytest.mark.parametrize("copies", [0, 17])
def test_copies_of_training_examples_in_a_test_set_are_counted(kind, copies):
    X, tested = ORIGINALS[kind], slice(200 - copies, None)
    data = split(X[:200], LABELS[:200], test=(X[tested], LABELS[tested]))
    equal = sum(any(np.array_equal(x, old) for old in X[:200]) for x in X[tested]) if copies else 0
    assert data.copies_in_test == equal >= copies
    assert [note[:9] for note in data.notes] == [f"{equal} of the"] * (copies > 0)


def test_chance_repeats_in_a_test_set_are_not_copies():
    X = ORIGINALS["bits"][:, :6]
    assert split(X[:200], LABELS[:200], test=(X[200:], LABELS[200:])).copies_in_test == 0


SORTED = np.repeat([0, 1], 200)
GAPPED = np.sort(rng.choice(10**6, 400, replace=False))
VISITS = np.repeat(range(400), rng.integers(1, 4, 400))[:400]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("customer_no", GAPPED),
        ("CustomerNumber", rng.permutation(GAPPED)),
        ("Ref", GAPPED.astype(str)),
        ("Kunde", GAPPED[::-1]),
        ("patient_id", np.arange(400) // 2),
        ("subject", GAPPED[np.arange(400) // 10]),
        ("patientid", rng.permutation(GAPPED[VISITS])),
        ("x", VISITS),
        ("x", GAPPED[np.arange(400) // 2]),
        ("x", np.cumsum(rng.integers(1, 9, 400)) + 10**5 * SORTED),
        ("x", np.where(rng.random(400) < 0.1, np.nan, 10 * np.arange(400))),
        ("x", rng.permutation(400) // 2),
        ("x", [f"P{i // 2:03}" for i in range(400)]),
    ],
)
def test_identifiers_are_found(name, values):
    assert Schema.of(pd.DataFrame({name: values}), SORTED).identifiers == [name]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", np.sort(rng.normal(size=400))),
        ("x", np.sort(rng.integers(18, 90, 400))),
        ("x", np.sort(rng.integers(0, 2000, 400))),
        ("x", np.sort(rng.lognormal(12, 1, 400).round())),
        ("x", np.sort(rng.normal(10**6, 10**5, 400).round())),
        ("x", rng.permutation(GAPPED)),
        ("x", pd.date_range("2020", periods=400).strftime("%B %d, %Y")),
        ("annual_income", GAPPED),
        ("dose_mg", np.arange(400) // 2),
        ("uric_acid", np.sort(rng.integers(100, 600, 400))),
        ("air_quality_index", np.sort(rng.integers(0, 300, 400))),
        ("number_of_orders", np.sort(rng.integers(0, 300, 400))),
        ("ward_id", rng.integers(0, 8, 400)),
        ("town", np.repeat([a + b for a in "abcdefgh" for b in "vwxyz"], 10)),
    ],
)
def test_measurements_and_categories_stay_though_the_file_is_sorted(name, values):
    assert Schema.of(pd.DataFrame({name: values}), SORTED).identifiers == []


@pytest.mark.parametrize("n", [25, 400, 20_000])
def test_random_whole_numbers_are_never_too_regular(n):
    X = np.random.default_rng(0).integers(0, np.geomspace(20, 10**6, 40).astype(int), (n, 40))
    assert Schema.of(np.sort(X, axis=0), np.arange(n) % 2).identifiers == []


def test_identifiers_are_judged_before_the_table_is_split():
    X = pd.DataFrame({"x": np.arange(400) // 2, "bit": np.arange(400) % 2})
    with pytest.warns(UserWarning, match="identifiers.*'x'"):
        assert ip.Columns().screen(X, SORTED).fit(X[::25], SORTED[::25]).identifiers == ["x"]


@pytest.mark.parametrize(
    ("shape", "cv", "kind"),
    [((600, 3), None, "4 folds"), ((601, 3), None, "3 folds"), ((2001, 3), None, "held out")]
    + [((60, 3), False, "held out"), ((60, 9, 9), None, "held out"), ((60, 9, 9), 2, "2 folds")],
)
def test_only_a_small_table_gets_folds_without_asking(shape, cv, kind):
    data = split(np.random.default_rng(0).random(shape), np.arange(shape[0]) % 2, cv=cv)
    assert (data.kind, len(list(data.folds))) == (kind, int(kind[0]) if "folds" in kind else 1)


@pytest.mark.parametrize(
    "form", [list, lambda t: pd.DataFrame({"t": t}), lambda t: pd.DataFrame({"t": t, "n": 1})]
)
def test_blank_texts_are_not_copies_of_each_other(form):
    texts = [f"this is text number {i}" for i in range(100)] * 2 + [None, "", " "] * 20
    copies = find_copies([form(texts)], np.arange(260) % 2)[1]
    assert copies.tolist() == [*range(100), *range(100), *range(100, 160)]
