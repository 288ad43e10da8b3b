"""The rules, on traces written by hand and against a step-by-step reading of their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ipbook as ip
from ipbook import Budget, Confidence, ErrorCost, Information
from ipbook.models.naive_bayes import NaiveBayes
from ipbook.pursuit.traces import Trace


def trace_of(confidence=None, bits=None, exhausted=False):
    steps = len(confidence or bits)
    top = np.array(confidence or [0.5] * steps)
    queries = np.arange(steps - 1)
    information = np.array(bits or [1.0] * steps)
    return Trace(queries, queries[:, None], np.c_[top, 1 - top], information, exhausted)


def test_confidence_stops_at_the_first_step_that_reaches_it():
    lengths, cut_off = Confidence().stops(trace_of([0.5, 0.9, 0.6, 0.05]), [0.5, 0.9, 0.92, 0.99])
    assert lengths.tolist() == [0, 1, 3, 3]
    assert cut_off.tolist() == [False, False, False, True]


def test_without_prices_the_cost_of_an_error_is_a_confidence():
    trace, costs = trace_of([0.5, 0.8, 0.6, 0.95, 0.99]), np.array([1, 2, 5, 10, 20, 100, 200])
    ours, theirs = ErrorCost(200).stops(trace, costs), Confidence().stops(trace, 1 - 1 / costs)
    assert np.array_equal(ours, theirs) and ours[0].tolist() == [0, 0, 1, 3, 3, 4, 4]


@pytest.mark.parametrize(("error", "bill"), [(1, 0), (30, 1), (70, 11)])
def test_a_question_is_bought_only_if_certainty_is_worth_its_price_and_fee(error, bill, tmp_path):
    """Certainty is worth half an error before the cheap sign, and a fifth after it."""
    y = np.arange(400) % 2
    X = np.c_[y ^ (np.arange(400) % 10 < 2), y]
    queries = ip.Columns(costs={0: 1, 1: 2}, fees={"laboratory": (8, [1])})
    pursuit = ip.InformationPursuit(queries, NaiveBayes(), ErrorCost(error)).fit(X, y)
    pursuit.save(tmp_path / "priced.npz")
    traces = ip.load_pursuit(tmp_path / "priced.npz").pursue(X)
    assert (
        set(traces.costs) == {bill} and traces[0].prices[:2].tolist() == [1, 10][: 1 + (bill > 0)]
    )
    assert set(traces.stopped(ErrorCost(min(error, 30))).costs) == {min(bill, 1)}


def test_a_trace_with_nothing_left_to_ask_is_not_cut_off():
    lengths, cut_off = Budget(9).stops(trace_of([0.5, 0.6, 0.7], exhausted=True), [1, 9])
    assert lengths.tolist() == [1, 2] and not cut_off.any()


@given(st.lists(st.sampled_from([0.0, 0.1, 1.0]), min_size=1, max_size=9), st.integers(0, 3))
def test_the_information_rule_counts_its_look_ahead_and_the_paper_does_not(bits, lookahead):
    rule, trace, last = Information(0.1, lookahead), trace_of(bits=bits), len(bits) - 1
    quiet = [k for k in range(len(bits) - lookahead) if max(bits[k : k + lookahead + 1]) <= 0.1]
    (length,), (cut_off,) = rule.stops(trace, 0.1)
    assert (length, cut_off) == ((quiet[0] + lookahead, False) if quiet else (last, True))
    assert rule.paper_lengths(trace, 0.1) == (quiet[0] if quiet else last)


@pytest.mark.parametrize(
    ("rule", "arguments"),
    [
        (Confidence, [99]),
        (Confidence, [float("nan")]),
        (Information, [-0.1]),
        (Information, [0.1, 1.5]),
        (ErrorCost, [-1]),
        (ErrorCost, [float("inf")]),
        (Budget, [-1]),
        (Budget, [2.5]),
    ],
)
def test_impossible_thresholds_are_named(rule, arguments):
    with pytest.raises(ValueError, match=f"not {arguments[-1]}"):
        rule(*arguments)
