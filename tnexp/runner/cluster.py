"""Running tasks on a Dask cluster. It needs no shared files: tasks carry all that they use.

No compiled Python travels, since another version of Python would crash on it. Functions go by name.
"""

import logging
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, CancelledError, Future
from typing import Any

from tnexp.errors import InputError, RunError, needs_extra
from tnexp.runner.cells import numerics
from tnexp.runner.workers import Workers

_TIMEOUT = 10
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class _Call:
    """Unpickling this makes the call. So Dask sees only bytes, and its scheduler needs no tnexp."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return self._call


def _guarded(python: str, versions: Mapping[str, str], task: bytes) -> Any:
    """Run a task, unless it has reached a worker that joined too lately to have been checked."""
    if python != _PYTHON or versions != numerics():
        raise RunError("a worker has another version of Python, tnexp or its libraries")
    return pickle.loads(task)


class Cluster(Workers):
    """Workers may join or leave at any time; the scheduler moves their tasks."""

    def __init__(self, address: str) -> None:
        with needs_extra("dask", "--scheduler"):
            import distributed
        # Its tracebacks would bury the one line that says what went wrong.
        logging.disable(logging.ERROR)
        try:
            with warnings.catch_warnings(action="ignore"):  # a table of versions; see `_vet`
                self._client = distributed.Client(address, timeout=_TIMEOUT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address} ({error})") from None
        self._executor, self._address = self._client.get_executor(pure=False), address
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

    def _vet(self) -> int:
        """Refuse, by name, workers whose versions differ from ours. Returns how many there are."""
        known: Any = self._client.get_versions()
        theirs = {
            address: {"Python": ".".join(versions["host"]["python"].split(".")[:2])}
            for address, versions in known["workers"].items()
        }
        if alike := [address for address in theirs if theirs[address]["Python"] == _PYTHON]:
            question = pickle.dumps(_Call(numerics))
            answers = self._client.run(pickle.loads, question, workers=alike, on_error="return")
            for address, answer in answers.items():
                if isinstance(answer, OSError):  # it has just left
                    del theirs[address]
                elif isinstance(answer, dict):
                    theirs[address] |= answer
        workers, refusals = self._client.scheduler_info(n_workers=-1)["workers"], []
        for address, versions in theirs.items():
            name = workers.get(address, {}).get("name", address)
            if problem := _difference(versions):
                refusals.append(f"worker {name}{f' ({address})' * (name != address)} {problem}")
        if refusals:
            raise RunError("; ".join(refusals))
        return len(theirs)

    def prepare(self, warm_up: Callable[[], None]) -> None:
        """Each worker compiles for itself. One that joins later is checked by its first task."""
        if not self._vet():
            print("the cluster has no workers yet; waiting for one", file=sys.stderr)

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        call = _Call(_guarded, _PYTHON, numerics(), pickle.dumps(_Call(function, *args)))
        return self._executor.submit(pickle.loads, pickle.dumps(call))

    def result(self, future: Future[Any]) -> Any:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker as error:
            raise BrokenExecutor from error
        except CancelledError:
            raise self._lost() from None
        except Exception:  # a cell's own failure comes back as a value, so this is the worker's
            self._vet()
            raise

    def describe(self) -> str:
        return f"a Dask cluster of {self._threads} threads"

    def close(self) -> None:
        self._client.close(timeout=_TIMEOUT)


def _difference(theirs: Mapping[str, str]) -> str | None:
    for name, version in {"Python": _PYTHON, **numerics()}.items():
        if name not in theirs:
            return "cannot import tnexp"
        if theirs[name] != version:
            what = "tnexp's source" if name == "source" else name
            return f"has {what} at {theirs[name]}, but this command has {version}"
    return None
