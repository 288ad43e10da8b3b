"""Finding what would give the label away: identifiers, and copies of an example."""

import re
from collections.abc import Collection
from contextlib import suppress
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ipbook.arrays import Array, as_array
from ipbook.data.cells import ColumnType, as_frame, as_numbers, is_prose, match_columns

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
    places, values = pd.factorize(column)
    if len(values) < MANY or column.dtype.kind in "Mm":
        return False
    numeric = column.dtype.kind in "iuf"
    if numeric and not (np.isfinite(values) & (values % 1 == 0)).all():
        return False
    heading = re.sub(r"(?<=[a-z])(?=[A-Z#])|[\s_.:-]+", " ", str(column.name)).lower().strip()
    each = len(places) / len(values)
    in_runs = np.count_nonzero(np.diff(places)) < 1.1 * len(values)
    if IDENTIFIER.search(heading):
        return bool(each < MANY or in_runs)
    if not numeric:
        numbered = in_runs and each < MANY and all(re.search(r"\d", str(v)) for v in values)
        return bool(each < 1.1 or numbered) and not getattr(column.dtype, "ordered", False)
    if QUANTITY.search(heading) or not (in_runs and each <= 5 or each < 1.1):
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
    return np.count_nonzero(labels[1:] != labels[:-1]) < len(pd.unique(labels))


def _too_regular(distinct: Array, counts: Array) -> bool:
    """Whether whole numbers share out their rows more evenly than chance would.

    Measured values fall as a Poisson process does, so the variance of their counts is their mean.
    """
    gaps = np.diff(distinct).clip(1, 2**53).astype(np.int64)
    gaps = np.minimum(gaps, np.quantile(gaps, 0.9, method="higher"))  # numbers may come in blocks
    slots = 1 + gaps.sum() / np.gcd.reduce(gaps)
    dispersion = (counts**2).sum() / counts.sum() - counts.sum() / slots
    return bool((1 - dispersion) * np.sqrt(slots / 2) > 3)


def find_copies(parts: list[Any], labels: Array) -> tuple[Array, Array]:
    """Number the examples of one or more sets twice: equal ones alike, and only copies alike.

    Equal examples are not always copies. On three bits every row recurs by chance, as it will in
    use, and that is the task. So rows count as copies only where chance cannot explain them.
    """
    equal, answers = _compare(parts, labels)
    counts, alone = np.bincount(equal), np.arange(len(equal))
    if counts.max() == 1 or len(counts) <= max(np.sqrt(2 * len(equal)), labels.max() + 1):
        return equal, alone  # no repeats, or a few rows that are the whole task
    if answers is None:
        return equal, equal
    # A whole table that was stacked on itself shows in counts with a common factor.
    cells = pd.Series(equal).groupby(cell := _combine(equal, labels))
    times = np.gcd.reduce(cells.size()) if len(counts) > 64 else 1
    stacked = _combine(cell, cells.cumcount().to_numpy() // times)
    copied = _beyond_chance(counts, _expected_counts(answers, equal, labels))
    return equal, pd.factorize(np.where(copied[equal], -1 - equal, stacked))[0]


def _compare(parts: list[Any], labels: Array) -> tuple[Array, list[Array] | None]:
    """Number the distinct examples. If they are rows of a table, number each column's values."""
    try:
        table = as_frame(_flattened(parts[0]))
        others = [match_columns(_flattened(part), list(table)) for part in parts[1:]]
        columns = [_typed([t[name] for t in (table, *others)]) for name in table]
    except ValueError:
        keys = [_key(example) for part in parts for example in _examples(part)]
        return pd.factorize(pd.Series(keys, dtype=object))[0], None
    prose = [is_prose(column) for column in columns]
    first = slice(len(table))
    kept = [c for c, p in zip(columns, prose) if p or not is_identifier(c[first], labels[first])]
    answers = [_small(pd.factorize(c, use_na_sentinel=False)[0]) for c in kept or columns]
    equal = np.zeros(len(labels), dtype=np.int64)
    for column in answers:
        equal = _combine(equal, column)
    return equal, None if any(prose) else answers


def _flattened(X: Any) -> Any:
    """Tiny pictures can recur by chance, so they are compared as rows are."""
    shape = getattr(X, "shape", ())
    return as_array(X).reshape(len(X), -1) if len(shape) > 2 and np.prod(shape[1:]) <= 64 else X


def _typed(parts: list[pd.Series]) -> pd.Series:
    with suppress(ValueError):  # the query set reports what is wrong with a column that it reads
        parts = list(map(ColumnType.of(parts[0]).read, parts))
    column = pd.concat(parts, ignore_index=True)
    return column.map(_key) if column.dtype == object else column


def _examples(X: Any) -> Any:
    if sparse.issparse(X):
        rows = sparse.lil_array(X)
        return zip(map(tuple, rows.rows), map(tuple, rows.data))
    return as_array(X) if hasattr(X, "shape") else X


def _key(example: Any) -> Any:
    """Something that equal examples share, and that can be hashed."""
    if np.isscalar(example) or example is None:
        return example
    with suppress(ValueError, TypeError):
        if (values := as_array(example)).dtype.kind in "biuf":
            return values.shape, blake2b(values.astype(np.float64).tobytes()).digest()
    return repr(example)


def _small(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(numbers.max()))


def _combine(first: Array, second: Array) -> Array:
    """Number the distinct pairs, in the order in which they appear."""
    return np.asarray(pd.factorize(first.astype(np.int64) * (int(second.max()) + 1) + second)[0])


def _expected_counts(answers: list[Array], equal: Array, labels: Array) -> Array:
    """How often chance would give each distinct row, judged as if that row occurred only once.

    This is the largest of three estimates: from independent columns, from columns independent
    within the row's class, and from how common the rows are that differ from it in one column.
    """
    _, firsts, counts = np.unique(equal, return_index=True, return_counts=True)
    columns = answers[:1]
    for column in answers[1:]:  # neighbours that say one thing, as one-hot columns do, become one
        both = _combine(columns[-1], column)
        if both.max() <= min(int(columns[-1].max()) + int(column.max()), len(counts) / 2):
            columns[-1] = _small(both)
        else:
            columns.append(column)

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
    return np.asarray(np.maximum.reduce([overall, within, neighbours / odds]))


def _beyond_chance(counts: Array, expected: Array) -> Array:
    """Which rows are copied: the unlikeliest ones, as long as they recur far too often.

    This is the Benjamini-Hochberg procedure, at a false discovery rate of a third.
    """
    expected = np.clip(expected / np.quantile(counts, 0.1), 1e-9, 50)  # copies inflate estimates
    order = np.argsort(expected, kind="stable")
    by_chance = np.cumsum(1 - expected[order] / np.expm1(expected[order]))
    repeated = np.cumsum(counts[order] > 1)
    excess = np.flatnonzero(repeated > 3 * by_chance + 4 * np.sqrt(by_chance))
    return np.asarray((counts > 1) & (expected <= expected[order[excess]].max(initial=0)))
