"""The package as someone else installs it, and the direction of its imports."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
SOURCES = sorted((ROOT / "ipbook").rglob("*.py"))

# Each part may import only the parts in earlier rows.
LAYERS = [
    {"arrays", "devices", "files", "progress"},
    {"training", "show"},
    {"data"},
    {"queries"},
    {"models", "mass"},
    {"pursuit"},
    {"finite", "report"},
    {"measuring"},
    {"batch"},
]
OUTER = {"matplotlib": "show", "ipywidgets": "show"}
OUTER |= {"papermill": "batch", "dask": "batch", "distributed": "batch"}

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


def imports(source):
    """Each dotted name that the source imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def wrong_imports(part, source):
    """What this source may not import, as a file of that part of the package."""
    layers = {name: row for row, parts in enumerate(LAYERS) for name in parts}
    for name in imports(source):
        top, other, *_ = [*name.split("."), None]
        if top != "ipbook":
            allowed = OUTER.get(top, part) == part
        elif other in (part, "__version__"):
            allowed = True
        else:
            allowed = layers.get(other, len(LAYERS)) < layers[part]
        if not allowed:
            yield name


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


def test_imports_point_one_way():
    wrong = [
        (str(path.relative_to(ROOT)), name)
        for path in SOURCES
        if (part := path.relative_to(ROOT / "ipbook").parts[0].removesuffix(".py")) != "__init__"
        for name in wrong_imports(part, path.read_text("utf-8"))
    ]
    assert wrong == []


@pytest.mark.parametrize(
    ("part", "source"),
    [
        ("data", "def f(): from ipbook.queries import Columns"),
        ("mass", "from ipbook import models"),
        ("finite", "import ipbook"),
        ("report", "def plot(): import matplotlib.pyplot"),
        ("show", "def f(): from ipbook.report import Report"),
    ],
)
def test_a_wrong_import_is_noticed(part, source):
    assert len(list(wrong_imports(part, source))) == 1


def test_no_modules_import_each_other_in_a_circle():
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in SOURCES}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    needs = {module: set() for module in paths}
    for module, path in paths.items():
        for name in imports(path.read_text("utf-8")):
            needs[module].add(name if name in paths else name.rpartition(".")[0])
    assert set(TopologicalSorter(needs).static_order()) >= set(paths)


def test_nothing_loads_the_drawing_code_until_it_displays():
    code = (
        "import sys; from ipbook import *; from ipbook import batch, finite, mass;"
        f"print({{'ipbook.show', *{list(OUTER)}}} & set(sys.modules))"
    )
    assert run("-c", code, cwd=ROOT) == "set()\n"


def test_the_theory_never_loads_torch():
    code = (
        "import sys, ipbook as ip;"
        "print(ip.exact_complexity(ip.FiniteTask([[0], [1]], [[1, 0], [0, 1]])).value == 1,"
        "{'torch', 'matplotlib'} & set(sys.modules))"
    )
    assert run("-c", code, cwd=ROOT) == "True set()\n"
