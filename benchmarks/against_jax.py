"""One gradient, and the time to a given NLL, beside JAX; for the HMM, beside pomegranate.

Both sides get one core, double precision and the same start. Compilation is not timed.
"""

import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from benchmarks.tools import best_time, generated, random_rows
from tnexp.contraction.threads import one_core
from tnexp.data.cells import RawTable
from tnexp.data.registry import TABLES, load_dataset
from tnexp.data.rows import Rows
from tnexp.data.table import make_table
from tnexp.experiments.likelihood import pomegranate
from tnexp.fitting import moves
from tnexp.fitting.policy import optimiser_for
from tnexp.fitting.spec import Spec
from tnexp.models.hmm import hmm_of_chain
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import CHAIN, TREE
from tnexp.optimise.em import em
from tnexp.optimise.objectives import NLL
from tnexp.optimise.protocols import settle
from tnexp.structure.trees import fixed_topology

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

from benchmarks import jax_baseline  # noqa: E402  (JAX sizes its thread pool on import)

NAMES = ("hmm", "mps_pos", "bm_real", "bm_complex", "lps_real", "lps_complex")
# JAX gets up to this many evaluations within this many seconds; with under 40, the race is off.
STEPS, SECONDS = 300, 2.0


class Watched(NLL):
    """A target that notes the time of every loss."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self.trace: list[tuple[float, float]] = []

    def loss_of(self, logs: np.ndarray, log_norm: float) -> float:
        self.trace.append((time.perf_counter(), loss := super().loss_of(logs, log_norm)))
        return loss


def race(
    chain: TensorNetwork, rows: Rows, rival: jax_baseline.Rival, steps: int
) -> dict[str, float]:
    """Both run `steps` evaluations. The goal is 0.02 nats above the worse of their final NLLs."""
    theirs, target = [], Watched(rows)

    def watched(x: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = rival.objective(x)
        theirs.append((time.perf_counter(), loss))
        return loss, gradient

    params, their_start = rival.params(chain), time.perf_counter()
    minimize(watched, params, jac=True, method="L-BFGS-B", options={"maxfun": steps})
    our_start = time.perf_counter()
    settle(optimiser_for(chain.family), chain, target, steps, 1e-7)
    finals = [np.nanmin([loss for _, loss in trace]) for trace in (target.trace, theirs)]
    goal = max(finals) + 0.02
    ours_s, theirs_s = (
        next(when for when, loss in trace if loss <= goal) - start
        for trace, start in ((target.trace, our_start), (theirs, their_start))
    )
    return {
        "nll": finals[0],
        "rival_nll": finals[1],
        "to_nll_s": ours_s,
        "to_nll_ratio": theirs_s / ours_s,
    }


def measure(rows: Rows, model: Spec, shape: str) -> dict[str, Any]:
    target, rng = NLL(rows), np.random.default_rng(0)
    chain = moves.random_start(model.blank(rows.sizes, fixed_topology(shape, rows)), target, rng)
    settle(optimiser_for(chain.family), chain, target, 2, 0)
    if model.name == "hmm":  # the steps are the same on both sides, so one ratio serves for both
        pomegranate.start()
        steps = em(chain, target, momentum=False)
        their_steps = pomegranate.baum_welch_steps(hmm_of_chain(chain), rows)
        next(their_steps)
        ours, theirs = best_time(steps.__next__, 0.02), best_time(their_steps.__next__)
        return {"rival": "pomegranate", "gradient_ms": 1e3 * ours, "gradient_ratio": theirs / ours}
    rival, ours = jax_baseline.fastest(chain, target), best_time(lambda: target(chain))
    row = {"gradient_ms": 1e3 * ours, "gradient_ratio": rival.seconds / ours}
    steps_allowed = min(STEPS, int(SECONDS / rival.seconds))
    raced = race(chain, rows, rival, steps_allowed) if steps_allowed >= 40 else {}
    return {"rival": f"jax, {rival.way}", **row, **raced}


def cases() -> Iterator[tuple[str, Rows, Spec, str]]:
    tables = {name: load_dataset(name).rows.distinct() for name in TABLES}
    tables["generated 500x25"] = make_table(RawTable.of(generated(500, 25))).rows.distinct()
    for name, rows in tables.items():
        for model in (Spec.of(family, rank, 2) for family in NAMES for rank in (4, 12, 32)):
            # pomegranate takes long to set up the largest, and has no trees.
            if model[:2] != ("hmm", 32) or name == "flare":
                yield name, rows, model, CHAIN
            if model.name != "hmm" and model.rank == 12:
                yield name, rows, model, TREE
    for family in ("bm_real", "bm_complex"):
        yield "random 16000x100", random_rows(), Spec(family, 32), CHAIN


def main() -> pd.DataFrame:
    results = []
    with one_core():
        for name, rows, model, shape in cases():
            labels = {"table": name, "model": model.name, "rank": model.rank, "topology": shape}
            results.append(labels | measure(rows, model, shape))
            print(*results[-1].values(), file=sys.stderr)
    return pd.DataFrame(results)
