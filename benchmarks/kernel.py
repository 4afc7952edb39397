"""A gradient's share of the highest rate at which BLAS multiplies matrices on one core.

A row and a site count as three products of a vector and a matrix. Rows share some of those, so
`share_done` counts only the products that are done.
"""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.tools import best_time, random_rows
from tnexp.contraction.threads import one_core
from tnexp.fitting import moves
from tnexp.fitting.spec import Spec
from tnexp.optimise.objectives import NLL

SIZES = (48, 64, 96, 256, 2000)


def blas_rate(size: int) -> float:
    first, second, out = np.random.default_rng(0).random((3, size, size))
    return 2 * size**3 / best_time(partial(np.dot, first, second, out), 0.3)


def main() -> pd.DataFrame:
    rows, rng, results = random_rows(), np.random.default_rng(0), []
    with one_core():
        for spec in (Spec(name, rank) for name in ("bm_real", "bm_complex") for rank in (8, 32)):
            target = NLL(rows)
            chain = moves.random_start(spec.blank(rows.sizes), target, rng)
            target(chain)  # compiles
            seconds, peak = best_time(partial(target, chain), 3), max(map(blas_rate, SIZES))
            rate = 6 * rows.codes.size * (spec.rank * chain.layout.parts) ** 2 / seconds
            blocks = (block for share in target.contraction(chain)._shares for block in share)
            done = sum(block.patterns.bounds[:, -1].sum() for block in blocks) / rows.codes.size
            found = {"gradient_ms": 1e3 * seconds, "blas_gflops": peak / 1e9, "share": rate / peak}
            results.append(
                {"model": spec.name, "rank": spec.rank, **found, "share_done": done * rate / peak}
            )
    return pd.DataFrame(results)
