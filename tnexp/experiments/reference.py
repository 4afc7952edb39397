"""Our own recorded numbers: each cell's value under several seeds, none of them the default.

At rank 1 and for a network there is one optimum, so the search is repeatable and each cell must
match. Elsewhere a seed, or another processor's rounding, leads to other optima. One cell then says
little, and the means of groups of cells are judged.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tnexp.experiments.checks import Findings, cell_name
from tnexp.experiments.published import numbers

# A mean may be off by this many standard deviations, plus one rare optimum's share (`_allowed`).
_SIGMAS = 4


class Reference(NamedTuple):
    """How one figure is recorded and judged.

    keys      the columns that name a cell
    groups    the columns that name a group, and any wider ones whose means are judged too
    tight     how closely a repeatable cell must match, in `unit`
    rounding  how far rounding alone can move a cell on which all seeds agree
    """

    name: str
    seeds: range
    keys: list[str]
    groups: list[list[str]]
    tight: float
    unit: str
    rounding: float = 0.0

    def record(self, runs: list[pd.DataFrame]) -> pd.DataFrame:
        """A row for each cell and a column for each seed, from runs with a column `value`."""
        values = [run.set_index(self.keys)["value"] for run in runs]
        table = pd.concat(values, axis=1, keys=[f"seed_{seed}" for seed in self.seeds])
        return table.round(2 - int(np.floor(np.log10(self.tight)))).reset_index()

    def check(self, rows: pd.DataFrame, findings: Findings) -> None:
        """Judge the `value` of those rows that are on record."""
        cells = numbers(f"reference_{self.name}")
        seeds = cells.filter(like="seed_")
        cells = cells.assign(
            recorded=seeds.mean(axis=1),
            variance=seeds.var(axis=1),
            widest=seeds.max(axis=1) - seeds.min(axis=1),
            searched=cells["rank"].fillna(1) > 1,
        )
        groups = cells.groupby([*self.groups[0], "searched"], dropna=False)
        cells["variance"] = groups["variance"].transform("mean")
        cells["widest"] = groups["widest"].transform("max").clip(lower=self.rounding)
        cells = cells.merge(rows[[*self.keys, "value"]], on=self.keys)
        if cells.empty:
            return
        cells["excess"] = cells["value"] - cells["recorded"]
        repeatable = ~cells["searched"]
        for row in cells[repeatable & ~(cells["excess"].abs() <= self.tight)].to_dict("records"):
            findings.faults.append(self._line(cell_name(row, self.keys), row["excess"], self.tight))
        for by in self.groups:
            for place, group in cells[~repeatable].groupby(by, sort=False):
                excess, allowed = group["excess"].mean(), self._allowed(group)
                if not abs(excess) <= allowed:
                    where = f"{'/'.join(map(str, place))}, in the mean of {len(group)}"
                    findings.faults.append(self._line(where, excess, allowed))
        findings.notes.append(
            f"held against the reference: {repeatable.sum():,} repeatable cells one by one, to "
            f"{self.tight:g} {self.unit}, and {(~repeatable).sum():,} others by their means"
        )

    def _allowed(self, group: pd.DataFrame) -> float:
        """Optima have heavy tails, so one cell may also stray twice as far as any has been seen to.

        Cells that start from each other vary together, which the seeds' own means show.
        """
        together = group.filter(like="seed_").mean().std()
        apart = group["variance"].sum() ** 0.5 / len(group)
        stray = 2 * group["widest"].max() / len(group)
        return _SIGMAS * max(together, apart) + stray + self.tight

    def _line(self, where: str, excess: float, allowed: float) -> str:
        side = "above" if excess > 0 else "below"
        return (
            f"{where}: {abs(excess):.4f} {self.unit} {side} the reference, "
            f"where {allowed:.4f} is allowed"
        )
