"""Whether Rubin's rules hold for `impute --draws`: how often 95% intervals cover the truth.

A table has 500 rows of age, income, spending and a label. Age is always known, and the older a row,
the likelier each of its other cells is missing: a third of those, and so 25% of all cells.
"""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit
from scipy.stats import t

from tnexp import DensityModel
from tnexp.contraction.threads import one_core

TABLES, ROWS, DRAWS = 200, 500, 20
TRUTH = {"mean": 0.0, "share": 0.5, "slope": 0.6}


def simulated(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    age = rng.normal(size=rows)
    income = 0.5 * age + 0.75**0.5 * rng.normal(size=rows)
    spending = TRUTH["slope"] * income + 0.8 * rng.normal(size=rows)
    owner = np.where(rng.random(rows) < expit(age + income), "yes", "no")
    table = pd.DataFrame({"age": age, "income": income, "spending": spending, "owner": owner})
    gaps = rng.random(table.shape) < 2 / 3 * expit(age)[:, None] * [0, 1, 1, 1]
    return table.mask(gaps)


def estimates(table: pd.DataFrame) -> np.ndarray:
    """(quantity, 2): each estimate and its variance, as if no cell had been missing."""
    x, y, owns, rows = table["income"], table["spending"], table["owner"] == "yes", len(table)
    slope = x.cov(y) / x.var()
    residual = (y - slope * x).var() / x.var() / (rows - 2)
    return np.array(
        [[y.mean(), y.var() / rows], [owns.mean(), owns.var() / rows], [slope, residual]]
    )


def pooled(seed: int, rows: int = ROWS) -> pd.DataFrame:
    table = simulated(np.random.default_rng(seed), rows)
    with one_core():
        copies = DensityModel().fit(table).impute(table, DRAWS, random_state=seed)
    each = np.array([estimates(copy) for _, copy in copies.groupby("draw")])
    (value, within), between = each.mean(axis=0).T, (1 + 1 / DRAWS) * each[..., 0].var(0, ddof=1)
    error, freedom = value - list(TRUTH.values()), (DRAWS - 1) * (1 + within / between) ** 2
    spread = np.sqrt(within + between)
    covered = np.abs(error) <= t.ppf(0.975, freedom) * spread
    found = {"coverage": covered, "bias": error, "standard_error": spread}
    return pd.DataFrame({"quantity": list(TRUTH), **found})


def main() -> pd.DataFrame:
    found = pd.concat(Parallel(n_jobs=-1)(delayed(pooled)(seed) for seed in range(TABLES)))
    by_quantity = found.groupby("quantity", sort=False)
    return by_quantity.mean().assign(true_error=by_quantity["bias"].std()).reset_index()
