"""Plain HTML, in which users' text stays text."""

import base64
import html
import io
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd
from PIL import Image


def as_text(value: object) -> str:
    """HTML that shows a value as written. MathJax does not pair delimiters across elements."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(str(value)))


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    """A table that scrolls sideways on a narrow screen."""

    def entries(row: Iterable[object], tag: str) -> str:
        style = "text-align:left;padding:.15em .8em .15em 0;max-width:16em;overflow-wrap:break-word"
        return "".join(f'<{tag} style="{style}">{as_text(entry)}</{tag}>' for entry in row)

    body = "".join(f"<tr>{entries(row, 'td')}</tr>" for row in rows)
    return (
        '<div style="overflow-x:auto"><table style="margin:.3em 0 .8em;font-size:.9em">'
        f"<thead><tr>{entries(header, 'th')}</tr></thead><tbody>{body}</tbody></table></div>"
    )


def inline(example: Any) -> str:
    """HTML for a text, or for a picture given as bytes, height × width × 3."""
    if isinstance(example, str):
        return as_text(example)
    Image.fromarray(example).save(file := io.BytesIO(), "png")
    source = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="An example" style="height:5em" src="data:image/png;base64,{source}">'


class Explanation(pd.DataFrame):
    """A table of turns, displayed with the text or picture that they were about.

    `pieces` are the input's parts, each with whether to mark it. `examples` holds, for each turn,
    the sentences or pictures that the input was most like.
    """

    _metadata = ["pieces", "examples"]
    pieces: list[tuple[Any, bool]]
    examples: list[list[Any]]

    def __repr__(self) -> str:
        words = [f"[{p}]" if marked else p for p, marked in self.pieces if isinstance(p, str)]
        return f"{''.join(words)}\n{super().__repr__()}".lstrip("\n")

    def _repr_html_(self) -> str:
        parts = [f"<mark>{inline(p)}</mark>" if marked else inline(p) for p, marked in self.pieces]
        turns = [f"<li>Most like {' · '.join(map(inline, some))}</li>" for some in self.examples]
        rows = table([self.index.name, *self.columns], self.round(3).itertuples())
        return (
            f'<div><blockquote style="white-space:pre-wrap">{"".join(parts)}</blockquote>'
            f"<ol>{''.join(turns)}</ol>{rows}</div>"
        )
