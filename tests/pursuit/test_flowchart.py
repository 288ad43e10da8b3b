"""Flow charts: their size, their words, their prices and the score that they claim."""

import itertools
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.tree import DecisionTreeClassifier

import ipbook as ip
from ipbook.models.naive_bayes import NaiveBayes
from ipbook.pursuit import growing


def fitted(X, y, queries=None, **settings):
    return ip.InformationPursuit(queries or ip.Columns(), NaiveBayes(), **settings).fit(X, y)


def texts(chart):
    return [element.text for element in ElementTree.fromstring(chart._repr_svg_()).iter()]


def test_a_band_takes_one_box_and_its_two_sides_one_arrow():
    X = pd.DataFrame({"dose (mg)": np.arange(1000) % 100, "noise": np.arange(1000) * 37 % 101})
    y = np.where(X["dose (mg)"].between(20, 59), "safe", "unsafe")
    chart = fitted(X, y).flowchart()
    assert (chart.n_questions, chart.accuracy, chart.mean_cost) == (1, 1, 1)
    assert {"dose (mg)", "under 19.5, 59.5 or more", "19.5 to under 59.5"} <= set(texts(chart))
    assert (chart.predict(X[X.columns[::-1]]) == y).all()


@pytest.mark.filterwarnings("ignore:Whether a value is missing")
def test_given_edges_dates_and_missing_values_are_put_in_words():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(60, size=900), "D")
    X = pd.DataFrame({"age": rng.integers(90, size=900), "seen": days.where(rng.random(900) < 0.8)})
    y = np.where(X.age < 20, "child", np.where(X.seen >= "2020-02-01", "late", "early"))
    chart = fitted(X, y, ip.Columns(edges={"age": [18, 65]})).flowchart(2)
    assert {"under 18", "18 or more", "2020-02-01 or more", "under 2020-02-01,"} <= set(
        texts(chart)
    )


def test_a_fee_is_paid_once_and_a_dear_copy_is_left_alone():
    bits = np.random.default_rng(0).integers(2, size=(600, 2))
    X = pd.DataFrame({"dear": bits[:, 0], "a": bits[:, 0], "b": bits[:, 1]})
    queries = ip.Columns(costs={"dear": 90, "a": 1, "b": 2}, fees={"draw": (10, ["a", "b"])})
    chart = fitted(X, bits @ [1, 2], queries).flowchart()
    assert chart.accuracy == 1 and chart.mean_cost == 13 and set(chart.costs(X)) == {13}


def test_the_stated_accuracy_is_not_that_of_the_rows_that_shaped_it():
    rng = np.random.default_rng(0)
    X, y = rng.random((300, 6)).repeat(2, axis=0), rng.integers(2, size=300).repeat(2)
    chart = fitted(X, y).flowchart(100)
    assert np.mean(chart.predict(X) == y) > 0.75 and abs(chart.accuracy - 0.5) < 0.15


def test_charts_keep_to_their_size():
    X, y = load_digits(return_X_y=True)
    pursuit = fitted(X[::2], y[::2])
    for most in (0, 3, 12):
        chart = pursuit.flowchart(most)
        assert chart.n_questions == chart._repr_svg_().count('rx="2"') == most
    with pytest.raises(ValueError, match="max_questions"):
        pursuit.flowchart(2.5)


def test_a_chart_nears_the_best_possible_accuracy_where_a_tree_of_its_size_cannot():
    rng = np.random.default_rng(0)
    X = rng.random((6000, 5))
    truth = (4 * X[:, 0]).astype(int) + 4 * (3 * X[:, 1]).astype(int)  # twelve classes
    y = np.where(rng.random(6000) < 0.2, rng.integers(12, size=6000), truth)
    chart = fitted(X[:2000], y[:2000]).flowchart(5)
    tree = DecisionTreeClassifier(max_leaf_nodes=6, random_state=0).fit(X[:2000], y[:2000])
    assert np.mean(chart.predict(X[2000:]) == truth[2000:]) > 0.95
    assert tree.score(X[2000:], truth[2000:]) < 0.55


def test_pruning_finds_the_best_subtree_of_every_size():
    rng = np.random.default_rng(0)

    def tree(depth):
        children = [tree(depth - 1), tree(depth - 1)] if depth else []
        errors = sum(child.errors for child in children) + 9 * rng.random()
        return growing.Node(0, errors, 0, opens=bool(rng.random() < 0.7), children=children)

    def subtrees(node):
        yield 0, node.errors + growing.LEAF_PRICE
        if node.children:
            for (a, first), (b, second) in itertools.product(*map(subtrees, node.children)):
                yield a + b + node.opens, first + second

    root = tree(4)
    for most, (errors, _) in enumerate(growing.prune(root, 9)):
        assert errors == pytest.approx(min(e for boxes, e in subtrees(root) if boxes <= most))


def test_balanced_classes_change_the_chart_and_a_new_fit_forgets_it():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(1000, 1))
    y = X[:, 0] * (rng.random(1000) < 0.2)
    pursuit = fitted(X, y)
    assert pursuit.flowchart().n_questions == 0
    assert pursuit.set_params(balanced=True).fit(X, y).flowchart().predict([[0], [1]]).tolist() == [
        0,
        1,
    ]


def test_only_pictures_and_pages_are_written(tmp_path):
    pictures = np.random.default_rng(0).random((60, 3, 3)) < 0.5
    chart = fitted(pictures, pictures[:, 1, 2], ip.Patches(2)).flowchart()
    chart.save(tmp_path / "chart.svg")
    assert "pixel at row 1, column 2" in (tmp_path / "chart.svg").read_text()
    with pytest.raises(ValueError, match=r"\.svg or \.html"):
        chart.save(tmp_path / "chart.png")
