"""Every run notebook works at the toy size in book/runs/toy, and accepts what its grids ask."""

import ast
import json
from pathlib import Path

import papermill
import pytest

from ipbook.batch import load_record
from ipbook.batch.grid import notebook_defaults, read_grid
from ipbook.batch.parameters import parse_yaml, request_key

ROOT = Path(__file__).parents[2]
every_notebook = pytest.mark.parametrize(
    "notebook", sorted(ROOT.glob("book/runs/*.ipynb")), ids=lambda path: path.stem
)


def toy_parameters(notebook):
    return parse_yaml((notebook.parent / "toy" / f"{notebook.stem}.yml").read_bytes())


def execute(notebook, folder, **changes):
    parameters = toy_parameters(notebook) | {"record": "record.json"} | changes
    papermill.execute_notebook(notebook, None, parameters, cwd=folder, progress_bar=False)


@every_notebook
def test_runs_at_toy_size(notebook, tmp_path, monkeypatch):
    monkeypatch.delenv("IPBOOK_DATA", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    execute(notebook, tmp_path)
    record = load_record(tmp_path / "record.json")
    assert record.notebook == notebook.stem
    assert record.results
    asked = notebook_defaults(notebook) | toy_parameters(notebook)
    assert set(record.parameters) == set(asked) - {"record"}
    assert record.key == request_key(notebook.stem, asked), "a sweep would never skip this run"
    assert str(ROOT) not in record.path.read_text()
    assert str(tmp_path) not in record.path.read_text()


def test_papermill_fails_on_a_misspelt_name(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'seed'"):
        execute(ROOT / "book/runs/measure.ipynb", tmp_path, sead=1)
    assert not list(tmp_path.iterdir())


def check(text, values):
    """Run a notebook's code as far as the line that checks its parameters, and give its `Run`."""
    namespace = {"__name__": "notebook"}
    for cell in json.loads(text)["cells"]:
        source = "".join(cell["source"]) if cell["cell_type"] == "code" else ""
        for statement in ast.parse(source).body:
            exec(ast.unparse(statement), namespace)
            if "run" in namespace:
                return namespace["run"]
        if "parameters" in cell["metadata"].get("tags", []):
            namespace |= values
    pytest.fail("no cell makes `run = Run(...)`")


@every_notebook
def test_refuses_a_misspelt_name_and_impossible_values(notebook, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="Did you mean 'seed'"):
        check(notebook.read_text(), toy_parameters(notebook) | {"sead": 1})
    for name in notebook_defaults(notebook).keys() - {"record"}:
        with pytest.raises(ValueError, match=f"'{name}' cannot take"):
            check(notebook.read_text(), toy_parameters(notebook) | {name: object()})


@pytest.mark.parametrize(
    "grid", sorted(ROOT.glob("book/runs/grids/*.yml")), ids=lambda path: path.stem
)
def test_each_run_of_a_grid_has_valid_parameters(grid, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    jobs, folder = read_grid(grid)
    assert folder.parent == Path("book/records")
    monkeypatch.chdir(tmp_path)
    for job in jobs:
        assert check(job.notebook, job.parameters).key == job.key, "a sweep would never skip it"
