"""Curves of accuracy against questions. Names are drawn as written, never as TeX."""

import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import PercentFormatter

from ipbook.show.style import COLOURS, GREY, ORANGE, RC, WIDTH

DASHES = ["-", "--", ":", "-."]


class Curve(NamedTuple):
    """A named line. `mark` is a point on it: its height, and its value, low end and high end."""

    name: str
    x: Any
    y: Any
    faint: bool = False
    mark: tuple[float, float, float, float] | None = None


def plot(
    ax: Axes | None,
    curves: Sequence[Curve],
    levels: dict[str, float],
    labels: tuple[str, str],
    title: str = "",
    reach: float | None = None,
) -> Axes:
    """Draw the curves and some named horizontal levels, as far right as `reach`."""
    if ax is None:
        from matplotlib import pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    lines, ends = [], [0.0]
    for i, curve in enumerate(curves):
        colour, dashes = COLOURS[i % len(COLOURS)], DASHES[i % len(DASHES)]
        look: dict[str, Any] = {"lw": 1, "marker": "os"[i % 2], "ms": 3} if curve.faint else {}
        lines += ax.plot(curve.x, curve.y, ls=dashes, c=colour, label=curve.name, **look)
        if curve.mark and np.isfinite(curve.mark[1]):
            height, value, low, high = curve.mark
            ends.append(high if np.isfinite(high) else max(np.max(curve.x), value))
            ax.plot([low, ends[-1]], [height, height], "-", c=colour, lw=1.5)
            ax.plot([low, high], [height, height], "|", c=colour, ms=10)  # no cap on an open end
            ax.plot(value, height, "o", c=colour)
    for (name, level), colour in zip(levels.items(), [GREY, "black"], strict=False):
        lines.append(ax.axhline(level, c=colour, lw=0.8, zorder=1, label=name))
    ax.set(xlabel=labels[0], ylabel=labels[1], xlim=(0, reach and max(reach, 1.05 * max(ends))))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(True)
    _write(ax.set_title(""), title, 55, "")
    legend = ax.legend(lines, ["name"] * len(lines), loc="lower right", frameon=True)
    legend.get_frame().set_linewidth(0)
    for i, (text, line) in enumerate(zip(legend.get_texts(), lines, strict=True), start=1):
        _write(text, str(line.get_label()), 32, f"task {i}")
    return ax


def draw_seen(figure: Figure, pictures: Iterable[tuple[str, Any, Any]], levels: int) -> None:
    """Titled pictures, each with a mask of the pixels seen, which are tinted."""
    pictures = list(pictures)
    rows = -(-len(pictures) // 4)
    figure.set_size_inches(WIDTH, 1.7 * rows)
    for place, (title, picture, seen) in enumerate(pictures, start=1):
        ax = figure.add_subplot(rows, 4, place)
        ax.imshow(picture, cmap="gray_r", vmin=0, vmax=max(levels - 1, 1))
        ax.imshow(np.append(to_rgb(ORANGE), 0.4) * seen[..., None])
        _write(ax.set_title("", fontsize=10), title, 18, "")
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set(visible=True, color=GREY)


def render(draw: Callable[[Figure], object], form: str) -> bytes:
    """A figure as the bytes of a file. In SVG, text stays text, so a browser draws any script."""
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "ipbook", "pdf.fonttype": 42}
    with mpl.rc_context(RC | settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, file = Figure(), io.BytesIO()
        figure.set_label(form)
        draw(figure)
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(form)
        figure.savefig(file, format=form, dpi=300, metadata=undated)
    return file.getvalue()


def _write(text: Text, words: str, most: int, otherwise: str) -> None:
    """Set a user's words, shortened, in a font that has their letters. With none, set others."""
    most //= 1 + any(ord(letter) > 0x2E80 for letter in words)  # those are twice as wide
    words = " ".join(words.split())
    words = words if len(words) <= most else f"{words[: most // 2]}…{words[1 - most // 2 :]}"
    families, missing = list(text.get_fontfamily()), set(map(ord, words))
    usual = font_manager.findfont(text.get_fontproperties())
    missing -= set(font_manager.get_font(usual).get_charmap())
    if missing and text.figure is not None and text.figure.get_label() != "svg":
        for font in font_manager.fontManager.ttflist:
            found = missing and missing & set(font_manager.get_font(font.fname).get_charmap())
            if found and "Last Resort" not in font.name:
                families, missing = [*families, font.name], missing - found
        text.set_fontfamily(families)  # Matplotlib takes each letter from the first that has it
        if missing:
            warnings.warn(f"No installed font can draw {words!r}. An .svg file can.", stacklevel=2)
            words = otherwise
    text.set(text=words, parse_math=False)
