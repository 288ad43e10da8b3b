"""What a page needs so that JupyterLab shows it as the site does. `refresh.py` applies it.

JupyterLab numbers proofs unless told not to. It finds a place in another notebook only by the id
of a cell. It unfolds a cell's output on running it, but leaves a folded heading folded.
"""

import re

from myst_parser.mdit_to_docutils.base import default_slugify
from nbformat.v4 import new_markdown_cell

# A heading, a target, or a labelled block. Other fenced text is matched too, so as to skip it.
PLACE = re.compile(
    r"^#{2,3} (?P<heading>.+)"
    r"|^\((?P<target>[\w-]+)\)=$"
    r"|^(?P<fence>`{3,}|:{3,}).*\n(?::label: (?P<label>\S+)\n)?(?s:.*?)^(?P=fence)$",
    re.MULTILINE,
)
HEADING_TAGS = ["lab-heading", "remove-cell"]


def tags(cell):
    return cell.metadata.get("tags", [])


def adapt(notebook):
    """Change the notebook in place. A second call changes nothing."""
    cells = []
    for cell in notebook.cells:
        if cell.cell_type != "markdown":
            cells.append(cell)
        elif tags(cell) != HEADING_TAGS:
            cell.source = re.sub(r"(\{prf:proof\}\n)(?!:nonumber:)", r"\1:nonumber:\n", cell.source)
            cell.source = re.sub(r"(?<=\.ipynb#)(?=[\w-]+\))", "cell-id=", cell.source)
            cells += split(cell)
    notebook.cells = list(fold_solutions(cells))
    ids = set()
    for cell in notebook.cells:
        while cell.id in ids:
            cell.id += "-1"
        ids.add(cell.id)


def split(cell):
    """Start a cell at each place that a link may name, with that name as its id."""
    places = {0: cell.id}
    for found in PLACE.finditer(cell.source):
        name = found["label"] or found["target"] or default_slugify(found["heading"] or "")
        if re.fullmatch(r"[\w-]{1,60}", name, re.ASCII):
            places[found.start()] = name
    for (start, name), end in zip(places.items(), [*list(places)[1:], None]):
        yield new_markdown_cell(cell.source[start:end].strip("\n"), id=name, metadata=cell.metadata)


def fold_solutions(cells):
    """Put each solution's code under a folded heading, which the next exercise's heading ends."""
    number, folded = 0, False
    for cell in cells:
        if cell.source.startswith(":::{exercise}"):
            number, folded = number + 1, False
            yield heading(f"### Exercise {number}", f"exercise-{number}")
        if "solution" in tags(cell):
            cell.metadata.pop("jupyter", None)
            cell.metadata.pop("collapsed", None)
            if not folded:
                folded = True
                yield heading("#### The solution's code", f"solution-{number}", folded)
        yield cell
    if folded:  # running every cell selects the last one, which would unfold it
        yield heading("### End of the exercises", "exercises-end")


def heading(source, name, folded=False):
    fold = {"jp-MarkdownHeadingCollapsed": True} if folded else {}
    return new_markdown_cell(source, id=name, metadata={**fold, "tags": HEADING_TAGS})
