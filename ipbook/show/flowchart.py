"""A flow chart as a picture, and as a page that needs no script and no network.

Both draw a step, which has `text`, a `note`, and `branches`. A branch is a list of answers, a
list of answers that only the page offers, and the next step. A step without branches is a result,
and its `label` picks its colour.
"""

import base64
import html
import re
import textwrap
import unicodedata
from itertools import count
from typing import Any

COLOURS = ["#cce3f0", "#faeccc", "#ccece3", "#f7dfcc", "#f5e4ed", "#ddf0fb", "#e6e7e8"]
LETTER, LINE, PAD = 7.4, 17, 7  # pixels, for type of 13
WRAP = 24  # letters
MOST_LISTED = 6  # answers on one arrow

PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Flow chart</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 1.1rem/1.4 system-ui, sans-serif; max-width: 36rem; margin: auto; padding: 0 1rem;
  color: #1c1e21; background: white; overflow-wrap: anywhere }
section { display: none; outline: none; padding-top: 1rem }
section:target, section:last-of-type { display: block; animation: wait 0.3s }
section:target ~ section { display: none }
@keyframes wait { from, to { pointer-events: none } } /* or a double tap would answer twice */
li a { display: block; margin: 0.6rem 0; padding: 0.8rem 1rem; border: 2px solid #0072b2;
  border-radius: 0.5rem; color: inherit; text-decoration: none }
li a:hover, li a:focus { background: #cce3f0 }
ul { list-style: none; padding: 0 }
nav a, summary { display: inline-block; padding: 0.7rem 1.5rem 0.7rem 0; color: #005a8c }
summary { display: list-item }
ol, footer { font-size: 0.9rem; color: #50555a }
details div { overflow-x: auto }
</style>
"""


def svg(root: Any, caption: str) -> str:
    """Each step has a row of its own, below and to the right of the question that leads to it."""
    parts: list[str] = []
    bottom, right = float(PAD), 380.0

    def write(lines: list[str], x: float, y: float, style: str = "") -> None:
        nonlocal right
        right = max(right, x + _width(lines) + 2 * PAD)
        for k, line in enumerate(lines):
            place = f'x="{x:.0f}" y="{y + LINE * k + 13:.0f}"'
            parts.append(f"<text {place}{style}>{_escape(line)}</text>")

    def draw(step: Any, x: float, y: float) -> None:
        nonlocal bottom
        lines = _wrap(step.text, WRAP)
        width, height = _width(lines) + 2 * PAD, LINE * len(lines) + PAD
        paint = 'rx="2" fill="white" stroke="#30343a"'
        if not step.branches:
            paint = f'rx="12" fill="{COLOURS[step.label % len(COLOURS)]}"'
        place = f'x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height}"'
        parts.append(f"<rect {place} {paint}/>")
        write(lines, x + PAD, y + PAD / 2)
        write([step.note], x + width + PAD, y + PAD / 2, ' fill="#666b70" font-size="11"')
        bottom = max(bottom, y + height) + PAD
        listed = [(answers or rare, child) for answers, rare, child in step.branches]
        if any(len(answers) > MOST_LISTED for answers, _ in listed):
            longest = max(listed, key=lambda branch: len(branch[0]))
            listed = [b for b in listed if b is not longest] + [(["anything else"], longest[1])]
        drawn = [(_listed(answers), child) for answers, child in listed]
        stem = x + 1.5 * PAD
        end = stem + max((_width(words) for words, _ in drawn), default=0) + 4.5 * PAD
        for words, child in drawn:
            top, middle = bottom, bottom + (LINE + PAD) / 2
            gap = stem + 2 * PAD + _width(words)
            parts.append(
                f'<path d="M{stem:.0f},{y + height:.0f}V{middle:.0f}h{PAD}M{gap:.0f},{middle:.0f}'
                f'H{end - 1:.0f}m-5,-4l5,4l-5,4" fill="none" stroke="#80868b"/>'
            )
            write(words, stem + 1.5 * PAD, top + PAD / 2, ' fill="#005a8c"')
            bottom = top + LINE * len(words)
            draw(child, end, top)

    draw(root, PAD, PAD)
    lines = _wrap(caption, int(right / LETTER) - 3)
    write(lines, PAD, bottom + PAD, ' fill="#50555a" font-size="12"')
    size = f'width="{right:.0f}" height="{bottom + LINE * len(lines) + 2 * PAD:.0f}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" font-family="sans-serif" '
        f'viewBox="0 0 {right:.0f} {bottom + LINE * len(lines) + 2 * PAD:.0f}" font-size="13">'
        f'<title>Flow chart</title><rect {size} fill="white"/>\n' + "\n".join(parts) + "</svg>"
    )


def embedded(root: Any, caption: str) -> str:
    """The picture for a notebook. On a narrow screen it scrolls, and its text does not shrink."""
    source = base64.b64encode(svg(root, caption).encode()).decode()
    return (
        f'<div style="overflow-x:auto"><img alt="{_escape(caption)}" style="max-width:none" '
        f'src="data:image/svg+xml;base64,{source}"></div>'
    )


def page(root: Any, caption: str) -> str:
    """A section for each step, of which the address shows one. Each answer is a link."""
    sections, numbers = [], count()

    def add(step: Any, back: int | None, trail: str) -> int:
        number, text, choices = next(numbers), _escape(step.text), []
        for answers, rare, child in step.branches:
            said = _escape(" or ".join(answers or rare))
            target = add(child, number, f"{trail}<li>{text}: {said}</li>")
            choices += [(a in rare or a == "missing", a, target) for a in answers + rare]
        links = "".join(
            f'<li><a href="#step{target}">{_escape(answer)}</a></li>'
            for _, answer, target in sorted(choices, key=lambda choice: choice[0])
        )
        nav = f'<nav><a href="#step{back}">Back</a> <a href="#step0">Start again</a></nav>'
        sections.append(  # the first step comes last, where the style sheet looks for it
            f'<section id="step{number}" tabindex="-1"><h1>{"" if links else "Result: "}{text}</h1>'
            f"<p>{_escape(step.note)}</p><ul>{links}</ul>"
            f"{'' if back is None else nav}<ol>{trail}</ol></section>\n"
        )
        return number

    add(root, None, "")
    return (
        f"{PAGE}<main>\n{''.join(sections)}</main><footer><p>{_escape(caption)}</p><details>"
        f"<summary>The whole chart</summary><div>{svg(root, caption)}</div></details></footer>\n"
    )


def _escape(text: str) -> str:
    """XML has no way to write a control character."""
    return html.escape(re.sub(r"[\x00-\x1f\ufffe\uffff\ud800-\udfff]", " ", text))


def _wrap(text: str, letters: int) -> list[str]:
    return textwrap.wrap(text, letters) or [""]


def _listed(answers: list[str]) -> list[str]:
    """Answers on one line if they fit, and else one below the other."""
    if len(line := ", ".join(answers)) <= WRAP:
        return [line]
    parts = [f"{answer}," for answer in answers[:-1]] + answers[-1:]
    return [line for part in parts for line in _wrap(part, WRAP)]


def _width(lines: list[str]) -> float:
    """About how wide the widest line is, in any font."""

    def letters(c: str) -> float:
        if unicodedata.east_asian_width(c) in "WF" or c in "MWm@%":
            return 1.8
        return 0.6 if c in " .,:;'ijlftr" else 1.3 if c.isupper() else 1.1

    return LETTER * max(sum(map(letters, line)) for line in lines)
