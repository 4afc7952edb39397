"""Where tasks run: in this process, or in a pool of processes. `cluster.py` adds Dask."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from tnexp.machine import usable_cores, usable_memory

# Windows waits on at most 63 handles at once, and the pool needs two for itself.
_WINDOWS_WORKERS = 61
# What a process takes with the libraries loaded and a cell of Figure 3 or 4, in bytes.
_PROCESS_MEMORY = 350e6


class Workers:
    """One worker: this process. It is also the interface of the others."""

    def capacity(self) -> int:
        """How many tasks may be under way. A little more than the workers keeps each one busy."""
        return 1

    def prepare(self, warm_up: Callable[[], None]) -> None:
        """Called before the first task of an experiment."""
        warm_up()

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(function(*args))
        return future

    def result(self, future: Future[Any]) -> Any:
        """A finished task's value. Raises BrokenExecutor if its worker died under it."""
        return future.result()

    def describe(self) -> str:
        return "1 process"

    def close(self) -> None:
        """Stop at once, dropping what is under way."""


class Pool(Workers):
    """Processes on this machine. They start with the first task, after the kernel is compiled."""

    def __init__(self, jobs: int) -> None:
        self.jobs = min(jobs, _WINDOWS_WORKERS) if sys.platform == "win32" else jobs
        self._executor: ProcessPoolExecutor | None = None

    def capacity(self) -> int:
        return self.jobs + 1

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        if self._executor is None:
            context = multiprocessing.get_context("spawn")
            self._executor = ProcessPoolExecutor(self.jobs, context, _follow_parent)
        try:
            with _interrupts_held():
                return self._executor.submit(function, *args)
        except BrokenExecutor:  # a worker was killed: start afresh
            self.close()
            return self.submit(function, *args)

    def describe(self) -> str:
        return f"{self.jobs} processes"

    def close(self) -> None:
        if self._executor is not None:
            for child in multiprocessing.active_children():
                child.kill()
            self._executor.shutdown(cancel_futures=True)
            self._executor = None


def local_workers(jobs: int | None = None) -> Workers:
    """By default one for each usable core, as far as the memory holds them and this process."""
    jobs = jobs or max(1, min(usable_cores(), int(usable_memory() / _PROCESS_MEMORY) - 1))
    return Workers() if jobs == 1 else Pool(jobs)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A worker that starts in here inherits this: Ctrl-C is for the main process.

    Windows has no signal masks, so there a worker hears Ctrl-C until `_follow_parent` has run.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _follow_parent() -> None:
    """End this worker when the main process does, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
