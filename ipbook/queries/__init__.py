"""What may be asked."""

from typing import Any

from ipbook.arrays import Array, as_array
from ipbook.queries.columns import Columns
from ipbook.queries.concepts import Concepts
from ipbook.queries.halfspaces import HalfSpaces
from ipbook.queries.layout import Layout, QuerySet
from ipbook.queries.patches import Patches, as_pictures

__all__ = ["Columns", "Concepts", "HalfSpaces", "Layout", "Patches", "default_queries"]


def default_queries(X: Any) -> QuerySet:
    """3 × 3 patches for pictures (smaller, if the pictures are), and columns for a table."""
    if len(getattr(X, "shape", ())) == 2 or not len(X) or as_array(next(iter(X))).ndim < 2:
        return Columns()
    return Patches(min(3, *as_pictures(X[:1]).shape[1:3]))


def screened(queries: QuerySet | None, X: Any, labels: Array) -> QuerySet:
    """The query set, or the default one, after its look at all the examples, if it takes one."""
    queries = default_queries(X) if queries is None else queries
    screen = getattr(queries, "screen", None)
    return queries if screen is None or isinstance(queries, type) else screen(X, labels)
