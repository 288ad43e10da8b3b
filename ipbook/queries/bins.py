"""Where to cut a column of numbers, so that its answers keep what it says about the label."""

import numpy as np

from ipbook.arrays import Array

TELLING_BINS = 16
EVEN_BINS, ROWS_PER_BIN = (6, 96), 80  # the fewest and the most of equal counts, and their size
SHARED_BINS, LEAST_SHARE = 800, 12  # a model's time grows with the bins of all the columns


def find_edges(
    numbers: Array, labels: Array | None = None, most: int | None = None, columns: int = 1
) -> Array:
    """The edges of at most `most` bins for numbers that are not NaN, in one of so many `columns`.

    Edges that follow the label come first, and find a threshold or a narrow band wherever it lies.
    Edges at equal counts fill the gaps, since a column may matter only together with another.

    >>> find_edges(np.arange(100.0), np.arange(100) >= 97, most=2)
    array([96.5])
    """
    values, ranks, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    cuts = [] if labels is None else _telling_cuts(ranks, labels, most or TELLING_BINS)
    wanted = min(len(numbers) / ROWS_PER_BIN, max(SHARED_BINS / columns, LEAST_SHARE))
    even = most or 2 * int(np.clip(wanted, *EVEN_BINS) / 2)
    below = np.append(0, counts.cumsum())
    telling = below[cuts]
    for cut in _even_cuts(counts, even):
        apart = np.abs(telling - below[cut]) > len(numbers) / even / 3
        if apart.all() and len(cuts) + 1 != most:
            cuts.append(cut)
    return np.array([between(values[cut - 1], values[cut]) for cut in sorted(cuts)])


def between(low: float, high: float) -> float:
    """A number near the middle of a gap, with few digits. It is above `low` and at most `high`."""
    if not np.isfinite([low, high]).all():
        return float(high)
    middle, reach = low / 2 + high / 2, high / 4 - low / 4
    candidates = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((x for x in candidates if abs(x - middle) <= reach and x > low), float(high))


def _telling_cuts(ranks: Array, labels: Array, bins: int) -> list[int]:
    """The ranks at which a tree on this column alone splits, pruned of what chance would give."""
    from sklearn.tree import DecisionTreeClassifier  # slow to import

    classes, labels = np.unique(labels, return_inverse=True)
    if not 1 < len(classes) <= len(labels) / 2:
        return []
    bits = 5 + len(classes)  # of log-likelihood, which each leaf must gain
    tree = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=bins, ccp_alpha=bits / len(labels), random_state=0
    )
    nodes = tree.fit(ranks[:, None], labels).tree_
    return [int(threshold) + 1 for threshold in nodes.threshold[nodes.children_left >= 0]]


def _even_cuts(counts: Array, bins: int) -> list[int]:
    """The ranks that start bins of equal counts. A very common value, such as 0, takes only one."""
    before = np.append(0, np.cumsum(counts))
    cuts = [0]
    for left in range(bins, 1, -1):
        start = cuts[-1]
        later = np.cumsum(np.minimum(counts[start:], (before[-1] - before[start]) / left))
        cuts.append(start + 1 + int(np.abs(later - later[-1] / left).argmin()))
        if cuts[-1] >= len(counts) - 1:
            break
    return [cut for cut in cuts[1:] if cut < len(counts)]
