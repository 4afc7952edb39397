"""A mixture's cores in a model file: format 1 for one chain, and format 2 for anything else."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tnexp.models.families import Family, family_named
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import ROOT, Topology

Arrays = dict[str, np.ndarray]


def write(mixture: Mixture) -> tuple[dict[str, Any], Arrays, Sequence[int]]:
    """The meta, the arrays, and the table's columns in the order in which the file lists them."""
    first = mixture.members[0]
    if len(mixture.members) == 1 and first.topology.is_chain:
        arrays = {f"core_{site}": core for site, core in enumerate(first.cores)}
        return {"model": first.family.name}, arrays, first.topology.columns
    members, arrays = [], {}
    for j, (member, weight) in enumerate(zip(mixture.members, mixture.weights, strict=True)):
        own = {"model": member.family.name} if member.family != first.family else {}
        members.append({"weight": weight, "parents": member.topology.parents, **own})
        cores = [member.cores[site] for site in member.topology.sites]
        arrays[f"member_{j}_shapes"] = np.array([core.shape for core in cores])
        arrays[f"member_{j}_entries"] = np.concatenate(cores, axis=None)
    return {"format": 2, "model": first.family.name, "members": members}, arrays, range(len(cores))


def read(
    meta: Mapping[str, Any], arrays: Arrays, listed: Sequence[int], sizes: Sequence[int]
) -> Mixture:
    """`listed` are the table's columns in the file's order, and `sizes` their numbers of labels."""
    if meta["format"] == 1:
        cores = {column: arrays[f"core_{k}"] for k, column in enumerate(listed)}
        chain = _network(
            family_named(meta["model"]), Topology.path(listed), cores, sizes, closed=True
        )
        return (
            _split(chain, count)
            if (count := int(meta.get("members", 1))) != 1
            else Mixture.of(chain)
        )
    weights, members = [float(member["weight"]) for member in meta["members"]], []
    if not (abs(sum(weights) - 1) < 1e-6 and min(weights) >= 0):
        raise ValueError("its members' weights are negative, or do not add up to 1")
    for j, member in enumerate(meta["members"]):
        places = {ROOT: ROOT, **dict(enumerate(listed))}
        parents = {
            column: places.get(k, column)
            for column, k in zip(listed, member["parents"], strict=True)
        }
        found = _cut(
            arrays[f"member_{j}_shapes"], arrays[f"member_{j}_entries"], [sizes[k] for k in listed]
        )
        family, cores = (
            family_named(member.get("model", meta["model"])),
            dict(zip(listed, found, strict=True)),
        )
        topology = Topology(tuple(parents[column] for column in range(len(listed))))
        members.append(_network(family, topology, cores, sizes))
    return Mixture(
        [m for m, w in zip(members, weights, strict=True) if w], [w for w in weights if w]
    )


def _cut(shapes: np.ndarray, entries: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """With 0 symbols, a core is a transition (left, right) and an emission (symbol, right)."""
    cores = []
    for (a, x, m, b), size in zip(shapes.tolist(), sizes, strict=True):
        piece, entries = np.split(entries, [a * x * m * b if x else (a + size) * b])
        tables = piece.reshape(a + size, m, b) if not x else None
        cores.append(piece.reshape(a, x, m, b) if tables is None else tables[:a, None] * tables[a:])
    if len(entries):
        raise ValueError("a member has more entries than its shapes hold")
    return cores


def _network(
    family: Family, topology: Topology, by_column: Mapping[int, np.ndarray], sizes: Sequence[int],
    closed: bool = False,
) -> TensorNetwork:  # fmt: skip
    """The compiled kernel trusts the shapes that it is given, so a file's are checked here.

    If `closed`, the outer bonds must have size 1. Else those that meet one core are summed now.
    """
    if not topology.columns:
        raise ValueError("it has no column")
    bonds, cores = {ROOT: 1 if closed else len(by_column[topology.columns[0]])}, []
    for site, (column, parent) in enumerate(zip(topology.columns, topology.above, strict=True)):
        core, leaf = (
            by_column[column].astype(family.dtype, casting="same_kind"),
            site in topology.leaves,
        )
        slices, bonds[site] = (
            core.shape[2] if family.purified else 1,
            1 if closed and leaf else core.shape[3],
        )
        if core.shape != (bonds[parent], sizes[column], slices, bonds[site]) or not core.size:
            raise ValueError(f"core_{site} has the wrong shape")
        if not np.isfinite(core).all() or (family.nonnegative and (core < 0).any()):
            raise ValueError(f"core_{site} has entries that {family.name} cannot have")
        if not core.any():
            raise ValueError("it gives every row probability 0")
        cores.append(core.sum(axis=3, keepdims=True) if leaf else core)
    if topology.above.count(ROOT) == 1:
        cores[0] = cores[0].sum(axis=0, keepdims=True)
    return TensorNetwork.of(family, cores, topology)


def _split(chain: TensorNetwork, count: int) -> Mixture:
    """Format 1 holds an average as `count` equal blocks along each core's diagonal."""
    members = []
    for k in range(min(count, chain.rank)):
        cores = [
            core if site == 0 else np.split(core, count)[k] for site, core in enumerate(chain.cores)
        ]
        cores[:-1] = [np.split(core, count, axis=3)[k] for core in cores[:-1]]
        members.append(chain.with_cores(cores))
    inside = sum(np.count_nonzero(member.params) for member in members)
    if chain.family.squared or len(members) < count or inside != np.count_nonzero(chain.params):
        raise ValueError("its cores are not those of an average of `members` chains")
    return Mixture.summing(members, [0.0] * count)
