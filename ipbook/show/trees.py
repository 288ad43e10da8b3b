"""Drawings of a `finite.Tree`. Each node has a row, indented below its parent, to suit a phone."""

import html
from collections.abc import Iterator
from typing import Any, NamedTuple

from ipbook.show.panels import probability
from ipbook.show.style import BLUE, COLOURS, GREY

TYPE = 14  # lengths are in pixels
LETTER = 8.4  # the width allowed for each character
ROW = 26
INDENT = 18
MOST_ROWS = 40


class _Row(NamedTuple):
    """A node. Its words start at `x`, and the line to it starts at the point `parent`."""

    x: float
    y: float
    parent: tuple[float, float]
    words: str
    colour: str  # only leaves have one


def _rows(tree: Any) -> list[_Row]:
    """As many of the tree's levels as stay legible, root first."""

    def walk(node: Any, answer: str, levels: int) -> Iterator[tuple[int, str, str]]:
        depth = node.depth - tree.depth
        if node.query is None:
            few = len(node.task.classes) < len(COLOURS)
            colour = COLOURS[node.posterior.round(9).argmax()] if few else BLUE
            yield depth, f"{answer}{node.text} · {probability(node.probability)}", colour
        elif depth == levels:
            yield depth, f"{answer}{node.mean_length:.1f} more questions", GREY
        else:
            yield depth, answer + node.text, ""
            for code, child in node.children.items():
                yield from walk(child, f"{node.task.answer_names[node.query][code]}: ", levels)

    nodes = list(walk(tree, "", 1))
    for levels in range(2, tree.depths().max() + 1):
        if len(deeper := list(walk(tree, "", levels))) > MOST_ROWS:
            break
        nodes = deeper
    rows, latest = [], {-1: (10.0, ROW / 2)}
    for i, (depth, words, colour) in enumerate(nodes):
        latest[depth] = (10 + INDENT * depth, ROW * (i + 0.5))
        rows.append(_Row(*latest[depth], latest[depth - 1], words, colour))
    return rows


def _size(rows: list[_Row]) -> tuple[float, float]:
    return max(row.x + TYPE + LETTER * len(row.words) for row in rows), ROW * len(rows)


def draw_tree(tree: Any) -> Any:
    """Draw an encoder with Matplotlib, and return the axes.

    A dot is a question. A square is a leaf, with its prediction and the probability of reaching it.
    A part that is too deep to show is a grey square, with the questions that it takes on average.
    """
    from matplotlib import pyplot as plt

    rows = _rows(tree)
    width, height = _size(rows)
    ax = plt.figure(figsize=(width / 96, height / 96), layout="none").add_axes((0, 0, 1, 1))
    for x, y, (left, top), words, colour in rows:
        ax.plot([left, left, x], [top, y, y], color=GREY, lw=1, zorder=1)
        ax.plot(x, y, "s" if colour else "o", color=colour or "#30343a", ms=8 if colour else 6)
        ax.text(x + 10, y, words, size=TYPE * 72 / 96, va="center_baseline", parse_math=False)
    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.axis("off")
    return ax


def tree_svg(tree: Any) -> str:
    """The same drawing as SVG, for `ipbook.show.panels.svg`."""
    rows, lines, marks = _rows(tree), "", ""
    for x, y, (left, top), words, colour in rows:
        lines += f"M{left:g},{top:g}V{y:g}H{x:g}"
        square = f'<rect x="{x - 5:g}" y="{y - 5:g}" width="10" height="10" fill="{colour}"/>'
        marks += square if colour else f'<circle cx="{x:g}" cy="{y:g}" r="4"/>'
        marks += f'<text x="{x + 10:g}" y="{y + 5:g}">{html.escape(words)}</text>'
    width, height = _size(rows)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height}" '
        f'width="{width:.0f}" font-size="{TYPE}" fill="currentColor">'
        f'<path d="{lines}" fill="none" stroke="{GREY}"/>{marks}</svg>'
    )
