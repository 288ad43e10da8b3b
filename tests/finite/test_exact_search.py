"""The solver against a search that tries everything, with and without interruptions."""

import math
from functools import cache
from itertools import count, product

import numpy as np
import pytest
from pytest import approx

from ipbook import finite
from ipbook.finite import FiniteTask, InsufficientQueries, exact_complexity, gallery, search

LOPSIDED = np.array([[0, 1, 3], [2, 0, 0.5], [1, 4, 0]])
DISTANCES = [("tv", None), ("kl", None), ("wasserstein", None), ("wasserstein", LOPSIDED)]


def brute_force(task, tolerance=0.0, distance="tv", ground_cost=None):
    @cache
    def value(cell):
        mean = task.joint[list(cell)].sum(axis=0)
        rows = {tuple(task.posteriors[i]) for i in cell}
        if all(finite.distance(r, mean, distance, ground_cost) <= tolerance + 1e-9 for r in rows):
            return 0
        options = [math.inf]
        for column, cost in zip(task.answers.T, task.costs):
            parts = [tuple(i for i in cell if column[i] == a) for a in set(column[list(cell)])]
            if len(parts) > 1:
                options.append(cost * mean.sum() + sum(map(value, parts)))
        return min(options)

    return value(tuple(range(task.n_inputs)))


def generated(seed, most=30, noisy=False, repeats=False):
    """Many-valued answers, and by turns unequal weights and costs."""
    rng = np.random.default_rng(seed)
    n_queries = rng.integers(2, 7)
    answers = rng.integers(rng.integers(2, 5, n_queries), size=(rng.integers(2, most), n_queries))
    answers = answers if repeats else np.unique(answers, axis=0)
    n = len(answers)
    posteriors = rng.dirichlet([1, 1, 1], 5) if noisy else np.eye(rng.integers(2, 9))
    p = [np.ones(n), rng.integers(1, 4, n), rng.lognormal(0, 2, n)][seed % 3]
    costs = rng.choice([0.5, 1, 3.7], n_queries) if seed % 2 else None
    return FiniteTask(answers, rng.choice(posteriors, n) * p[:, None], costs)


def symmetric(seed):
    """The posterior depends on a sum of answers, so many cells are twins, or nearly so."""
    rng = np.random.default_rng(seed)
    values, n_queries = [(2, 6), (3, 4)][seed % 2]
    x = np.array(list(product(range(values), repeat=n_queries)))
    sums = x @ rng.integers(1, 3, n_queries)
    posteriors = rng.choice(rng.dirichlet([1, 1, 1], 3), sums.max() + 1)[sums]
    p = 1 + (x[:, :1] if seed % 3 == 0 else 0)
    costs = rng.choice([1, 1, 2], n_queries + 1) if seed % 5 < 2 else None
    return FiniteTask(np.c_[x, values - 1 - x[:, 1]], posteriors * p, costs)


def check(task, tolerance=0.0, distance="tv", ground_cost=None):
    truth = brute_force(task, tolerance, distance, ground_cost)
    if truth == math.inf:
        with pytest.raises(InsufficientQueries, match="No query tells input"):
            exact_complexity(task, tolerance, distance, ground_cost=ground_cost)
        return
    best = exact_complexity(task, tolerance, distance, ground_cost=ground_cost)
    assert best.optimal
    assert best.value == best.lower == approx(truth)
    check_tree(best, tolerance, distance, ground_cost)


def check_tree(best, tolerance=0.0, distance="tv", ground_cost=None):
    tree, costs = best.tree, best.tree.task.costs
    assert tree.error(distance, ground_cost) <= tolerance + 1e-8
    walked = sum(n.probability * costs[n.query] for n in tree.nodes() if n.children)
    assert walked == approx(best.value)


def test_certain_labels():
    for seed in range(90):
        check(generated(seed))


def test_the_display():
    task = gallery.seven_segments()
    assert task.answers.sum(axis=1).tolist() == [6, 2, 5, 5, 4, 5, 6, 3, 7, 6]
    check(task)


def test_noisy_labels():
    for seed in range(30):
        check(generated(seed, noisy=True))


@pytest.mark.parametrize(("distance", "ground_cost"), DISTANCES)
def test_tolerances_with_queries_that_may_not_suffice(distance, ground_cost):
    for seed in range(40 if ground_cost is None else 8):
        task = generated(seed, most=12, noisy=seed % 4 > 0, repeats=True)
        if ground_cost is None or len(task.classes) == 3:
            check(task, [0.05, 0.2, 0.35, 0.6, 0.9][seed % 5], distance, ground_cost)


@pytest.mark.parametrize("tolerance", [0, 0.25])
def test_tasks_full_of_twins(tolerance):
    for seed in range(12):
        check(symmetric(seed), tolerance)


def test_forgetting_loses_nothing(monkeypatch):
    monkeypatch.setattr(search, "MEMORY", 20_000)
    for seed in range(4):
        check(symmetric(seed))


def test_a_tree_may_have_to_stop_above_a_cell_that_is_not_acceptable():
    chance = np.array([0, 0.2, 0.1, 1])
    joint = np.c_[1 - chance, chance] * np.c_[[9, 1, 90, 100]]
    task = FiniteTask([[0, 0], [0, 0], [0, 1], [1, 1]], joint)
    best = exact_complexity(task, 0.11)
    assert (best.value, best.tree.query) == (1, 0)
    with pytest.raises(InsufficientQueries, match="input 0 from input 1.*no tree meets"):
        exact_complexity(task, 0.105)


@pytest.fixture
def ticking(monkeypatch):
    """A clock that gains a second whenever it is read."""
    ticks = count()
    monkeypatch.setattr("time.monotonic", lambda: next(ticks))
    return ticks


@pytest.mark.parametrize(
    ("task", "tolerance"),
    [
        (gallery.sorting(5), 0),
        (generated(7, most=80), 0),
        (symmetric(1), 0),
        (symmetric(6), 0.25),
        (generated(10, most=60, noisy=True), 0.2),
    ],
)
def test_an_interrupted_search_gives_a_tree_and_a_bound(task, tolerance, ticking):
    truth = exact_complexity(task, tolerance).value
    results = []
    for limit in [0, *1.6 ** np.arange(20)]:
        began = next(ticking)
        best = exact_complexity(task, tolerance, time_limit=limit)
        assert next(ticking) - began <= limit + 3
        assert 0 < best.lower <= truth + 1e-9 <= best.value + 2e-9
        assert best.optimal == (best.lower == best.value)
        check_tree(best, tolerance)
        results.append(best)
    assert not results[0].optimal
    assert results[-1].optimal


def test_more_time_narrows_the_gap_on_a_task_too_large_to_solve(ticking):
    rng = np.random.default_rng(0)
    task = FiniteTask.from_samples(rng.integers(2, size=(600, 40)), rng.integers(2, size=600))
    none, some, more = (exact_complexity(task, time_limit=limit) for limit in (0, 500, 30_000))
    assert none.lower <= some.lower < more.lower < more.value < some.value < none.value
    for best in (none, some, more):
        check_tree(best)
