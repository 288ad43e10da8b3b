"""The parts that one frame of an interactive figure is made of.

Each function returns plain data, which `interactive.js` draws. Parts (`plot`, `bars`, `image`,
`table`, `text`, `svg`) sit side by side where there is room. Marks (`line`, `points`, `rule`)
go inside a `plot`. Colours default to the book's palette, in order. Labelled points get a shape
each, and so do labelled lines when there are three or more.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ipbook.arrays import pack

Part = dict[str, Any]
Mark = dict[str, Any]


def plot(
    *marks: Mark,
    x: str,
    y: str,
    title: str = "",
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    square: bool = False,
) -> Part:
    """Axes labelled `x` and `y`. Limits left out cover every frame, so the axes stay still."""
    return _part("plot", marks=marks, x=x, y=y, title=title, xlim=xlim, ylim=ylim, square=square)


def line(
    x: ArrayLike, y: ArrayLike, label: str = "", colour: str = "", dashed: bool = False
) -> Mark:
    """A line through points. It breaks at a value that is not finite."""
    return _part("line", x=x, y=y, label=label, colour=colour, dashed=dashed)


def points(x: ArrayLike, y: ArrayLike, label: str = "", colour: str = "", size: float = 4) -> Mark:
    """Markers whose radius is about `size` pixels."""
    x, y = np.atleast_1d(x), np.atleast_1d(y)
    return _part("points", x=x, y=y, label=label, colour=colour, size=size)


def rule(
    *, x: float | None = None, y: float | None = None, label: str = "", colour: str = ""
) -> Mark:
    """A dashed line right across the plot: upright at `x`, or level at `y`."""
    return _part("rule", x=[x], y=[y], label=label, colour=colour, dashed=True)


def bars(
    labels: Iterable[object],
    values: ArrayLike,
    *,
    title: str,
    limit: float | None = None,
    highlight: int | None = None,
    highlight_label: str = "",
    digits: int = 2,
) -> Part:
    """Named level bars from zero to `limit`, with their values. `title` says what they measure.

    Bar number `highlight` is orange, and `highlight_label` says why. With `limit=1`, the values
    are written as by `probability`.
    """
    write, spec = probability if limit == 1 else format, f"z.{digits}f"
    return _part(
        "bars",
        labels=[str(label) for label in labels],
        y=values,
        shown=[write(value, spec) for value in np.asarray(values, float)],
        title=title,
        limit=limit,
        highlight=highlight,
        legend=highlight_label,
    )


def probability(p: float, spec: str = ".2f") -> str:
    """`format(p, spec)`, rounded down, so that it shows no threshold or certainty not yet reached.

    >>> [probability(p, ".0%") for p in (0, 0.001, 0.29, 0.9899, 0.99, 0.999, 1)]
    ['0%', '<1%', '29%', '98%', '99%', '>99%', '100%']
    """
    steps = 10 ** (int(spec[:-1].split(".")[1]) + 2 * spec.endswith("%"))
    if not 0 < p < 1 - 1e-12:
        return format(p, spec)
    scaled = round(float(p) * steps, 9)  # or 0.29 would count as 28.999... hundredths
    sign = "<" if scaled < 1 else ">" if scaled > steps - 1 else ""
    return sign + format(min(max(math.floor(scaled), 1), steps - 1) / steps, spec)


def image(
    pixels: ArrayLike,
    title: str = "",
    *,
    seen: ArrayLike | None = None,
    heat: ArrayLike | None = None,
    boxes: Sequence[tuple[int, int, int, int]] = (),
) -> Part:
    """A picture with values from 0 to 1: height × width (1 is ink), or height × width × 3.

    Pixels outside the mask `seen` are veiled, `heat` (0 to 1) tints them from blue to yellow, and
    each of `boxes` (row, column, height, width) is outlined, the last one boldly.
    """
    shape = np.shape(pixels)
    layers = {"pixels": pixels, "seen": seen, "heat": heat}
    packed = {name: pack(layer) for name, layer in layers.items() if layer is not None}
    return _part("image", shape=shape, title=title, boxes=list(boxes), **packed)


def table(
    header: Iterable[object], rows: Iterable[Iterable[object]], highlight: int | None = None
) -> Part:
    """A small table. Entries are shown as `str` gives them."""
    entries = [[str(entry) for entry in row] for row in [header, *rows]]
    return _part("table", rows=entries, highlight=highlight)


def text(words: str) -> Part:
    """A sentence or two across the whole figure, read aloud by screen readers as it changes."""
    return _part("text", words=words)


def svg(markup: str, title: str = "") -> Part:
    """A drawing with a viewBox, across the whole figure. Its maker must escape any text in it.

    Draw ink in `currentColor` and paper in `var(--paper)`, so that it suits both themes.
    """
    return _part("svg", markup=markup, title=title)


def _part(kind: str, **fields: Any) -> dict[str, Any]:
    unset = (name for name, v in fields.items() if v is None or isinstance(v, str | bool) and not v)
    for name in list(unset):
        del fields[name]
    return {"kind": kind, **fields}
