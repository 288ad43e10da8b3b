"""What `make refresh` adds to a page for JupyterLab's sake."""

import copy
import runpy

from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from notebook_faults import ROOT

adapt = runpy.run_path(ROOT / "book/_ext/for_lab.py")["adapt"]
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
    adapt(notebook)
    ids = "top a-section thm-near exercise-1 ex-try solution-1 code exercises-end"
    assert [cell.id for cell in notebook.cells] == ids.split()
    kept = "\n\n".join(cell.source for cell in notebook.cells if "tags" not in cell.metadata)
    linked = PROSE.replace("#thm-far", "#cell-id=thm-far")
    assert kept == linked.replace("Plainly", ":nonumber:\nPlainly")
    again = copy.deepcopy(notebook)
    adapt(again)
    assert again == notebook
