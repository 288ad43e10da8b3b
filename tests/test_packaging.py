"""The package as someone else installs it, and the direction of its imports."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
SOURCES = sorted((ROOT / "ipbook").rglob("*.py"))

# Each part may import the parts in earlier rows. The plain modules, such as arrays, come first.
LAYERS = [{"data"}, {"queries"}, {"models", "mass"}, {"pursuit"}, {"finite", "report"}]
LAYERS += [{"show"}, {"batch"}]
OUTER = {"matplotlib", "ipywidgets", "papermill", "dask", "distributed"}

USE = """
import sys
import ipbook as ip
from ipbook.batch import load_record

assert ip.__file__.startswith(sys.argv[1]), ip.__file__
assert load_record("tasks/mnist").path.is_relative_to(sys.argv[1])
record = load_record("my.json")
assert record.command().startswith("python -m ipbook.batch measure out.ipynb")
print(ip.load_report("my.npz").full_accuracy)
"""


def run(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def imports(statements):
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def layer(part):
    return next((row for row, parts in enumerate(LAYERS) if part in parts), -1)


def test_a_wheel_measures_a_table_and_finds_records_in_an_empty_folder(tmp_path):
    source, installed, empty = tmp_path / "source", tmp_path / "installed", tmp_path / "empty"
    for folder in ("ipbook", "book"):
        ignored = shutil.ignore_patterns("__pycache__", "outputs")
        shutil.copytree(ROOT / folder, source / folder, ignore=ignored)
    shutil.copy(ROOT / "pyproject.toml", source)
    run("-m", "build", "--wheel", "--no-isolation", cwd=source)
    (wheel,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed)
    files = [path.relative_to(source) for path in source.glob("ipbook/**/*.*")]
    assert [path for path in files if not (installed / path).exists()] == []

    empty.mkdir()
    rows = [f"{i % 2},{i % 3},{'ab'[i % 2]}" for i in range(120)]
    (empty / "my.csv").write_text("\n".join(["odd,third,class", *rows]))
    place = {"cwd": empty, "env": os.environ | {"PYTHONPATH": str(installed), "IPBOOK_DATA": ""}}
    options = "-p data my.csv -p target class -p record my.json -p model tree -p epsilon None"
    run("-m", "ipbook.batch", "measure", "out.ipynb", *options.split(), **place)
    assert run("-c", USE, str(installed), **place) == "1.0\n"


def test_the_pinned_versions_satisfy_the_declared_ranges():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    lines = (ROOT / "requirements.txt").read_text("utf-8").splitlines()
    pairs = (line.split("==") for line in lines if not line.startswith("#"))
    pins = {canonicalize_name(name): version for name, version in pairs}
    declared = sum(project["optional-dependencies"].values(), project["dependencies"])
    for wanted in map(Requirement, declared):
        if wanted.name != "ipbook":
            assert pins[canonicalize_name(wanted.name)] in wanted.specifier, wanted


@pytest.mark.parametrize("part", sorted(set().union(*LAYERS)))
def test_imports_point_one_way(part):
    """A result's display methods may import `show`, but only when they are called."""
    for path in (path for path in SOURCES if path.is_relative_to(ROOT / "ipbook" / part)):
        tree = ast.parse(path.read_text("utf-8"))
        for top, *rest in imports(ast.walk(tree)):
            assert top not in OUTER or part in ("show", "batch"), f"{path.name} imports {top}"
            if top == "ipbook" and rest and rest[0] not in (part, "show"):
                assert layer(rest[0]) < layer(part), f"{path.name} imports {rest[0]}"
        if layer(part) < layer("show"):
            assert ["ipbook", "show"] not in [name[:2] for name in imports(tree.body)], path.name


def test_the_theory_never_loads_torch():
    code = (
        "import sys, ipbook as ip;"
        "print(ip.exact_complexity(ip.FiniteTask([[0], [1]], [[1, 0], [0, 1]])).value == 1,"
        "{'torch', 'matplotlib'} & set(sys.modules))"
    )
    assert run("-c", code, cwd=ROOT) == "True set()\n"
