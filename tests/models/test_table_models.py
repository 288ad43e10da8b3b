"""Naive Bayes, the masked network and their blend, on tasks whose answers are known."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.stats import entropy

import ipbook as ip
from ipbook.models.lookahead import find_synergies
from ipbook.models.naive_bayes import NaiveBayes
from ipbook.models.protocol import Reveal, Sample
from ipbook.pursuit.loop import Asker
from ipbook.queries import Layout

BITS = np.random.default_rng(0).integers(2, size=(1500, 12)).astype(np.uint8)
MULTIPLEXER = BITS[np.arange(len(BITS)), 2 + 2 * BITS[:, 0] + BITS[:, 1]]


def sample_of(atoms, labels, **layout):
    labels = np.asarray(labels, dtype=int)
    layout = Layout.of(atoms.max(axis=0) + 1, **layout)
    return Sample(atoms, labels, layout, np.bincount(labels) / len(labels), np.arange(len(labels)))


def witnesses(reliabilities, n=3000):
    """A fair label, and bits that agree with it independently, so often."""
    rng = np.random.default_rng(1)
    labels = np.arange(n) % 2
    return (labels[:, None] ^ (rng.random((n, len(reliabilities))) > reliabilities)).astype(
        np.uint8
    ), labels


@pytest.mark.parametrize("model", [NaiveBayes(), ip.MaskedNetwork(width=32, steps=240)])
def test_independent_witnesses_give_bayes_rule_and_their_information(model):
    fitted = model.fit(sample_of(*witnesses([0.7, 0.9, 0.5])), 0, "cpu")
    root = fitted.start(0)
    (query,), (bits,) = fitted.choose([root], np.ones((1, 3), bool))
    assert (query, bits) == (1, pytest.approx(1 - entropy([0.9, 0.1], base=2), abs=0.04))
    both = fitted.update([root], [Reveal(np.array([0, 1]), np.array([0, 1]), 0)])
    assert fitted.posterior(both)[0, 1] == pytest.approx(0.27 / (0.27 + 0.07), abs=0.05)


def test_naive_bayes_does_not_count_an_echo_as_fresh_evidence():
    atoms, labels = witnesses([0.8])
    fitted = NaiveBayes().fit(sample_of(atoms.repeat(3, axis=1), labels), 0, None)
    assert fitted.full_posterior(np.ones((1, 3), int))[0, 1] < 0.92  # thrice would give 0.985


@pytest.mark.parametrize("width", [2, 3, 4])
def test_a_parity_is_found_among_irrelevant_bits_and_nothing_else_is(width):
    (found,) = find_synergies(sample_of(BITS, BITS[:, :width].sum(axis=1) % 2), 0)
    assert found.atoms == list(range(width))
    values = np.full((2, 12), -1)
    values[1, 0] = 1
    together, singly = found.information(values, np.full((2, 2), 0.5))
    assert together == pytest.approx(1, abs=0.05)
    assert singly[0] == pytest.approx(0, abs=0.01)


def test_no_synergy_is_found_in_noise_or_among_witnesses():
    assert not find_synergies(sample_of(BITS[:, 1:], BITS[:, 0]), 0)
    assert not find_synergies(sample_of(*witnesses([0.7] * 8)), 0)


@pytest.mark.parametrize(
    "labels", [BITS[:, :3].sum(axis=1) % 2, MULTIPLEXER], ids=["parity", "mux"]
)
def test_the_default_takes_the_exact_three_questions(labels):
    pursuit = ip.InformationPursuit(stop=ip.Confidence(0.9)).fit(BITS[:1200], labels[:1200])
    traces = pursuit.pursue(BITS[1200:])
    assert (traces.predictions == labels[1200:]).all()
    assert 3 <= traces.lengths.mean() < 3.1


def test_a_fee_is_worth_paying_for_what_it_opens():
    """Three good witnesses behind one fee beat a poor one, though none of them does alone."""
    atoms, labels = witnesses([0.72, 0.72, 0.72, 0.62])
    costs = [0, 0, 0, 1.0]
    for fee, first in (5.0, {0, 1, 2}), (12.0, {3}):
        sample = sample_of(atoms, labels, costs=costs, fees=[(fee, [0, 1, 2])])
        fitted = NaiveBayes().fit(sample, 0, None)
        root = fitted.start(0)
        bits = fitted.information(root.values[None], root.posterior[None])[0]
        assert bits[:3].max() / fee < bits[3]
        assert fitted.choose([root], np.ones((1, 4), bool))[0][0] in first


@pytest.fixture(scope="module")
def blend():
    rng = np.random.default_rng(2)
    atoms = rng.integers(6, size=(400, 4)).astype(np.uint8)
    labels = np.digitize(atoms[:, 0] + atoms[:, 1] + rng.normal(size=400), [4, 6])
    sample = sample_of(atoms, labels, n_ordered=6, reveals=[[0], [1], [2], [1, 3]])
    return sample, ip.Auto().fit(sample, 0, "cpu")


def test_a_trace_does_not_depend_on_its_company(blend):
    sample, fitted = blend
    asker = Asker(fitted, sample.layout, [ip.Budget(4)])
    for row, together in zip(sample.atoms[:8], asker.pursue(sample.atoms[:200])):
        (alone,) = asker.pursue(row[None])
        assert np.array_equal(alone.posteriors, together.posteriors)
        assert np.array_equal(alone.information, together.information)


def test_a_blend_with_one_weight_is_that_model(blend):
    sample, fitted = blend
    weights = np.zeros_like(fitted.weights)
    weights[:, -1] = 1
    every = np.array(list(product(range(6), repeat=4)))[::25]
    expected = fitted.models[-1].full_posterior(every)
    assert replace(fitted, weights=weights).full_posterior(every) == pytest.approx(
        expected, abs=1e-3
    )


def test_two_rows_and_constant_columns_are_enough_to_fit():
    X = np.array([[0, 5], [1, 5]])
    assert ip.InformationPursuit().fit(X, ["a", "b"]).predict(X).tolist() == ["a", "b"]


@pytest.mark.parametrize("settings", [{"width": 0}, {"steps": 1.5}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        ip.MaskedNetwork(**settings)


@pytest.mark.cuda
def test_a_network_trained_on_a_gpu_learns_the_same_posterior():
    fitted = ip.MaskedNetwork(width=32).fit(sample_of(*witnesses([0.9, 0.5])), 0, "cuda")
    assert fitted.full_posterior(np.array([[1, -1]]))[0, 1] == pytest.approx(0.9, abs=0.05)
