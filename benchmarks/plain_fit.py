"""A whole `fit --plain` of a small table, beside the best of five starts in JAX.

Each start runs SciPy's L-BFGS until it stops by itself, or for 1,000 evaluations. Both sides get one
core, and compilation is not timed.
"""

import sys
import time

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


def measure(frame: pd.DataFrame, spec: Spec) -> dict[str, float]:
    target, rng = NLL(make_table(RawTable.of(frame)).rows.distinct()), np.random.default_rng(0)
    starts = [moves.random_start(spec.blank(target.rows.sizes), target, rng) for _ in range(5)]
    rival = jax_baseline.fastest(starts[0], target)
    DensityModel(spec.name, 2, plain=True, effort=0.01).fit(frame)
    began = time.perf_counter()
    ours = -DensityModel(spec.name, spec.rank, plain=True).fit(frame).score(frame)
    between = time.perf_counter()
    theirs = min(
        minimize(rival.objective, x, jac=True, method="L-BFGS-B", options={"maxfun": 1000}).fun
        for x in map(rival.params, starts)
    )
    seconds, ratio = between - began, (time.perf_counter() - between) / (between - began)
    return {"nll": ours, "rival_nll": theirs, "seconds": seconds, "ratio": ratio}


def main() -> pd.DataFrame:
    zoo = from_orange("zoo").drop(columns="name").astype(str)
    results = []
    with one_core():
        for table, frame in {"zoo 101x17": zoo, "generated 150x10": generated(150, 10)}.items():
            for name in NAMES:
                found = measure(frame, Spec.of(name, RANK, 2))
                results.append({"table": table, "model": name, **found})
                print(*results[-1].values(), file=sys.stderr)
    return pd.DataFrame(results)
