"""The paper's empirical claims, each judged from the result files that are there."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tnexp.experiments.checks import at_papers_purification, shapes
from tnexp.experiments.likelihood.checks import paper_rows
from tnexp.models.topology import CHAIN
from tnexp.runner.results import Result, read_result

LPS, POOR = ["lps_real", "lps_complex"], ["mps_pos", "mps_real", "bm_real"]
RICH, SQUARES = ["bm_complex", *LPS], ["bm_real", "bm_complex", *LPS]
# In nats per row: a smaller difference is "similar", and a larger one "significant".
NOTICEABLE = 0.1
HOLDS, IN_PART = 0.95, 0.5
RULE = f"""\
One rule counts for every claim. Each data set, each rank above 1 and each model that the claim is
about make one comparison, with the best of that model's rivals. Random tensors and splits are
averaged first; ranks never are. A claim holds if at least {HOLDS:.0%} of its comparisons agree with
it, and holds in part if {IN_PART:.0%} do. "Significantly" means by over {NOTICEABLE} nats per row,
and "similarly" by less."""

Results = Mapping[str, Result]


class Support(NamedTuple):
    """Whether each comparison, (data set, rank, model), agrees; its figure; and the numbers."""

    agrees: pd.Series
    figure: str
    text: str = ""


def _curves(frame: pd.DataFrame, data: str, value: str) -> pd.DataFrame:
    """(data set, rank above 1) × model."""
    rows = at_papers_purification(frame[(frame["rank"].fillna(1) > 1) & (shapes(frame) == CHAIN)])
    return rows.pivot_table(value, [data, "rank"], "model")


def _leads(curves: pd.DataFrame, models: Sequence[str], rivals: Sequence[str]) -> pd.Series:
    """The comparisons of `RULE`: how far each model lies below the best rival."""
    best = curves[list(rivals)].min(axis=1, skipna=False)
    return curves[list(models)].rsub(best, axis=0).stack().dropna()


def _at_equal_rank(results: Results) -> Support:
    return Support(_leads(_curves(results["fig3"].frame, "shape", "kl"), RICH, POOR) > 0, "fig3")


def _at_equal_size(results: Results) -> Support:
    frame, leads = results["fig3"].frame, []
    kl, sizes = (_curves(frame, "shape", value) for value in ("kl", "n_params"))
    for shape, own in kl.groupby("shape"):
        of_shape = frame[frame["shape"] == shape].pivot_table("kl", "n_params", "model")
        for name in RICH:
            rivals = {
                rival: np.interp(
                    sizes.loc[own.index, name], curve.index, np.log(curve), right=np.nan
                )
                for rival in POOR
                if len(curve := of_shape[rival].dropna())
            }
            logs = np.log(own[[name]].clip(lower=1e-300)).assign(**rivals)
            leads.append(_leads(logs, [name], POOR))
    text = "Rivals are interpolated to the model's size, as far as their curves reach."
    return Support(pd.concat(leads) > 0, "fig3", text)


def _on_tables(
    results: Results, models: Sequence[str], rival: str, agrees: Callable[[pd.Series], pd.Series]
) -> Support:
    """By the deepest search at hand, beside the paper's values and those of its own training."""

    def leads(name: str, value: str = "nll") -> pd.Series:
        return _leads(_curves(paper_rows(results[name]), "dataset", value), models, [rival])

    def counted(lead: pd.Series) -> str:
        return f"{lead.mean():.2f} ({agrees(lead).sum()} of {len(lead)} agree)"

    name = "fig4_deep" if "fig4_deep" in results else "fig4"
    text = f"The mean lead on `{rival}` is {leads(name).mean():.2f} nats. "
    text += f"In the paper it is {counted(leads(name, 'paper'))}"
    if "fig4_sgd" in results and {rival, *models} <= set(results["fig4_sgd"].frame["model"]):
        text += f", and with its training, `fig4_sgd`, {counted(leads('fig4_sgd'))}"
    return Support(agrees(leads(name)), name, text + ".")


def _hmm_is_similar(results: Results) -> Support:
    return _on_tables(results, ["mps_pos"], "hmm", lambda lead: lead.abs() < NOTICEABLE)


def _squares_improve(results: Results) -> Support:
    return _on_tables(results, SQUARES, "mps_pos", lambda lead: lead > NOTICEABLE)


def _prefer_lps(results: Results) -> Support:
    curves = _curves(results["generalization"].frame, "dataset", "test_nll")
    rivals = ["hmm", "bm_real", "bm_complex"]
    alone = {rival: _leads(curves, LPS, [rival]) > 0 for rival in rivals}
    counts = ", ".join(f"`{name}` in {wins.sum()}" for name, wins in alone.items())
    return Support(_leads(curves, LPS, rivals) > 0, "generalization", f"An LPS beats {counts}.")


CLAIMS = {
    "6.1: complex Born machines and LPS approximate a tensor better than an MPS or a "
    "real Born machine of the same rank": _at_equal_rank,
    "6.1: they also do so with the same number of real parameters": _at_equal_size,
    "6.2: the non-negative MPS and the HMM perform similarly": _hmm_is_similar,
    "6.2: on every table, Born machines and LPS improve significantly on the non-negative MPS "
    "of the same rank": _squares_improve,
    "7, tested on unseen rows: an LPS should be preferred to an HMM or a Born machine": _prefer_lps,
}  # fmt: skip
SOURCES = ("fig3", "fig4", "fig4_deep", "fig4_sgd", "generalization")


def _verdict(claim: str, test: Callable[[Results], Support], results: Results) -> str:
    try:
        agrees, figure, text = test(results)
    except KeyError:  # a result, or a model in it, is absent
        agrees = pd.Series()
    if agrees.empty:
        return f"| {claim} | not tested | | | The results lack the rows for it. |"
    share = agrees.mean()
    verdict = "holds" if share >= HOLDS else "holds in part" if share >= IN_PART else "fails"
    counts = f"{agrees.sum()} of {len(agrees)}"
    if (models := agrees.groupby("model", sort=False)).ngroups > 1:
        counts += ": " + ", ".join(f"`{name}` {m.sum()} of {len(m)}" for name, m in models)
    return f"| {claim} | **{verdict}** | {counts} | [{figure}](../figures/{figure}.png) | {text} |"


def report(folder: Path) -> str | None:
    """The verdicts as Markdown, or None if no result in `folder` bears on any claim."""
    paths = {name: folder / f"{name}.parquet" for name in SOURCES}
    results = {name: read_result(path) for name, path in paths.items() if path.exists()}
    if not results:
        return None
    lines = [
        "# The paper's claims\n",
        "`tnexp check` writes this page from the result files.\n",
        RULE + "\n",
        "| Section and claim | Verdict | Comparisons that agree | Figure | Measured |",
        "|---|---|---|---|---|",
        *(_verdict(claim, test, results) for claim, test in CLAIMS.items()),
    ]
    return "\n".join([*lines, ""])
