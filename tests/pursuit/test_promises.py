"""What `Confidence` and `Risk` promise, by simulation on tasks whose truth is known."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import sparse

import ipbook as ip
from ipbook.data.splits import Examples
from ipbook.models.baselines import DecisionTree
from ipbook.models.naive_bayes import NaiveBayes
from ipbook.pursuit.traces import Trace


class Boastful:
    """Naive Bayes that counts each answer in full, and so is fooled by repeated columns."""

    def fit(self, sample, seed, device):
        return replace(NaiveBayes().fit(sample, seed, device), exponent=0.0)


def witnesses(n, seed, repeats=1):
    """Five columns that each tell the label with their own reliability."""
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.5
    X = (rng.random((n, 5)) < [0.85, 0.8, 0.8, 0.75, 0.7]) == y[:, None]
    return np.tile(X, repeats), y


def test_an_overconfident_model_is_softened_until_confidence_holds():
    pursuit = ip.InformationPursuit(model=Boastful()).fit(*witnesses(4000, 0, repeats=4))
    X, y = witnesses(6000, 1, repeats=4)

    def accuracy_when_sure(level):
        traces = pursuit.set_params(stop=ip.Confidence(level)).pursue(X)
        sure = traces.probabilities.max(axis=1) >= level
        assert sure.mean() > 0.2
        return (traces.predictions == y)[sure].mean()

    assert accuracy_when_sure(0.9) > 0.89 and accuracy_when_sure(0.98) > 0.97
    pursuit.temperature_ = 1
    assert accuracy_when_sure(0.98) < 0.9


def test_a_calibrated_model_is_mostly_left_alone():
    """Chance makes a level fall short now and then, and a little softening follows."""
    pursuit = ip.InformationPursuit(model=NaiveBayes())
    temperatures = [pursuit.fit(*witnesses(4000, seed)).temperature_ for seed in range(9)]
    assert np.median(temperatures) == 1 and max(temperatures) < 1.6


@pytest.mark.filterwarnings("ignore:.*declines every input")
@pytest.mark.parametrize("boast", [1, 3])
def test_risk_is_exceeded_no_more_often_than_stated(boast):
    """Each input claims a doubt, uniform on (0, 0.2), and is wrong `boast` times that often."""
    rng, risks, nothing = np.random.default_rng(0), [], np.empty(0, int)
    for _ in range(60):
        doubts = rng.uniform(0, 0.2, 1000)
        traces = [Trace(nothing, nothing, np.array([[1 - d, d]]), [0], True) for d in doubts]
        cutoff = ip.Risk(0.07).fit(traces, rng.random(1000) < boast * doubts).cutoffs[-1]
        risks.append(boast * np.clip(1 - cutoff, 0, 0.2) / 2)  # the mean below the cutoff
    assert np.mean(np.array(risks) > 0.07) <= 0.1
    assert np.count_nonzero(risks) > 12  # declining everything would also keep the promise


def test_risk_declines_the_doubtful_and_is_right_on_the_rest(tmp_path):
    X, y = witnesses(3000, 0, repeats=2)
    pursuit = ip.InformationPursuit(model=Boastful(), stop=ip.Risk(0.05)).fit(X, y)
    assert len(pursuit.training_[1].labels) == 2000
    X, y = witnesses(8000, 1, repeats=2)
    traces = pursuit.pursue(X)
    assert 0.4 < traces.decided.mean() < 1
    wrong = traces.predictions != y
    assert wrong[traces.decided].mean() <= 0.05 < wrong.mean()
    assert np.array_equal(traces.stopped(ip.Risk(0.05)).decided, traces.decided)
    for change in ({"stop": ip.Risk(0.01)}, {"stop": ip.Risk(0.05), "max_queries": 2}):
        with pytest.raises(ValueError, match="Call fit"):
            pursuit.set_params(**change).pursue(X)


def test_risk_declines_all_when_too_few_examples_can_certify_it():
    X = np.array(list(product([0, 1], repeat=2)) * 15)
    with pytest.warns(UserWarning, match="declines every input"):
        pursuit = ip.InformationPursuit(model=DecisionTree(), stop=ip.Risk(0.01)).fit(X, X[:, 0])
    assert not pursuit.pursue(X).decided.any()


def test_sparse_atoms_give_the_traces_that_dense_ones_do(monkeypatch):
    monkeypatch.setattr("ipbook.pursuit.loop.DENSE_ENTRIES", 35)
    X, y = witnesses(200, 0)
    pursuit = ip.InformationPursuit(model=NaiveBayes()).fit(X, y)
    asked = pursuit.pursue_atoms(sparse.csr_array(pursuit.queries_.encode(X))).queries
    assert all(map(np.array_equal, asked, pursuit.pursue(X).queries))


def test_the_limit_grows_when_nearly_every_answer_is_no():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    limits = [
        ip.InformationPursuit(model=DecisionTree()).fit(rng.random((200, 100)) < p, y).max_queries_
        for p in (0.5, 0.04)
    ]
    assert limits[0] == 64 and limits[1] == pytest.approx(8 / 0.04, rel=0.15)


def test_by_default_a_sparse_input_that_stays_in_doubt_is_given_up():
    rng, y = np.random.default_rng(0), np.arange(99) % 2
    X = rng.random((99, 80)) < 0.02
    X[:, 0] = (rng.random(99) < 0.5) & (y == 1)
    pursuit = ip.InformationPursuit(model=DecisionTree()).fit(X, y)
    (rule,) = pursuit.stopping_rules()
    trace = Trace(np.arange(2), X[:2], np.full((3, 2), 0.5), np.array([0.3, 0.002, 0.1]), False)
    assert rule.stops(trace, 0.99)[0] == 1 and rule.fires(trace.head(1))


def test_risk_counts_classes_that_training_could_not_have_seen():
    """A fifth of the inputs look like class 0, and each is in a class of its own."""
    X, y = np.arange(600)[:, None] % 2, np.arange(600) % 2
    y[:240:2] = 2 + np.arange(120)
    pursuit = ip.InformationPursuit(model=DecisionTree(), stop=ip.Risk(0.1))
    train, aside, _ = pursuit.fit_queries(Examples.of(X, y))
    assert len(set(train.labels)) == 122 and len(aside.labels) == 200
    assert np.array_equal(aside.labels == -1, y[aside.rows] > 1)
    assert pursuit.fit(X, y).pursue([[0], [1]]).decided.tolist() == [False, True]
