"""Query sets and awkward tables, through pursuit."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import datasets

import ipbook as ip
from ipbook.data import compose_scenes, load
from ipbook.models.naive_bayes import NaiveBayes

SURE = ip.Confidence(0.99)
BITS = pd.DataFrame(np.random.default_rng(0).random((200, 3)) < 0.5, columns=["a", "b", "c"])


def pursued(queries, X, y):
    """The accuracy and the traces on the last quarter, after training on the rest."""
    n, y = len(y) * 3 // 4, np.asarray(y)
    traces = (
        ip.InformationPursuit(queries, ip.Exemplars(), max_queries=12)
        .fit(X[:n], y[:n])
        .pursue(X[n:])
    )
    return (traces.predictions == y[n:]).mean(), traces


def test_of_two_equal_columns_the_cheaper_is_asked_and_paid_for():
    accuracy, traces = pursued(ip.Columns(costs={"a": 5, "b": 2}), BITS.assign(b=BITS.a), BITS.a)
    assert accuracy == 1
    assert {tuple(queries) for queries in traces.queries} == {(1,)}
    assert set(traces.costs) == {2}


def test_a_panel_settles_a_parity_in_one_question():
    accuracy, traces = pursued(ip.Columns(panels={"both": ["a", "b"]}), BITS, BITS.a ^ BITS.b)
    assert (accuracy, set(traces.lengths)) == (1, {1})


def test_bent_boundaries_take_more_half_spaces():
    shapes = [
        datasets.make_blobs(400, centers=[[0, 0], [7, 6]], random_state=0),
        datasets.make_moons(400, noise=0.05, random_state=0),
        datasets.make_circles(400, noise=0.05, factor=0.5, random_state=0),
    ]
    results = [pursued(ip.HalfSpaces(64), *shape) for shape in shapes]
    assert min(accuracy for accuracy, _ in results) > 0.94
    blobs, moons, rings = (traces.lengths.mean() for _, traces in results)
    assert blobs < 1.1 < 1.5 < moons < rings


def test_a_relation_takes_more_concepts_than_a_detection():
    scenes = compose_scenes(np.zeros((4, 1, 1)), range(4), 400, grid=(1, 2))
    left, right = scenes.contents.T
    found, detection = pursued(ip.Concepts(), scenes.answers(), (left == 0) | (right == 0))
    matched, relation = pursued(ip.Concepts(), scenes.answers(), left == right)
    assert found == matched == 1
    assert detection.lengths.mean() == pytest.approx(1.75, abs=0.2)
    assert relation.lengths.mean() >= 3


def test_identifiers_constants_gaps_and_a_lone_class_do_not_spoil_a_file(tmp_path):
    table = BITS.assign(label=np.where(BITS.a, "yes", "no"), same=1).sort_values("label")
    table.iloc[:2, 3] = ["lone", ""]
    table.reset_index(drop=True).to_csv(tmp_path / "t.csv")
    with pytest.warns(UserWarning) as caught:
        report = ip.measure(
            *load(tmp_path / "t.csv", "label"), model=NaiveBayes(), stop=ip.Confidence(1)
        )
    told = " ".join(str(warning.message) for warning in caught)
    assert all(word in told for word in ("Dropped 1 of 200", "'Unnamed 0'", "'lone'"))
    assert report.full_accuracy == 1
    assert "a" in report.per_question.index
    assert set(report.per_question.index) <= {"a", "b", "c"}


def test_a_continuous_target_is_refused():
    with pytest.raises(ValueError, match="continuous.*qcut"):
        ip.measure(BITS, np.random.default_rng(0).random(200))


def test_one_telling_column_is_found_among_500():
    X = np.random.default_rng(0).integers(3, size=(400, 500))
    accuracy, traces = pursued(ip.Columns(), X, X[:, 123] == 1)
    assert {queries[0] for queries in traces.queries} == {123}
    assert accuracy > 0.95


def test_300_classes_take_at_least_their_entropy():
    X, y = datasets.make_blobs(2400, 8, centers=300, cluster_std=0.3, random_state=0)
    accuracy, traces = pursued(ip.Columns(), X, y)
    assert accuracy > 0.9
    assert np.log(300) / np.log(8) < traces.lengths.mean() < 7


def test_a_folder_of_grey_64_by_64_pictures_works_with_the_defaults(tmp_path):
    digits = datasets.load_digits(n_class=2)
    for i, (pixels, label) in enumerate(zip(digits.images[:60], digits.target)):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        picture = Image.fromarray((200 - 9 * pixels).astype(np.uint8)).resize((64, 64))
        picture.save(tmp_path / str(label) / f"{i}.jpg")
    report = ip.measure(*load(tmp_path), stop=SURE)
    assert report.point.accuracy > 0.9
    assert report.point.queries < 5


def test_reading_and_encoding_ten_times_the_rows_takes_no_more_than_ten_times_the_memory(tmp_path):
    def peak(rows):
        table = pd.DataFrame(np.random.default_rng(0).random((rows, 4))).assign(label="x")
        table.to_csv(tmp_path / "t.csv", index=False)
        tracemalloc.start()
        X, _ = ip.read_table(tmp_path / "t.csv", "label")
        ip.Columns().fit(X).encode(X)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    _, small, large = peak(20), peak(300), peak(3000)
    assert small < large < 11 * small
