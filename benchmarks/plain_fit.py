"""A whole `fit --plain` of a small table, beside the best of five starts in JAX.

Each start runs SciPy's L-BFGS until it stops by itself, or for 1,000 evaluations. Both sides get
one core, and compilation is not timed.
"""

import sys
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from benchmarks.against_jax import jax_baseline
from benchmarks.real_tables import from_orange
from benchmarks.tools import generated
from tnexp import DensityModel
from tnexp.contraction.threads import one_core
from tnexp.data.cells import RawTable
from tnexp.data.table import make_table
from tnexp.fitting import moves
from tnexp.fitting.spec import Spec
from tnexp.optimise.objectives import NLL

NAMES, RANK = ("mps_pos", "bm_real", "bm_complex", "lps_real", "lps_complex"), 8
EFFORTS = (1.0, 0.1)


def measure(frame: pd.DataFrame, spec: Spec) -> Iterator[dict[str, float]]:
    target, rng = NLL(make_table(RawTable.of(frame)).rows.distinct()), np.random.default_rng(0)
    starts = [moves.random_start(spec.blank(target.rows.sizes), target, rng) for _ in range(5)]
    rival = jax_baseline.fastest(starts[0], target)
    DensityModel(spec.name, 2, plain=True, effort=0.01).fit(frame)
    began = time.perf_counter()
    theirs = min(
        minimize(rival.objective, x, jac=True, method="L-BFGS-B", options={"maxfun": 1000}).fun
        for x in map(rival.params, starts)
    )
    their_seconds = time.perf_counter() - began
    for effort in EFFORTS:
        began = time.perf_counter()
        model = DensityModel(spec.name, spec.rank, plain=True, effort=effort).fit(frame)
        seconds = time.perf_counter() - began
        found = {"effort": effort, "nll": -model.score(frame), "rival_nll": theirs}
        yield found | {"seconds": seconds, "ratio": their_seconds / seconds}


def main() -> pd.DataFrame:
    zoo = from_orange("zoo").drop(columns="name").astype(str)
    results = []
    with one_core():
        for table, frame in {"zoo 101x17": zoo, "generated 150x10": generated(150, 10)}.items():
            for name in NAMES:
                for found in measure(frame, Spec.of(name, RANK, 2)):
                    results.append({"table": table, "model": name, **found})
                    print(*results[-1].values(), file=sys.stderr)
    return pd.DataFrame(results)
