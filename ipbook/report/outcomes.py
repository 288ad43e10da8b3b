"""What happened to each example that was pursued, in a few flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ipbook.arrays import Array
from ipbook.pursuit.rules import Rule
from ipbook.pursuit.traces import Trace, Traces
from ipbook.queries.layout import FittedQueries


@dataclass(frozen=True)
class Questions:
    """A fitted query set in words, which is all that a saved report keeps of it."""

    names: list[str]
    reveals: list[list[int]]
    costs: list[float]
    value_names: list[list[str]]
    grid: list[int] | None

    @classmethod
    def of(cls, queries: FittedQueries) -> "Questions":
        layout = queries.layout
        return cls(
            [queries.name(query) for query in range(layout.n_queries)],
            [layout.atoms_of(query).tolist() for query in range(layout.n_queries)],
            layout.costs.tolist(),
            [queries.value_names(atom) for atom in range(layout.n_atoms)],
            None if layout.grid is None else [int(side) for side in layout.grid],
        )

    def answer(self, query: int, values: Array) -> str:
        """An answer in words."""
        pairs = zip(self.reveals[query], values, strict=False)  # values are padded
        return ", ".join(self.value_names[atom][value] for atom, value in pairs)


class Stops(NamedTuple):
    """Where one rule stops each example. All but `thresholds` are examples × thresholds."""

    thresholds: Array
    asked: Array
    cut_off: Array
    paper: Array

    @classmethod
    def of(cls, pairs: Sequence[tuple[Rule, Trace]], grid: Array) -> "Stops":
        """From each example's rule, as fitted in its fold, and trace."""
        asked, cut_off = np.transpose([rule.stops(trace, grid) for rule, trace in pairs], (1, 0, 2))
        paper = np.array([rule.paper_lengths(trace, grid) for rule, trace in pairs])
        asked[:, 0] = paper[:, 0] = cut_off[:, 0] = 0  # the first stands for asking nothing
        return cls(grid, asked.astype(np.int32), cut_off.astype(bool), paper.astype(np.int32))


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Examples, and the steps of their traces laid end to end.

    Of each posterior only the likeliest class, its probability and the log-loss are kept. Classes
    are numbered from 0. `baseline` is guessing, `full` is the model shown everything, and `best` is
    the best classifier tried.
    """

    # One entry for each example.
    rows: Array
    folds: Array
    groups: Array
    labels: Array
    baseline_guesses: Array
    full_guesses: Array
    best_guesses: Array
    baseline_losses: Array
    full_losses: Array
    best_losses: Array
    lengths: Array
    exhausted: Array
    # One entry for each step, from step 0: the query whose answer led there (or -1), and so on.
    queries: Array
    answers: Array
    spent: Array
    guesses: Array
    confidence: Array
    information: Array
    losses: Array

    @classmethod
    def of(cls, traces: Sequence[Trace], parts: Sequence[Traces], **examples: Array) -> "Outcomes":
        """Pack traces, given each fold's part of them and the other arrays of examples."""
        width = max(trace.answers.shape[1] for trace in traces)
        answers = np.full((sum(len(trace) + 1 for trace in traces), width), -1, dtype=np.int32)
        start, spent, losses = 1, [], []
        for trace, fold, label in zip(traces, examples["folds"], examples["labels"], strict=True):
            answers[start : start + len(trace), : trace.answers.shape[1]] = trace.answers
            spent.append(parts[fold].layout.spent(trace.queries))
            losses.append(log_losses(trace.posteriors, label))
            start += len(trace) + 1
        return cls(
            lengths=np.array([len(trace) for trace in traces]),
            exhausted=np.array([trace.exhausted for trace in traces]),
            queries=np.concatenate([np.append(-1, trace.queries) for trace in traces]),
            answers=answers.astype(np.min_scalar_type(-2 - answers.max())),
            spent=np.concatenate(spent),
            guesses=np.concatenate([trace.guesses for trace in traces]).astype(np.int16),
            confidence=np.concatenate([trace.confidence for trace in traces]),
            information=np.concatenate([trace.information for trace in traces]),
            losses=np.concatenate(losses),
            **examples,
        )

    def __len__(self) -> int:
        return len(self.labels)

    def arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def ends(self) -> Array:
        """Where each example's last step lies."""
        return np.cumsum(self.lengths + 1) - 1

    @cached_property
    def starts(self) -> Array:
        """Where each example's step 0 lies."""
        return np.asarray(self.ends - self.lengths)

    def steps(self, asked: Array) -> Array:
        """Where the step after so many questions lies. Both are examples × thresholds."""
        return np.asarray(self.starts[:, None] + asked)

    @cached_property
    def traces(self) -> list[Trace]:
        """Each example's trace, with its posteriors cut down to their largest entry."""
        return [
            Trace(
                self.queries[first + 1 : end],
                self.answers[first + 1 : end],
                self.confidence[first:end, None],
                self.information[first:end],
                bool(exhausted),
            )
            for first, end, exhausted in zip(
                self.starts, self.ends + 1, self.exhausted, strict=True
            )
        ]

    def stops(self, rule: Rule, n_classes: int) -> Stops:
        """Where a rule that reads no more than `traces` holds would have stopped."""
        return Stops.of([(rule, t) for t in self.traces], rule.sweep(self.traces, n_classes))


def log_losses(posteriors: Array, labels: Array | int) -> Array:
    """Each row's log-loss in bits. It is bounded, so that one rash answer cannot swamp the rest."""
    chances = posteriors[np.arange(len(posteriors)), labels]
    return np.asarray(-np.log2(0.99 * chances + 0.01 / posteriors.shape[1]), dtype=np.float32)
