"""A report's numbers, against a task worked by hand and against closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ipbook as ip
from ipbook.report import summarise
from ipbook.report.curves import Bootstrap, crossing, interval
from ipbook.report.summary import gallery, pack, unpack


def test_the_budget_curve_by_hand(report):
    curve = report.curve[report.curve.rule == "budget"]
    assert curve.queries.tolist() == [0, 1, 2, 3]
    assert curve.accuracy.tolist() == [0.5, 0.75, 0.875, 1]
    assert (report.full_accuracy, report.baseline_accuracy) == (1, 0.5)


def test_the_confidence_curve_has_099_and_starts_from_nothing(report):
    curve = report.curve[report.curve.rule == "confidence"]
    assert curve.queries.iloc[0] == 0
    assert curve[curve.threshold == 0.99].queries.tolist() == [1.75]
    assert report.point.threshold == 0.99


def test_complexity_is_interpolated(report):
    assert report.complexity(1.0).value == pytest.approx(1.75)
    assert report.complexity(accuracy=0.8125, rule="budget").value == pytest.approx(1.5)
    assert report.complexity(0.75).value == pytest.approx(1.75 / 2)


def test_the_rule_that_needs_least_is_the_default(ladder, counting):
    """After a no to column a the label is a toss. After a yes, column b mostly tells it."""
    X = pd.concat([ladder[0]] * 4, ignore_index=True)
    y = np.where(X.a == "no", X.index < 400, (X.b == "yes") != (X.index < 200))
    y = y + 2 * (X.a == "yes")
    stop = ip.Confidence(0.99), ip.Information(0.01), ip.Budget(3)
    report = ip.measure(X, y, (X, y), model=counting, stop=stop)
    by_rule = [report.complexity(1.0, rule=rule.name).value for rule in stop]
    assert by_rule == pytest.approx([2.5, 1.5, 2])
    assert report.complexity(1.0).value == pytest.approx(1.5)
    assert ip.compare(report, relative_accuracy=1.0).table.rule.tolist() == ["information"]
    assert ip.compare(report, rule="budget").table.rule.tolist() == ["budget"]
    assert "That is by the information rule." in report._repr_html_()


def test_the_interval_is_that_of_the_difference_from_another_run(report):
    error = np.std([1, 1, 1, 1, 2, 2, 3, 3]) * np.sqrt(2 / 200)
    _, low, high = report.complexity(1.0)
    assert (low, high) == pytest.approx((1.75 - 1.96 * error, 1.75 + 1.96 * error), abs=0.02)


def test_look_ahead_is_counted_and_the_papers_count_stands_beside_it(ladder, counting):
    report = ip.measure(*ladder, ladder, ip.Columns(), counting, stop=ip.Information(lookahead=1))
    # A and B take one more question to look ahead; C and D have run out of questions.
    assert report.complexity(1.0, rule="information").value == pytest.approx(2.5)
    paper = report.complexity(1.0, rule="information", count="paper_queries")
    assert paper.value == pytest.approx(1.75)


def test_examples_classes_and_questions(report):
    assert report.per_class.queries.to_dict() == {"A": 1, "B": 2, "C": 3, "D": 3}
    assert report.per_question.iloc[:, 0].tolist() == [1, 0.5, 0.25]
    assert report.share_seen == pytest.approx(1.75 / 3)
    assert set(report.hardest(5).queries) == {3}
    steps = report.explain(1)
    assert steps.answer.tolist() == ["no", "no", "yes"]
    assert steps.prediction.iloc[-1] == "C"


def test_costs_are_counted(ladder, counting):
    queries = ip.Columns(costs={"a": 2, "b": 3, "c": 4})
    report = ip.measure(*ladder, ladder, queries, counting)
    assert report.complexity(1.0, count="cost").value == pytest.approx(2 + 3 / 2 + 4 / 4)


def test_a_level_never_reached_says_so(ladder, counting):
    report = ip.measure(*ladder, ladder, model=counting, max_queries=1)
    with pytest.warns(UserWarning, match="never reached"):
        estimate = report.complexity(0.99)
    assert (estimate.reached, str(estimate)) == (False, "not reached")
    assert (report.point.cut_off, report.point.queries) == (0.5, 1)


def test_shuffled_labels_measure_zero(ladder, counting):
    X, y = ladder
    with pytest.warns(UserWarning, match="Nothing was learned|unbalanced"):
        report = ip.measure(X, np.random.default_rng(0).permutation(y), model=counting)
        assert report.complexity() == (0, 0, 0)


def test_unbalanced_classes_point_to_the_balanced_metric(ladder, counting):
    X, y = ladder[0], ladder[1] == "D"
    with pytest.warns(UserWarning, match="balanced_accuracy"):
        assert ip.measure(X, y, (X, y), model=counting).complexity(0.85).value == 0
    balanced = ip.measure(X, y, (X, y), model=counting, metric="balanced_accuracy")
    assert balanced.baseline_accuracy == pytest.approx(0.5)
    assert balanced.complexity(0.85).value > 0


def test_a_model_that_misses_what_a_forest_sees_is_reported(counting):
    X = pd.DataFrame({"x": np.random.default_rng(0).random(400)})
    y = X.x > 0.75
    with pytest.warns(UserWarning) as caught:
        ip.measure(X, y, queries=ip.Columns(edges={"x": [0.3]}), model=counting)
    assert any("look easier" in str(w.message) for w in caught)


def test_visits_and_the_gallery(corners, counting):
    report = ip.measure(*corners, corners, ip.Patches(2), counting)
    expected = np.pad(np.ones((2, 2)), (2, 0))
    assert np.array_equal(report.visits(1), expected)
    kept = gallery(report, corners[0])["classes"]["1"]
    assert np.array_equal(unpack(kept["visits"], (4, 4)), expected)
    assert np.array_equal(unpack(kept["typical"]["picture"], (4, 4)), corners[0][1])
    assert kept["typical"]["queries"].tolist() == [8]
    assert (kept["edges"]["asked"], kept["edges"]["all"]) == (1, round(1 / 9, 4))


def test_the_summary_agrees_with_the_report(report):
    table = summarise(report)["complexity"].set_index(["rule", "scale", "level"]).value
    assert table["confidence", "relative", 1.0] == table["paper", "absolute", 1.0] == 1.75
    assert table["budget", "absolute", 0.75] == 1
    assert summarise(report)["lengths_when_right"].tolist() == [0, 100, 50, 50]


@given(st.lists(st.floats(0, 1), min_size=6, max_size=6))
def test_packing_keeps_sixteen_shades(values):
    picture = np.reshape(values, (2, 3))
    assert np.abs(unpack(pack(picture), (2, 3)) - picture).max() <= 1 / 30 + 1e-9


def test_the_first_crossing_counts():
    counts, accuracy = np.array([[0, 1, 2, 3.0]]), np.array([[0.1, 0.9, 0.5, 1.0]])
    found = [crossing(counts, accuracy, level)[0] for level in (0.05, 0.5, 0.95, 1.1)]
    assert found == pytest.approx([0, 0.5, 2.9, np.inf])


def test_copies_within_a_group_do_not_narrow_the_interval():
    values = np.repeat(np.random.default_rng(0).normal(size=50), 16)

    def width(groups):
        means = Bootstrap(np.zeros(800, int), groups, False, 0).mean(values[:, None])
        _, low, high = interval(means[:, 0])
        return high - low

    assert width(np.arange(800) // 16) / width(np.arange(800)) == pytest.approx(4, rel=0.15)
