"""SPSS and Stata files. Declared missing values are missing, and value labels replace codes."""

from pathlib import Path

import pandas as pd
import pyreadstat

from tnexp.data.cells import RawTable, label_of
from tnexp.data.inference import FEW
from tnexp.errors import InputError


def read(path: Path, suffix: str, encoding: str | None) -> RawTable:
    reader = pyreadstat.read_dta if suffix == ".dta" else pyreadstat.read_sav
    try:
        frame, meta = reader(str(path), encoding=encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"not a readable {suffix} file ({error})") from None
    for name, labels in meta.variable_value_labels.items():
        codes = sorted(frame[name].dropna().unique())
        named = sum(code in labels for code in codes)
        # A number such as an age may have a label for one or two of its values.
        if named == len(codes) or (named and len(codes) <= FEW):
            texts = {code: labels.get(code, label_of(code)) for code in codes}
            ordered = meta.variable_measure.get(name) == "ordinal"
            frame[name] = pd.Categorical(
                frame[name].map(texts), list(dict.fromkeys(texts.values())), ordered
            )
    return RawTable.of(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))
