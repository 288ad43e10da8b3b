"""What a page needs so that JupyterLab shows it as the site does. `refresh.py` applies it.

JupyterLab knows nothing of chapters, and numbers every proof and equation unless told not to. It
finds a place in another notebook only by the id of a cell. It unfolds a cell's output on running
it, but leaves a folded heading folded.
"""

import re
from collections import Counter

import yaml
from myst_parser.mdit_to_docutils.base import default_slugify
from nbformat.v4 import new_markdown_cell

# A heading, a target, or a labelled block. Other fenced text is matched too, so as to skip it.
PLACE = re.compile(
    r"^#{2,3} (?P<heading>.+)"
    r"|^\((?P<target>[\w-]+)\)=$"
    r"|^(?P<fence>`{3,}|:{3,}).*\n(?::label: (?P<label>\S+)\n)?(?s:.*?)^(?P=fence)$",
    re.MULTILINE,
)
BLOCK = re.compile(r"(\{(prf:\w+|exercise|math)\}.*\n:label: .*\n)(?::enumerat.*\n)*")
LABELLED_EQUATION = re.compile(r"^\$\$\n((?:(?!\$\$).*\n)+)\$\$ \((\S+)\)$", re.MULTILINE)
FRONT_MATTER = "---\nnumbering: {equation: false}\n---\n\n"
HEADING_TAGS = ["lab-heading", "remove-cell"]


def tags(cell):
    return cell.metadata.get("tags", [])


def chapter_of(path):
    """A page's number in the nearest table of contents, or None if it has none."""
    for folder in path.resolve().parents:
        if (folder / "_toc.yml").exists():
            parts = yaml.safe_load((folder / "_toc.yml").read_text("utf-8")).get("parts", [])
            files = [c["file"] for part in parts if part.get("numbered") for c in part["chapters"]]
            numbers = {folder / f"{file}.ipynb": n for n, file in enumerate(files, start=1)}
            return numbers.get(path.resolve())
    return None


def adapt(notebook, chapter):
    """Change the notebook in place. A second call changes nothing."""
    cells, counts, prefix = [], Counter(), f"{chapter}." if chapter else ""

    def number(block):
        counts[block[2]] += 1
        shown = ":enumerated: true\n" * (block[2] == "math")
        return f"{block[1]}{shown}:enumerator: {prefix}{counts[block[2]]}\n"

    for cell in notebook.cells:
        if cell.cell_type != "markdown":
            cells.append(cell)
        elif tags(cell) != HEADING_TAGS:
            text = LABELLED_EQUATION.sub(r"```{math}\n:label: \2\n\n\1```", cell.source)
            text = re.sub(r"(\{prf:proof\}\n)(?!:nonumber:)", r"\1:nonumber:\n", text)
            text = re.sub(r"(?<=\.ipynb#)(?=[\w-]+\))", "cell-id=", text)
            cell.source = BLOCK.sub(number, text)
            cells += split(cell)
    if any("$$" in cell.source for cell in cells if cell.cell_type == "markdown"):
        cells[0].source = FRONT_MATTER + cells[0].source.removeprefix(FRONT_MATTER)
    notebook.cells = list(fold_solutions(cells, prefix))
    ids = set()
    for cell in notebook.cells:
        while cell.id in ids:
            cell.id += "-1"
        ids.add(cell.id)


def for_site(text):
    """A cell's text without the numbering that `adapt` wrote, since Sphinx does its own."""
    text = text.removeprefix(FRONT_MATTER)
    return re.sub(r"(?m)^:(nonumber|enumerated|enumerator):.*\n", "", text)


def split(cell):
    """Start a cell at each place that a link may name, with that name as its id."""
    places = {0: cell.id}
    for found in PLACE.finditer(cell.source):
        name = found["label"] or found["target"] or default_slugify(found["heading"] or "")
        if re.fullmatch(r"[\w-]{1,60}", name, re.ASCII):
            places[found.start()] = name
    for (start, name), end in zip(places.items(), [*list(places)[1:], None]):
        yield new_markdown_cell(cell.source[start:end].strip("\n"), id=name, metadata=cell.metadata)


def fold_solutions(cells, prefix):
    """Put each solution's code under a folded heading, which the next exercise's heading ends."""
    number, folded = 0, False
    for cell in cells:
        if cell.source.startswith(":::{exercise}"):
            number, folded = number + 1, False
            yield heading(f"### Exercise {prefix}{number}", f"exercise-{number}")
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
