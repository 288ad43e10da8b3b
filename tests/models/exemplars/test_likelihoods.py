"""The tables that say how far one value of a column stands in for another."""

import numpy as np
import pytest
import torch

import ipbook as ip
from ipbook.models.exemplars.columns import learn_likelihoods
from ipbook.models.protocol import Sample
from ipbook.queries import Layout

ATOMS = np.random.default_rng(0).integers([4, 2, 3, 3, 3, 3], size=(300, 6)).astype(np.uint8)


def learned(atoms, labels, n_values, groups=None):
    groups = np.arange(len(labels)) if groups is None else groups
    sample = Sample(atoms, labels, Layout.of(n_values), np.full(2, 0.5), groups)
    matrix = learn_likelihoods(sample, seed=0).matrix
    return [rows[:, : len(rows)] for rows in np.split(matrix, np.cumsum(n_values)[:-1])]


@pytest.fixture(scope="module")
def tables():
    """The label is a parity of whether column 0 is odd and of column 1. The rest are idle."""
    with torch.no_grad():  # a caller's mode must not stop the learning
        return learned(ATOMS, (ATOMS[:, 0] % 2 ^ ATOMS[:, 1]).astype(int), [4, 3, 3, 3, 3, 3])


def test_each_row_is_a_distribution_that_rules_nothing_out(tables):
    assert [table.shape for table in tables] == [(4, 4)] + [(3, 3)] * 5
    for table in tables:
        assert table.sum(axis=1) == pytest.approx(1, abs=1e-5)
        assert table.min() > 0


def test_values_that_mean_the_same_come_closer_than_those_that_differ(tables):
    same_parity = (np.arange(4)[:, None] - np.arange(4)) % 2 == 0
    assert tables[0][same_parity].min() > 2 * tables[0][~same_parity].max()


def test_an_idle_column_says_less_about_the_exemplar_than_one_that_matters(tables):
    assert tables[1].diagonal()[:2].min() > 0.99 > 0.9 > tables[2].diagonal().max()


def test_rows_of_one_group_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    subjects = np.arange(300) // 2  # every row occurs twice, and its label is random
    atoms = rng.integers(2, size=(150, 12), dtype=np.uint8)[subjects]
    labels = rng.integers(2, size=150)[subjects]
    apart, together = (np.array(learned(atoms, labels, [2] * 12, g)) for g in (None, subjects))
    assert apart[:, 0, 0].mean() > 0.95 > 0.8 > together[:, 0, 0].mean()


def test_one_answer_counts_in_full_though_many_columns_repeat_it():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1200, 1))
    labels = points[:, 0] + rng.normal(0, 0.4, 1200) > 0
    atoms = points + rng.normal(0, 0.4, (1200, 150)) > 0
    pursuit = ip.InformationPursuit(ip.Columns(), ip.Exemplars(), ip.Budget(1)).fit(
        atoms[:600], labels[:600]
    )
    traces = pursuit.pursue(atoms[600:])
    sureness = np.mean([trace.posteriors[1].max() for trace in traces])
    assert sureness == pytest.approx((traces.predictions == labels[600:]).mean(), abs=0.06)
    settings = pursuit.model_.settings
    assert settings.full_beta < (1 + settings.decay) ** -0.5 / 2
