"""Spreading fixed pieces of work over the cores, so that no number depends on how many there are."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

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


def _in_turn(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    return [function(item) for item in items]


@contextmanager
def team(
    worthwhile: bool = True,
) -> Iterator[Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]]:
    """A `spread` that keeps its threads, for a loop that calls it many times."""
    if _alone.get() or not worthwhile:
        yield _in_turn
        return
    pool = ThreadPoolExecutor(core_count(), initializer=_alone.set, initargs=(True,))
    try:
        with serial_blas():
            yield lambda function, items: list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def spread(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` of each item, in order, on all cores. Calls from within it use one."""
    if len(items) < 2:
        return _in_turn(function, items)
    with team() as each:
        return each(function, items)
