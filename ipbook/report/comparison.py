"""Several reports side by side."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ipbook.arrays import Array
from ipbook.report.curves import Level, interval
from ipbook.report.findings import choose_rule
from ipbook.report.report import EXPORTS, Report

# What must agree for numbers of questions to be in the same unit.
_UNITS = {"queries": "queries", "model": "models", "metric": "metrics"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` returns.

    Attributes:
        reports: Each task's report, by name. Of pooled runs it holds the first.
        table: A row for each task, easiest first: the complexity (`value`, `low`, `high`), the
            `rule`, which is the same for all, the best, full and baseline accuracies, the number of
            `runs` pooled, and the tasks whose intervals it `overlaps`.
        warnings: Reasons to doubt the comparison.
        differences: A row for each pair of tasks: how much more the `second` takes than the
            `first`, as `value`, with a 95% interval from `low` to `high`. Judge by this, not by
            overlap. It treats the runs as independent.
    """

    reports: dict[str, Report]
    table: pd.DataFrame
    warnings: list[str]
    level: float
    relative: bool
    count: str
    differences: pd.DataFrame
    scale: str

    def plot(self, ax: Any = None) -> Any:
        """Draw each task's curve, with its interval at the level, and return the axes."""
        from ipbook.report import page

        return page.plot_comparison(self, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained `.html` page, or the plot as `.pdf`, `.svg` or `.png`."""
        if Path(path).suffix.lower() not in EXPORTS:
            raise ValueError(f"{path} must end in one of {EXPORTS}.")
        from ipbook.report import page

        page.export(self, path, "Comparison", page.comparison_html)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format)

    def _repr_html_(self) -> str:
        from ipbook.report import page

        return page.comparison_html(self)


def compare(
    *reports: Report | Iterable[Report] | Mapping[str, Report],
    gain: float | None = None,
    relative_accuracy: float | None = None,
    accuracy: float | None = None,
    rule: str | None = None,
    count: str | None = None,
) -> Comparison:
    """Compare tasks at one level and under one rule, in one table and one plot.

    Give the reports one by one, as a list, or as a dictionary by name. The other arguments are
    those of `Report.complexity`. Runs with one name that differ only in seed are pooled: the value
    is their mean. It warns if the reports differ in queries, model or metric.
    """
    tasks = _by_name(reports)
    judges = [report._judge for runs in tasks.values() for report in runs]
    usual = next((judge for judge in judges if not judge.released), judges[0]).usual
    level = Level.of(usual, gain=gain, relative_accuracy=relative_accuracy, accuracy=accuracy)
    counts = {judge.count_for(level, count) for judge in judges}
    count = counts.pop() if len(counts) == 1 else "queries"
    chosen = rule or choose_rule(judges, level, count)
    notes, rows = _unlike([runs[0] for runs in tasks.values()]), []
    values: dict[str, Any] = {}
    for name, runs in tasks.items():
        found = [run._judge.find(level, rule, count, chosen) for run in runs]
        doubts = [
            note for run, f in zip(runs, found, strict=True) for note in run.warnings + f.notes
        ]
        notes += [f"{name}: {doubt}" for doubt in dict.fromkeys(doubts)]
        values[name] = _mixed([finding.values for finding in found], len(values))
        marks = [(r.best_accuracy, r.full_accuracy, r.baseline_accuracy) for r in runs]
        rows.append((*interval(values[name]), chosen, *np.mean(marks, axis=0), len(runs)))
    accuracies = ["best_accuracy", "full_accuracy", "baseline_accuracy"]
    columns = ["value", "low", "high", "rule", *accuracies, "runs"]
    table = pd.DataFrame(rows, pd.Index(tasks, name="task"), columns)
    table = table.sort_values("value", kind="stable")
    table["overlaps"] = [
        table.index[(table.low <= high) & (table.high >= low)].drop(name).tolist()
        for name, low, high in zip(table.index, table.low, table.high)
    ]
    pairs = [(a, b, *_difference(values[a], values[b])) for a, b in combinations(tasks, 2)]
    differences = pd.DataFrame(pairs, columns=["first", "second", "value", "low", "high"])
    for note in notes:
        warnings.warn(note, stacklevel=2)
    first, relative = {name: runs[0] for name, runs in tasks.items()}, level.scale != "accuracy"
    return Comparison(first, table, notes, level.share, relative, count, differences, level.scale)


def _mixed(runs: list[Array], seed: int) -> Array:
    """The runs' mean value, and resamples drawn from all of theirs, in an order of their own."""
    resamples = np.random.default_rng(seed).permutation(np.concatenate([run[1:] for run in runs]))
    return np.append(np.mean([run[0] for run in runs]), resamples[: len(runs[0]) - 1])


def _difference(first: Array, second: Array) -> tuple[float, float, float]:
    """Where neither task reaches the level, the difference could be anything."""
    with np.errstate(invalid="ignore"):
        gaps = second - first
    low, high = (interval(np.where(np.isnan(gaps), end, gaps)) for end in (-np.inf, np.inf))
    return float(gaps[0]), low.low, high.high


def _by_name(given: tuple[Any, ...]) -> dict[str, list[Report]]:
    reports = given[0] if len(given) == 1 and isinstance(given[0], Iterable) else given
    if isinstance(reports, Mapping):
        pairs = list(reports.items())
    else:
        pairs = [(getattr(report, "name", None), report) for report in reports]
    if not pairs or not all(isinstance(report, Report) for _, report in pairs):
        raise ValueError("compare takes reports, which come from ip.measure or ip.load_report.")
    tasks: dict[str, list[Report]] = {}
    for place, (name, report) in enumerate(pairs, start=1):
        twins = (runs for runs in tasks.values() if all(_reseeded(run, report) for run in runs))
        if not isinstance(reports, Mapping) and (runs := next(twins, None)):
            runs.append(report)
            continue
        name = f"task {place}" if name is None else str(name)
        while name in tasks:
            name += f" ({place})"
        tasks[name] = [report]
    return tasks


def _reseeded(one: Report, other: Report) -> bool:
    """Whether two runs of a named task differ only in seed."""

    def settings(report: Report) -> list[Any]:
        return [report.name, report.classes, report.rules, *(_unit(report, key) for key in _UNITS)]

    sizes = [report.setup["n_train"] + report.setup["n_test"] for report in (one, other)]
    alike = settings(one) == settings(other) and np.isclose(sizes[0], sizes[1], rtol=0.05)
    return bool(alike and one.name is not None and one.setup["seed"] != other.setup["seed"])


def _unit(report: Report, key: str) -> str:
    grid = report._questions[0].grid
    size = f" on {grid[0]} × {grid[1]} pixels" if grid and key == "queries" else ""
    return f"{report.setup[key]}{size}"


def _unlike(reports: list[Report]) -> list[str]:
    notes = []
    for key, plural in _UNITS.items():
        kinds = dict.fromkeys(_unit(report, key) for report in reports)
        if len(kinds) > 1:
            notes.append(
                f"These reports use different {plural} ({'; '.join(kinds)}), so their numbers are "
                "not comparable: a difference need not be a difference between the tasks."
            )
    return notes
