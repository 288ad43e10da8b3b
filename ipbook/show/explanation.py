"""One example's questions, displayed with the text or picture that they were about."""

import base64
import io
from typing import Any

import pandas as pd
from PIL import Image

from ipbook.show.html import as_text, table


class Explanation(pd.DataFrame):
    """A table of turns. `pieces` are the input's parts, each with whether to mark it.

    `examples` holds, for each turn, the sentences or pictures that the input was most like.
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


def inline(example: Any) -> str:
    """HTML for a text, or for a picture given as bytes, height × width × 3."""
    if isinstance(example, str):
        return as_text(example)
    Image.fromarray(example).save(file := io.BytesIO(), "png")
    source = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="An example" style="height:5em" src="data:image/png;base64,{source}">'
