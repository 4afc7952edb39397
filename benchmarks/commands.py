"""Every command, on a small and a large input."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import tnexp
from benchmarks.tools import best_time, command, generated, generated_file

SIZES = (1000, 1_000_000)


def commands(folder: Path) -> list[dict]:
    small, gaps = generated_file(folder, 1000, 25), generated_file(folder, 1000, 25, gaps=0.1)
    born = ["--model", "bm_complex", "--rank", 8]
    np.save(folder / "tensor.npy", np.random.default_rng(0).random((6,) * 4))
    lines = {
        "--help": ["--help"],
        "list": ["list"],
        "fetch-data": ["fetch-data"],
        "fit, 1000 rows": ["fit", small, "-o", "default.npz"],
        "fit, 1000 rows with gaps": ["fit", gaps, "-o", "m.npz"],
        "fit, 100000 rows": ["fit", generated_file(folder, 100_000, 25), "-o", "m.npz"],
        "fit --plain, 1000 rows": ["fit", small, "-o", "m.npz", "--plain", *born],
        "fit, tensor of 1296 entries": ["fit", "tensor.npy", "-o", "m.npz", *born],
        "fit bm_complex 8, 1000 rows": ["fit", small, "-o", "born.npz", *born],
        "fit --topology chain, 1000 rows": ["fit", small, "-o", "chain.npz", "--topology", "chain"],
        "fit --topology star, 1000 rows": ["fit", small, "-o", "star.npz", "--topology", "star"],
        "states, 100000 rows": ["states", "star.npz", generated_file(folder, 100_000, 25)],
        "compare, 1000 rows": ["compare", small],
        "plot": ["plot"],
        "check": ["check"],
        "info": ["info", "born.npz"],
        "info --plot": ["info", "born.npz", "--plot", "mi.png"],
        "query": ["query", "born.npz", "q0", "q9", "--given", "q5=a"],
        "export hmm": ["export", "chain.npz", "--to", "hmm", "-o", "out.npz"],
        "export qasm": ["export", "born.npz", "--to", "qasm", "-o", "out.qasm"],
    }
    for model in ("born", "default"):
        for rows in SIZES:
            lines[f"score {model}, {rows} rows"] = [
                "score",
                f"{model}.npz",
                generated_file(folder, rows, 25),
            ]
            lines[f"sample {model}, {rows} rows"] = [
                "sample",
                f"{model}.npz",
                "-n",
                rows,
                "-o",
                "out.csv",
            ]
        for rows in (1000, 100_000):
            lines[f"impute {model}, {rows} rows"] = [
                "impute",
                f"{model}.npz",
                generated_file(folder, rows, 25, gaps=0.1),
            ]
        many = generated_file(folder, 100_000, 25, gaps=0.1)
        for name, args in {
            "impute --draws 1": ["impute", f"{model}.npz", many, "--draws", 1],
            "predict": ["predict", f"{model}.npz", many, "q3"],
            "score --rows": ["score", f"{model}.npz", many, "--rows", "out.csv"],
        }.items():
            lines[f"{name} {model}, 100000 rows"] = args
    lines["score born, 100000 rows"] = ["score", "born.npz", generated_file(folder, 100_000, 25)]
    for options in born, []:  # compiles
        command("fit", gaps, "-o", "m.npz", *options, "--effort", 0.01, cwd=folder)
        command("impute", "m.npz", gaps, "--draws", 1, cwd=folder)
    return [{"what": f"tnexp {name}", **command(*args, cwd=folder)} for name, args in lines.items()]


def sequences(folder: Path) -> list[dict]:
    """One sequence of four letters, at two lengths."""
    letters, lines = np.random.default_rng(0).random(SIZES[1]) < 0.2, {}
    text = "".join(np.array([*"ACGT"])[letters.cumsum() % 4])
    for length in 100_000, SIZES[1]:
        (folder / f"{length}.txt").write_text(text[:length])
        (folder / f"{length}.fa").write_text(">gaps\n" + text[:length].replace("AC", "NC"))
    for name in (names := ("hmm", "bm_complex", "lps_complex")):
        named = ["--sequences", "--model", name, "--rank", 8, "--effort", 0.1]
        command("fit", "100000.txt", "-o", f"{name}.npz", *named, cwd=folder)
    for length in 100_000, SIZES[1]:
        lines[f"fit --sequences, {length}"] = ["fit", f"{length}.txt", "-o", "s.npz", "--sequences"]
        lines |= {f"score {n}, {length}": ["score", f"{n}.npz", f"{length}.txt"] for n in names}
        lines[f"impute hmm, {length}"] = ["impute", "hmm.npz", f"{length}.fa"]
        lines[f"states hmm, {length}"] = ["states", "hmm.npz", f"{length}.txt"]
        lines[f"sample hmm, {length}"] = ["sample", "hmm.npz", "-n", 1, "--length", length]
    return [{"what": f"tnexp {k} symbols", **command(*v, cwd=folder)} for k, v in lines.items()]


def methods(folder: Path) -> list[dict]:
    """The same large jobs without start-up and files."""
    born, default = (tnexp.load(folder / f"{name}.npz") for name in ("born", "default"))
    most, many = generated(SIZES[1], 25), generated(100_000, 25, gaps=0.1)
    jobs = {
        f"score_samples born, {SIZES[1]} rows": partial(born.score_samples, most),
        f"sample born, {SIZES[1]} rows": partial(born.sample, SIZES[1]),
        "impute default, 100000 rows": partial(default.impute, many),
        "impute 1 draw default, 100000 rows": partial(default.impute, many, 1),
        "predict default, 100000 rows": partial(default.predict, many, "q3"),
        "explain default, 100000 rows": partial(default.explain, many),
    }
    return [{"what": f"DensityModel.{k}", "seconds": best_time(job, 5)} for k, job in jobs.items()]


def main() -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as name:
        return pd.DataFrame(commands(Path(name)) + sequences(Path(name)) + methods(Path(name)))
