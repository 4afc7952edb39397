"""The mutual information between columns, in a model and in its data."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import font_manager
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from tnexp.plots.style import literal

_NAMED = 100  # of more columns than this, only every so many is named
_WEAKEST = 1e-3  # nats


def fonts_for(names: Sequence[str]) -> tuple[list[str], set[str]]:
    """Installed fonts that together write the names, and the letters that none of them has."""
    families = list[str]()
    lacking = {letter for name in names for letter in name if not letter.isspace()}
    installed = {font.name: font.fname for font in font_manager.fontManager.ttflist}
    usual = font_manager.findfont(font_manager.FontProperties())
    for family, path in [("sans-serif", usual), *sorted(installed.items())]:
        if lacking and "last resort" not in family.lower():  # that one has a box for every letter
            font = font_manager.get_font(path)
            found = {letter for letter in lacking if font.get_char_index(ord(letter))}
            families, lacking = families + [family] * bool(found or not families), lacking - found
    return families or ["sans-serif"], lacking


def information_maps(
    matrices: Mapping[str, np.ndarray], names: Sequence[str], order: Sequence[int]
) -> tuple[Figure, list[str]]:
    """Also returns a note on the names that no installed font can write."""
    ticks = range(0, len(names), math.ceil(len(names) / _NAMED))
    named = {place + 1: literal(names[order[place]], 36) for place in ticks}
    fonts, lacking = fonts_for(list(named.values()))
    unwritten = [number for number, name in named.items() if lacking & set(name)]
    side = float(np.clip(0.115 * len(ticks), 3.2, 11.5))
    figure = Figure(figsize=(side * len(matrices) + 3, side + 1.8))
    grid = figure.subplots(1, len(matrices), sharey=True, squeeze=False)[0]
    scale = LogNorm(_WEAKEST, max(10 * _WEAKEST, *(matrix.max() for matrix in matrices.values())))
    for axes, (title, matrix) in zip(grid, matrices.items(), strict=True):
        shown = matrix[np.ix_(order, order)].clip(_WEAKEST / 2)
        np.fill_diagonal(shown, np.nan)
        image = axes.imshow(shown, norm=scale, interpolation="nearest")
        labels = [f"{name * (k not in unwritten)}  {k}" for k, name in named.items()]
        axes.set_yticks(ticks, labels, size=7, fontfamily=fonts)
        axes.set_xticks(ticks, list(map(str, named)), size=6, rotation=90)
        axes.set(title=title, xlabel="Column")
        axes.grid(False)
    label = "Mutual information (nats)"
    figure.colorbar(image, ax=list(grid), shrink=0.7, label=label, extend="min")
    figure.set_layout_engine("compressed")
    if not unwritten:
        return figure, []
    note = "No installed font can write some names, so those columns go by number"
    figure.supxlabel(f"{note}.", size=8)
    return figure, [f"{note}:", *(f"  {k}: {names[order[k - 1]]}" for k in unwritten)]
