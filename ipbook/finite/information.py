"""Entropy, mutual information and Huffman codes, in bits."""

import heapq
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ipbook.arrays import Array, as_array

DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


def as_amounts(values: Any, what: str, ndim: int = 1) -> Array:
    """Return a list or a table of finite, non-negative numbers as floats."""
    form = "a list of numbers" if ndim == 1 else "a table of numbers with rows of equal length"
    try:
        amounts = as_array(values).astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{what} must be {form}.") from None
    if amounts.ndim != ndim:
        raise ValueError(f"{what} must be {form}, not of shape {amounts.shape}.")
    if not (np.isfinite(amounts) & (amounts >= 0)).all():
        raise ValueError(f"{what} must be finite and not negative.")
    return amounts


def as_weights(values: Any, what: str, ndim: int = 1) -> Array:
    """Return counts or probabilities as floats that sum to 1."""
    weights = as_amounts(values, what, ndim)
    if not weights.any():
        raise ValueError(f"{what} must include a number above zero.")
    weights /= weights.max()  # so that the sum cannot overflow
    return np.asarray(weights / weights.sum())


def entropy(p: Any) -> float:
    """The entropy of a distribution, given as probabilities or counts.

    >>> entropy([2, 1, 1])
    1.5
    """
    return float(_terms(as_weights(p, "The probabilities")).sum())


def mutual_information(joint: Any) -> float:
    """The information between the row and the column of a table of probabilities or counts.

    >>> mutual_information([[1, 0], [0, 1]])
    1.0
    """
    table = as_weights(joint, "The joint distribution", ndim=2)
    bits = entropy(table.sum(axis=0)) + entropy(table.sum(axis=1)) - entropy(table.ravel())
    return max(bits, 0.0)  # rounding can leave it just below


def column_information(answers: Array, labels: Array, weights: Array) -> Array:
    """The information about `labels` in each column of `answers`. Rows count by their weights."""
    p = weights / weights.sum()
    labels = np.unique(labels, return_inverse=True)[1]
    pairs = answers * (labels.max() + 1) + labels[:, None]
    bits = _terms(np.bincount(labels, p)).sum() + _entropies(answers, p) - _entropies(pairs, p)
    return np.asarray(np.maximum(bits, 0.0))


def _entropies(codes: Array, p: Array) -> Array:
    """The entropy of each column of codes."""
    width, span = codes.shape[1], int(codes.max(initial=0)) + 1
    keys, weights = (codes + span * np.arange(width)).ravel(), np.repeat(p, width)
    if span <= 4 * len(codes) + 16:
        return np.asarray(_terms(np.bincount(keys, weights, span * width)).reshape(-1, span).sum(1))
    used, keys = np.unique(keys, return_inverse=True)  # most codes do not occur
    return np.bincount(used // span, _terms(np.bincount(keys, weights)), width)


def _terms(p: Array) -> Array:
    """-p log p, which tends to 0 with p."""
    return np.asarray(0.0 - p * np.log2(np.where(p > 0, p, 1)))


def huffman(p: Any, b: int = 2) -> list[str]:
    """The words of a shortest prefix code with `b` digits, in the order of `p`.

    >>> huffman([0.5, 0.25, 0.25])
    ['0', '10', '11']
    """
    weights = as_weights(p, "The probabilities").tolist()
    if _check_base(b) > len(DIGITS):
        raise ValueError(f"Words are written with at most {len(DIGITS)} digits, not {b}.")
    words = [""] * len(weights)
    # Rounding keeps ties as ties, so that every machine gives the same words.
    heap = sorted((round(weight, 12), i, weight, [i]) for i, weight in enumerate(weights))
    for step, count in enumerate(_merge_sizes(len(weights), b), start=len(weights)):
        merged = sorted((heapq.heappop(heap) for _ in range(count)), key=lambda item: min(item[3]))
        for digit, (*_, members) in zip(DIGITS, merged):
            for member in members:
                words[member] = digit + words[member]
        total = sum(item[2] for item in merged)
        heapq.heappush(heap, (round(total, 12), step, total, [i for m in merged for i in m[3]]))
    return words


def huffman_length(p: Any, b: int = 2) -> float:
    """The mean length of a shortest prefix code with `b` digits.

    >>> huffman_length([0.5, 0.25, 0.25])
    1.5
    """
    return huffman_total(as_weights(p, "The probabilities").tolist(), _check_base(b))


def huffman_total(weights: Sequence[float], b: int) -> float:
    """The sum of weight times length in a Huffman code, which is the sum of all its merges."""
    heap, total = sorted(weights), 0.0
    for count in _merge_sizes(len(heap), b):
        merged = sum(heapq.heappop(heap) for _ in range(count))
        heapq.heappush(heap, merged)
        total += merged
    return total


def _merge_sizes(n: int, b: int) -> Iterator[int]:
    """How many items each step merges. Only the first, and deepest, may take fewer than `b`."""
    while n > 1:
        count = (n - 2) % (b - 1) + 2
        n -= count - 1
        yield count


def _check_base(b: Any) -> int:
    if not isinstance(b, Integral) or int(b) < 2:
        raise ValueError(f"b counts a question's answers: a whole number from 2 up, not {b!r}.")
    return int(b)
