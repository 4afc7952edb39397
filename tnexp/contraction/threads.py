"""Spreading fixed pieces of work over the cores, so that no result depends on their number."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_alone = ContextVar("alone", default=False)


def core_count() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads the BLAS that the kernel calls)

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: its own threads slow small products down and reorder sums."""
    with _libraries().limit(limits=1):
        yield


@contextmanager
def one_core() -> Iterator[None]:
    """Run the enclosed work on a single core, as a worker among other workers should.

    BLAS stays on one thread afterwards, since other tasks may be running in this process.
    """
    _libraries().limit(limits=1)
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process: a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(core_count(), initializer=_alone.set, initargs=(True,))


def spread(function: Callable[[T], R], items: Sequence[T], worthwhile: bool = True) -> list[R]:
    """`function` of each item, in order, on all cores. Calls from within it use one."""
    if len(items) < 2 or _alone.get() or not worthwhile:
        return [function(item) for item in items]
    with serial_blas():
        return list(_pool(os.getpid()).map(function, items))
