import itertools
import re
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tnexp.experiments.separations.witnesses import CHAINS, MATRICES, witness
from tnexp.fitting import selection
from tnexp.runner.results import read_result, write_result

from support import joint, opened, tnexp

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
            [
                "datasets=flare",
                "ranks=2",
                "protocol={steps: 400, pilot: 20, starts: 1}",
            ],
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


def test_each_model_picks_its_own_column_order(monkeypatch):
    real, tried = selection.Study.run, defaultdict(dict)

    def watched(study, recipe, *args):
        trial = real(study, recipe, *args)
        tried[recipe.spec.name].setdefault(recipe.topology, trial.forecast)
        return trial

    monkeypatch.setattr(selection.Study, "run", watched)
    settings = ["datasets=votes", "ranks=2", "splits=1", "models=[bm_real,lps_real]", "effort=1e-9"]
    tnexp("run", "generalization", "--jobs", 1, "--no-plot", *(f"--set={s}" for s in settings))
    assert set(tried) == {"bm_real", "lps_real"}
    for row in pd.read_parquet("results/generalization.parquet").itertuples():
        order = opened(row.model_file).members[0].topology
        assert len(tried[row.model]) == 3
        assert order == min(tried[row.model], key=tried[row.model].get)


def test_a_result_from_before_ranges_and_limits_still_opens():
    tnexp("run", "bars_stripes", "--jobs", 1, "--no-plot", "--set", "ranks=16")
    frame, meta = result = read_result(path := Path("results/bars_stripes.parquet"))
    del meta["ranges"]
    frame["rank"] = 10**5
    meta["settings"]["ranks"] = meta["whole_settings"]["ranks"] = [10**5]
    write_result(result, path, force=True)
    assert "does not record the range" in tnexp("check").stdout
    tnexp("plot")
    assert Path("figures/bars_stripes.png").exists()


def test_no_claim_averages_over_ranks():
    """Each is counted on 2 or 6 data sets, for each rank above 1 and each of its models."""
    totals = re.findall(r"\*\* \| \d+ of (\d+)", (ROOT / "results/claims.md").read_text())
    assert [int(totals[k]) for k in (0, 2, 3, 4)] == [(18 + 14) * 3, 66, 66 * 4, 6 * 6 * 2]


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
