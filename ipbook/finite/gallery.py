"""Small tasks, made from their rules. Inputs are equally likely unless a task says otherwise."""

from collections.abc import Callable, Iterable
from itertools import combinations, permutations, product
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ipbook.finite.information import as_weights
from ipbook.finite.task import FiniteTask, as_names

MAX_BITS = 16


def guessing(
    weights: Any, names: Iterable[Any] | None = None, questions: str = "subsets"
) -> FiniteTask:
    """Name a thing drawn with these weights.

    The `questions` are "subsets" (every yes-or-no question, for at most 12 things), "thresholds"
    (does it come after this one?) or "singletons" (is it this one?).
    """
    p = as_weights(weights, "The weights")
    n = len(p)
    labels = as_names(names, range(n), "names")
    if questions == "subsets":
        _check("With every subset as a question, the number of things", n, 1, 12)
        sizes = range(1, n // 2 + 1)  # a subset and its complement ask the same thing
        sets = [s for k in sizes for s in combinations(range(n), k) if 2 * k < n or s[0] == 0]
        answers = np.array([[i in s for s in sets] for i in range(n)], dtype=bool)
        words = [_among([labels[i] for i in s]) for s in sets]
    elif questions == "thresholds":
        answers, words = np.tri(n, n - 1, -1, dtype=bool), [f"after {a}" for a in labels[:-1]]
    elif questions == "singletons":
        answers, words = np.eye(n, dtype=bool), labels
    else:
        raise ValueError(
            f"questions is 'subsets', 'thresholds' or 'singletons', not {questions!r}."
        )
    return FiniteTask(answers, np.diag(p), query_names=words, input_names=labels, classes=labels)


def boolean(n: int, rule: Callable[[tuple[int, ...]], Any]) -> FiniteTask:
    """Predict `rule(x)`, where x is a tuple of `n` fair bits. The queries are the bits."""
    _check("The number of bits", n, 1, MAX_BITS)
    return _of_bits(_numbered("x", n), rule)


def parity(bits: int = 2, distractors: int = 0) -> FiniteTask:
    """Is the number of ones odd? Distractors do not count. They come first, so they win ties."""
    _check("bits", bits, 1, MAX_BITS)
    _check("distractors", distractors, 0, MAX_BITS - bits)
    names = _numbered("d", distractors) + _numbered("x", bits)
    return _of_bits(names, lambda x: sum(x[distractors:]) % 2)


def hinted_parity(hints: int, accuracy: float = 2 / 3) -> FiniteTask:
    """The parity of two bits, and hints that each equal it with probability `accuracy`."""
    _check("hints", hints, 0, MAX_BITS - 2)
    if not 0 <= accuracy <= 1:
        raise ValueError(f"accuracy is a probability, such as 0.7, not {accuracy!r}.")
    task = _of_bits(_numbered("x", 2) + _numbered("hint ", hints), lambda x: x[0] ^ x[1])
    x = task.answers
    right = x[:, 2:] == x[:, :1] ^ x[:, 1:2]
    return task.with_weights(np.where(right, accuracy, 1 - accuracy).prod(axis=1))


def majority(n: int) -> FiniteTask:
    """Are more than half of `n` bits ones?"""
    return boolean(n, lambda x: int(2 * sum(x) > n))


def conjunction(n: int) -> FiniteTask:
    """Are all of `n` bits ones?"""
    return boolean(n, lambda x: int(all(x)))


def multiplexer(address_bits: int = 2) -> FiniteTask:
    """Report the data bit whose number the address bits spell in binary."""
    _check("address_bits", address_bits, 1, 3)
    names = _numbered("a", address_bits) + [f"d{i}" for i in range(2**address_bits)]
    return _of_bits(names, lambda x: x[address_bits + int(_word(x[:address_bits]), 2)])


def sorting(n: int) -> FiniteTask:
    """Put `n` items, a, b, c and so on, in order by comparing two at a time."""
    _check("The number of items", n, 2, 8)
    items = "abcdefgh"[:n]
    orders = [_word(order) for order in permutations(items)]
    places = {item: np.array([order.index(item) for order in orders]) for item in items}
    answers = {f"{a} < {b}": places[a] < places[b] for a, b in combinations(items, 2)}
    return FiniteTask.from_samples(pd.DataFrame(answers, index=orders), orders)


def seven_segments() -> FiniteTask:
    """Read a digit on a seven-segment display. Each query asks whether one segment is lit."""
    lit_in = {
        "top": "02356789",
        "upper left": "045689",
        "upper right": "01234789",
        "middle": "2345689",
        "lower left": "0268",
        "lower right": "013456789",
        "bottom": "0235689",
    }
    digits = list("0123456789")
    answers = {segment: [digit in lit for digit in digits] for segment, lit in lit_in.items()}
    return FiniteTask.from_samples(pd.DataFrame(answers, index=digits), range(10))


def monk(problem: int) -> FiniteTask:
    """One of the three MONK's problems (Thrun and others, 1991): all 432 robots, no noise."""
    _check("The problem", problem, 1, 3)
    robots = product(*(range(1, size + 1) for size in (3, 3, 2, 3, 4, 2)))
    x = pd.DataFrame(robots, columns=_numbered("a", 6))
    rules = {
        1: (x.a1 == x.a2) | (x.a5 == 1),
        2: (x == 1).sum(axis=1) == 2,
        3: ((x.a5 == 3) & (x.a4 == 1)) | ((x.a5 != 4) & (x.a2 != 3)),
    }
    return FiniteTask.from_samples(x, rules[problem].astype(int))


def tic_tac_toe() -> FiniteTask:
    """Has x, who moved first, won? The inputs are the 958 final boards, the queries the squares."""
    lines = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
    playing = {"." * 9}
    ended: dict[str, str] = {}
    for mark in "xoxoxoxox":
        boards = {b[:i] + mark + b[i + 1 :] for b in playing for i in range(9) if b[i] == "."}
        won = {b for b in boards if any(b[i] == b[j] == b[k] == mark for i, j, k in lines)}
        ended |= dict.fromkeys(won, "x won" if mark == "x" else "x did not win")
        playing = boards - won
    ended |= dict.fromkeys(playing, "x did not win")
    finals = sorted(ended)
    squares = [
        " ".join(s) for s in product(["top", "middle", "bottom"], ["left", "middle", "right"])
    ]
    table = pd.DataFrame(map(list, finals), index=finals, columns=squares).replace(".", "blank")
    return FiniteTask.from_samples(table, [ended[board] for board in finals])


def _of_bits(names: list[str], rule: Callable[[tuple[int, ...]], Any]) -> FiniteTask:
    rows = list(product([0, 1], repeat=len(names)))
    table = pd.DataFrame(rows, index=[_word(row) for row in rows], columns=names)
    return FiniteTask.from_samples(table, [rule(row) for row in rows])


def _among(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"in {{{', '.join(names)}}}"


def _numbered(stem: str, n: int) -> list[str]:
    return [f"{stem}{i + 1}" for i in range(n)]


def _word(symbols: Iterable[Any]) -> str:
    return "".join(map(str, symbols))


def _check(what: str, value: Any, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{what} must be a whole number from {least} to {most}, not {value!r}.")
