"""Nothing finished is redone, and nothing stale is reused."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from tnexp.experiments.likelihood import work
from tnexp.files import PACKAGE
from tnexp.runner import cells

from support import QUICK, refusal, tnexp

pytestmark = pytest.mark.usefixtures("small")


def run(*args, name="small", status=0):
    """How many cells had to run."""
    output = tnexp("run", name, "--jobs", 1, "--no-plot", *args, status=status).stderr
    return int(re.search(r"(\d+) to run", output)[1])


def numbers(name="small"):
    return pd.read_parquet(f"results/{name}.parquet").drop(columns="seconds")


def test_a_second_run_computes_nothing_and_still_plots(small):
    assert run() == 7
    first = numbers()
    name, *keys = small.read_text().splitlines()
    small.write_text(
        "\n".join([name, *reversed(keys)]).replace("polish: 30", "polish: 30, tolerance: 1e-4")
    )
    assert "0 to run" in tnexp("run", "small", "--set", "models=[bayesnet,bm_real,hmm]").stderr
    assert numbers().equals(first)
    assert Path("figures/small.pdf").exists()
    assert [run("--force"), numbers().equals(first)] == [7, True]


def test_only_what_a_change_touches_runs():
    run()
    first = numbers()
    assert run("--set", "ranks=1-4") == 2
    assert numbers().query("rank != 4 or model == 'bayesnet'").reset_index(drop=True).equals(first)
    assert run("--set", "search.hmm.kicks=2") == 3
    assert run("--seed", 1) == 7


def test_a_cell_alone_has_the_number_that_it_has_in_the_whole():
    assert run("--set", "ranks=[3]", "--set", "models=[hmm]") == 3
    alone = numbers()
    assert run() == 4
    assert numbers().query("model == 'hmm' and rank == 3")["nll"].item() == alone["nll"].item()


def test_parts_share_the_cells_of_figure_4():
    Path("experiments.yaml").unlink()
    assert run("--set", "ranks=1", "--set", "datasets=flare", name="fig4") == 7
    assert run("--set", "ranks=1", name="mle_flare") == 0
    assert run("--set", "ranks=1", "--set", "datasets=flare", name="baselines") == 0


def test_an_edited_table_or_source_runs_again(monkeypatch):
    run()
    path = Path("datasets/flare.csv")
    path.write_text(path.read_text().replace("\nD,", "\nC,", 1))
    assert run() == 7
    monkeypatch.setitem(cells.numerics(), "hash", "other")
    assert run() == 7


@pytest.mark.parametrize("folder", ["cells", "models"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:30] + b"7" + b[30:]]
)
def test_a_damaged_cell_is_recomputed(folder, damage):
    run()
    first, path = numbers(), min(Path("results", folder).iterdir())
    path.write_bytes(damage(path.read_bytes()))
    assert [run(), numbers().equals(first)] == [1, True]


def test_a_narrowed_run_leaves_the_whole_result_alone():
    tnexp("run", "small", "--jobs", 1)
    whole = {
        path: path.read_bytes()
        for path in map(Path, ["results/small.parquet", "figures/small.png"])
    }
    assert "stays as it is" in tnexp("run", "small", "--set", "ranks=[2]").stderr
    assert all(path.read_bytes() == content for path, content in whole.items())
    (part,) = Path("results").glob("small-*.parquet")
    assert Path("figures", f"{part.stem}.png").exists()
    assert "3 of 7 rows" in tnexp("check", part.stem).stdout
    run("--set", "ranks=[2]", "--force")
    assert len(numbers()) == 3


def test_another_seed_goes_beside_the_result():
    run()
    first = Path("results/small.parquet").read_bytes()
    for seed in (1, 2, 1):
        assert "has another seed" in tnexp("run", "small", "--no-plot", "--seed", seed).stderr
    assert Path("results/small.parquet").read_bytes() == first
    seeds = [numbers(path.stem)["seed"][0] for path in Path("results").glob("*.parquet")]
    assert sorted(seeds) == [0, 1, 2]


def test_other_settings_or_data_take_the_name_and_the_old_result_is_kept():
    run()
    kept = {Path("results/small.parquet").read_bytes()}
    run("--set", "search.hmm.kicks=2")
    kept.add(Path("results/small.parquet").read_bytes())
    assert "from other settings" in tnexp("list").stdout
    path = Path("datasets/flare.csv")
    path.write_text(path.read_text().replace("\nD,", "\nC,", 1))
    run("--set", "search.hmm.kicks=2")
    run("--set", "search.hmm.kicks=2", "--set", "ranks=1-4", "--set", "description=more")
    assert {path.read_bytes() for path in Path("results").glob("small-*")} == kept
    assert len(numbers()) == 9


def test_all_code_but_presentation_is_in_the_key(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    assert all(list(copy.glob(pattern)) for pattern in cells.PRESENTATION)
    for name, counts in [
        ("data/splits.py", True),
        ("data/benchmarks.py", True),
        ("experiments/holdout/experiment.py", True),
        ("runner/cells.py", True),
        ("new.py", True),
        ("experiments/holdout/plot.py", False),
        ("cli/using.py", False),
    ]:
        before = cells.source_hash(copy)
        with (copy / name).open("a") as stream:
            stream.write("edited = True\n")
        assert (cells.source_hash(copy) != before) == counts, name


@pytest.mark.parametrize("what", ["source", "numba"])
def test_a_result_of_other_code_is_called_so(monkeypatch, what):
    run()
    assert "other code" not in tnexp("list").stdout + tnexp("check").stdout
    monkeypatch.setitem(cells.numerics(), what, "newer")
    assert "result whole, from other code" in tnexp("list").stdout
    assert re.search(rf"made by other code \({what} .*, now newer\)", tnexp("check").stdout)


def test_failures_are_all_shown_and_the_rest_is_kept(monkeypatch):
    real = work.search

    def flaky(model, *args):
        if model in [("hmm", 3, 1), ("bm_real", 2, 1)]:
            raise ArithmeticError("no luck")
        return real(model, *args)

    with monkeypatch.context() as patch:
        patch.setattr(work, "search", flaky)
        output = tnexp("run", "small", "--jobs", 1, status=1).stderr
    assert output.count("ArithmeticError: no luck") == 2
    assert "skipped (flare/bm_real/3)" in output
    assert len(numbers()) == 4
    assert "3 of its 7 rows are missing" in tnexp("check", status=1).stdout
    errors = [Path(name).read_text() for name in re.findall(r"\(see (.*)\)", output)]
    assert sorted(text.partition(":")[0] for text in errors) == ["flare/bm_real/2", "flare/hmm/3"]
    assert all("in flaky" in text for text in errors)
    assert run() == 3
    assert not list(Path("results/errors").iterdir())


def test_dry_run_and_list_show_the_state():
    assert tnexp("run", "small", "--dry-run").stdout == "small: 0 cells stored, 7 would run\n"
    assert [path.name for path in Path().iterdir()] == ["experiments.yaml"]
    assert "0/7 cells stored, no result" in tnexp("list").stdout
    run("--set", "ranks=1")
    assert "3 cells stored, 4 would run" in tnexp("run", "small", "--dry-run").stdout
    assert "3/7 cells stored, result partial" in tnexp("list").stdout


def test_a_result_records_what_made_it():
    run("--set", "search.hmm.kicks=2", "--seed", 5)
    meta = json.loads(pq.read_schema("results/small.parquet").metadata[b"tnexp"])
    assert (meta["settings"]["seed"], meta["settings"]["search"]["hmm"]["kicks"]) == (5, 2)
    assert set(meta["data"]) == {"flare"}
    assert {"tnexp", "numpy", "numba", "python"} <= set(meta["versions"])
    assert (len(meta["processors"]), meta["threads_per_cell"]) == (1, 1)
    assert {"seed", "status", "n_params", "purification", "model_file"} <= set(numbers())


def test_a_new_experiment_takes_a_few_lines_and_gets_its_plot(small):
    Path("my.csv").write_text("a;b\nx;x\nx;y\ny;y\n")
    small.write_text(
        "mine:\n  extends: fig4\n  datasets: [my.csv]\n  models: [lps_real]\n  ranks: [2]\n"
        f"  purification: [2, 3]\n  search: {QUICK}\n"
    )
    tnexp("run", "mine", "--jobs", 1)
    assert numbers("mine")[["dataset", "purification"]].to_numpy().tolist() == [
        ["my", 2],
        ["my", 3],
    ]
    assert Path("figures/mine.png").exists()
    tnexp("check")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("run smal", "choose from 'small'"),
        ("run small --set rank=2", "unknown key 'rank'; choose from .*'ranks'"),
        ("run small --set models=[hm]", "unknown model 'hm'; choose from 'hmm'"),
        ("run small --set search.hmm.kick=1", "search.hmm: unknown key 'kick'; .*'kicks'"),
        ("run small --set search.hm.kicks=1", "unknown model 'hm'"),
        ("run small --set search.hmm.kicks=-1", "kicks must be 0 or more"),
        ("run small --set datasets=[flare,flair]", "'flair' is neither a file nor one of biofam"),
        ("run small --set ranks=[0]", "ranks: .*greater than or equal to 1"),
        ("run small --set ranks=[1", "--set ranks"),
        ("run small --set ranks", "KEY=VALUE"),
        ("run small --set engine=pomegranate", "only the models hmm and bayesnet"),
        ("run small --config absent.yaml", "no such file"),
        ("plot", "run an experiment first"),
    ],
)
def test_a_mistake_is_refused_before_any_work(args, message):
    assert re.search(message, refusal(*args.split()))
    assert [path.name for path in Path().iterdir()] == ["experiments.yaml"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: {extends: fig4}\na: {extends: fig3}", "line 2: 'a' is repeated"),
        ("a: {extends: fig5}", "unknown experiment 'fig5'"),
        ("a: {ranks: 1}", "unknown kind"),
        ("../a: {extends: fig4}", "names files"),
        ("a: [", "line 1"),
    ],
)
def test_a_faulty_file_is_refused(small, text, message):
    small.write_text(text)
    assert message in refusal("list")


def test_a_missing_extra_says_what_to_install(monkeypatch):
    import importlib.metadata

    def absent(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr("tnexp.experiments.likelihood.experiment.version", absent)
    message = refusal("run", "small", "--set", "models=[hmm]", "--set", "engine=pomegranate")
    assert "needs pomegranate" in message
    assert "pip install '.[pomegranate]'" in message
