"""What `make refresh` adds to a page for JupyterLab's sake."""

import copy
import re
import runpy
from types import SimpleNamespace

from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from notebook_faults import ROOT

for_lab = SimpleNamespace(**runpy.run_path(ROOT / "book/_ext/for_lab.py"))
PROSE = """# Title

See [a proof](other.ipynb#thm-far), [an entry](api.ipynb#ipbook.measure) and [this](#thm-near).

## A section

```bash
## no heading
```

:::{prf:theorem} Near
:label: thm-near

True.
:::

:::{prf:proof}
Plainly.
:::

:::{exercise} Try it
:label: ex-try

Try.
:::"""


def test_each_place_starts_a_cell_and_no_word_is_lost():
    solution = new_code_cell("1", id="code", metadata={"tags": ["solution"]})
    notebook = new_notebook(cells=[new_markdown_cell(PROSE, id="top"), solution])
    for_lab.adapt(notebook, 7)
    ids = "top a-section thm-near exercise-1 ex-try solution-1 code exercises-end"
    assert [cell.id for cell in notebook.cells] == ids.split()
    kept = "\n\n".join(cell.source for cell in notebook.cells if "tags" not in cell.metadata)
    linked = PROSE.replace("#thm-far", "#cell-id=thm-far")
    assert for_lab.for_site(kept) == linked
    again = copy.deepcopy(notebook)
    for_lab.adapt(again, 7)
    assert again == notebook


def test_blocks_and_labelled_equations_are_numbered_as_the_chapter_is():
    equations = "$$\na\n$$\n\n$$\nb\n$$ (eq-b)"
    text = f"{PROSE}\n\n{equations}\n\n{PROSE.replace('near', 'next')}"
    notebook = new_notebook(cells=[new_markdown_cell(text)])
    for chapter in (7, 3):  # as when the chapter moves
        for_lab.adapt(notebook, chapter)
    text = "\n\n".join(cell.source for cell in notebook.cells)
    assert re.findall(r":enumerator: (.*)", text) == ["3.1", "3.1", "3.1", "3.2", "3.2"]
    assert text.count("equation: false") == 1 and text.count(":nonumber:") == 2
    assert "$$\na\n$$\n\n```{math}\n:label: eq-b\n\nb\n```" in for_lab.for_site(text)
    assert for_lab.chapter_of(ROOT / "book/pursuit/information-pursuit.ipynb") == 5
    assert for_lab.chapter_of(ROOT / "book/guide/api.ipynb") is None
