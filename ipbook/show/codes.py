"""Prefix codes drawn as trees: once on paper, and once with weights that the reader can drag."""

from collections.abc import Mapping, Sequence
from importlib.resources import files

from matplotlib.axes import Axes

from ipbook.show.interactive import Embedded
from ipbook.show.style import BLUE, GREY, ORANGE


def draw_code(words: Sequence[str], names: Sequence[str], ax: Axes) -> Axes:
    """Draw a prefix code with its root at the left and one row for each codeword."""
    rows = sorted(words)

    def draw(prefix: str) -> float:
        depth = len(prefix)
        if prefix in rows:
            row = rows.index(prefix)
            ax.plot(depth, row, "s", color=ORANGE)
            ax.text(depth + 0.3, row, f"{names[words.index(prefix)]} {prefix}", va="center")
            return row
        branches = sorted({word[: depth + 1] for word in rows if word.startswith(prefix)})
        ends = [draw(branch) for branch in branches]
        middle = sum(ends) / len(ends)
        for end in ends:
            ax.plot([depth, depth, depth + 1], [middle, end, end], color=GREY, lw=1.2, zorder=1)
        ax.plot(depth, middle, "o", color=BLUE, ms=7)
        return middle

    draw("")
    deepest = max(map(len, words))
    ax.set(xlim=(-0.4, deepest + 4), ylim=(len(rows) - 0.5, -0.5), xlabel="Questions asked")
    ax.set(xticks=range(deepest + 1), yticks=[])
    ax.spines["left"].set_visible(False)
    ax.spines["bottom"].set_bounds(0, deepest)
    return ax


def code_explorer(
    names: Sequence[str], weights: Sequence[int], presets: Mapping[str, Sequence[int]] | None = None
) -> Embedded:
    """Huffman's tree and the entropy bound, for weights from 1 to 100 that the reader sets.

    Each of `presets` is a button that sets all the weights.
    """
    return Embedded(
        {"names": names, "weights": weights, "presets": presets or {}},
        files(__package__).joinpath("codes.js").read_text("utf-8"),
        "Huffman's tree for weights that you choose, with its mean length and the entropy bound",
    )
