"""A model in words, a line at a time: what `fit` and `info` print."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from tnexp.data.column import Column
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import CHAIN, ROOT, STAR, Topology
from tnexp.structure.pairs import Pairs

_LABELS_SHOWN, _LOST_SHOWN = 12, 10
# A dependence counts as lost if the model has less than this share of its mutual information.
_KEPT = 1 / 3


def title(mixture: Mixture) -> str:
    members, first = mixture.members, mixture.members[0]
    size = f", purification {first.purification}" * first.family.purified
    if len(members) == 1:
        shape = first.topology.shape
        place = "" if shape == CHAIN else f", on a {shape}"
        return f"{first.family.name}, rank {first.rank}{size}{place}"
    if mixture.is_chain:
        ranks = " or ".join(map(str, sorted({member.rank for member in members})))
        parts = f"the average of {len(members)} fits of rank {ranks}"
        return f"{first.family.name}, rank {mixture.rank} ({parts})"
    kinds = Counter((member.topology.shape, member.family.name, member.rank) for member in members)
    return "a mixture of " + " and ".join(
        f"{count} {shape}{'s' * (count > 1)} ({name}, rank {rank})"
        for (shape, name, rank), count in kinds.items()
    )


def _entry(column: Column) -> str:
    more = len(column.labels) - _LABELS_SHOWN
    labels = " | ".join(label or "(empty)" for label in column.labels[:_LABELS_SHOWN])
    return f"{column.name}: {column.kind}; {labels}" + f" and {more} more" * (more > 0)


def structure(mixture: Mixture, columns: Sequence[Column]) -> Iterator[str]:
    """The columns with their kinds and labels, as the first member joins them."""
    first, others = mixture.members[0], len(mixture.members) > 1
    topology = first.topology.visible
    if mixture.is_chain:
        inner = np.sum([member.unfactored().bonds[1:-1] for member in mixture.members], 0, int)
        yield f"bonds: {' '.join(map(str, [1, *inner, 1]))}"
        yield "columns in chain order, with their kinds and labels:"
    else:
        whose = f"the first member's {topology.shape}" if others else f"the {topology.shape}"
        yield f"columns, with their kinds and labels, in {whose}:"
    drawn = [""] * len(columns) if mixture.is_chain or topology.shape == STAR else _lines(topology)
    for line, column in zip(drawn, topology.columns, strict=True):
        yield f"  {line}{_entry(columns[column])}"
    if mixture.has_classes:
        yield from _profiles(first.stochastic(), columns)


def _lines(topology: Topology) -> Iterator[str]:
    """What is drawn before each site. The largest branch goes straight on, so few are indented."""
    last, depths = {parent: site for site, parent in enumerate(topology.above)}, {ROOT: 0}
    for site, parent in enumerate(topology.above):
        depths[site] = depths[parent] + (aside := last[parent] != site)
        yield "│ " * depths[parent] + "├─" * aside + "● "


def _profiles(star: TensorNetwork, columns: Sequence[Column]) -> Iterator[str]:
    """Each class's share, and in it each label's probability, or a number's mean."""
    shares = star.cores[0].sum(axis=(1, 2, 3))
    table = [["class", *map(str, range(1, len(shares) + 1))], ["share", *_figures(shares)]]
    for column, site in zip(columns, star.topology.sites, strict=True):
        chances = star.cores[site][:, :, 0, 0]
        chances = chances / chances.sum(axis=1, keepdims=True).clip(1e-300)
        if bins := column.bins:
            inside = chances[:, : len(bins)]
            means = bins.rounded(inside @ bins.means / inside.sum(axis=1).clip(1e-300))
            table.append([f"{column.name}, mean", *column.notation.write(means, bins.decimals)])
        common = np.argsort(-shares @ chances, kind="stable")
        for code in sorted(common[common >= len(bins or ())][:_LABELS_SHOWN]):
            name = f"{column.name} = {column.labels[code] or '(empty)'}"
            table.append([name, *_figures(chances[:, code])])
    width = max(len(cell) for row in table for cell in row[1:])
    yield "class profiles:"
    for name, *cells in table:
        yield "  " + "  ".join([*(cell.rjust(width) for cell in cells), name])


def _figures(chances: np.ndarray) -> list[str]:
    return [f"{chance:.2f}" for chance in chances]


def lost(data: Pairs, model: np.ndarray, names: Sequence[str]) -> Iterator[str]:
    """The data's clear dependences of which the `model`'s mutual information holds the least."""
    clear, found = data.clear, data.beyond_chance
    pairs = np.argwhere(clear & (model < _KEPT * found))
    count = f"clear dependences between two columns: {clear.sum():,}"
    if not len(pairs):
        yield count + "; the model keeps at least a third of each" * bool(clear.any())
        return
    yield f"{count}; the model keeps less than a third of {len(pairs):,}. Lost most, in nats:"
    for a, b in pairs[np.argsort((model - found)[*pairs.T], kind="stable")[:_LOST_SHOWN]]:
        yield f"  data {found[a, b]:.3f}, model {model[a, b]:.3f}: {names[a]} and {names[b]}"
