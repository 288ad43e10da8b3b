from pathlib import Path

import pytest

from ipbook.batch.__main__ import main
from ipbook.batch.grid import read_grid

HEAD = "notebook: book/runs/total.ipynb\nrecords: records\n"


def jobs_of(text, encoding="utf-8"):
    Path("grid.yml").write_text(text, encoding=encoding)
    return read_grid(Path("grid.yml"))[0]


def test_runs_are_crossed_with_the_grid(project):
    jobs = jobs_of(
        HEAD + "parameters: {scale: 2}\ngrid: {seed: [0, 1]}\n"
        "runs: [{scale: 3}, {label: x, name: ../short}]"
    )
    assert {job.name: job.parameters for job in jobs} == {
        "scale=3,seed=0": {"scale": 3, "seed": 0},
        "scale=3,seed=1": {"scale": 3, "seed": 1},
        "short,seed=0": {"scale": 2, "label": "x", "seed": 0},
        "short,seed=1": {"scale": 2, "label": "x", "seed": 1},
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_mean_what_they_say(project, encoding):
    text = HEAD + "grid:\r\n  label: [1e-3, 010, no, FALSE, '7', 2024-01-02, 1:30, café, [1, 2]]"
    labels = [job.parameters["label"] for job in jobs_of(text, encoding)]
    assert labels == [0.001, "010", "no", False, "7", "2024-01-02", "1:30", "café", [1, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs the lines"),
        ("notebook: book/runs/total.ipynb", "'records' is missing"),
        ("notebook: nothing.ipynb\nrecords: records", "no notebook nothing.ipynb"),
        ("notebook: numbers.txt\nrecords: records", "not a Jupyter notebook"),
        ("notebook: book/runs/total.ipynb\nrecords: numbers.txt", "Cannot write"),
        (HEAD + "paramters: {}", "Did you mean 'parameters'"),
        (HEAD + "grid: {sead: [1]}", "Did you mean 'seed'"),
        (HEAD + "grid: {seed: 1}", "needs a list"),
        (HEAD + "grid: {seed: []}", "needs a list"),
        (HEAD + "grid: [seed]", "'grid' cannot take"),
        (HEAD + "grid: {seed: [1, 1]}", "listed twice"),
        (HEAD + "grid: {label: [a, A]}", "both be saved"),
        (HEAD + "grid:\n  seed: [1]\n  seed: [2]", "'seed' is given twice\n  at line 5"),
        (HEAD + "grid:\n\tseed: [1]", "line 4"),
        (HEAD.replace(" ", "\N{NO-BREAK SPACE}", 1), "no-break spaces"),
        (HEAD + "grid: {seed: [1]}\nparameters: {seed: 2}", "both under 'grid'"),
        (HEAD + "runs: []", "0 runs"),
        (HEAD + f"grid: {{seed: {list(range(101))}, scale: {list(range(100))}}}", "10,100 runs"),
    ],
    ids=lambda value: value[-24:],
)
def test_mistakes_are_named_before_any_work(project, capsys, text, message):
    Path("grid.yml").write_text(text)
    assert main(["grid.yml"]) == 2
    assert message in capsys.readouterr().err
    assert not Path("records").exists()


def test_the_installed_notebook_needs_no_path(project):
    [job] = jobs_of("notebook: measure\nrecords: records\nparameters: {data: my.csv}")
    assert (job.stem, job.defaults["seed"]) == ("measure", 0)


def test_a_notebook_without_a_parameters_cell_is_refused(project):
    notebook = Path("book/runs/total.ipynb")
    notebook.write_text(notebook.read_text().replace('"parameters"', '"settings"'))
    with pytest.raises(ValueError, match="no cell tagged 'parameters'"):
        jobs_of(HEAD)
