"""Limits and settings, shared by the readers and the query sets."""

from dataclasses import fields
from typing import Annotated, Any

from pydantic import ConfigDict, Field, validate_call

MAX_COLUMNS = 10_000
MAX_CELLS = 50_000_000
MAX_SIDE = 256

Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Size = Side | tuple[Side, Side]

STRICT = ConfigDict(extra="forbid")
checked = validate_call(config=ConfigDict(arbitrary_types_allowed=True))


def shape_for(size: Size, shape: tuple[int, int]) -> tuple[int, int]:
    """The height and width that `size` asks for. One number is the longer side of `shape`."""
    if isinstance(size, tuple):
        return size
    height, width = (max(1, round(side * size / max(shape))) for side in shape)
    return height, width


def check_table_size(rows: int, columns: int) -> None:
    """Refuse a table beyond the limits."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise ValueError(
            f"The table has {rows:,} rows and {columns:,} columns, and the limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} values. Keep a sample of the rows, or "
            "fewer columns."
        )


def call_text(settings: Any, first: str = "") -> str:
    """The call that makes a dataclass: its `first` field, then those not at their defaults."""
    parts = [repr(getattr(settings, first))] if first else []
    for field in fields(settings):
        text = repr(getattr(settings, field.name))
        if field.repr and field.name != first and text != repr(field.default):
            parts.append(f"{field.name}={text}")
    return f"{type(settings).__name__}({', '.join(parts)})"
