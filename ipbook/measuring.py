"""The main job: fit, pursue held-out examples, and report."""

import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ipbook.arrays import Array
from ipbook.data.splits import split
from ipbook.models.protocol import Model
from ipbook.pursuit.estimator import MAX_QUERIES, InformationPursuit
from ipbook.pursuit.rules import Budget, Confidence, Information, Rule, check_count
from ipbook.pursuit.trace import Trace
from ipbook.queries import screened
from ipbook.queries.layout import FittedQueries, QuerySet
from ipbook.report import reference
from ipbook.report.curves import RULES
from ipbook.report.estimates import NOTHING_LEARNED
from ipbook.report.outcomes import Outcomes, Questions
from ipbook.report.report import Report

DEFAULT_RULES = (Confidence(0.995), Information(0.01), Budget(8))
METRICS = ("accuracy", "balanced_accuracy")
PICTURES_KEPT = 8


def measure(
    X: Any,
    y: Any,
    test: tuple[Any, ...] | None = None,
    queries: QuerySet | None = None,
    model: Model | None = None,
    seed: int = 0,
    device: str | None = None,
    *,
    metric: str = "accuracy",
    cv: int | None = None,
    groups: Any = None,
    stop: Rule | Sequence[Rule] = DEFAULT_RULES,
    max_queries: int | None = MAX_QUERIES,
    name: str | None = None,
) -> Report:
    """Measure how many questions it takes to predict `y` from `X`, on examples held out.

    Args:
        X: Images (examples × height × width) or a table.
        y: A label for each example.
        test: `(X_test, y_test)`, with their groups as a third item if they have any. Without it, a
            stratified quarter of the examples is held out.
        queries: What may be asked. The default is patches for images and columns for tables.
        model: What answers to expect. The default is `Exemplars()`.
        seed: Fixes the split, the model and the intervals.
        device: `"cpu"` or `"cuda"`. The default is CUDA when there is one.
        metric: `"accuracy"`, or `"balanced_accuracy"` to weigh all classes equally. Numbers of
            questions are plain means over examples in both cases.
        cv: A number of folds. Every example is then tested once, which suits small data.
        groups: A value for each example, or the name of a column. Examples that share one stay on
            one side of every split, and are resampled together.
        stop: The stopping rules, at most one of each kind. Each gets a curve, which goes as far as
            its threshold.
        max_queries: Where a trace is cut off. None sets no limit.
        name: What plots and comparisons call the task.
    """
    rules = _check_settings(metric, stop, seed)
    everything, splits, notes, _ = split(X, y, groups, test, cv, seed)
    classes, queries = everything.classes, screened(queries, everything.X, everything.labels)
    balanced = metric == "balanced_accuracy"
    pursuit = InformationPursuit(
        queries, model, rules, seed, device, max_queries=max_queries, balanced=balanced
    )
    traces: list[Trace] = []
    questions, parts, atoms = [], [], []
    seconds: dict[str, float] = defaultdict(float)
    for fold, (train, tested) in enumerate(splits):
        pursuit.queries = checked = _CheckedQueries(queries, tested.X, notes)
        with _timed(seconds, "fit"):
            pursuit.fit(train.X, train.labels, train.groups)
        with _timed(seconds, "pursue"):
            traces += pursuit.pursue(tested.X).items
        with _timed(seconds, "full_input"):
            full = pursuit.predict_full(tested.X)
        with _timed(seconds, "reference"):
            left = max(reference.TEST_EXAMPLES - len(traces) + len(full), 0)
            forest = reference.reference_guesses(train.X, train.labels, tested.X, left, seed)
        seconds["training"] += getattr(pursuit.model_, "training_seconds", 0)
        commonest = np.bincount(train.labels).argmax()
        columns = (tested.rows, fold, tested.groups, tested.labels, full, commonest, forest)
        parts.append(pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True))))
        questions.append(Questions.of(pursuit.queries_))
        atoms += list(checked.test_atoms)

    table = pd.concat(parts, ignore_index=True).sort_values("rows")
    guesses = (table.pop("forest"), table.full_guesses, table.labels)
    notes += reference.weak_model(*(column.to_numpy() for column in guesses), balanced=balanced)
    outcomes = Outcomes.of(
        [traces[i] for i in table.index],
        [np.array(fold.costs) for fold in questions],
        **{column: table[column].to_numpy() for column in table},
    )
    setup = {
        "queries": repr(pursuit.queries_),
        "reduction": pursuit.queries_.summary(),
        "model": repr(pursuit.model),
        "metric": metric,
        "n_train": len(train.labels),
        "n_test": len(outcomes),
        "n_classes": len(classes),
        "split": "given" if test is not None else f"{cv} folds" if cv else "held out",
        "max_queries": None if max_queries is None else int(max_queries),
        "seed": int(seed),
    }
    labels = pd.Series(classes, dtype=classes.dtype).tolist()
    report = Report(setup, labels, rules, outcomes, name, questions, notes, {}, dict(seconds))
    if questions[0].grid:
        hardest = report.hardest(PICTURES_KEPT).index
        report._pictures.update({int(i): atoms[table.index[i]].copy() for i in hardest})
    notes += [] if report.learned else [NOTHING_LEARNED]
    notes[:] = dict.fromkeys(notes)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return report


_COLUMNS = ("rows", "folds", "groups", "labels", "full_guesses", "baseline_guesses", "forest")


@dataclass
class _CheckedQueries:
    """A query set that tries the test inputs once it is fitted, and so before the model is."""

    queries: QuerySet
    X_test: Any
    notes: list[str]
    test_atoms: Array = field(init=False)

    def fit(self, X: Any, labels: Array, seed: int) -> FittedQueries:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            fitted = self.queries.fit(X, labels, seed)
        self.notes += [str(warning.message) for warning in caught]
        try:
            self.test_atoms = fitted.encode(self.X_test)
        except ValueError as error:
            raise ValueError(f"The test inputs cannot be asked about. {error}") from None
        return fitted


def _check_settings(metric: str, stop: Rule | Sequence[Rule], seed: int) -> tuple[Rule, ...]:
    check_count("seed", seed)
    if metric not in METRICS:
        raise ValueError(f"There is no metric {metric!r}. Use one of {list(METRICS)}.")
    rules = tuple(stop) if isinstance(stop, Sequence) else (stop,)
    kinds = {type(rule) for rule in rules}
    if not rules or len(kinds) < len(rules) or not kinds <= set(RULES.values()):
        raise ValueError(
            f"stop is {stop!r}. Give one or more of ip.Confidence(…), ip.Information(…) and "
            "ip.Budget(…), each at most once: its curve covers all laxer thresholds."
        )
    return rules


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.process_time()
    yield
    seconds[stage] += time.process_time() - start
