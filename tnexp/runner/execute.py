"""The one loop that walks a graph of cells. Only this, in the main process, writes."""

import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any

from tqdm import tqdm

from tnexp.errors import RunError
from tnexp.progress import progress_bar
from tnexp.runner.cells import Cell, numerics, with_ancestors
from tnexp.runner.store import Store
from tnexp.runner.tasks import Failure, Job, run_jobs
from tnexp.runner.workers import Workers

# A task is given up when its worker has died under it this many times.
_ATTEMPTS = 3


@dataclass
class State:
    """The rows of the finished cells by key, and the cells that have none."""

    rows: dict[str, dict[str, Any]]
    pending: list[Cell]
    failed: list[Cell] = field(default_factory=list)
    skipped: list[Cell] = field(default_factory=list)


def survey(cells: Sequence[Cell], store: Store, force: bool = False) -> State:
    """Which of the cells, and of those that they start from, are stored. With `force`, none."""
    state = State({}, [])
    for cell in with_ancestors(cells):
        if not force and (outcome := store.get(cell.key)):
            state.rows[cell.key] = outcome.row
        else:
            state.pending.append(cell)
    return state


def execute(
    cells: Sequence[Cell], store: Store, workers: Workers, title: str,
    warm_up: Callable[[], None] = lambda: None, force: bool = False,
) -> State:  # fmt: skip
    """Run what is not stored, or with `force` everything. A failure is reported as it happens."""
    state = survey(cells, store, force)
    print(
        f"{title}: {len(state.rows):,} cells stored, {len(state.pending):,} to run", file=sys.stderr
    )
    if state.pending:
        workers.prepare(warm_up)
        with progress_bar(title, sum(map(_ticks, state.pending))) as bar:
            _walk(state, store, workers, bar)
    return state


def _ticks(cell: Cell) -> int:
    return 1 + int(1000 * cell.cost)


def _tasks(cells: Sequence[Cell]) -> tuple[dict[str, list[Cell]], TopologicalSorter[str]]:
    tasks, task_of = defaultdict(list), {cell.key: cell.group or cell.key for cell in cells}
    graph: TopologicalSorter[str] = TopologicalSorter()
    for cell in cells:
        task = task_of[cell.key]
        tasks[task].append(cell)
        graph.add(task, *(task_of[p.key] for p in cell.parents if task_of.get(p.key, task) != task))
    graph.prepare()
    return tasks, graph


def _submit(cells: Sequence[Cell], state: State, store: Store, workers: Workers) -> Future[Any]:
    jobs = [Job(c.key, c.name, c.work, c.seed, [p.key for p in c.parents]) for c in cells]
    artifacts = {}
    for key in {key for job in jobs for key in job.parents if key in state.rows}:
        if (outcome := store.get(key)) is None:
            raise RunError("a stored cell vanished during the run; run again to recompute it")
        artifacts[key] = outcome.artifact
    return workers.submit(run_jobs, jobs, artifacts, numerics()["hash"])


def _walk(state: State, store: Store, workers: Workers, bar: tqdm[Any]) -> None:
    tasks, graph = _tasks(state.pending)
    ready: deque[str] = deque()
    running: dict[Future[Any], str] = {}
    attempts: Counter[str] = Counter()
    while graph.is_active():
        ready += graph.get_ready()
        capacity = workers.capacity()
        while ready and len(running) < capacity:
            # A task that may have killed its worker runs alone, so that it takes no other with it.
            if running and any(attempts[task] for task in (ready[0], *running.values())):
                break
            task = ready.popleft()
            running[_submit(tasks[task], state, store, workers)] = task
        bar.update(0)  # keeps the clock going
        for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
            task = running.pop(future)
            try:
                results = workers.result(future)
            except BrokenExecutor:
                attempts[task] += 1
                if attempts[task] < _ATTEMPTS:
                    ready.appendleft(task)
                    continue
                died = Failure(
                    f"its worker died {_ATTEMPTS} times: killed, out of memory, or a crash"
                )
                results = {cell.key: died for cell in tasks[task]}
            for cell in tasks[task]:
                result = results.get(cell.key)
                if result is None:
                    state.skipped.append(cell)
                elif isinstance(result, Failure):
                    state.failed.append(cell)
                    line = f"{cell.name}: {result.reason}"
                    path = store.put_error(cell.key, f"{line}\n\n{result.details}")
                    bar.write(f"failed: {line} (see {path})", file=sys.stderr)
                else:
                    state.rows[cell.key] = store.put(cell.key, result).row
            bar.update(sum(map(_ticks, tasks[task])))
            graph.done(task)
