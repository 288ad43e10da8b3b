"""Sweeps on real clusters, all on the loopback interface."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client

from ipbook.batch import Parameters, Run, load_records
from ipbook.batch.__main__ import main
from ipbook.batch.sweep import connect, share, visible_gpus

HEAD = "notebook: book/runs/total.ipynb\nrecords: records\n"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)


def starts(folder):
    """The seed and kernel of each run that has begun its work in this folder."""
    log = Path(folder, "starts.log")
    lines = log.read_text().splitlines() if log.exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def start():
    """Starts Python modules as processes, and ends those that are left after the test."""
    processes = []

    def start(*arguments, **options):
        # A background job ignores Ctrl-C, and its children would too unless it has a handler.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        processes.append(subprocess.Popen([sys.executable, "-m", *arguments], **options))
        signal.signal(signal.SIGINT, handler)
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def scheduler(project, start):
    """A scheduler's process and address."""
    contact = project / "scheduler.json"
    process = start("dask", "scheduler", "--port", "0", "--scheduler-file", contact, *LOOPBACK)
    wait_for(lambda: contact.exists() and contact.read_text().strip().endswith("}"))
    return process, json.loads(contact.read_text())["address"]


def test_a_sweep_survives_an_interruption_and_a_killed_worker(project, start, scheduler):
    remote = project / "remote"  # The data and the gate are only where the workers are.
    remote.mkdir()
    Path("numbers.txt").rename(remote / "numbers.txt")
    _, address = scheduler
    options = [address, "--nthreads", "1", "--no-nanny", *LOOPBACK]
    workers = [start("dask", "worker", *options, cwd=remote) for _ in range(2)]
    with Client(address) as client:
        client.wait_for_workers(2, timeout=180)
    Path("grid.yml").write_text(
        HEAD + "runs: [{seed: 0}, {seed: 1, gate: go}, {seed: 2, gate: go}]"
    )

    def sweep():
        command = ["ipbook.batch", "grid.yml", "--scheduler", address]
        return start(*command, stdout=subprocess.PIPE, text=True)

    first = sweep()
    assert first.stdout.readline() == "[1/3] seed=0 done\n"
    wait_for(lambda: len(starts(remote)) == 3)
    first.send_signal(signal.SIGINT)
    assert "1 done, 2 unfinished" in first.communicate(timeout=180)[0]
    assert first.returncode == 130
    wait_for(lambda: all(ended(kernel) for _, kernel in starts(remote)))
    [finished] = load_records("records")

    second = sweep()
    wait_for(lambda: len(starts(remote)) == 5)
    held = {child.pid for child in psutil.Process(workers[0].pid).children(recursive=True)}
    [(lost_seed, kernel)] = [run for run in starts(remote) if run[1] in held]
    workers[0].kill()
    wait_for(lambda: ended(kernel))
    (remote / "go").touch()
    assert "1 skipped, 2 done" in second.communicate(timeout=180)[0]
    assert second.returncode == 0

    assert sorted(seed for seed, _ in starts(remote)) == sorted([0, 1, 1, 2, 2, lost_seed])
    records = sorted(load_records("records"), key=lambda record: record.seed)
    assert records[0] == finished
    assert len(os.listdir("records")) == 4  # Three records, and the folder of outputs.
    assert len(os.listdir("records/outputs")) == 6
    assert [record.results for record in records] == [
        {"total": 6, "draw": random.Random(seed).random()} for seed in range(3)
    ]

    os.chdir(remote)
    (project / "book").rename("book")
    assert main([str(project / "grid.yml"), "--workers", "1"]) == 0
    serial = sorted(load_records("records"), key=lambda record: record.seed)
    assert [(r.key, r.files, r.results) for r in serial] == [
        (r.key, r.files, r.results) for r in records
    ]


def test_one_failure_spares_the_rest_and_changed_data_is_rerun(project, capsys):
    Path("grid.yml").write_text(HEAD + "grid: {scale: [-1, 2]}")
    assert main(["grid.yml", "--workers", "2", "--threads", "3"]) == 1
    summary = capsys.readouterr().out
    assert "'scale' cannot take -1" in summary
    assert "1 failed, 1 done" in summary
    assert Path("records/outputs/scale=-1.ipynb").exists()
    assert Path("records/outputs/scale=2.txt").read_text() == "3"
    assert [record.results["total"] for record in load_records("records")] == [12]

    Path("grid.yml").write_text(HEAD + "grid: {scale: [2], seed: [0]}")  # The name changes.
    assert main(["grid.yml"]) == 0
    assert len(starts(".")) == 1
    Path("numbers.txt").write_text("1 2 4")
    assert main(["grid.yml"]) == 0
    assert [record.results["total"] for record in load_records("records")] == [14]


def test_a_long_temporary_folder_is_no_obstacle(project, monkeypatch):
    long = project / ("é" * 50)
    long.mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    monkeypatch.setattr(tempfile, "tempdir", None)
    Path("grid.yml").write_text(HEAD)
    assert main(["grid.yml"]) == 0
    assert not list(long.glob("ipbook-*"))


def test_an_interrupt_ends_a_local_sweep_and_its_kernel(project, start):
    Path("grid.yml").write_text(HEAD + "parameters: {gate: never}")
    sweep = start("ipbook.batch", "grid.yml", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    wait_for(lambda: starts("."))
    sweep.send_signal(signal.SIGINT)
    assert sweep.communicate(timeout=180)[1].startswith(b"Interrupted.")
    assert sweep.returncode == 130
    wait_for(lambda: ended(starts(".")[0][1]))


def test_a_run_that_is_killed_fails_and_leaves_no_record(project, start):
    Path("grid.yml").write_text(HEAD + "parameters: {gate: never}")
    sweep = start("ipbook.batch", "grid.yml", stdout=subprocess.PIPE, text=True)
    wait_for(lambda: starts("."))
    os.kill(starts(".")[0][1], signal.SIGKILL)  # As when memory runs out.
    assert "Kernel died" in sweep.communicate(timeout=180)[0]
    assert sweep.returncode == 1
    assert not list(Path("records").glob("*.json"))


def test_losing_the_scheduler_fails_the_sweep(start, scheduler, monkeypatch):
    process, address = scheduler
    Path("grid.yml").write_text(HEAD)
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "5s")
    command = ["ipbook.batch", "grid.yml", "--scheduler", address]
    sweep = start(*command, stdout=subprocess.PIPE, text=True)
    assert "no workers yet" in sweep.stdout.readline()
    process.kill()
    assert "1 failed" in sweep.communicate(timeout=180)[0]
    assert sweep.returncode == 1


def test_an_absent_scheduler_is_named(project, capsys):
    Path("grid.yml").write_text(HEAD)
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        deaf.bind(("127.0.0.1", 0))
        assert main(["grid.yml", "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}"]) == 2
    assert "No scheduler answers" in capsys.readouterr().err


def test_changed_parameters_and_damaged_records_are_rerun(project, capsys):
    class Settings(Parameters):
        data: str = "numbers.txt"
        scale: float = 1.0
        sizes: list[int] = [1]  # noqa: RUF012
        negate: bool = False
        label: str = "none"
        gate: str | None = None

    def planned(text):
        Path("grid.yml").write_text(HEAD + text)
        assert main(["grid.yml", "--dry-run"]) == 0
        return capsys.readouterr().out.split()

    saved = Run("total", Settings, {"record": "records/seed=0.json"}).save({})
    assert planned("grid: {seed: [0, 1]}") == ["skip", "seed=0", "run", "seed=1"]
    assert planned("grid: {seed: [0]}\nparameters: {scale: 2}") == ["run", "seed=0"]
    notebook = Path("book/runs/total.ipynb")
    original = notebook.read_text()
    notebook.write_text(original.replace("scale = 1.0", "scale = 5.0"))
    assert planned("grid: {seed: [0]}") == ["run", "seed=0"]
    notebook.write_text(original)
    saved.path.write_text(saved.path.read_text()[:50])
    assert planned("grid: {seed: [0]}") == ["run", "seed=0"]


def test_cores_and_gpus_are_shared_out(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    shares = [share(slot, 3, 16, visible_gpus()) for slot in range(3)]
    assert [s["CUDA_VISIBLE_DEVICES"] for s in shares] == ["2", "5", "2"]
    assert [s["OMP_NUM_THREADS"] for s in shares] == ["5", "5", "5"]
    assert share(0, 4, 2, [])["OMP_NUM_THREADS"] == "1"


def test_a_local_cluster_listens_only_on_loopback():
    with connect(None, 3, runs=5) as client:
        assert sum(client.nthreads().values()) == 3
        sockets = psutil.Process().net_connections()
        assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
