"""How a column writes its numbers or its dates, found from its text.

Each possible notation is tried, and the one that reads the most cells wins. Where two would read
them differently, the user is asked. A date is a number too: seconds since 1970.
"""

import datetime
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from tnexp.errors import InputError

_CURRENCY = "[$€£¥₹]"
_UNIT = rf"%|{_CURRENCY}|°?[^\W\d_]{{1,8}}(?:/[^\W\d_]{{1,3}})?"
NUMBER_TEXT = re.compile(
    rf"([-+−]?)((?:[A-Z]{{0,2}}{_CURRENCY} ?)?)([-−]?)"  # sign, currency, sign
    rf"([.,]?\d(?:[\d.,' ]*\d)?\.?)((?:[eE][-+]?\d+)?)((?: ?(?:{_UNIT}))?)"  # digits, power, unit
)
# A decimal mark, and one that groups thousands.
_MARKS = [(".", ""), (",", ""), (".", ","), (",", "."), *product(".,", "' ")]
_ONES = str.maketrans("0123456789", "1" * 10)
DATE_TEXT = re.compile(
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d|(?:19|20)\d\d[01]\d[0-3]\d"
    r"|(?:\d{1,2}[- ])?[A-Za-z]{3,9}[- ](?:\d{1,2},? )?\d{4}|\d{1,2}[- ][A-Za-z]{3}[- ]\d\d)"
    r"(?:([ T])\d{1,2}:\d\d(:\d\d)?(\.\d+)?( ?[AaPp][Mm])?(Z|[-+]\d\d:?\d\d)?)?"
)
_FIELDS = ["Ymd", "dmY", "mdY", "dmy", "mdy", "dbY", "dBY", "dby", "bdY", "BdY", "Ym", "bY", "BY"]
_DAYS = [mark.join(f"%{field}" for field in fields) for mark in "-/. " for fields in _FIELDS]
_DAYS += ["%b %d, %Y", "%B %d, %Y", "%Y%m%d"]
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_PADDING = re.compile(r"(?<![\d:])0(?=\d)")


class Ambiguous(InputError):
    """Two notations read a column differently."""


@contextmanager
def naming(column: str) -> Iterator[None]:
    try:
        yield
    except Ambiguous as error:
        raise InputError(f"column {column!r}: {error}") from None


class Hints(NamedTuple):
    """What the user has said of a file's notation."""

    decimal: str | None = None
    day_first: bool | None = None


@dataclass(frozen=True)
class Notation:
    """`decimal` is "" if no number has shown one, and `places` the fewest digits after it.

    With `date`, a format of strftime, the numbers are dates. Unless `padded`, 01 is written 1.
    """

    prefix: str = ""
    suffix: str = ""
    decimal: str = ""
    group: str = ""
    places: int = 0
    date: str = ""
    padded: bool = True

    @property
    def is_plain(self) -> bool:
        """Whether any program reads such text as a number."""
        return not (self.prefix or self.suffix or self.group or self.date)

    def write(self, values: np.ndarray, decimals: int | None) -> list[str]:
        """With up to `decimals` digits after the mark, or with None all that a value has."""
        if self.date:
            texts = list(pd.DatetimeIndex(moments(values), tz="UTC").strftime(self.date))
            return texts if self.padded else [_PADDING.sub("", text) for text in texts]
        marks, texts = str.maketrans({".": self.decimal or ".", ",": self.group}), []
        form = "," if decimals is None else f",.{max(decimals, self.places)}f"
        for value in values.tolist():
            text = format(abs(value), form)
            if "." in text and "e" not in text:
                whole, fraction = text.split(".")
                text = f"{whole}.{fraction.rstrip('0').ljust(self.places, '0')}".removesuffix(".")
            texts.append("-" * (value < 0) + self.prefix + text.translate(marks) + self.suffix)
        return texts


def moments(seconds: np.ndarray) -> np.ndarray:
    return np.rint(seconds * 1e6).astype(np.int64).astype("datetime64[us]")


def seconds_of(dates: pd.DatetimeIndex) -> np.ndarray:
    """By the clock on the wall, whatever its time zone. NaT becomes NaN."""
    return (dates.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")


@cache
def _digits(decimal: str, group: str) -> re.Pattern[str]:
    """A leading zero, as in a postcode, makes a code and not a number."""
    grouped = rf"|1\d?\d?(?:{re.escape(group)}\d{{3}})+" * bool(group)
    return re.compile(rf"(?:0|1\d*{grouped})?(?:{re.escape(decimal)}\d*)?")


def read_numbers(
    labels: Sequence[str], hints: Hints, known: Notation | None = None
) -> tuple[Notation, np.ndarray]:
    """The notation, and each label's value or NaN. `known` is how a model's table was written."""
    found = {k: m.groups() for k, m in enumerate(map(NUMBER_TEXT.fullmatch, labels)) if m}
    units = Counter((parts[1], parts[5]) for parts in found.values() if parts[1] or parts[5])
    unit = units.most_common(1)[0][0] if 2 * units.total() > len(found) else ("", "")
    wanted = [each.strip() for each in ((known.prefix, known.suffix) if known else unit)]
    # Numbers that differ only in their digits are alike to every notation.
    shapes = {
        k: "0" * (body[0] == "0") + body[body[0] == "0" :].translate(_ONES)
        for k, (_, prefix, _, body, _, suffix) in found.items()
        if [prefix.strip(), suffix.strip()] in (wanted, ["", ""])
    }
    tally, values = Counter(shapes.values()), np.full(len(labels), np.nan)
    fitting = {
        marks: {shape for shape in tally if _digits(*marks).fullmatch(shape)}
        for marks in _MARKS
        if hints.decimal in (None, marks[0]) and any(marks[1] in shape for shape in tally)
    }
    if not any(fitting.values()):
        return Notation(), values
    scores = {marks: sum(tally[shape] for shape in fits) for marks, fits in fitting.items()}
    best = [marks for marks in scores if scores[marks] == max(scores.values())]
    decimal, group = best[0]
    if rivals := [marks for marks in best if marks[1] == decimal]:
        doubtful = [labels[k] for k, shape in shapes.items() if decimal in shape]
        decimal, group = _settle(best[0], rivals[0], doubtful, len(shapes), unit[0], known)
    clean, fits = str.maketrans({decimal: ".", "−": "-", group or "_": ""}), fitting[decimal, group]
    for k, shape in shapes.items():
        if shape in fits:
            sign, _, inner, body, exponent, _ = found[k]
            values[k] = float(((inner or sign) + body + exponent).translate(clean))
    places = [len(shape.partition(decimal)[2]) for shape in fits]
    notation = Notation(*unit, decimal if max(places) else "", group, min(places))
    return notation, np.where(np.isfinite(values), values, np.nan)


def _settle(
    fraction: tuple[str, str], thousands: tuple[str, str], doubtful: list[str], total: int,
    prefix: str, known: Notation | None,
) -> tuple[str, str]:  # fmt: skip
    """Choose between two readings of labels such as 1,500, among `total` numbers."""
    if known and known.decimal == fraction[0]:
        return fraction
    if (known and known.group == thousands[1]) or (thousands[1] == "," and prefix.strip("€ ")):
        return thousands
    # A point is the usual decimal mark, unless many have three digits after it and the rest none.
    if fraction[0] == "." and not known and not 3 < len(doubtful) < total:
        return fraction
    raise Ambiguous(
        f"{doubtful[0]!r} may hold a thousands separator; name the decimal mark with "
        f"--decimal '{thousands[0]}' if so, or else --decimal '{fraction[0]}'"
    )


def _formats(label: str) -> list[str]:
    """The formats of strftime that fit a date."""
    if not (parts := DATE_TEXT.fullmatch(label)):
        return []
    day, gap, seconds, fraction, half, zone = parts.groups("")
    time = gap + ("%I" if half else "%H") + ":%M" + ":%S" * bool(seconds) + ".%f" * bool(fraction)
    time += half[:-2] + "%p" * bool(half) + ("Z" if zone == "Z" else "%z" * bool(zone))
    fits = []
    for form in _DAYS:
        try:
            datetime.datetime.strptime(day, form)
        except ValueError:
            continue
        fits.append(form + time * bool(gap))
    return fits


def read_dates(
    labels: Sequence[str], hints: Hints, known: Notation | None = None
) -> tuple[Notation, np.ndarray]:
    """As `read_numbers`. ISO dates count in any column, since they are never in doubt."""
    texts = pd.Index([label if DATE_TEXT.fullmatch(label) else None for label in labels], object)

    def read(some: pd.Index, form: str) -> np.ndarray:
        return seconds_of(pd.to_datetime(some, format=form, errors="coerce", utc=True))

    dates, ruled_out = texts.dropna(), {None: "$", True: "%m.%d", False: "%d.%m"}[hints.day_first]
    forms = dict.fromkeys(form for date in dates[:: 1 + len(dates) // 4] for form in _formats(date))
    readings = {form: read(texts, form) for form in forms if not re.match(ruled_out, form)}
    if not readings:
        return Notation(), np.full(len(labels), np.nan)
    most = max(np.isfinite(values).sum() for values in readings.values())
    best = [form for form, values in readings.items() if np.isfinite(values).sum() == most]
    best = [form for form in best if known and known.date[:5] == form[:5]] or best
    values = readings[best[0]]
    if (differ := np.flatnonzero(np.nan_to_num(values - readings[best[-1]]))).size:
        raise Ambiguous(
            f"{labels[differ[0]]!r} may start with its day or its month; "
            "say which with --day-first or --month-first"
        )
    iso = [k for k in np.flatnonzero(np.isnan(values)).tolist() if _ISO.match(labels[k])]
    values[iso], some = read(texts[iso], "ISO8601"), np.flatnonzero(np.isfinite(values))[:200]
    form = best[0] + " %H:%M:%S" * bool("%M" not in best[0] and np.nansum(values % 86400))
    styles = [Notation(date=form, padded=padded) for padded in (True, False)]
    alike = [(texts[some] == style.write(values[some], None)).sum() for style in styles]
    return styles[int(np.argmax(alike))], values
