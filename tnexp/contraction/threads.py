"""Spreading fixed pieces of work over the cores, so that no result depends on their number."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from threadpoolctl import ThreadpoolController

from tnexp.machine import usable_cores

_ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_SINGLE_THREADED = 1  # Accelerate's name for it

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_alone = ContextVar("alone", default=False)


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads the BLAS that the kernel calls)

    return ThreadpoolController()


@cache
def _accelerate() -> ctypes.CDLL | None:
    """Apple's BLAS, which threadpoolctl cannot reach, if it has a switch: macOS 15 and later."""
    library = ctypes.CDLL(_ACCELERATE) if sys.platform == "darwin" else None
    return library if hasattr(library, "BLASSetThreading") else None


def _set_accelerate(threading: int) -> int:
    """Set Accelerate's threading for this thread alone, and return what it was."""
    if (library := _accelerate()) is None:
        return threading
    previous = library.BLASGetThreading()
    library.BLASSetThreading(threading)
    return previous


@contextmanager
def _serial_accelerate() -> Iterator[None]:
    previous = _set_accelerate(_SINGLE_THREADED)
    try:
        yield
    finally:
        _set_accelerate(previous)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: its own threads slow small products down and reorder sums."""
    with _libraries().limit(limits=1), _serial_accelerate():
        yield


@contextmanager
def _setting[T](variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def using_cores(jobs: int | None) -> Iterator[None]:
    """Spread the enclosed work over this many cores; with None, over all that may be used."""
    with _setting(_jobs, jobs):
        yield


@contextmanager
def one_core() -> Iterator[None]:
    """Run the enclosed work on a single core, as a worker among other workers should.

    BLAS stays on one thread afterwards, since other tasks may be running in this process.
    """
    _libraries().limit(limits=1)
    with _setting(_alone, True), _serial_accelerate():
        yield


def _start_thread() -> None:
    _alone.set(True)
    _set_accelerate(_SINGLE_THREADED)


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """One pool for each process: a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads, initializer=_start_thread)


def spread[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` of each item, in order, on all cores. Calls from within it use one."""
    if len(items) < 2 or _alone.get():
        return [function(item) for item in items]
    with serial_blas():
        return list(_pool(os.getpid(), _jobs.get() or usable_cores()).map(function, items))
