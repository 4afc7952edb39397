"""Where tasks run: in this process, or in a pool of processes. `cluster.py` adds Dask."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from typing import Any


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
        self.jobs = jobs
        self._executor: ProcessPoolExecutor | None = None

    def capacity(self) -> int:
        return self.jobs + 1

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        if self._executor is None:
            context = multiprocessing.get_context("spawn")
            self._executor = ProcessPoolExecutor(self.jobs, context, _follow_parent)
        # A worker starts inside `submit`, and inherits this: Ctrl-C is for the main process.
        mask = getattr(signal, "pthread_sigmask", lambda *_: None)
        mask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return self._executor.submit(function, *args)
        except BrokenExecutor:  # a worker was killed: start afresh
            self.close()
            return self.submit(function, *args)
        finally:
            mask(signal.SIG_UNBLOCK, {signal.SIGINT})

    def describe(self) -> str:
        return f"{self.jobs} processes"

    def close(self) -> None:
        if self._executor is not None:
            for child in multiprocessing.active_children():
                child.kill()
            self._executor.shutdown(cancel_futures=True)
            self._executor = None


def _follow_parent() -> None:
    """End this worker when the main process does, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
