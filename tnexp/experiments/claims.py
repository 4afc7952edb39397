"""The paper's empirical claims, each judged from the result files that are there."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tnexp.experiments.holdout import chosen_by_validation
from tnexp.experiments.likelihood_checks import paper_rows
from tnexp.runner.results import Result, read_result

RICH, POOR = ["bm_complex", "lps_real", "lps_complex"], ["mps_pos", "mps_real", "bm_real"]
SQUARED = ["bm_real", *RICH]
# In nats per row: a smaller difference is "similar", and a larger one "significant".
NOTICEABLE = 0.1
HOLDS, IN_PART = 0.95, 0.5

Results = Mapping[str, Result]


class Evidence(NamedTuple):
    """Whether each comparison agrees with the claim, the figure that shows it, and the numbers."""

    agrees: np.ndarray
    figure: str
    text: str


def _mean_kl(results: Results, by: str) -> pd.Series:
    frame = results["fig3"].frame
    return frame[frame["purification"].fillna(2) == 2].groupby(["shape", "model", by])["kl"].mean()


def _at_equal_rank(results: Results) -> Evidence:
    means = _mean_kl(results, "rank").unstack("model").query("rank > 1")
    agrees = means[RICH].lt(means[POOR].min(axis=1), axis=0).to_numpy()
    return Evidence(
        agrees, "fig3", "Each of the three against the best rival, by shape and rank above 1."
    )


def _at_equal_size(results: Results) -> Evidence:
    agrees: dict[str, list[bool]] = {name: [] for name in RICH}
    for _, of_shape in _mean_kl(results, "n_params").groupby("shape"):
        means = of_shape.droplevel("shape")
        rivals = means.unstack("model")[POOR].min(axis=1).dropna()
        for name in RICH:
            own = means[name].iloc[1:].loc[: rivals.index.max()]
            agrees[name] += list(own < np.exp(np.interp(own.index, rivals.index, np.log(rivals))))
    counts = ", ".join(f"`{name}` {sum(each)} of {len(each)}" for name, each in agrees.items())
    text = f"Against the best rival, interpolated to the same number of parameters: {counts}."
    return Evidence(np.concatenate(list(agrees.values())), "fig3", text)


def _curves(result: Result, value: str = "nll") -> pd.DataFrame:
    """(table, rank above 1) × model."""
    return paper_rows(result).query("rank > 1").pivot_table(value, ["dataset", "rank"], "model")


def _gaps(results: Results, gap: Callable[[pd.DataFrame], pd.Series]) -> tuple[str, str]:
    """The deepest search at hand, and the mean of `gap` in it, in the paper, and under its SGD."""
    name = "fig4_deep" if "fig4_deep" in results else "fig4"
    ours, theirs = gap(_curves(results[name])), gap(_curves(results[name], "paper"))
    text = f"{ours.mean():.2f} nats on average, against {theirs.mean():.2f} in the paper"
    if "fig4_sgd" in results and {"hmm", "mps_pos", *SQUARED} <= set(
        results["fig4_sgd"].frame["model"]
    ):
        text += (
            f" and {gap(_curves(results['fig4_sgd'])).mean():.2f} with its training (`fig4_sgd`)"
        )
    return name, text


def _hmm_is_similar(results: Results) -> Evidence:
    name, text = _gaps(results, lambda curves: curves["hmm"] - curves["mps_pos"])
    curves = _curves(results[name])
    agrees = (curves["hmm"] - curves["mps_pos"]).abs() < NOTICEABLE
    return Evidence(agrees.to_numpy(), name, f"By table and rank. `mps_pos` leads by {text}.")


def _squares_improve(results: Results) -> Evidence:
    name, text = _gaps(results, lambda curves: curves["mps_pos"] - curves[SQUARED].mean(axis=1))
    curves = _curves(results[name])
    gains = curves[SQUARED].rsub(curves["mps_pos"], axis=0).groupby("dataset").mean()
    text = f"By table and model, averaged over ranks. They lead by {text}."
    return Evidence((gains > NOTICEABLE).to_numpy(), name, text)


def _prefer_lps(results: Results) -> Evidence:
    tests = chosen_by_validation(results["generalization"].frame).pivot_table(
        "test_nll", "dataset", "model"
    )
    rivals = tests[["hmm", "bm_real", "bm_complex"]].rsub(tests["lps_complex"], axis=0)
    gaps = ", ".join(f"`{name}` {gap:+.2f}" for name, gap in rivals.mean().items())
    text = "By table and rival, each at the rank that validates best. "
    text += f"Test NLL of `lps_complex` minus the rival's: {gaps}."
    return Evidence((rivals < 0).to_numpy(), "generalization", text)


CLAIMS = {
    "6.1: complex Born machines and LPS approximate a tensor better than an MPS or a "
    "real Born machine of the same rank": _at_equal_rank,
    "6.1: they also do so with the same number of real parameters": _at_equal_size,
    "6.2: the HMM and the non-negative MPS perform similarly": _hmm_is_similar,
    "6.2: on every table, Born machines and LPS improve significantly on the non-negative MPS "
    "of the same rank": _squares_improve,
    "7, tested on unseen rows: an LPS should be preferred to an HMM or a Born machine": _prefer_lps,
}  # fmt: skip
SOURCES = ("fig3", "fig4", "fig4_deep", "fig4_sgd", "generalization")


def report(folder: Path) -> str | None:
    """The verdicts as Markdown, or None if no result in `folder` bears on any claim."""
    paths = {name: folder / f"{name}.parquet" for name in SOURCES}
    results = {name: read_result(path) for name, path in paths.items() if path.exists()}
    if not results:
        return None
    lines = [
        "# The paper's claims",
        "",
        "`tnexp check` writes this page from the result files. A claim holds if at least "
        f"{HOLDS:.0%} of its comparisons\nagree with it, and holds in part if {IN_PART:.0%} do. "
        f"Differences count as significant from {NOTICEABLE} nats per row.",
        "",
        "| Section and claim | Verdict | Comparisons that agree | Figure | Measured |",
        "|---|---|---|---|---|",
    ]
    for claim, test in CLAIMS.items():
        try:
            agrees, figure, text = test(results)
        except KeyError:  # a result, or a model in it, is absent
            agrees = np.empty(0)
        if not agrees.size:
            lines.append(f"| {claim} | not tested | | | The results lack the rows for it. |")
            continue
        share = agrees.mean()
        verdict = "holds" if share >= HOLDS else "holds in part" if share >= IN_PART else "fails"
        counts = f"{agrees.sum():.0f} of {agrees.size}"
        link = f"[{figure}](../figures/{figure}.png)"
        lines.append(f"| {claim} | **{verdict}** | {counts} | {link} | {text} |")
    return "\n".join([*lines, ""])
