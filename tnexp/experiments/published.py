"""Numbers that results are held against: those in print, and our own recorded ones."""

from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).with_name("numbers")


def numbers(name: str) -> pd.DataFrame:
    return pd.read_csv(FOLDER / f"{name}.csv", dtype={"rank": "Int64"})
