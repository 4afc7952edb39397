import itertools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tnexp.experiments.witnesses import CHAINS, MATRICES, witness
from tnexp.runner.results import read_result, write_result

from support import joint, tnexp

ROOT = Path(__file__).parents[2]
CASES = [*itertools.product(CHAINS, [2, 3, 4]), *((name, 0) for name in MATRICES)]


@pytest.mark.parametrize(("name", "size"), CASES)
def test_the_constructions_are_exact_and_respect_the_bounds(name, size):
    tensor, exact, bounds = witness(name, size)
    for chain in exact:
        np.testing.assert_allclose(joint(chain), tensor / tensor.sum(), atol=1e-14, rtol=0)
        assert (bounds.get(chain.family.name) or 0) <= chain.rank <= 3
        assert not chain.family.nonnegative or min(core.min() for core in chain.cores) >= 0


@pytest.mark.parametrize(("name", "size"), [*((name, 0) for name in "ABCDE"), ("prime_modulus", 2)])
def test_the_real_born_bounds_hold_for_every_choice_of_signs(name, size):
    tensor, _, bounds = witness(name, size)
    roots = np.sqrt(tensor.reshape(round(tensor.size**0.5), -1))
    signs = np.array(list(itertools.product([1, -1], repeat=np.count_nonzero(roots))))
    signed = np.zeros((len(signs), *roots.shape))
    signed[:, roots > 0] = signs * roots[roots > 0]
    assert np.linalg.matrix_rank(signed, tol=1e-9).min() >= bounds["bm_real"]


@pytest.mark.parametrize(
    ("name", "settings", "rows"),
    [
        ("separations", ["witnesses=[distance,B]", "sizes=2", "ranks=1-2"], 13),
        (
            "fig4_sgd",
            ["datasets=flare", "ranks=2", "protocol={steps: 50, pilot: 10, hmm_starts: 1}"],
            7,
        ),
        (
            "generalization",
            ["datasets=flare", "ranks=2", "splits=2", "models=[hmm,lps_real,chow_liu]"],
            6,
        ),
    ],
)
def test_each_runs_plots_and_passes_its_check(name, settings, rows):
    tnexp("run", name, "--jobs", 1, *(f"--set={setting}" for setting in settings))
    assert len(pd.read_parquet(f"results/{name}.parquet")) == rows
    assert Path(f"figures/{name}.png").exists()
    assert f"{name}: ok" in tnexp("check").stdout


def test_the_committed_report_follows_from_the_committed_results():
    Path("results").mkdir()
    for path in (ROOT / "results").glob("*.parquet"):
        shutil.copy(path, "results")
    tnexp("check", "separations")
    report = Path("results/claims.md")
    assert report.read_text() == (ROOT / "results/claims.md").read_text()
    assert "perform similarly | **fails**" in report.read_text()

    path = Path("results/fig4_deep.parquet")
    frame, _ = result = read_result(path)
    frame.loc[frame["model"] == "hmm", "nll"] = frame.loc[
        frame["model"] == "mps_pos", "nll"
    ].to_numpy()
    write_result(result, path)
    Path("results/fig3.parquet").unlink()
    tnexp("check", "separations")
    assert "perform similarly | **holds**" in report.read_text()
    assert "real parameters | not tested" in report.read_text()
