"""How the CPU's loops are compiled, and shared among threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import torch
from numba import njit

compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
inlined = njit(inline="always", fastmath=True, error_model="numpy")  # for what passes lanes about


def in_threads(function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    """`map`, on as many threads as torch uses. The calling thread is one of them."""
    jobs = list(zip(*arguments))
    waiting, results = iter(enumerate(jobs)), [None] * len(jobs)

    def work() -> None:
        for i, job in waiting:
            results[i] = function(*job)

    threads = torch.get_num_threads()
    helpers = [_pool(threads, os.getpid()).submit(work) for _ in range(min(threads, len(jobs)) - 1)]
    try:
        work()
    finally:
        deque(waiting, maxlen=0)  # after an error, nothing is left for the helpers
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Starting a thread takes as long as a job. A forked process needs threads of its own."""
    return ThreadPoolExecutor(threads - 1)
