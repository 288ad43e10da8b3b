"""The model of sparse answers, against brute force and known distributions."""

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import entropy

from ipbook import Budget, WordCounts
from ipbook.models.protocol import Reveal, Sample
from ipbook.pursuit.loop import Asker
from ipbook.queries import Layout

CHANCES = np.array([[0.6, 0.05, 0.2, 0.02], [0.1, 0.5, 0.2, 0.02], [0.1, 0.05, 0.2, 0.3]])


def fitted(n=3000, costs=1.0, prior=(1 / 3,) * 3):
    """Four independent words, a copy of the first, and a column with three values."""
    rng, labels = np.random.default_rng(0), np.arange(n) % 3
    words = rng.random((n, 4)) < CHANCES[labels]
    column = np.where(rng.random(n) < 0.2, labels, rng.integers(3, size=n))
    atoms = sparse.csr_array(np.column_stack([words, words[:, 0], column]).astype(np.uint8))
    layout = Layout.of([2, 2, 2, 2, 2, 3], costs=costs)
    sample = Sample(atoms, labels, layout, np.array(prior), np.arange(n))
    return WordCounts().fit(sample, 0, None), sample


def told(model, state, atom, value):
    return model.update([state], [Reveal(np.array([atom]), np.array([value]), 0)])[0]


@pytest.mark.parametrize("n", [12, 3000])
def test_information_is_the_expected_fall_in_entropy(n):
    model, sample = fitted(n)
    state = told(model, told(model, model.start(0), 2, 1), 1, 1)
    for atom in (0, 3, 5):
        after = [told(model, state, atom, v) for v in range(sample.layout.n_values[atom])]
        chances = np.array([np.exp(s.logits).sum() for s in after]) / np.exp(state.logits).sum()
        assert chances.sum() == pytest.approx(1)
        fall = entropy(model.posterior([state])[0], base=2)
        fall -= chances @ entropy(model.posterior(after), base=2, axis=1)
        assert model.choose([state], np.arange(6)[None] == atom)[1] == pytest.approx([fall])


def test_posteriors_follow_bayes_rule_with_the_samples_prior():
    model, _ = fitted(prior=(0.2, 0.3, 0.5))
    joint = model.prior * CHANCES[:, 1] * (1 - CHANCES[:, 3])
    state = told(model, told(model, model.start(0), 1, 1), 3, 0)
    assert model.posterior([state])[0] == pytest.approx(joint / joint.sum(), abs=0.03)


def test_a_word_that_repeats_another_is_not_asked_or_counted_twice():
    model, sample = fitted()
    for trace in Asker(model, sample.layout, [Budget(3)]).pursue(sample.atoms[:100]):
        assert not {0, 4} <= set(trace.queries)
    atoms = sample.atoms[:500].toarray()
    joint = np.where(atoms[:, None, :4], CHANCES, 1 - CHANCES).prod(axis=2)
    joint *= 0.2 * np.eye(3)[atoms[:, 5]] + 0.8 / 3
    twice = joint * np.where(atoms[:, :1], CHANCES[:, 0], 1 - CHANCES[:, 0])
    truth, naive = (each / each.sum(axis=1, keepdims=True) for each in (joint, twice))
    assert np.abs(model.full_posterior(atoms) - truth).mean() < np.abs(naive - truth).mean() / 2


def test_a_word_that_can_change_the_guess_beats_one_with_a_little_more_information():
    labels, rows = np.repeat([0, 1], [8000, 2000]), np.arange(10_000)
    percent = np.array([[40, 1], [80, 20]])  # the first class stays ahead whatever word 0 says
    atoms = (np.column_stack([rows // 100 % 10 * 10, rows % 100]) < percent[labels]).astype("u1")
    sample = Sample(atoms, labels, Layout.of([2, 2]), np.array([0.8, 0.2]), rows)
    model = WordCounts().fit(sample, 0, None)
    queries, bits = model.choose([model.start(0)] * 2, np.array([[True, True], [True, False]]))
    assert queries[0] == 1 and bits[0] < bits[1]


def test_questions_are_ranked_by_information_for_their_price():
    model, _ = fitted(costs=[1, 1, 1, 1, 1, 0.01])
    assert model.choose([model.start(0)], np.ones((1, 6), bool))[0] == [5]


def test_traces_do_not_depend_on_the_batch():
    model, sample = fitted(60)
    asker = Asker(model, sample.layout, [Budget(6)])
    for i, trace in enumerate(asker.pursue(sample.atoms[:20])):
        (alone,) = asker.pursue(sample.atoms[[i]])
        assert (alone.queries == trace.queries).all()
        assert (alone.posteriors == trace.posteriors).all()


def test_the_held_out_model_never_saw_its_rows():
    model, _ = fitted(300)
    rows, second = model.held_out
    assert (second.atoms != model.atoms[np.setdiff1d(np.arange(300), rows)]).nnz == 0


def test_labels_that_mean_nothing_give_no_confidence():
    rng = np.random.default_rng(0)
    atoms = sparse.csr_array((rng.random((1200, 300)) < 0.05).astype(np.uint8))
    rows = np.arange(1000)
    sample = Sample(atoms[rows], rows % 2, Layout.of([2] * 300), np.full(2, 0.5), rows)
    assert WordCounts().fit(sample, 0, None).full_posterior(atoms[1000:]).max() < 0.7
