"""`tnexp check` must pass the committed results, and fail each kind of wrong one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tnexp.data.registry import load_dataset
from tnexp.experiments.published import numbers
from tnexp.runner.results import read_result, write_result

from support import opened, tnexp

ROOT = Path(__file__).parents[2]


def check_changed(name, where, change, status=1):
    """Check a committed result after `change` to the rows `where`; None drops them."""
    result = read_result(ROOT / "results" / f"{name}.parquet")
    frame, column = result.frame, "kl" if name == "fig3" else "nll"
    rows = frame.eval(where, engine="python").fillna(False).astype(bool)
    if change:
        frame.loc[rows, column] = change(frame.loc[rows, column])
    write_result(
        result._replace(frame=frame if change else frame[~rows]), Path(f"results/{name}.parquet")
    )
    return tnexp("check", name, status=status).stdout


def test_the_summary_lines_count_what_holds():
    rows = read_result(ROOT / "results/fig4.parquet").frame.dropna(subset="rank")
    rows = rows.merge(numbers("paper_fig4"), on=["dataset", "model", "rank"])
    gains = rows["nll_y"] - rows["nll_x"]
    output = check_changed("fig4", "seed < 0", None, status=0)
    assert f"of 432 points, {(gains >= 0).sum()} are at or below the paper's value" in output
    assert f"{(gains < 0).sum()} are above it by no more than" in output
    assert f"is {gains.mean():.3f} nats, or {gains[rows['rank'] > 1].mean():.3f} without" in output

    first = "shape == 'binary8' and model == 'lps_real' and rank == 6"
    unsolved = read_result(ROOT / "results/fig3.parquet").frame.query(f"{first} and kl > 1e-12")
    where = f"{first} and instance == {unsolved['instance'].min() if len(unsolved) else 0}"
    output = check_changed("fig3", where, lambda kl: 5e-6, status=0)
    assert "lps_real/6: log10 of the mean KL is -" in output
    assert "at 70 of the 71 points where the paper is exact" in output


@pytest.mark.parametrize(
    ("where", "change", "message"),
    [
        ("model == 'bayesnet'", lambda v: v + 0.001, "flare/bayesnet"),
        ("model == 'hmm' and rank == 12", lambda v: v + 1, "lies above hmm/11"),
        ("model == 'lps_complex' and rank == 12", lambda v: v + 0.03, "lies above bm_complex/12"),
        ("model == 'hmm' and rank == 1", lambda v: v + 0.2, "is above the paper's"),
        ("model == 'lps_complex' and rank == 12", lambda v: v - 0.5, "below the reference"),
        ("model == 'hmm' and rank > 1", lambda v: v + 0.04, "differs: hmm, in the mean of 66"),
        ("rank > 1", lambda v: v + 0.05, "below 0.12"),
        ("rank == 7", lambda v: v * np.nan, "not a number"),
        ("rank == 7", None, "36 of its 438 rows are missing"),
    ],
)
def test_a_wrong_figure_4_fails(where, change, message):
    assert message in check_changed("fig4", where, change)


@pytest.mark.parametrize(
    ("where", "factor", "message"),
    [
        ("instance == 3 and model == 'mps_real' and rank == 1", 0.99, "3/binary8/mps_real/1: "),
        ("instance == 3 and model == 'mps_real' and rank == 15", 0.5, "mps_real/15, in the mean"),
        ("model == 'mps_real' and rank == 12", 0.99, "mps_real/12, in the mean of 50"),
        ("model == 'bm_real' and rank == 4", 0.98, "bm_real/4, in the mean of 50"),
        ("model == 'lps_real' and rank == 5", 1.15, "lps_real/5, in the mean of 50"),
        ("model == 'mps_pos' and rank == 14", 2, "the paper's -2.12"),
        ("model == 'lps_complex' and rank == 5 and instance == 0", 1e6, "1 of 50 tensors are not"),
        ("model == 'bm_complex' and rank == 8 and instance == 0", 1e6, "bm_complex/8"),
        ("shape == 'binary8' and model == 'lps_real' and rank == 6 and instance < 3", 1e8, "2 may"),
    ],
)
def test_a_wrong_figure_3_fails(where, factor, message):
    assert message in check_changed("fig3", where, lambda kl: factor * kl)


def test_another_processors_optimum_for_one_tensor_passes():
    where = "shape == 'binary8' and instance == 7 and model == 'mps_real' and rank == 5"
    assert "fig3: ok" in check_changed("fig3", where, lambda kl: kl * 10**-0.028, status=0)


def test_a_worse_optimiser_fails_where_the_real_one_passes():
    part = [
        "fig4",
        "--jobs",
        1,
        "--no-plot",
        "--set",
        "datasets=[lymphography]",
        "--set",
        "ranks=1-6",
    ]
    part += ["--set", "models=[hmm,mps_pos]"]
    tnexp("run", *part)
    assert "only part of the experiment's grid: 12 of 438" in tnexp("check").stdout
    codes = load_dataset("lymphography").rows.codes
    for row in pd.read_parquet("results/fig4.parquet").itertuples():
        chain = opened(row.model_file)
        assert -chain.log_prob(codes).mean() == pytest.approx(row.nll, abs=1e-12)

    tnexp("run", *part, "--set", "search.hmm.kicks=0", "--set", "search.mps_pos.kicks=0")
    assert "above the reference" in tnexp("check", "fig4", status=1).stdout


def test_a_few_tensors_are_judged_by_the_reference_alone():
    part = ["fig3", "--jobs", 1, "--no-plot", "--set", "instances=[7]", "--set", "ranks=1-3"]
    tnexp("run", *part)
    assert "do not apply" in tnexp("check").stdout
    frame = pd.read_parquet("results/fig3.parquet").set_index(["shape", "model", "rank"])
    assert frame.loc[("binary8", "lps_complex", 3), "n_params"] == 4 * (2 * 2 * 3 + 6 * 2 * 9)

    tnexp("run", *part, "--set", "search.default.screen=3", "--set", "search.default.polish=3")
    assert "above the reference" in tnexp("check", "fig3", status=1).stdout
