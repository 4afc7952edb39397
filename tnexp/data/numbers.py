"""Labels that are numbers: reading them, and binning them."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tnexp.data.text import label_of
from tnexp.errors import InputError

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(([,' ]\d{3})+([.,]\d+)?|(\.\d{3})+,\d+|(\.\d{3}){2,})")
_POINTED = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
# A code with a leading zero, such as a postcode, is not a number.
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")


def number_of(label: str) -> float:
    """The label's value, with a point or a comma as the decimal mark; NaN if it is not a number."""
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else np.nan


def is_grouped(label: str) -> bool:
    """Whether the label could be a number with thousands separators."""
    return bool(_GROUPED.fullmatch(label))


def refuse_thousands(name: str, labels: Sequence[str]) -> None:
    """Refuse a column in which a mark may group thousands as well as start a fraction.

    1,234 is a fraction only if other numbers show a decimal comma. 1.234 is one unless every point
    has just three digits after it while other numbers have no point at all.
    """
    doubtful = [label for label in labels if is_grouped(label)]
    numbers = [label for label in labels if not np.isnan(number_of(label))]
    if set(doubtful) < {label for label in numbers if "," in label}:
        doubtful = []
    pointed = [label for label in numbers if "." in label]
    if 3 < len(pointed) < len(numbers) and all(map(_POINTED.fullmatch, pointed)):
        doubtful = pointed
    if doubtful:
        raise InputError(
            f"column {name!r}: {doubtful[0]!r} may hold a thousands separator; "
            "save the numbers without one, and with a decimal point"
        )


def quantile_edges(values: Sequence[float], counts: Sequence[int], bins: int) -> tuple[float, ...]:
    """Upper ends for bins of about equal counts. Each is one of the values, but not the largest."""
    edges = np.quantile(values, np.arange(1, bins) / bins, weights=counts, method="inverted_cdf")
    return tuple(np.unique(np.minimum(edges, np.unique(values)[-2])).tolist())


def bin_labels(edges: Sequence[float]) -> list[str]:
    ends = [label_of(edge) for edge in edges]
    return [f"up to {ends[0]}", *(f"({a}, {b}]" for a, b in pairwise(ends)), f"above {ends[-1]}"]
