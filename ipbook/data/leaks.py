"""Finding what would give the label away: identifiers, and copies of an example."""

import re
from collections.abc import Collection, Hashable
from contextlib import suppress
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import pdtrc

from ipbook.arrays import Array, as_array
from ipbook.data.frames import ColumnType, as_frame, as_numbers, is_prose, match_columns

MANY = 20
THINGS = (
    "patient|subject|participant|respondent|person|student|employee|member|customer|cust|client|"
    "user|account|acct|record|rec|row|case|sample|specimen|order|invoice|ticket|transaction|policy"
)
TAGS = "no|nr|num|number|nummer|code|key|ref|index|idx|#"
IDENTIFIER = re.compile(
    rf"\b(id|uid|uuid|guid|mrn|ssn|identifier)( ({TAGS}|\d+))?$|^id\b|^unnamed\b|^index$"
    rf"|\b({THINGS}|serial) ?(id|{TAGS})$|^({THINGS})$"
)
NUMBERING = re.compile(rf"\b({TAGS}|serial|seq)$|nummer$")
QUANTITY = re.compile(
    r"\b(age|year|day|hour|minute|second|time|timestamp|date|duration|income|salary|wage|price|"
    r"cost|amount|balance|revenue|sale|spend|value|total|count|score|size|area|length|height|"
    r"weight|mass|depth|distance|mileage|speed|volume|dose|level|rate|temp|temperature|pressure|"
    r"population|measurement|reading|mm|cm|km|mg|g|kg|ml|ms|usd|eur|cent)s?\b"
)


class Schema(NamedTuple):
    """Each column's type, and which columns are identifiers, as judged on a whole table."""

    types: dict[str, ColumnType]
    identifiers: list[str]

    @classmethod
    def of(cls, X: Any, labels: Array | None, categorical: Collection[str] = ()) -> "Schema":
        """Judge a table in the order of its rows. The `categorical` columns are taken as given."""
        types, identifiers = {}, []
        for name, column in as_frame(X).items():
            types[name] = ColumnType("text") if name in categorical else ColumnType.of(column)
            if name not in categorical and is_identifier(types[name].read(column), labels):
                identifiers.append(name)
        return cls(types, identifiers)

    def read(self, X: Any) -> pd.DataFrame:
        """Rows of that table, or later ones, in its columns and their types."""
        table = match_columns(X, list(self.types))
        return pd.DataFrame({name: kind.read(table[name]) for name, kind in self.types.items()})


def is_identifier(column: pd.Series, labels: Array | None = None) -> bool:
    """Whether a typed column names its rows or their subjects, and measures nothing.

    Identifiers are text or whole numbers, with many values. A heading such as `patient_id` or
    `age` settles the matter. Otherwise it takes values that no measurement would have: text that
    hardly repeats, or numbers that were handed out in turn.
    """
    present = column.notna().to_numpy()
    column = column[present]
    numeric = column.dtype.kind in "iuf"
    if column.dtype.kind in "Mmb" or (numeric and not (column % 1 == 0).all()):
        return False
    places, values = pd.factorize(column)
    if len(values) < MANY:
        return False
    heading = re.sub(r"(?<=[a-z])(?=[A-Z#])|[\s_.:-]+", " ", str(column.name)).lower().strip()
    each = len(places) / len(values)
    in_runs = np.count_nonzero(np.diff(places)) < 1.1 * len(values)
    if IDENTIFIER.search(heading):
        return bool(each < MANY or in_runs)
    if not numeric:
        numbered = in_runs and each < MANY and all(re.search(r"\d", str(v)) for v in values)
        rare = each < 1.1 or (len(values) >= 50 and np.bincount(places).max() <= 2)
        return bool(rare or numbered) and not getattr(column.dtype, "ordered", False)
    if QUANTITY.search(heading) or each > 5:
        return False
    numbers = as_numbers(column)
    distinct, counts = np.unique(numbers, return_counts=True)
    counts //= np.gcd.reduce(counts)
    if _too_regular(distinct, counts):
        return True
    # Sparse numbers look like a measurement. They go only if they are spread evenly, never tie,
    # and have a numbering's heading, or follow a file that is sorted by class.
    spread = (distinct - distinct[0]) / np.ptp(distinct) - np.linspace(0, 1, len(distinct))
    even = np.abs(spread).max() < 2 / np.sqrt(len(distinct))
    in_order = column.is_monotonic_increasing or column.is_monotonic_decreasing
    if NUMBERING.search(heading):
        return bool(counts.mean() < 1.1 and (even or in_order))
    if labels is None or not (in_order and even and counts.max() == 1):
        return False
    labels = np.asarray(labels)[present]
    return bool(np.count_nonzero(labels[1:] != labels[:-1]) < len(pd.unique(labels)))


def _too_regular(distinct: Array, counts: Array) -> bool:
    """Whether whole numbers share out their rows more evenly than chance would.

    Measured values fall as a Poisson process does, so the variance of their counts is their mean.
    """
    gaps = np.diff(distinct).clip(1, 2**53).astype(np.int64)
    gaps = gaps[gaps <= 10 * np.quantile(gaps, 0.9)]  # numbers may come in blocks
    slots = 1 + gaps.sum() / np.gcd.reduce(gaps)
    dispersion = (counts**2).sum() / counts.sum() - counts.sum() / slots
    return bool((1 - dispersion) * np.sqrt(slots / 2) > (3 if counts.max() == 1 else 4))


def find_copies(parts: list[Any], labels: Array) -> tuple[Array, Array]:
    """Number the examples of one or more sets twice: equal ones alike, and only copies alike.

    Equal examples are not always copies. On three bits every row recurs by chance, as it will in
    use, and that is the task. So rows count as copies only where chance cannot explain them.
    """
    equal, answers, rich = _compare(parts, labels)
    if _few(equal, labels):
        return equal, np.arange(len(equal))
    copies, plain = -1 - equal, ~rich
    if plain.any():
        columns = [_small(pd.factorize(column[plain])[0]) for column in answers]
        copies[plain] = _copied_rows(columns, pd.factorize(equal[plain])[0], labels[plain])
    return equal, pd.factorize(copies)[0]


def _few(equal: Array, labels: Array) -> bool:
    """Whether nothing repeats, or a few distinct examples are the whole task."""
    distinct = equal.max() + 1
    return bool(
        distinct == len(equal) or distinct <= max(np.sqrt(2 * len(equal)), labels.max() + 1)
    )


def _copied_rows(answers: list[Array], equal: Array, labels: Array) -> Array:
    """Number the rows of a table from 0, alike only where chance cannot explain their repeats."""
    if _few(equal, labels):
        return np.arange(len(equal))
    counts = np.bincount(equal)
    expected, neighbours = _by_chance(_without_redundancy(answers, len(counts)), equal, labels)
    # A table that was stacked on itself has counts with a common factor. So has a small design
    # that lists every possible row several times, which is honest.
    repeats = pd.Series(equal).groupby(labelled := _combine(equal, labels))
    times = int(np.quantile(repeats.size(), 0.1))
    design = len(counts) <= 64 and 2 * expected.sum() > len(equal)
    if design or (repeats.size() % times > 0).mean() > 0.1:
        times = 1
    stacked = _combine(labelled, repeats.cumcount().to_numpy() // times)
    copied = _beyond_chance(counts, expected, neighbours)
    return np.asarray(pd.factorize(np.where(copied[equal], -1 - equal, stacked))[0])


def _compare(parts: list[Any], labels: Array) -> tuple[Array, list[Array], Array]:
    """Number the distinct examples and each column's values, and mark the rich examples.

    Those are pictures and texts that are not blank, which do not recur by chance.
    """
    try:
        table = as_frame(_as_rows(parts[0]))
        tables = [table, *(match_columns(_as_rows(part), list(table)) for part in parts[1:])]
    except ValueError:
        keys = pd.Series(_keys(parts), dtype=object)
        equal = pd.factorize(keys, use_na_sentinel=False)[0]
        return equal, [equal], ~_blank(keys)
    equal, answers, rich = np.zeros(len(labels), np.int64), [], np.zeros(len(labels), bool)
    for name in table:
        column = _typed([part[name] for part in tables])
        if is_prose(column):
            rich |= ~_blank(column)
        elif table.shape[1] > 1 and is_identifier(column[: len(table)], labels[: len(table)]):
            continue
        answers.append(_small(pd.factorize(column, use_na_sentinel=False)[0]))
        equal = _combine(equal, answers[-1])
        if equal.max() + 1 == len(equal):
            break
    return equal, answers, rich


def _blank(texts: pd.Series) -> Array:
    return np.asarray(texts.isna()) | [isinstance(text, str) and not text.strip() for text in texts]


def _as_rows(X: Any) -> Any:
    """Single numbers and tiny pictures can recur by chance, so they are compared as rows are."""
    if hasattr(X, "columns") or sparse.issparse(X):
        return X
    first = as_array(next(iter(X)))
    if first.ndim != 1 and first.size <= 64 and first.dtype.kind in "biuf":
        return as_array(X).reshape(len(X), -1)
    return X


def _typed(parts: list[pd.Series]) -> pd.Series:
    with suppress(ValueError):  # the query set reports what is wrong with a column that it reads
        parts = list(map(ColumnType.of(parts[0]).read, parts))
    column = pd.concat(parts, ignore_index=True)
    return column.map(_key) if column.dtype == object else column


def _keys(parts: list[Any]) -> list[Any]:
    """For each example, something that equal ones share and that can be hashed."""
    if all(map(sparse.issparse, parts)):
        rows = sparse.vstack(parts).tolil()
        return list(zip(map(tuple, rows.rows), map(tuple, rows.data)))
    return [_key(x) for X in parts for x in (as_array(X) if hasattr(X, "shape") else X)]


def _key(example: Any) -> Any:
    if np.isscalar(example):
        return example
    with suppress(ValueError, TypeError):
        values = as_array(example)
        if values.dtype.kind in "biuf":  # equal pictures are equal in any type
            bytewise = values.itemsize == 1 or (values % 256 // 1 == values).all()
            return blake2b(values.astype(np.uint8 if bytewise else np.float32).tobytes()).digest()
    if isinstance(example, list | tuple | dict):
        return repr(example)
    return example if isinstance(example, Hashable) else object()


def _small(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(numbers.max()))


def _combine(first: Array, second: Array) -> Array:
    """Number the distinct pairs, in the order in which they appear."""
    return np.asarray(pd.factorize(first.astype(np.int64) * (int(second.max()) + 1) + second)[0])


def _without_redundancy(answers: list[Array], n_distinct: int) -> list[Array]:
    """Columns that tell the same rows apart, and come nearer to being independent."""
    columns = answers[:1]
    for column in answers[1:]:  # neighbours that say one thing, as one-hot columns do, become one
        both = _combine(columns[-1], column)
        if both.max() <= min(int(columns[-1].max()) + int(column.max()), n_distinct / 2):
            columns[-1] = _small(both)
        else:
            columns.append(column)
    # If the rows fill the space of a few columns, the rest are worked out from those.
    key: list[Array] = []
    seen, space = np.zeros_like(columns[0]), 1
    for column in sorted(columns, key=np.max):
        if (more := _combine(seen, column)).max() > seen.max():
            key, seen, space = [*key, column], more, space * (int(column.max()) + 1)
        if space > 4 * n_distinct or column.max() > n_distinct / 2:
            return columns
    return key


def _by_chance(columns: list[Array], equal: Array, labels: Array) -> tuple[Array, Array]:
    """For each distinct row, the count that chance gives it, and that of the rows one change away.

    The first is the largest of three estimates, each made as if the row occurred only once: from
    independent columns, from columns independent within its class, and from those neighbours.
    """
    _, firsts, counts = np.unique(equal, return_index=True, return_counts=True)

    def share(kinds: Array, own: Array) -> Array:
        return np.asarray(np.bincount(kinds)[kinds[firsts]] - own + 1)

    in_class = np.bincount(_combine(equal, labels))[_combine(equal, labels)[firsts]]
    n, n_class = len(equal) - counts + 1, share(labels, in_class)
    overall, within = n.astype(float), n_class.astype(float)
    neighbours, odds = np.zeros(len(counts)), np.full(len(counts), 1e-9)
    weights = np.random.default_rng(0).integers(2**63, size=len(columns), dtype=np.uint64)
    hashes = sum(column[firsts] * weight for column, weight in zip(columns, weights))
    for column, weight in zip(columns, weights):
        chance = share(column, counts) / n
        overall *= chance
        within *= share(_combine(labels, column), in_class) / n_class
        rest = pd.factorize(hashes - column[firsts] * weight)[0]
        neighbours += np.bincount(rest, counts)[rest] - counts
        odds += (1 - chance) / chance
    return np.maximum.reduce([overall, within, neighbours / odds]), neighbours


def _beyond_chance(counts: Array, expected: Array, neighbours: Array) -> Array:
    """Which rows are copied: the unlikeliest, for as long as three times too many of them recur.

    A row also counts if it recurs far more than chance or its neighbours, as an oversampled one.
    If most repeats are copies, all are taken to be.
    """
    expected = np.clip(expected, 1e-9, 50)
    order = np.argsort(expected, kind="stable")
    by_chance = np.cumsum(1 - expected[order] / np.expm1(expected[order]))
    repeated = np.cumsum(counts[order] > 1)
    excess = np.flatnonzero(repeated > 3 * by_chance + 4 * np.sqrt(by_chance))
    unlikely = expected <= expected[order[excess]].max(initial=0)
    unlikely |= (neighbours < counts / 2) & (pdtrc(counts - 2, 3 * expected) < 0.01 / len(counts))
    repeats = counts > 1
    return np.asarray(repeats if unlikely[repeats].mean() > 0.5 else repeats & unlikely)
