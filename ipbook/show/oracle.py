"""A notebook widget in which a person answers pursuit's questions. It needs a running kernel."""

from typing import Any

import ipywidgets

from ipbook.pursuit.estimator import InformationPursuit
from ipbook.queries.columns import FittedColumns
from ipbook.show.html import as_text
from ipbook.show.style import BLUE

CLASSES_SHOWN = 10
MENU_WIDTH = "minmax(0, 20em)"


def oracle(pursuit: InformationPursuit) -> "Oracle":
    """A widget that asks a fitted pursuit's questions by name, and shows the posterior."""
    return Oracle(pursuit)


class Oracle(ipywidgets.VBox):
    """Choose the answer, then press Answer. `interview` holds the questions so far."""

    def __init__(self, pursuit: InformationPursuit) -> None:
        self._pursuit = pursuit
        self._question, self._beliefs = ipywidgets.HTML(), ipywidgets.HTML()
        self._choices = ipywidgets.GridBox()
        self._answer = ipywidgets.Button(description="Answer", button_style="primary")
        again = ipywidgets.Button(description="Start again")
        self._answer.on_click(self._tell)
        again.on_click(self._start)
        buttons = ipywidgets.HBox([self._answer, again])
        super().__init__([self._question, self._choices, buttons, self._beliefs])
        self._start()

    def __repr__(self) -> str:
        return "A widget that asks you the questions. Run this cell to use it."

    def _start(self, _: Any = None) -> None:
        self.interview = self._pursuit.interview()
        self._known: dict[int, int] = {}
        self._show()

    def _tell(self, _: Any) -> None:
        self._known |= {atom: menu.index for atom, menu in self._menus.items()}
        self.interview.tell([menu.value for menu in self._menus.values()])
        self._show()

    def _show(self) -> None:
        interview, query = self.interview, self.interview.ask()
        asked, atoms = len(interview.trace), []
        if query is None:
            words = f"My answer is {interview.prediction}. Questions asked: {asked}."
        else:
            atoms = interview.queries.layout.atoms_of(query).tolist()
            words = f"Question {asked + 1}: {interview.queries.name(query)}"
        self._menus = {atom: self._menu(atom) for atom in atoms}
        self._lay_out()
        self._question.value = f'<strong role="status">{as_text(words)}</strong>'
        self._answer.disabled = query is None
        self._beliefs.value = _bars(interview.posterior)

    def _lay_out(self) -> None:
        """A patch's menus lie as its pixels do, and a panel's beside their columns' names."""
        queries, children, widths = self.interview.queries, list(self._menus.values()), MENU_WIDTH
        if grid := queries.layout.grid:
            widths = " ".join(["4em"] * len({atom % grid[1] for atom in self._menus}))
        elif isinstance(queries, FittedColumns) and len(children) > 1:
            # A menu's own description would be typeset as maths.
            columns, widths = [c.column for c in queries.codings], f"max-content {MENU_WIDTH}"
            names = [ipywidgets.HTML(as_text(columns[atom])) for atom in self._menus]
            children = [part for pair in zip(names, children) for part in pair]
        self._choices.layout.grid_template_columns = widths
        self._choices.children = children

    def _menu(self, atom: int) -> ipywidgets.Dropdown:
        """The atom's values. One that an earlier answer gave is filled in and fixed."""
        return ipywidgets.Dropdown(
            options=self.interview.queries.value_names(atom),
            index=self._known.get(atom, 0),
            disabled=atom in self._known,
            layout={"width": "auto"},
        )


def _bars(posterior: dict[Any, float]) -> str:
    likeliest = sorted(posterior.items(), key=lambda item: -item[1])[:CLASSES_SHOWN]
    rows = "".join(
        f'<tr><td>{as_text(label)}</td><td style="padding:0 1em;text-align:right">{p:.1%}</td>'
        f'<td><div style="background:{BLUE};height:1em;width:{12 * p:.2f}em"></div></td></tr>'
        for label, p in likeliest
    )
    return f'<table style="line-height:1.5">{rows}</table>'
