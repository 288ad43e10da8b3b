"""A report boiled down to what a record keeps."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ipbook.arrays import Array, pack
from ipbook.pursuit.rules import Information
from ipbook.report.curves import Level
from ipbook.report.report import Report

LEVELS = [percent / 100 for percent in (50, 60, 70, 75, *range(80, 100), 99.5, 100)]
SCALES = {"relative": "relative_accuracy", "absolute": "accuracy", "gain": "gain"}


def summarise(report: Report) -> dict[str, Any]:
    """The report's curve, its complexity at many levels and its tables, as results for a record.

    In `complexity`, the rule `"paper"` is the information rule without its look-ahead counted.
    `lengths` counts the examples that took 0, 1, 2… questions at the report's `point`.
    `no_lookahead` is the curve that the information rule gives on the same traces with T = 0.
    """
    judge, headline = report._judge, report._judge.find()
    ways = {rule.name: (rule.name, "queries") for rule in report.rules}
    if "information" in ways:
        ways["paper"] = ("information", "paper_queries")
    rows = [
        (way, scale, level, *judge.find(Level(name, level), *ways[way]).estimate)
        for way in ways
        for level in LEVELS
        for scale, name in SCALES.items()
    ]
    complexity = pd.DataFrame(rows, columns=["rule", "scale", "level", "value", "low", "high"])
    per_class, examples = report.per_class.round(4).reset_index(), report.per_example
    lengths = np.bincount(examples.queries)
    hasty = report.curve[:0]
    for rule in report.rules:
        if isinstance(rule, Information):
            outcomes = report._test.stopped_by([Information(rule.threshold)], len(report.classes))
            hasty = replace(judge.test, outcomes=outcomes).table(rule.name).round(5)
    return {
        "name": report.name,
        "setup": report.setup,
        "warnings": report.warnings,
        "seconds": {stage: round(seconds, 1) for stage, seconds in report.seconds.items()},
        "headline": {
            **headline.estimate._asdict(),
            "count": headline.count,
            "rule": headline.rule,
            "notes": headline.notes,
        },
        "recommended": report.recommend().to_dict(),
        "baselines": report.baselines.round(4),
        "best_accuracy": report.best_accuracy,
        "full_accuracy": report.full_accuracy,
        "final_accuracy": report.final_accuracy,
        "baseline_accuracy": report.baseline_accuracy,
        "share_seen": round(report.share_seen, 5),
        "questions_asked": int(report._test.lengths.sum()),
        "point": report.point.to_dict(),
        "curve": report.curve.round(dict.fromkeys(report.curve.columns[2:], 5)),
        "no_lookahead": hasty[["threshold", "queries", "accuracy"]],
        "complexity": complexity.round(3),
        "per_class": per_class.assign(label=per_class.label.map(str)),
        "lengths": lengths,
        "lengths_when_right": np.bincount(examples.queries[examples.correct], None, len(lengths)),
        "when_stopped": examples[~examples.cut_off][["confidence", "correct"]].mean().to_dict(),
    }


def gallery(report: Report, pictures: Array, n_hardest: int = 12) -> dict[str, Any]:
    """For a record: each class's map of visits and one typical example, and the hardest examples.

    `pictures` are the test pictures, with values from 0 to 1. A class's typical example takes the
    median number of questions among those it gets right. `unpack` opens a map or a picture.
    `edges` gives the share of patches that hold more than one value: among those asked, among the
    same patches of a random other picture, and among all.
    """
    table, flat = report.per_example, pictures.reshape(len(pictures), -1)
    asked = [report._asked(number)[1] for number in table.index]
    reveals = report._questions[0].reveals
    mixed = np.column_stack(
        [(flat[:, atoms] != flat[:, atoms[:1]]).any(axis=1) for atoms in reveals]
    )
    strangers = np.random.default_rng(0).permutation(len(table))

    def edges(numbers: Any) -> dict[str, float]:
        own, other = (
            np.concatenate([mixed[whose[number], asked[number]] for number in numbers])
            for whose in (table.index, strangers)
        )
        parts = {"asked": own, "elsewhere": other, "all": mixed[numbers]}
        return {name: round(part.sum() / max(part.size, 1), 4) for name, part in parts.items()}

    def example(number: int) -> dict[str, Any]:
        row = table.loc[number]
        return {
            "example": int(number),
            "label": str(row.label),
            "prediction": str(row.prediction),
            "confidence": round(row.confidence, 4),
            "queries": asked[number],
            "picture": pack(pictures[number]),
        }

    classes = {}
    for label, members in table.groupby("label"):
        ranked = (members[members.correct] if members.correct.any() else members).queries
        typical = ranked.sort_values(kind="stable").index[len(ranked) // 2]
        classes[str(label)] = {
            "visits": pack(report.visits(label)),
            "edges": edges(members.index),
            "typical": example(typical),
        }
    return {
        "shape": pictures.shape[1:],
        "visits": pack(report.visits()),
        "edges": edges(table.index),
        "classes": classes,
        "hardest": [example(number) for number in report.hardest(n_hardest).index],
    }


def unpack(text: str, shape: tuple[int, int]) -> Array:
    """The picture that `pack` wrote."""
    runs = re.findall(r"([a-p])(\d*)", text)
    shades = [ord(shade) - ord("a") for shade, length in runs for _ in range(int(length or 1))]
    return np.reshape(shades, shape) / 15
