"""The README repeats the benchmark's headline figures, and must keep up with its record."""

from pathlib import Path

import numpy as np
import pytest

from ipbook.batch import load_record

README = Path(__file__).parents[1] / "README.md"


@pytest.mark.parametrize("name", ["MNIST", "KMNIST", "Fashion-MNIST"])
def test_the_results_are_the_records(name):
    task = load_record("benchmark/cpu").results["tasks"][name.lower()]
    cells = [name, f"{task['level']:.2%}", str(task["published"])]
    for rule in ("confidence", "information"):
        values = [run["questions"][rule][0] for run in task["runs"]]
        cells.append(f"{np.mean(values):.2f} ({min(values):.2f}–{max(values):.2f})")
    assert f"| {' | '.join(cells)} |" in README.read_text(encoding="utf-8")


@pytest.mark.parametrize("method", ["pursuit", "fixed list", "tree"])
def test_the_figures_for_tables_are_the_records(method):
    tables = ["spam", "thyroid", "adult", "physionet", "letter"]
    records = [load_record(f"budgets/{name},seed={seed}") for name in tables for seed in range(3)]
    mean = np.mean([record.results["accuracy"][method] for record in records])
    assert f" {mean:.1%}" in README.read_text(encoding="utf-8")
