"""A notebook widget in which a person answers pursuit's questions. It needs a running kernel."""

import time
from collections.abc import Callable
from typing import Any

import ipywidgets
import numpy as np

from ipbook.show.html import as_text, inline
from ipbook.show.panels import probability
from ipbook.show.style import BLUE

CLASSES_SHOWN = ANSWERS_SHOWN = 5
MOST_RADIO_BUTTONS = 4  # more answers go in a menu
DOUBLE_CLICK = 0.5  # seconds


def oracle(pursuit: Any, known: Any = None) -> "Oracle":
    """A widget that puts a fitted pursuit's questions to you, starting from what is `known`."""
    return Oracle(lambda: pursuit.interview(known))


class Oracle(ipywidgets.VBox):
    """Give the answer, then press Answer. `interview` holds the questions so far."""

    def __init__(self, start: Callable[[], Any]) -> None:
        self._start, self.interview, self._skipped_at = start, start(), 0.0
        self._known = len(self.interview.history)
        self._question, self._message, self._beliefs = (ipywidgets.HTML() for _ in range(3))
        # Room for any one field, or the buttons would move between the halves of a double click.
        self._form = ipywidgets.VBox(layout={"min_height": f"{2 * MOST_RADIO_BUTTONS}em"})
        actions = {"Answer": self._tell, "Skip": self._skip, "Back": self._back}
        self._buttons = {
            label: _button(label, action)
            for label, action in (actions | {"Start again": self._restart}).items()
        }
        self._buttons["Answer"].button_style = "primary"
        buttons = ipywidgets.HBox(list(self._buttons.values()), layout={"flex_flow": "row wrap"})
        super().__init__([self._question, self._form, buttons, self._message, self._beliefs])
        self._show()

    def __repr__(self) -> str:
        return "A widget that asks you the questions. Run this cell to use it."

    def _tell(self) -> None:
        values = [control.value for control in self._controls]
        if not values or None in values or "" in values:  # as at a double click's second half
            self._message.value = "Give an answer, or press Skip." * bool(values)
            return
        try:
            self.interview.tell(values)
        except ValueError as error:
            self._message.value = f'<span role="alert">{as_text(error)}</span>'
        else:
            self._show()

    def _skip(self) -> None:
        if self._controls and time.monotonic() > self._skipped_at + DOUBLE_CLICK:
            self.interview.skip()
            self._show()
            self._skipped_at = time.monotonic()

    def _back(self) -> None:
        if len(self.interview.history) > self._known:
            self.interview.undo()
            self._show()

    def _restart(self) -> None:
        self.interview = self._start()
        self._show()

    def _show(self) -> None:
        interview, query = self.interview, self.interview.ask()
        queries, fields, asked = interview.queries, interview.fields, len(interview.trace)
        if query is not None:
            words = f"Question {asked + 1}: {queries.name(query)}"
            if queries.layout.priced:
                before, after = queries.layout.spent(np.append(interview.trace.queries, query))[-2:]
                words += f" (costs {after - before:g})"
        elif interview.decided:
            words = f"My answer is {interview.prediction}. Questions asked: {asked}."
        else:
            words = f"I am not sure. My best guess is {interview.prediction}."
        self._question.value = f'<strong role="status">{as_text(words)}</strong>'
        if fields and queries.layout.grid:
            columns = queries.layout.atoms_of(query) % queries.layout.grid[1]
            self._controls = [_Pixel(field) for field in fields]
            self._form.children = _patch(self._controls, len(set(columns)))
        else:
            self._controls = [_control(field) for field in fields]
            # A control's own description would be typeset as maths.
            names = [ipywidgets.HTML(as_text(f.name) * (len(fields) > 1)) for f in fields]
            if fields and hasattr(queries, "examples"):
                names = [ipywidgets.HTML(_examples(fields[0].answers, queries.examples(query)))]
            self._form.children = [part for pair in zip(names, self._controls) for part in pair]
        self._buttons["Answer"].disabled = self._buttons["Skip"].disabled = query is None
        self._buttons["Back"].disabled = len(interview.history) == self._known
        spent = f"<div>Cost so far: {interview.cost:g}</div>" * queries.layout.priced
        self._beliefs.value = _bars(interview.posterior) + spent + _trail(interview.history)
        self._message.value, self._skipped_at = "", 0.0


class _Pixel(ipywidgets.Button):
    """Each click gives the next level down, from the top. One that was given earlier is fixed."""

    def __init__(self, field: Any) -> None:
        super().__init__(tooltip=field.name, disabled=field.given is not None)
        self.layout.width = self.layout.height = "3em"
        self.levels = field.answers
        self.paint(field.given)
        down = self.levels[::-1]
        following = dict(zip([None, *down], [*down, down[0]]))
        self.on_click(lambda _: self.paint(following[self.value]))

    def paint(self, value: str | None) -> None:
        self.value, self.description = value, value or "?"
        if value is not None:
            light = self.levels.index(value) / (len(self.levels) - 1)
            self.style.button_color = "#" + f"{round(255 * light):02x}" * 3
            self.style.text_color = "black" if light > 0.5 else "white"
            self.layout.border = "1px solid grey"


def _patch(pixels: list[_Pixel], width: int) -> list[Any]:
    def fill() -> None:
        for pixel in pixels:
            pixel.paint(pixel.value or pixel.levels[0])

    grid = ipywidgets.GridBox(pixels, layout={"grid_template_columns": f"repeat({width}, 3.2em)"})
    return [grid, _button("The rest are 0", fill)]


def _control(field: Any) -> Any:
    """A field for a measurement, or else a choice. Neither starts with a value of its own."""
    shared = {"disabled": field.given is not None, "layout": {"max_width": "95%"}}
    if field.measured:
        # Sent whole, on leaving the field: a busy kernel would otherwise get only the first digit.
        hint = f"A value, or a range such as: {field.answers[0]}"
        return ipywidgets.Text(
            field.given or "", placeholder=hint, continuous_update=False, **shared
        )
    few = len(field.answers) <= MOST_RADIO_BUTTONS
    choice = ipywidgets.RadioButtons if few else ipywidgets.Dropdown
    return choice(options=field.answers, value=field.given, **shared)


def _button(label: str, action: Callable[[], None]) -> ipywidgets.Button:
    button = ipywidgets.Button(description=label)
    button.on_click(lambda _: action())
    return button


def _examples(answers: list[str], examples: list[list[Any]]) -> str:
    """The sentences or pictures that stand for each answer."""
    parts = [
        f"<dt>{as_text(answer)}</dt><dd>{' · '.join(map(inline, some))}</dd>"
        for answer, some in zip(answers, examples)
    ]
    return f'<dl style="line-height:1.5">{"".join(parts)}</dl>'


def _bars(posterior: dict[Any, float]) -> str:
    def percent(p: float) -> str:
        return as_text(probability(p, ".1%"))

    likeliest = sorted(posterior.items(), key=lambda item: -item[1])[:CLASSES_SHOWN]
    rows = "".join(
        f'<tr><td>{as_text(label)}</td><td style="padding:0 1em;text-align:right">{percent(p)}</td>'
        f'<td><div style="background:{BLUE};height:1em;width:{12 * p:.2f}em"></div></td></tr>'
        for label, p in likeliest
    )
    return f'<strong>Likeliest so far</strong><table style="line-height:1.5">{rows}</table>'


def _trail(history: list[tuple[str, Any]]) -> str:
    """The latest answers as they were taken, so that a slip can be seen and taken back."""
    lines = [
        f"{name}: {'skipped' if answer is None else ', '.join(map(str, np.ravel(answer)))}"
        for name, answer in history[::-1][:ANSWERS_SHOWN]
    ]
    items = "".join(f"<div>{as_text(line)}</div>" for line in lines)
    return items and f'<strong>Latest answers</strong><div style="line-height:1.5">{items}</div>'
