"""One papermill run, in a process of its own that cannot outlive the one that started it.

`execute` starts this module as a program, and sends it a line of JSON. The program gives up as soon
as its input closes, which also happens when its parent is killed.
"""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import papermill
import psutil
from traitlets.config import Config

from ipbook.batch.grid import Job

_MAX_SOCKET_PATH = 100  # bytes. Linux allows 107 and macOS 103, and Jupyter adds a number.


@dataclass(frozen=True)
class Outcome:
    """How a job ended: "done", "skipped" or "failed". Its files travel back as bytes."""

    status: str
    error: str = ""
    files: dict[str, bytes] = field(default_factory=dict)


def execute(job: Job, environment: dict[str, str], check: Callable[[], None]) -> Outcome:
    """Run the job's notebook. `check` is called every second, and ends the run if it raises."""
    with TemporaryDirectory(prefix="ipbook-") as name:
        folder, out = Path(name), Path(name, "out")
        out.mkdir()
        with (
            (folder / "log").open("wb") as log,
            subprocess.Popen(
                [sys.executable, "-m", __name__, name],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | environment,
                start_new_session=True,
            ) as process,
        ):
            assert process.stdin
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps(asdict(job), default=str).encode() + b"\n")
                process.stdin.flush()
            while process.poll() is None:
                check()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
        paths = [path for path in out.rglob("*") if path.is_file()]
        files = {path.relative_to(out).as_posix(): path.read_bytes() for path in paths}
        if (folder / "error").exists():
            return Outcome("failed", (folder / "error").read_text("utf-8"), files)
        if process.returncode:
            last = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[-1]
            return Outcome("failed", f"papermill ended with status {process.returncode}. {last}")
        if f"{job.name}.json" not in files:
            return Outcome("failed", "The notebook ended without calling run.save(...).", files)
        return Outcome("done", files=files)


def _end_with_input(folder: Path) -> None:
    os.read(sys.stdin.fileno(), 1)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _main(folder: Path) -> None:
    """Leave the run's files in `folder/out`, and the cause of a failure in `folder/error`."""
    job = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_input, args=[folder], daemon=True).start()
    # Kernels that start together can pick the same TCP port, so prefer sockets that are files.
    config, socket = Config(), folder / "kernel"
    if os.name == "posix" and len(bytes(socket)) < _MAX_SOCKET_PATH:
        config.KernelManager.update(transport="ipc", ip=str(socket))
    notebook = folder / "input.ipynb"
    notebook.write_bytes(job["notebook"].encode())
    out = folder / "out"
    try:
        papermill.execute_notebook(
            notebook,
            out / f"{job['name']}.ipynb",
            job["parameters"] | {"record": str(out / f"{job['name']}.json")},
            progress_bar=False,
            config=config,
        )
    except papermill.PapermillExecutionError as error:
        (folder / "error").write_bytes(f"{error.ename}: {error.evalue}".encode())
    except Exception as error:
        (folder / "error").write_bytes(f"{type(error).__name__}: {error}".encode())


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
