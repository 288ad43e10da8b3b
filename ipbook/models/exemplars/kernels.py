"""How the CPU's loops are compiled, and shared among threads."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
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

    helpers = min(torch.get_num_threads(), len(jobs)) - 1
    with ThreadPoolExecutor(max(helpers, 1)) as pool:
        started = [pool.submit(work) for _ in range(helpers)]
        work()
    for each in started:
        each.result()
    return results
