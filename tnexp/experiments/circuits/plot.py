"""Each pair's error, and the mean error against the noise."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tnexp.experiments.circuits.work import LEVELS, NOISE
from tnexp.plots.style import literal, panels
from tnexp.runner.results import Result

_NAMES = {"gradient": "trained without noise", "noisy": "trained at noise 1"}


def figures(result: Result) -> dict[str, Figure]:
    settings = result.meta["settings"]
    frame = result.frame[result.frame["dataset"] == settings["images"]]
    variants = settings["variants"]
    titles = [
        f"Error in %: {variants[0]}" + f" above, {variants[-1]} below" * (len(variants) > 1),
        f"{literal(settings['images'])}: the mean over the pairs",
    ]
    figure, (pairs, noise) = panels(titles, size=(4.8, 4.2))
    table = np.full((10, 10), np.nan)
    for variant, side in (variants[-1], -1), (variants[0], 1):
        for row in frame[frame["variant"] == variant].itertuples():
            table[*sorted(map(int, row.pair.split("v")))[::side]] = 100 * row.test_error
    pairs.imshow(table, cmap="Blues", vmin=0, vmax=1.6 * max(1, np.nanmax(table)))
    for a, b in np.argwhere(np.isfinite(table)):
        pairs.text(b, a, f"{table[a, b]:.1f}", ha="center", va="center", fontsize=7)
    pairs.set(xticks=range(10), yticks=range(10), xlabel="Class", ylabel="Class")
    pairs.grid(False)
    for variant in variants:
        errors = np.mean(list(frame.loc[frame["variant"] == variant, "noise_errors"]), axis=0)
        noise.plot(LEVELS, errors, "o-", label=_NAMES.get(variant, variant))
    unit = "damping {damping}, dephasing {dephasing}".format(**NOISE)
    noise.set(xlabel=f"Noise (1 is {unit})", ylabel="Test error", ylim=(0, None))
    noise.yaxis.set_major_formatter(PercentFormatter(1, 0))
    noise.legend(fontsize=9)
    return {"": figure}
