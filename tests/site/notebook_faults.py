"""What can be wrong with a page as it is stored. Each check yields its complaints."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = re.findall(r"(?:root|file): (\S+)", (ROOT / "_toc.yml").read_text("utf-8"))
MAX_KILOBYTES = 600
MACHINE_PATH = re.compile(r"(?<![\w.~])/(?:home|root|Users|work|tmp|opt)/\w|site-packages")


def tags(cell):
    return cell.metadata.get("tags", [])


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def shows(cell, kind):
    return any(kind in output.get("data", {}) for output in cell.get("outputs", []))


def is_interactive(cell):
    pages = (output.get("data", {}).get("text/html", "") for output in cell.get("outputs", []))
    return any('class="ipbook-figure"' in page for page in pages)


def name(cell):
    return f"cell {cell.id} ({cell.source[:40]!r})"


def unexecuted(notebook):
    """nbval passes a cell that has no execution count, whatever it prints."""
    cells = [cell for cell in code_cells(notebook) if "skip-execution" not in tags(cell)]
    if [cell.execution_count for cell in cells] != list(range(1, len(cells) + 1)):
        yield "not executed from top to bottom: run `make refresh`"


def noise(notebook):
    for cell in code_cells(notebook):
        if any(o.output_type == "error" or o.get("name") == "stderr" for o in cell.outputs):
            yield f"{name(cell)} stores an error or a warning"
        if shows(cell, "application/vnd.jupyter.widget-view+json"):
            yield f"{name(cell)} stores a widget, which the site cannot show"


def bare_figures(notebook):
    for cell, after in zip(notebook.cells, [*notebook.cells[1:], None]):
        picture = shows(cell, "image/png") or shows(cell, "image/svg+xml")
        if picture and not cell.metadata.get("mystnb", {}).get("image", {}).get("alt"):
            yield f"{name(cell)} has no alt text"
        captioned = after and after.source.startswith("**Figure.** ")
        if (picture or is_interactive(cell)) and not captioned and "solution" not in tags(cell):
            yield f"{name(cell)} has no caption"


def needs_a_clone(notebook):
    """`make book` runs each page in an empty folder. This also sees the cells that it skips."""
    for cell in code_cells(notebook):
        if found := re.search(r"sys\.path|[\"']\.\.[/\"']|__file__", cell.source):
            yield f"{name(cell)} reaches outside its folder with {found[0]}"


def stills(notebook):
    for cell in filter(is_interactive, notebook.cells):
        if not any(
            '"ipbook-still"' in o.get("data", {}).get("text/html", "") for o in cell.outputs
        ):
            yield f"{name(cell)} has no still picture: run `make refresh` with Chromium installed"


def machine_paths(notebook):
    texts = [cell.source for cell in notebook.cells]
    for output in (output for cell in code_cells(notebook) for output in cell.outputs):
        texts += [text for kind, text in output.get("data", {}).items() if "text/" in kind]
        texts.append(output.get("text", ""))
    words = (word for word in " ".join(texts).split() if "/" in word)
    yield from (f"names the path {word[:80]}" for word in words if MACHINE_PATH.search(word))


def bulk(notebook):
    if (size := len(json.dumps(notebook, ensure_ascii=False)) // 1000) > MAX_KILOBYTES:
        yield f"takes {size} KB, and the limit is {MAX_KILOBYTES}"


def notebook_faults(notebook):
    checks = (unexecuted, noise, bare_figures, needs_a_clone, stills, machine_paths, bulk)
    return [fault for check in checks for fault in check(notebook)]
