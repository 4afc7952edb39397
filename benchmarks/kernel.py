"""A gradient's share of the rate at which one core multiplies large matrices in BLAS.

A row and a site count as three products of a vector and a matrix. Rows share some of those, so
`share_done` counts only the products that are done.
"""

import numpy as np
import pandas as pd

from benchmarks.tools import best_time, random_rows
from tnexp.contraction.threads import one_core
from tnexp.fitting import moves
from tnexp.fitting.spec import Spec
from tnexp.optimise.objectives import NLL


def main() -> pd.DataFrame:
    rows, rng, results = random_rows(), np.random.default_rng(0), []
    matrix, out = rng.random((2, 2000, 2000))
    with one_core():
        for spec in (Spec(name, rank) for name in ("bm_real", "bm_complex") for rank in (8, 32)):
            target = NLL(rows)
            chain = moves.random_start(spec.blank(rows.sizes), target, rng)
            seconds = best_time(lambda target=target, chain=chain: target(chain), 3)
            peak = 2 * len(matrix) ** 3 / best_time(lambda: np.dot(matrix, matrix, out), 1)
            rate = 6 * rows.codes.size * (spec.rank * chain.layout.parts) ** 2 / seconds
            blocks = (block for share in target.contraction(chain)._shares for block in share)
            done = sum(block.patterns.bounds[:, -1].sum() for block in blocks) / rows.codes.size
            found = {"gradient_ms": 1e3 * seconds, "blas_gflops": peak / 1e9, "share": rate / peak}
            results.append(
                {"model": spec.name, "rank": spec.rank, **found, "share_done": done * rate / peak}
            )
    return pd.DataFrame(results)
