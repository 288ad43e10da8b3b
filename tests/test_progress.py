"""Interrupts, sent by the work itself at the worst moments."""

import importlib
import signal
import sys
import time
import weakref

import numba
import numpy as np
import pytest
from numba.core import event

from ipbook.progress import interruptible


@pytest.fixture(autouse=True)
def interrupts_are_heard():
    """A job that a shell starts in the background ignores them."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("more_work", [0, 60])
def test_an_interrupt_waits_for_an_import_to_finish(tmp_path, monkeypatch, more_work):
    (tmp_path / "slow.py").write_text("import signal\nsignal.raise_signal(2)\nwhole = True\n")
    monkeypatch.syspath_prepend(tmp_path)
    usual, slept = signal.getsignal(signal.SIGINT), []

    @interruptible
    def work():
        importlib.import_module("slow")
        for _ in range(100 * more_work):
            time.sleep(0.01)
        slept.append(True)

    with pytest.raises(KeyboardInterrupt):
        interruptible(work)()
    assert sys.modules.pop("slow").whole and not (more_work and slept)
    assert signal.getsignal(signal.SIGINT) is usual


def test_an_interrupt_waits_for_a_compilation_to_finish():
    class Interrupter(event.Listener):
        def on_start(self, _):
            signal.raise_signal(signal.SIGINT)

        def on_end(self, _):
            pass

    double = numba.njit(lambda x: 2 * x)
    with event.install_listener("numba:compile", Interrupter()), pytest.raises(KeyboardInterrupt):
        interruptible(lambda: double(1))()
    assert len(double.signatures) == 1 and double(2) == 4


def test_a_traceback_that_is_kept_holds_no_memory():
    held = []

    @interruptible
    def work():
        large = np.zeros(10)
        held.append(weakref.ref(large))
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as kept:
        work()
    assert kept.tb and held[0]() is None
