"""What pursuit asked about each input, and what it believed along the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ipbook.arrays import Array
from ipbook.models.protocol import TIE
from ipbook.queries.layout import Layout


@dataclass(frozen=True, eq=False)
class Trace:
    """One input's questions. Step k is the moment when k answers are known.

    Attributes:
        queries: The queries asked, in order.
        answers: For each, the values of all the atoms it reveals, padded with -1.
        posteriors: The probability of each class at each step, from step 0.
        information: At each step, the information in bits of the query that comes next, or would
            have. It is 0 once nothing is left to ask.
        exhausted: Whether nothing is left to ask at the last step.
        prices: At each step, what the query that comes next costs, with any fee that falls due.
            None stands for 1 each.
    """

    queries: Array
    answers: Array
    posteriors: Array
    information: Array
    exhausted: bool
    prices: Array | None = None

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def guesses(self) -> Array:
        """The number of the likeliest class at each step; among ties, the lowest."""
        best = self.posteriors.max(axis=1, keepdims=True)
        return np.asarray(np.argmax(self.posteriors >= best - TIE, axis=1))

    @property
    def confidence(self) -> Array:
        """The probability of the likeliest class at each step."""
        return np.asarray(self.posteriors.max(axis=1))

    def head(self, length: int) -> "Trace":
        """The trace as it stood after `length` questions."""
        return Trace(
            self.queries[:length],
            self.answers[:length],
            self.posteriors[: length + 1],
            self.information[: length + 1],
            self.exhausted and length >= len(self),
            None if self.prices is None else self.prices[: length + 1],
        )


@dataclass(frozen=True, eq=False, repr=False)
class Traces:
    """One trace for each input, run until all of `rules` had fired. `traces[i]` is input i's."""

    items: Sequence[Trace]
    classes: Array
    layout: Layout
    rules: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Trace:
        return self.items[index]

    def __iter__(self) -> Iterator[Trace]:
        return iter(self.items)

    def __repr__(self) -> str:
        return f"Traces({len(self)} inputs, {self.lengths.mean():.2f} questions on average)"

    @cached_property
    def queries(self) -> list[Array]:
        """The queries asked of each input, in order."""
        return [trace.queries for trace in self]

    @property
    def lengths(self) -> Array:
        """How many questions each input took, look-ahead included."""
        return np.array([len(trace) for trace in self])

    @property
    def paper_lengths(self) -> Array:
        """The paper's count for each input, which leaves out the questions asked to look ahead."""
        counts = [[r.paper_lengths(trace, r.threshold)[0] for r in self.rules] for trace in self]
        return np.asarray(np.max(counts, axis=1))

    @property
    def costs(self) -> Array:
        """What each input's questions cost in all."""
        return np.array([self.layout.spent(trace.queries)[-1] for trace in self])

    @property
    def predictions(self) -> Array:
        """The likeliest label of each input when its questions ended."""
        return self.classes[[trace.guesses[-1] for trace in self]]

    @property
    def probabilities(self) -> Array:
        """The probability of each class when the questions ended, inputs × classes."""
        return np.array([trace.posteriors[-1] for trace in self])

    @property
    def decided(self) -> Array:
        """Whether each prediction stands. It is False where a rule such as `Risk` declines."""
        return np.array([all(rule.decides(trace) for rule in self.rules) for trace in self])

    @property
    def cut_off(self) -> Array:
        """Whether each trace ended before its rules had fired."""
        return np.array([any(r.stops(t, r.threshold)[1][0] for r in self.rules) for t in self])

    def stopped(self, rule: Any) -> "Traces":
        """The traces that `rule` would have given. Nothing is asked again."""
        rule = next((fitted for fitted in self.rules if fitted == rule), rule)
        heads = [trace.head(rule.stops(trace, rule.threshold)[0][0]) for trace in self]
        return replace(self, items=heads, rules=(rule,))
