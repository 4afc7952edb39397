"""Running tasks on a Dask cluster. It needs no shared files: tasks carry all that they use."""

import logging
import pickle
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, CancelledError, Future
from typing import Any

from tnexp.errors import InputError, RunError, needs_extra
from tnexp.runner.cells import numerics
from tnexp.runner.workers import Workers

_TIMEOUT = 10


def _guard(expected: Mapping[str, str]) -> Callable[..., tuple[str | None, Any]]:
    """A function that checks a worker's versions, and only then unpacks a task and runs it.

    It is nested so that it travels by value, even to a worker with another tnexp or with none.
    """

    def guarded(task: bytes | None = None, dask_worker: Any = None) -> tuple[str | None, Any]:
        import distributed

        worker = dask_worker or distributed.get_worker()
        who = f"worker {worker.name}" + f" ({worker.address})" * (worker.name != worker.address)
        try:
            from tnexp.runner.cells import numerics
        except ImportError:
            return f"{who} cannot import tnexp", None
        for name, version in expected.items():
            if (found := numerics().get(name)) != version:
                what = "tnexp's source" if name == "source" else name
                return f"{who} has {what} at {found}, but this command has {version}", None
        if task is None:
            return None, None
        function, args = pickle.loads(task)
        return None, function(*args)

    return guarded


class Cluster(Workers):
    """Workers may join or leave at any time; the scheduler moves their tasks."""

    def __init__(self, address: str) -> None:
        with needs_extra("dask", "--scheduler"):
            import distributed
        # Its tracebacks would bury the one line that says what went wrong.
        logging.disable(logging.ERROR)
        try:
            self._client = distributed.Client(address, timeout=_TIMEOUT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address} ({error})") from None
        self._executor = self._client.get_executor(pure=False)
        self._guarded, self._address = _guard(numerics()), address
        self._threads, self._counted = 0, -float("inf")

    def capacity(self) -> int:
        if time.monotonic() > self._counted + 1:
            if self._client.status != "running":
                raise self._lost()
            try:
                self._threads = sum(self._client.nthreads().values())
            except OSError:
                raise self._lost() from None
            self._counted = time.monotonic()
        return 2 * self._threads + 2

    def _lost(self) -> RunError:
        return RunError(f"lost the scheduler at {self._address}; finished work is kept")

    def prepare(self, warm_up: Callable[[], None]) -> None:
        """Each worker compiles for itself. One that joins later is checked by its first task."""
        answers = self._client.run(self._guarded, on_error="ignore")
        if refusals := [refusal for refusal, _ in answers.values() if refusal]:
            raise RunError("; ".join(refusals))
        if not answers:
            print("the cluster has no workers yet; waiting for one", file=sys.stderr)

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        return self._executor.submit(self._guarded, pickle.dumps((function, args)))

    def result(self, future: Future[Any]) -> Any:
        from distributed import KilledWorker

        try:
            refusal, value = future.result()
        except KilledWorker as error:
            raise BrokenExecutor from error
        except CancelledError:
            raise self._lost() from None
        if refusal:
            raise RunError(refusal)
        return value

    def describe(self) -> str:
        return f"a Dask cluster of {self._threads} threads"

    def close(self) -> None:
        self._client.close(timeout=_TIMEOUT)
