"""Interactive figures that need no kernel: Python computes the frames, and a script draws them.

A figure is a sandboxed iframe that holds everything it needs, so it works on a static site.

>>> from ipbook.show import panels
>>> figure = explore(
...     lambda n: panels.text(f"{n} questions tell {2**n} things apart."),
...     n=Slider("Questions", range(1, 21), start=10),
...     alt="How many things a number of yes-or-no questions can tell apart",
... )
>>> "1048576 things" in figure._repr_html_()
True
"""

import html
import itertools
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from numbers import Integral, Real
from typing import Any

import numpy as np

from ipbook.show.panels import Part
from ipbook.show.style import COLOURS

MAX_FRAMES = 5000
Frame = Part | Sequence[Part] | None

# Runs in the page around the figure: removes the still picture that stands in for it where scripts
# do not run, takes the figure's height, and tells it the text colour.
_ON_LOAD = (
    "this.parentNode.querySelector('.ipbook-still')?.remove();"
    "const c=new MessageChannel(),tell=()=>c.port1.postMessage(getComputedStyle(this).color);"
    "c.port1.onmessage=e=>{this.style.height=Number(e.data)+'px'};"
    "this.contentWindow.postMessage('','*',[c.port2]);tell();"
    "for(const e of [document.documentElement,document.body])"
    "new MutationObserver(()=>setTimeout(tell,200)).observe(e,{attributes:true})"
)


class Slider:
    """A control that runs through `values`, or through a mapping from shown names to values."""

    def __init__(self, label: str, values: Iterable[Any], start: Any = None) -> None:
        self.label = label
        if isinstance(values, Mapping):
            self.names, self.values = [str(name) for name in values], list(values.values())
        else:
            self.values = list(values)
            self.names = [_name(value) for value in self.values]
        if not self.values:
            raise ValueError(f"The control {label!r} has no values. Give it at least one.")
        if start is not None and _name(start) not in self.names:
            raise ValueError(f"{label!r} cannot start at {start!r}. Choose from {self.names}.")
        self.start = 0 if start is None else self.names.index(_name(start))


class Select(Slider):
    """A drop-down list, for values that have no order."""


@dataclass(frozen=True, repr=False)
class Embedded:
    """A figure with a script of its own, which finds `data` and may use `interactive.js`."""

    data: Any
    script: str
    alt: str

    def __repr__(self) -> str:
        return f"Interactive figure: {self.alt}"

    def _repr_html_(self) -> str:
        data = json.dumps(_plain(self.data), separators=(",", ":"), ensure_ascii=False)
        data = data.replace("<", "\\u003c")  # so that no text can close the script
        css, js = (files(__package__).joinpath(f"interactive.{end}") for end in ("css", "js"))
        page = (
            f'<!doctype html><html lang="en"><meta charset="utf-8">'
            f"<style>{css.read_text('utf-8')}</style>"
            f'<main><div id="controls"></div><div id="view"></div></main>'
            f"<script>const COLOURS={json.dumps(COLOURS)};{js.read_text('utf-8')}</script>"
            f"<!--data--><script>const data={data};\n{self.script}</script></html>"
        )
        page = page.replace("&", "&amp;").replace("'", "&#39;")
        return (
            f'<iframe class="ipbook-figure" title="{html.escape(self.alt)}" '
            f'sandbox="allow-scripts" style="display:block;width:100%;height:420px;border:0;'
            f'border-radius:8px" onload="{html.escape(_ON_LOAD)}" srcdoc=\'{page}\'></iframe>'
        )


@dataclass(frozen=True, repr=False)
class Explorer(Embedded):
    """A figure with one frame for each setting of its controls. Make one with `explore`."""

    frame: Callable[..., Frame]
    controls: dict[str, Slider]

    def live(self, **finer: Slider) -> Any:
        """The same figure as ipywidgets, which call the frame function on every move.

        Nothing is stored, so a control may be replaced by one with many more values.
        """
        import ipywidgets

        controls = self.controls | finer
        view = ipywidgets.HTML()
        widgets: dict[str, Any] = {}

        def redraw(_: object = None) -> None:
            frame = self.frame(**{n: controls[n].values[w.index] for n, w in widgets.items()})
            if frame is None:
                widgets[next(reversed(controls))].index -= 1  # which redraws
            else:
                view.value = Embedded(_data([frame], []), self.script, self.alt)._repr_html_()

        for name, control in controls.items():
            slider = partial(ipywidgets.SelectionSlider, continuous_update=False)
            widgets[name] = (ipywidgets.Dropdown if type(control) is Select else slider)(
                options=control.names,
                index=control.start,
                description=control.label,
                style={"description_width": "initial"},
                layout={"width": "min(95%, 32em)"},
            )
            widgets[name].observe(redraw, "index")
        redraw()
        return ipywidgets.VBox([*widgets.values(), view])


def explore(frame: Callable[..., Frame], *, alt: str, **controls: Slider) -> Explorer:
    """Call `frame` for every setting of the controls, and return the figure that shows them.

    `frame` takes one keyword for each control and returns parts from `ipbook.show.panels`. Where
    it returns None, the last slider ends. `alt` describes the figure to a screen reader.
    """
    count = math.prod(len(control.values) for control in controls.values())
    if count > MAX_FRAMES:
        raise ValueError(f"{count} frames is over the limit of {MAX_FRAMES}. Use fewer values.")
    settings = itertools.product(*(control.values for control in controls.values()))
    frames = [frame(**dict(zip(controls, values))) for values in settings]
    return Explorer(_data(frames, controls.values()), "explore(data);", alt, frame, controls)


def _data(frames: list[Frame], controls: Iterable[Slider]) -> dict[str, Any]:
    """What the script draws. Whatever the frames have in common is stored once, in a pool."""
    pool: dict[str, int] = {}

    def share(part: Any) -> Any:
        if isinstance(part, dict):
            part = {key: share(value) for key, value in part.items()}
        elif isinstance(part, list) and part and isinstance(part[0], dict | list):
            part = [share(value) for value in part]
        key = json.dumps(part)
        return {"@": pool.setdefault(key, len(pool))} if len(key) > 30 else part

    return {
        "frames": [share(_plain([f] if isinstance(f, dict) else f)) for f in frames],
        "pool": [json.loads(key) for key in pool],
        "controls": [
            {"label": c.label, "names": c.names, "start": c.start, "select": type(c) is Select}
            for c in controls
        ],
    }


def _name(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{round(float(value), 12) + 0:.4g}"  # adding 0 turns -0.0 into 0.0
    return str(value)


def _plain(part: Any) -> Any:
    """JSON's types, with four significant digits: all that shows, and the same on any machine."""
    if part is None or isinstance(part, str | bool):
        return part
    if isinstance(part, Integral):
        return int(part)
    if isinstance(part, Real):
        number = float(f"{round(float(part), 12):.4g}")
        return None if not math.isfinite(number) else int(number) if number % 1 == 0 else number
    if isinstance(part, Mapping):
        return {key: _plain(value) for key, value in part.items()}
    if hasattr(part, "tolist"):
        return _plain(part.tolist())
    return [_plain(value) for value in part]
