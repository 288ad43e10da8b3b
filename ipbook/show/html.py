"""Plain HTML, in which users' text stays text."""

import html
import re
from collections.abc import Iterable


def as_text(value: object) -> str:
    """HTML that shows a value as written. MathJax does not pair delimiters across elements."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(str(value)))


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    """A table that scrolls sideways on a narrow screen."""

    def entries(row: Iterable[object], tag: str) -> str:
        style = "text-align:left;padding:.15em .8em .15em 0"
        return "".join(f'<{tag} style="{style}">{as_text(entry)}</{tag}>' for entry in row)

    body = "".join(f"<tr>{entries(row, 'td')}</tr>" for row in rows)
    return (
        '<div style="overflow-x:auto"><table style="margin:.3em 0 .8em;font-size:.9em">'
        f"<thead><tr>{entries(header, 'th')}</tr></thead><tbody>{body}</tbody></table></div>"
    )
