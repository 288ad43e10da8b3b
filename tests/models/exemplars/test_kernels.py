"""Compiling and threads."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading

import numba
import pytest
import torch
from numba.core import caching

from ipbook.models.exemplars import kernels
from ipbook.models.exemplars.kernels import compiled, in_threads


def test_an_edit_to_another_file_leaves_nothing_stale(tmp_path):
    (folder := tmp_path / "loops").mkdir()
    shutil.copy(kernels.__file__, folder)
    (folder / "loop.py").write_text(
        "from loops.kernels import compiled\nfrom loops.constant import N\n"
        "@compiled\ndef answer():\n    return N\n"
    )
    script = (
        "import sys; sys.modules['torch'] = sys; from loops.loop import answer; print(answer())"
    )
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    env.pop("TQDM_DISABLE", None)
    for value, compiles in [(1, True), (1, False), (22, True)]:
        (folder / "constant.py").write_text(f"N = {value}\n")
        run = subprocess.run(
            [sys.executable, "-c", script], env=env, capture_output=True, text=True
        )
        assert run.stdout == f"{value}\n"
        assert ("Compiling answer" in run.stderr) == compiles


def test_a_loop_compiles_with_nowhere_to_keep_it(monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError

    def double(x):
        return 2 * x

    monkeypatch.setattr(caching.os, "makedirs", refuse)
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(double, cache=True)
    assert compiled(double)(21) == 42


def test_threads_keep_the_order_and_pass_on_a_failure(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert in_threads(pow, range(200), [2] * 200) == [i * i for i in range(200)]
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda x: 1 / x, range(-100, 100))
    assert in_threads(lambda n: sum(in_threads(abs, range(n))), range(9))[-1] == 28


def test_a_forked_process_gets_helper_threads_of_its_own(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)

    def meet():
        both = threading.Barrier(2)
        assert sorted(in_threads(both.wait, [30, 30])) == [0, 1]

    meet()
    child = multiprocessing.get_context("fork").Process(target=meet)
    child.start()
    child.join()
    assert child.exitcode == 0
