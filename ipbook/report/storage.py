"""A report's file, and the migration of older ones."""

import os
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ipbook.arrays import Array
from ipbook.pursuit import rules, saving
from ipbook.report.outcomes import Outcomes, Questions, Stops

VERSION = 2


@dataclass(frozen=True, repr=False)
class RuleName:
    """What a file keeps of a user's own rule, beside its curve."""

    name: str
    text: str

    def __repr__(self) -> str:
        return self.text


def contents(report: Any) -> tuple[dict[str, Any], dict[str, Array]]:
    """A report's header and arrays, but for its timings."""
    header = {
        "name": report.name,
        "setup": report.setup,
        "classes": [_label(label) for label in report.classes],
        "rules": [_rule(rule) for rule in report.rules],
        "questions": [asdict(questions) for questions in report._questions],
        "warnings": report.warnings,
        "baselines": report.baselines.to_dict("list"),
        "pictured": list(report._pictures),
        "held_out": report._held_out is not None,
    }
    arrays = {"pictures": np.array(list(report._pictures.values()))}
    for prefix, part in (("", report._test), ("held out ", report._held_out)):
        if part is not None:
            outcomes, stops = part
            arrays |= {prefix + key: array for key, array in outcomes.arrays().items()}
            for i, each in enumerate(stops.values()):
                arrays |= {f"{prefix}{key} {i}": array for key, array in each._asdict().items()}
    return header, arrays


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of the report in a file."""
    header, arrays = saving.read(path, "report", VERSION)
    try:
        if header["version"] == 1:
            _upgrade(header, arrays)
        kept = [
            RuleName(*r) if len(r) == 2 else saving.from_json(r[0], {}) for r in header["rules"]
        ]
        return {
            **{key: header[key] for key in ("name", "setup", "warnings", "seconds")},
            "classes": [saving.from_json(label, {}) for label in header["classes"]],
            "rules": tuple(kept),
            "baselines": pd.DataFrame(header["baselines"]),
            "_test": _part(arrays, "", kept),
            "_held_out": _part(arrays, "held out ", kept) if header["held_out"] else None,
            "_questions": [Questions(**questions) for questions in header["questions"]],
            "_pictures": dict(zip(header["pictured"], arrays["pictures"], strict=True)),
        }
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise saving.damaged(path, "report") from error


def _part(arrays: dict[str, Array], prefix: str, kept: list[Any]) -> tuple[Outcomes, Any]:
    stops = {
        rule.name: Stops(*(arrays[f"{prefix}{key} {i}"] for key in Stops._fields))
        for i, rule in enumerate(kept)
    }
    return Outcomes(**{key: arrays[prefix + key] for key in Outcomes.__annotations__}), stops


def _upgrade(header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Version 1 had no references, log-losses or held-out rows. Its mark keeps its figures."""
    kept = [getattr(rules, name.title())(**settings) for name, settings in header["rules"]]
    header["setup"] |= {
        "measured by version": 1,
        "priced": bool(set(header["questions"][0]["costs"]) - {1}),
        "best_model": "the model",
    }
    header["baselines"] = {key: [] for key in ("method", "budget", "queries", "cost", "accuracy")}
    header |= {"held_out": False, "rules": [_rule(rule) for rule in kept]}
    unknown = np.zeros(len(arrays["labels"]))
    arrays |= dict.fromkeys(["baseline_losses", "full_losses", "best_losses"], unknown)
    arrays |= {"best_guesses": arrays["full_guesses"], "losses": np.zeros(len(arrays["guesses"]))}
    outcomes = _part(arrays, "", [])[0]
    for i, rule in enumerate(kept):
        stops = outcomes.stops(rule, len(header["classes"]))
        arrays |= {f"{key} {i}": array for key, array in stops._asdict().items()}


def _rule(rule: Any) -> list[Any]:
    try:
        return [saving.to_json(rule, {})]
    except ValueError:
        return [rule.name, repr(rule)]


def _label(label: Any) -> Any:
    """A kind of label that only pickle could rebuild, an enum say, becomes text."""
    try:
        return saving.to_json(label, {})
    except ValueError:
        return str(label)
