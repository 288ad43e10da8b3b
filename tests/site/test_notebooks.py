"""The pages as they are stored in the repository."""

import re
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from notebook_faults import PAGES, ROOT, code_cells, is_interactive, notebook_faults, tags

import ipbook

CHAPTERS = [page for page in PAGES if page.count("/") == 2 and "/guide/" not in page]
FIGURE, STILL = '<iframe class="ipbook-figure">', '<p class="ipbook-still">'


def read(page):
    return nbformat.read(ROOT / f"{page}.ipynb", as_version=4)


def prose(page):
    return "\n".join(cell.source for cell in read(page).cells if cell.cell_type == "markdown")


def test_the_contents_list_every_page():
    found = [*ROOT.glob("book/*.ipynb"), *ROOT.glob("book/*/*.ipynb")]
    pages = [path.relative_to(ROOT).with_suffix("").as_posix() for path in found]
    assert {page for page in pages if not re.match(r"book/(runs|\.)", page)} == set(PAGES)


@pytest.mark.parametrize("page", PAGES)
def test_a_page_is_executed_captioned_and_clean(page):
    assert notebook_faults(read(page)) == []


@pytest.mark.parametrize("page", CHAPTERS)
def test_a_chapter_has_a_figure_to_play_and_solved_exercises(page):
    cells = code_cells(read(page))
    assert any(map(is_interactive, cells))
    assert any("solution" in tags(cell) for cell in cells)
    exercises = re.findall(r"\{exercise\}.*\n:label: (\S+)", prose(page))
    assert len(exercises) >= 3
    assert re.findall(r"\{solution\} (\S+)\n:class: dropdown", prose(page)) == exercises


@pytest.mark.parametrize("page", PAGES)
def test_jupyterlab_can_follow_every_link_into_another_page(page):
    for path, place in re.findall(r"\]\(([\w./-]+)\.ipynb#([\w=-]+)\)", prose(page)):
        cells = read(Path(page).parent / path).cells
        assert place in [f"cell-id={cell.id}" for cell in cells], f"{path}: run `make refresh`"
    for label in re.findall(r"\{(?:prf:ref|eq)\}`(.*?)`", prose(page)):
        assert f":label: {label}\n" in prose(page), f"use a plain link to {label}"


@pytest.mark.parametrize(
    ("output", "caption", "fault"),
    [
        (new_output("stream", name="stderr", text="Careful"), "", "a warning"),
        (new_output("stream", text="Saved /home/ada/a.csv"), "", "names the path"),
        (new_output("stream", text="a" * 700_000), "", "the limit is"),
        (new_output("display_data", {"image/png": ""}), "**Figure.** It rises.", "no alt text"),
        (new_output("display_data", {"text/html": FIGURE + STILL}), "", "no caption"),
        (new_output("display_data", {"text/html": FIGURE}), "**Figure.** It rises.", "no still"),
    ],
)
def test_a_fault_is_found(output, caption, fault):
    cells = [new_code_cell("f()", execution_count=1, outputs=[output]), new_markdown_cell(caption)]
    (found,) = notebook_faults(new_notebook(cells=cells))
    assert fault in found


def test_a_path_into_the_repository_is_found():
    cell = new_code_cell('open("../records/a.json")', execution_count=1)
    assert "outside its folder" in notebook_faults(new_notebook(cells=[cell]))[0]


def test_the_api_reference_has_every_public_name_and_every_released_one():
    outputs = [output for cell in code_cells(read("book/guide/api")) for output in cell.outputs]
    listed = re.findall(r"(?m)^#+ `?([\w.]+)", "".join(o.data["text/markdown"] for o in outputs))
    released = Path(__file__).with_name("released_api.txt").read_text("utf-8").split()
    assert {*released, *(f"ipbook.{name}" for name in ipbook.__all__)} - set(listed) == set()
