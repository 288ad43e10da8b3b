"""Running a grid's jobs on Dask. Only the caller writes records, so each is written once."""

import logging
import os
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Reschedule, as_completed, get_client, get_worker

from ipbook.batch.execute import Outcome, execute
from ipbook.batch.grid import Job
from ipbook.files import atomic_write

_THREAD_VARIABLES = [f"{library}_NUM_THREADS" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")]
_slots_taken: set[int] = set()
_slots_lock = threading.Lock()


@contextmanager
def connect(scheduler: str | None, workers: int | None, runs: int) -> Iterator[Client]:
    """A client of the given scheduler, or of a new cluster that listens only on this machine."""
    if scheduler:
        try:
            client = Client(scheduler)
        except (OSError, ValueError) as error:
            raise ValueError(
                f"No scheduler answers at {scheduler!r} ({error}). "
                "Give the address that `dask scheduler` printed, such as tcp://127.0.0.1:8786."
            ) from None
        with client:
            yield client
        return
    # Each run is a process already, so threads are enough to watch over them.
    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=min(runs, workers or len(visible_gpus()) or CPU_COUNT),
            processes=False,
            memory_limit=0,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def sweep(
    client: Client, jobs: list[Job], folder: Path, threads: int | None
) -> Iterator[tuple[Job, Outcome]]:
    """Run the jobs, and yield each with its outcome once its files are safely in `folder`."""
    pending = {
        client.submit(_run, job, threads, key=f"run-{uuid4().hex}", priority=-index): job
        for index, job in enumerate(jobs)
    }
    for future in as_completed(list(pending)):
        job = pending.pop(future)
        try:
            outcome = future.result()
            _store(job, outcome, folder)
        except Exception as error:
            outcome = Outcome("failed", f"{type(error).__name__}: {error}")
        future.release()
        yield job, replace(outcome, files={})


def _store(job: Job, outcome: Outcome, folder: Path) -> None:
    """Write the record last, so that a run with a record has all of its files."""
    record = f"{job.name}.json"
    files = {folder / "outputs" / n: data for n, data in outcome.files.items() if n != record}
    if outcome.status == "done":
        files[folder / record] = outcome.files[record]
    for path, data in files.items():
        with atomic_write(path) as partial:
            partial.write_bytes(data)


def _run(job: Job, threads: int | None) -> Outcome:
    """What a worker does with a job."""
    if job.up_to_date():
        return Outcome("skipped")
    with _slot() as (slot, slots):
        cores = threads * slots if threads else CPU_COUNT
        return execute(job, share(slot, slots, cores, visible_gpus()), _check_wanted)


def _check_wanted() -> None:
    """Give up the task if its sweep has gone, or the scheduler no longer expects it here."""
    worker = get_worker()
    with suppress(OSError, RuntimeError):
        if worker.get_current_task() in get_client().processing().get(worker.address, ()):
            return
    raise Reschedule  # Another worker takes it, if anyone still wants it.


@contextmanager
def _slot() -> Iterator[tuple[int, int]]:
    """This run's place among those that the machine can hold at once, and how many it holds."""
    address = get_worker().address
    neighbours = {
        other: threads
        for other, threads in get_client().nthreads().items()
        if urlsplit(other).hostname == urlsplit(address).hostname
    }
    before = sum(threads for other, threads in neighbours.items() if other < address)
    with _slots_lock:
        slot = next(slot for slot in count() if slot not in _slots_taken)
        _slots_taken.add(slot)
    try:
        yield before + slot, sum(neighbours.values())
    finally:
        _slots_taken.remove(slot)


def share(slot: int, slots: int, cores: int, gpus: Sequence[str]) -> dict[str, str]:
    """The environment of one of a machine's simultaneous runs: its part of the cores, and a GPU."""
    environment = dict.fromkeys(_THREAD_VARIABLES, str(max(1, cores // slots)))
    if gpus:
        environment["CUDA_VISIBLE_DEVICES"] = gpus[slot % len(gpus)]
    return environment


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, found without loading CUDA."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in listed.split(",") if gpu not in ("", "-1")]
    with suppress(OSError, subprocess.CalledProcessError):
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True).split()
    return []
