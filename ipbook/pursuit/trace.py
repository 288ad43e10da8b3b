"""What pursuit asked about one input, and what it believed along the way."""

from dataclasses import dataclass

import numpy as np

from ipbook.arrays import Array
from ipbook.models.protocol import TIE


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
    """

    queries: Array
    answers: Array
    posteriors: Array
    information: Array
    exhausted: bool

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
        )
