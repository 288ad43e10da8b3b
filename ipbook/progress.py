"""Long work: showing its progress, and interrupting it safely."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

FRAGILE = {"importlib", "_frozen_importlib", "numba"}  # an exception would leave these half done


def progress(description: str, total: int | None, delay: float = 1.0, **options: Any) -> Any:
    """A bar that appears once the work has taken `delay` seconds, and goes when it ends.

    Setting the environment variable `TQDM_DISABLE=1` turns all bars off.
    """
    from tqdm.auto import tqdm

    off = bool(os.environ.get("TQDM_DISABLE"))  # the bar for notebooks does not read it itself
    return tqdm(desc=description, total=total, delay=delay, leave=False, disable=off, **options)


def interruptible(function: Callable[P, T]) -> Callable[P, T]:
    """Let an interrupt stop the function so that it can be called again.

    The interrupt waits for any import or compilation to finish. The variables in its traceback are
    cleared, since a notebook keeps the last traceback, and with it all the memory of the work.
    """

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        usual, retries = signal.getsignal(signal.SIGINT), list[threading.Timer]()
        if threading.current_thread() is not threading.main_thread() or not callable(usual):
            return function(*args, **kwargs)
        own = sys._getframe().f_code  # an import that called this function does not count

        def handle(number: int, frame: FrameType | None) -> None:
            caller = frame
            while caller and caller.f_code is not own:
                if caller.f_globals.get("__name__", "").partition(".")[0] in FRAGILE:
                    retries.append(threading.Timer(0.02, signal.raise_signal, [number]))
                    return retries[-1].start()
                caller = caller.f_back
            while retries:
                retries.pop().cancel()
            usual(number, frame)

        signal.signal(signal.SIGINT, handle)
        try:
            return function(*args, **kwargs)
        except KeyboardInterrupt as interrupt:
            traceback.clear_frames(interrupt.__traceback__)
            raise
        finally:
            signal.signal(signal.SIGINT, usual)
            if retries:  # the function ended while an interrupt waited
                handle(signal.SIGINT, None)

    return guarded
