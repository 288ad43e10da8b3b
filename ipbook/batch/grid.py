"""Grid files: which runs of which notebook to make, and which of them have records already."""

import ast
import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from ipbook.batch.parameters import explain, parse_yaml, request_key, unknown
from ipbook.batch.records import BOOK, Record, file_checksum, read_record
from ipbook.files import NewerVersion

MEASURE = BOOK / "runs" / "measure.ipynb"
MAX_RUNS = 10_000
_MAX_NAME = 150


@dataclass(frozen=True)
class Job:
    """One run. It carries its notebook's text, so a worker needs no copy of the file.

    `checksums` are those of the input files in the run's record, and None if it has no record.
    """

    name: str
    key: str
    stem: str
    notebook: str
    parameters: dict[str, Any]
    defaults: dict[str, Any]
    checksums: dict[str, str | None] | None = None

    def up_to_date(self) -> bool:
        """Whether there is a record, made from the input files as they are on this machine."""
        asked = self.defaults | self.parameters
        return self.checksums is not None and all(
            file_checksum(str(asked.get(name))) == old for name, old in self.checksums.items()
        )


class _GridFile(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    notebook: str
    records: str
    parameters: dict[str, Any] = {}
    grid: dict[str, Any] = {}
    runs: list[dict[str, Any]] = [{}]


def notebook_defaults(path: Path) -> dict[str, Any]:
    """The names and values in a notebook's `parameters` cell."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
    except OSError:
        raise ValueError(
            f"There is no notebook {path}. Paths are relative to the working directory."
        ) from None
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path} is not a Jupyter notebook.") from None
    tagged = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", [])]
    if not tagged:
        raise ValueError(f"{path} has no cell tagged 'parameters', so its defaults would win.")
    try:
        defaults = {
            ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target): (
                ast.literal_eval(node.value)
            )
            for node in ast.parse("".join(tagged[0]["source"])).body
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        }
    except (ValueError, SyntaxError):
        raise ValueError(
            f"The parameters cell of {path} must assign plain values. Derive others later."
        ) from None
    if "record" not in defaults:
        raise ValueError(f"The parameters cell of {path} needs the line `record = None`.")
    return defaults


def read_grid(path: Path) -> tuple[list[Job], Path]:
    """The jobs that a grid file asks for, and the folder for their records."""
    try:
        spec = _read_spec(path)
        return _jobs(spec), Path(spec.records).expanduser()
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _read_spec(path: Path) -> _GridFile:
    content = parse_yaml(path.read_bytes())
    if not isinstance(content, dict):
        raise ValueError("A grid file needs the lines `notebook: FILE` and `records: FOLDER`.")
    try:
        spec = _GridFile.model_validate({k: v for k, v in content.items() if v is not None})
    except ValidationError as error:
        raise ValueError(explain(error, _GridFile.model_fields, "key")) from None
    count = len(spec.runs)
    for name, values in spec.grid.items():
        if not isinstance(values, list) or not values:
            raise ValueError(
                f"Under 'grid', {name!r} needs a list of values, such as [1, 2], not {values!r}. "
                "A value shared by every run goes under 'parameters'."
            )
        if any(name in settings for settings in [spec.parameters, *spec.runs]):
            raise ValueError(f"{name!r} is set both under 'grid' and elsewhere. Keep one of them.")
        count *= len(values)
    if not 1 <= count <= MAX_RUNS:
        raise ValueError(f"This makes {count:,} runs, and a grid may have from 1 to {MAX_RUNS:,}.")
    return spec


def _jobs(spec: _GridFile) -> list[Job]:
    notebook = MEASURE if spec.notebook == "measure" else Path(spec.notebook).expanduser()
    defaults, text = notebook_defaults(notebook), notebook.read_text(encoding="utf-8")
    del defaults["record"]
    jobs = []
    for run, values in product(spec.runs, product(*spec.grid.values())):
        chosen = {name: value for name, value in run.items() if name != "name"}
        varied = dict(zip(spec.grid, values, strict=True))
        parameters = spec.parameters | chosen | varied
        for name in parameters:
            if name not in defaults:
                raise ValueError(unknown(name, defaults, "parameter"))
        key = request_key(notebook.stem, defaults | parameters)
        words = [_word(run["name"])] if "name" in run else _words(chosen)
        name = ",".join(words + _words(varied)) or notebook.stem
        name = name if len(name.encode()) <= _MAX_NAME else key
        jobs.append(Job(name, key, notebook.stem, text, parameters, defaults))

    keys = Counter(job.key for job in jobs)
    names = Counter(job.name.casefold() for job in jobs)
    for job in jobs:
        if keys[job.key] > 1:
            raise ValueError(f"The run {job.name} is listed twice. Remove the repeat.")
        if names[job.name.casefold()] > 1:
            raise ValueError(
                f"Two runs would both be saved as {job.name}. "
                "List them under 'runs', each with a `name` of its own."
            )
    return jobs


def _words(settings: dict[str, Any]) -> list[str]:
    return [f"{name}={_word(value)}" for name, value in sorted(settings.items())]


def _word(value: Any) -> str:
    """A value as part of a file's name."""
    return re.sub(r"[^\w.+-]+", "_", str(value).removeprefix("$IPBOOK_DATA/")).strip("_.") or "_"


def plan(jobs: list[Job], folder: Path) -> list[Job]:
    """Give each job the name and the checksums of the record that has its parameters, if any.

    So adding an axis to a grid, which changes the names, neither repeats nor doubles a run.
    """
    records = []
    for path in sorted(folder.glob("[!.]*.json")):
        try:
            records.append(read_record(path))
        except NewerVersion:
            raise
        except ValueError:
            continue  # A damaged record is remade.
    by_key = {record.key: record for record in records}

    def match(job: Job) -> Record | None:
        asked = job.defaults | job.parameters
        alike = (r for r in records if r.notebook == job.stem and r.parameters == asked)
        return by_key.get(job.key) or next(alike, None)

    matches = [match(job) for job in jobs]
    kept = {record.path.stem for record in matches if record}

    def planned(job: Job, record: Record | None) -> Job:
        if record:
            return replace(job, name=record.path.stem, checksums=record.files)
        return replace(job, name=f"{job.name},{job.key}") if job.name in kept else job

    return list(map(planned, jobs, matches))
