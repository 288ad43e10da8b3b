"""The headline: its level, its ceiling, its interval, and what is said with it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import ipbook as ip
from ipbook.models.naive_bayes import NaiveBayes
from ipbook.pursuit.rules import Rule
from ipbook.report import reference
from ipbook.report.curves import Curves

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def witnesses(n, seed, reliabilities=(0.85, 0.8, 0.75, 0.7, 0.65, 0.5), prior=0.5):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < prior
    return (rng.random((n, len(reliabilities))) < reliabilities) == y[:, None], y


@pytest.fixture
def no_references(monkeypatch):
    """They take most of a small measurement's time."""
    monkeypatch.setattr(reference, "baselines", lambda *_: [("tree", 1, *np.zeros((3, 1)))])
    monkeypatch.setattr(reference, "classifiers", lambda *_: {})


def test_the_headline_wins_95_percent_of_the_gain(report):
    assert (report.baseline_accuracy, report.best_accuracy) == (0.5, 1)
    assert report.complexity() == report.complexity(gain=0.95)
    assert report.complexity().value == report.complexity(accuracy=0.975).value
    assert report.recommend().queries == 1.75 and report.recommend().accuracy == 1


def test_a_temperature_does_not_hand_the_ceiling_to_a_rival(monkeypatch):
    """Naive Bayes is the true model of the witnesses, however far its traces are softened."""
    monkeypatch.setattr("ipbook.pursuit.calibration._keeps_its_word", lambda *_, slack: False)
    report = ip.measure(*witnesses(2000, 0), model=NaiveBayes(), cv=False)
    assert report.setup["temperature"] > 100 and report.setup["best_model"] == "the model"


def test_a_weak_model_cannot_make_a_task_look_easy():
    X = pd.DataFrame(np.random.default_rng(0).random((800, 2)), columns=["x", "z"])
    coarse = ip.Columns(edges={"x": [0.3], "z": [0.5]})
    report = ip.measure(X, X.x > 0.5, queries=coarse, model=NaiveBayes(), cv=False)
    assert report.best_accuracy > 0.97 and report.complexity(0.99).value < 1
    with pytest.warns(UserWarning, match="95% of the gain is never reached"):
        assert not report.complexity().reached


def test_a_miss_by_one_example_still_gives_a_figure():
    X = pd.DataFrame({"x": np.tile(np.arange(50), 20)})
    tests = pd.DataFrame({"x": [*range(0, 25, 2), *range(25, 49, 2)]})
    queries, y = ip.Columns(edges={"x": [23]}), X.x >= 25
    report = ip.measure(X, y, (tests, tests.x >= 25), queries, NaiveBayes())
    assert (report.best_accuracy, report.final_accuracy) == (1, 24 / 25)
    with pytest.warns(UserWarning, match="within sampling error"):
        assert report.complexity().value == 1


def test_answers_that_only_change_the_odds_do_not_measure_zero():
    report = ip.measure(*witnesses(4000, 0, [0.8, 0.5], prior=0.1), model=NaiveBayes())
    assert report.best_accuracy == report.baseline_accuracy
    with pytest.warns(UserWarning, match="measured in log-loss"):
        assert report.complexity().value == pytest.approx(0.95, abs=0.1)


def test_noise_measures_zero(no_references):
    reports = [ip.measure(*witnesses(200, s, [0.5] * 4), model=NaiveBayes()) for s in range(10)]
    assert not any(report.learned for report in reports)


def test_the_test_labels_choose_nothing():
    train, (X, y) = witnesses(1000, 0), witnesses(300, 1)
    first, second = (ip.measure(*train, (X, z), model=NaiveBayes()) for z in (y, X[:, 0]))
    assert first.setup == second.setup
    assert first.recommend()[:3].tolist() == second.recommend()[:3].tolist()


@pytest.mark.parametrize(("cv", "rule"), [(False, "budget"), (3, "information")])
def test_held_out_rows_choose_the_rule_unless_they_are_tested(cv, rule, no_references, monkeypatch):
    """Here the budget needs least on any rows that are consulted."""
    monkeypatch.setattr(
        Curves, "effort", lambda _, name, *more: np.array([9.0 - 8 * (name == "budget")])
    )
    assert ip.measure(*witnesses(400, 0), model=NaiveBayes(), cv=cv).recommend().rule == rule


@pytest.mark.parametrize("n", [300, 3000])
def test_intervals_cover_other_runs(n, no_references):
    runs = [ip.measure(*witnesses(n, seed), model=NaiveBayes(), seed=seed) for seed in range(12)]
    values, lows, highs = np.transpose([run.complexity() for run in runs])
    covered = (lows[:, None] <= values) & (values <= highs[:, None])
    assert covered[~np.eye(12, dtype=bool)].mean() >= 0.88
    assert np.median(highs - lows) < 8 * values.std()


def test_the_baselines_by_hand(report):
    table = report.baselines.set_index(["method", "budget"])
    assert table.queries["tree"].tolist() == [1, 1.5, 1.75]
    assert table.queries["fixed list"].tolist() == [1, 2, 3]
    assert table.accuracy.tolist() == [0.75, 0.875, 1] * 2


def test_with_prices_the_headline_is_the_cost_and_a_fee_is_paid_once(ladder):
    queries = ip.Columns(costs={"a": 0}, fees={"draw": (10, ["b", "c"])})
    report = ip.measure(*ladder, ladder, queries, NaiveBayes())
    assert report.complexity(gain=1).value == 5 and "cost for 95%" in repr(report)
    assert report.complexity(accuracy=1).value == 1.75
    assert report.baselines.groupby("method").cost.max().tolist() == [10, 5]
    assert report.rules[-1] == ip.ErrorCost(1100) and "error cost" in set(report.curve.rule)


def test_the_measured_pursuit_is_kept_with_the_users_labels(report, ladder):
    assert report.pursuit.predict(ladder[0]).tolist() == ladder[1].tolist()


def test_a_limit_that_shapes_the_result_is_named(ladder, counting):
    report = ip.measure(*ladder, ladder, model=counting, max_queries=2, stop=ip.Confidence())
    with pytest.warns(UserWarning, match="limit of 2 questions cut off 25%"):
        report.complexity(accuracy=0.99)


@dataclass
class Entropy(Rule):
    threshold: float = 0.1

    def met(self, trace, thresholds):
        return -(trace.posteriors * np.log2(trace.posteriors + 1e-99)).sum(axis=1) <= thresholds


def test_a_users_rule_gets_a_curve_that_is_saved(ladder, counting, tmp_path):
    report = ip.measure(*ladder, ladder, model=counting, stop=[Entropy(), ip.Risk(0.2)])
    assert report.curve.query("rule == 'entropy'").queries.iloc[[0, -1]].tolist() == [0, 1.75]
    assert report.curve.query("rule == 'entropy'").queries.nunique() > 2
    report.save(tmp_path / "report.npz")
    loaded = ip.load_report(tmp_path / "report.npz")
    assert loaded == report and loaded.pursuit is None
    assert loaded.complexity(rule="entropy") == report.complexity(rule="entropy")
    assert "Entropy(threshold=0.1)" in loaded._repr_html_()


def test_differences_and_pooled_seeds(report, ladder, counting):
    X, y = ladder
    easy = [ip.measure(X, y == "A", model=counting, name="A", seed=s, cv=False) for s in (0, 1)]
    comparison = ip.compare(*easy, report, gain=1)
    assert comparison.table.runs.to_dict() == {"A": 2, "ladder": 1}
    ((first, second, value, low, high),) = comparison.differences.to_numpy()
    assert (first, second, value) == ("A", "ladder", 0.75)
    assert (low + 1, high + 1) == pytest.approx(report.complexity(gain=1)[1:], abs=0.02)
    assert ip.compare(report, report).differences.eval("low < 0 < high").all()
