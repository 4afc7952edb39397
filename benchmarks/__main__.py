"""python -m benchmarks [PART...]: print each part's table, and keep it in benchmarks/results/."""

import importlib
import subprocess
import sys
from pathlib import Path

PARTS = (
    "against_jax",
    "plain_fit",
    "kernel",
    "against_hmmlearn",
    "held_out",
    "jobs",
    "coverage",
    "commands",
    "methods",
    "scaling",
    "runner",
)

if len(parts := sys.argv[1:] or PARTS) > 1:
    for part in parts:  # a process each, since some pin themselves to one core
        subprocess.run([sys.executable, "-m", "benchmarks", part], check=True)
elif parts[0] not in PARTS:
    sys.exit(f"choose from {', '.join(PARTS)}")
else:
    table = importlib.import_module(f"benchmarks.{parts[0]}").main()
    folder = Path(__file__).with_name("results")
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / f"{parts[0]}.csv", index=False, float_format="%.5g")
    print(table.to_string(index=False, float_format="{:.4g}".format, na_rep="-"))
