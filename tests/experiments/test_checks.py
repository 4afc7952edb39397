"""`tnexp check` must pass the committed results, and fail each kind of wrong one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tnexp.data.registry import load_dataset
from tnexp.models.labelled import LabelledChain
from tnexp.runner.results import read_result, write_result

from support import tnexp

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


def test_the_committed_results_pass():
    output = "".join(check_changed(name, "seed < 0", None, status=0) for name in ("fig3", "fig4"))
    assert "of 432 points" in output
    assert "204 of 204 means" in output


@pytest.mark.parametrize(
    ("where", "change", "message"),
    [
        ("model == 'bayesnet'", lambda v: v + 0.001, "flare/bayesnet"),
        ("model == 'hmm' and rank == 12", lambda v: v + 1, "lies above hmm/11"),
        ("model == 'lps_complex' and rank == 12", lambda v: v + 0.03, "lies above bm_complex/12"),
        ("model == 'hmm' and rank == 1", lambda v: v + 0.2, "is above the paper's"),
        ("model == 'lps_complex' and rank == 12", lambda v: v - 0.5, "the reference is"),
        ("model == 'hmm' and rank > 1", lambda v: v + 0.04, "hmm: on average"),
        ("rank > 1", lambda v: v + 0.05, "below 0.12"),
        ("rank == 7", lambda v: v * np.nan, "not a number"),
        ("rank == 7", None, "36 of its 438 rows are missing"),
    ],
)
def test_a_wrong_figure_4_fails(where, change, message):
    assert message in check_changed("fig4", where, change)


@pytest.mark.parametrize(
    ("where", "change", "message"),
    [
        ("instance == 3 and model == 'bm_real' and rank == 2", lambda v: v * 0.5, "/3/bm_real/2"),
        ("model == 'mps_pos' and rank == 14", lambda v: v * 2, "the paper has -2.12"),
        ("model == 'bm_complex' and rank == 7 and instance < 20", lambda v: v + 1e-9, "60% of"),
        (
            "model == 'bm_complex' and rank == 8 and instance == 0",
            lambda v: v + 1e-9,
            "bm_complex/8",
        ),
    ],
)
def test_a_wrong_figure_3_fails(where, change, message):
    assert message in check_changed("fig3", where, change)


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
        chain = LabelledChain.load(Path(row.model_file)).chain
        assert -chain.log_prob(codes).mean() == pytest.approx(row.nll, abs=1e-12)

    tnexp("run", *part, "--set", "search.hmm.kicks=0", "--set", "search.mps_pos.kicks=0")
    assert "above the reference" in tnexp("check", status=1).stdout


def test_a_few_tensors_are_judged_by_the_reference_alone():
    part = ["fig3", "--jobs", 1, "--no-plot", "--set", "instances=[7]", "--set", "ranks=1-3"]
    tnexp("run", *part)
    assert "do not apply" in tnexp("check").stdout
    frame = pd.read_parquet("results/fig3.parquet").set_index(["shape", "model", "rank"])
    assert frame.loc[("binary8", "lps_complex", 3), "n_params"] == 4 * (2 * 2 * 3 + 6 * 2 * 9)

    tnexp("run", *part, "--set", "search.default.screen=3", "--set", "search.default.polish=3")
    assert "the reference is" in tnexp("check", status=1).stdout
