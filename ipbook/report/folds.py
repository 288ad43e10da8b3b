"""One split's work: fit, pursue the test examples, and run the references beside pursuit."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ipbook.arrays import Array
from ipbook.data.splits import Examples, hold_out
from ipbook.pursuit.estimator import InformationPursuit
from ipbook.pursuit.loop import tempered
from ipbook.pursuit.traces import Traces
from ipbook.report import reference
from ipbook.report.storage import Part, Questions, log_losses

OWN = "the model"


class Fold(NamedTuple):
    """What one split gave. `held_out` are training examples, on which choices are made."""

    test: Part
    held_out: Part | None
    atoms: Any
    questions: Questions
    best_model: str
    baselines: pd.DataFrame
    notes: list[str]
    seconds: dict[str, float]
    inputs: tuple[Any, Examples]


def run_fold(pursuit: InformationPursuit, train: Examples, tested: Examples) -> Fold:
    """Fit the pursuit, in place, and test it."""
    seconds: dict[str, float] = {}
    with _timed(seconds, "fit"):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            examples = pursuit.fit_queries(train)
        try:  # before the model, which may take long
            atoms = pursuit.queries_.encode(tested.X)
        except ValueError as error:
            raise ValueError(f"The test inputs cannot be asked about. {error}") from None
        pursuit.fit_model(*examples)
    seconds["training"] = getattr(pursuit.model_, "training_seconds", 0)
    with _timed(seconds, "pursue"):
        traces = pursuit.pursue_atoms(atoms)
    with _timed(seconds, "full_input"):
        full = tempered(pursuit.model_.full_posterior(atoms), pursuit.temperature_)
    sample, held = pursuit.training_[1], pursuit.validation_
    with _timed(seconds, "reference"):
        name, best_held, best = _ceiling(pursuit, tested.X, atoms, full)
        longest = int(np.quantile(traces.lengths, 0.25 if sample.layout.grid else 0.9))
        runs = reference.baselines(sample, atoms, longest, pursuit.seed % 2**32)
        weights = 1 / np.bincount(tested.labels)[tested.labels] if pursuit.balanced else None
        rows = [
            (method, budget, asked.mean(), spent.mean(), np.average(right, weights=weights))
            for method, budget, asked, spent, guesses in runs
            for right in [guesses == tested.labels]
        ]

    def part(traces: Traces, rows: Array, of: Any, own: Array, top: Array) -> Part:
        arrays = {"rows": rows, "groups": of.groups, "labels": of.labels}
        prior = np.tile(sample.prior, (len(rows), 1))
        for kind, posteriors in (("baseline", prior), ("full", own), ("best", top)):
            arrays[f"{kind}_guesses"] = posteriors.argmax(axis=1)
            arrays[f"{kind}_losses"] = log_losses(posteriors, of.labels)
        return Part(traces, arrays)

    held_part = None
    if held is not None:
        chosen = examples[0].only(np.isin(np.arange(len(sample.labels)), held.rows))
        their_traces = replace(traces, items=held.traces)
        own = tempered(held.full, pursuit.temperature_)
        held_part = part(their_traces, chosen.rows, chosen, own, best_held)
    return Fold(
        part(traces, tested.rows, tested, full, best),
        held_part,
        atoms,
        Questions.of(pursuit.queries_),
        name,
        pd.DataFrame(rows, columns=["method", "budget", "queries", "cost", "accuracy"]),
        [str(warning.message) for warning in caught],
        seconds,
        (pursuit.queries_, tested),
    )


def _ceiling(
    pursuit: InformationPursuit, X_test: Any, atoms: Any, full: Array
) -> tuple[str, Array, Array]:
    """The classifier that is best on held-out rows: its name and posteriors there and on the test.

    The model is judged without its temperature, which suits traces and may be too much here.
    A model that offers no held-out rows is judged on rows that it saw, which favours it.
    """
    (X, sample), held, queries = pursuit.training_, pursuit.validation_, pursuit.queries_
    if held is None:
        rows = np.flatnonzero(hold_out(sample.labels, sample.groups, 500, pursuit.seed))
        if not len(rows):
            return OWN, full[:0], full
        own = pursuit.model_.full_posterior(sample.atoms[rows])
    else:
        rows, own = held.rows, held.full
    inputs, tests = reference.unreduced(queries, (X, sample.atoms), (X_test, atoms))
    rivals = reference.classifiers(sample, inputs, pursuit.seed % 2**32)
    rest = np.flatnonzero(~np.isin(sample.groups, sample.groups[rows]))
    found = {OWN: own}
    if len(np.unique(sample.labels[rest])) == len(sample.prior):
        for name, rival in rivals.items():
            found[name] = reference.posteriors(rival, sample, inputs, rest, inputs[rows])
    labels = sample.labels[rows]

    def losses(name: str) -> Array:
        """Errors, steadied by the Brier score."""
        squares = np.square(found[name] - np.eye(len(sample.prior))[labels]).sum(axis=1)
        errors = (found[name].argmax(axis=1) != labels) + squares / 2
        return np.asarray(sample.weights[rows] * errors)

    name = min(found, key=lambda name: losses(name).sum())
    lead = losses(OWN) - losses(name)
    margin = 1 + 50 / len(lead)  # in standard errors, which few examples understate
    if lead.mean() <= margin * lead.std() / np.sqrt(len(lead)):
        return OWN, tempered(own, pursuit.temperature_), full
    everything = np.arange(len(sample.labels))
    return name, found[name], reference.posteriors(rivals[name], sample, inputs, everything, tests)


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.process_time()
    yield
    seconds[stage] = time.process_time() - start
