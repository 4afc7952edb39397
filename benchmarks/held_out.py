"""The default `fit` on unseen rows, beside independent columns and a smoothed Chow-Liu tree.

Five splits set 20% of the rows aside. The baselines get the pseudo-count that is best on those very
rows, which favours them. TNEXP_BENCH_TABLES may name a folder of further tables.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from tnexp.api.fit import fit_table
from tnexp.data.registry import TABLES, load_dataset
from tnexp.fitting.settings import FitOptions
from tnexp.models.bayesnet import BayesNet
from tnexp.structure.dependence import chow_liu


def main() -> pd.DataFrame:
    folder, results = os.environ.get("TNEXP_BENCH_TABLES"), []
    for dataset in [*TABLES, *sorted(map(str, Path(folder).iterdir() if folder else []))]:
        table = load_dataset(dataset)
        for split in range(5):
            order = np.random.default_rng(split).permutation(len(table.rows))
            test, train = map(table.rows.take, np.split(order, [len(order) // 5]))
            model = fit_table(table._replace(rows=train), FitOptions())
            row = {"table": Path(dataset).stem}
            row["fit"] = test.nll(model.density.log_prob(test.codes))
            for name, graph in (
                ("chow_liu", chow_liu(train)),
                ("independent", [()] * len(train.sizes)),
            ):
                networks = (
                    BayesNet.fit(train, graph, count) for count in (0.01, 0.03, 0.1, 0.3, 1)
                )
                row[name] = min(test.nll(network.log_prob(test.codes)) for network in networks)
            results.append(row)
    return pd.DataFrame(results).groupby("table", sort=False, as_index=False).mean()
