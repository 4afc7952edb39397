"""A mixture's cores in a model file: format 1 for one chain, and format 2 for anything else."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tnexp.models.families import Family, family_named
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import CHAIN, ROOT, Topology

Arrays = dict[str, np.ndarray]
Cores = list[np.ndarray]


def write(mixture: Mixture) -> tuple[dict[str, Any], Arrays, Sequence[int]]:
    """The meta, the arrays, and the table's columns in the order in which the file lists them."""
    first = mixture.members[0]
    if len(mixture.members) == 1 and first.topology.shape == CHAIN:
        first = mixture.as_chain()
        arrays = {f"core_{site}": core for site, core in enumerate(first.cores)}
        return {"model": first.family.name}, arrays, first.topology.columns
    members, arrays = [], {}
    for j, (member, weight) in enumerate(zip(mixture.members, mixture.weights, strict=True)):
        own = {"model": member.family.name} if member.family != first.family else {}
        topology, cores = member.topology, [member.cores[site] for site in member.topology.sites]
        members.append({"weight": weight, "parents": topology.visible.parents, **own})
        shapes = np.array([core.shape for core in cores])
        for column in topology.owners:
            moving = member.cores[topology.above[topology.sites[column]]]
            shapes[column] = len(moving), 0, 1, moving.shape[3]
            cores[column] = np.concatenate([moving[:, 0, 0], cores[column][:, :, 0, 0].T])
        arrays[f"member_{j}_shapes"] = shapes
        arrays[f"member_{j}_entries"] = np.concatenate(cores, axis=None)
    return {"format": 2, "model": first.family.name, "members": members}, arrays, range(len(cores))


def read(meta: Mapping[str, Any], arrays: Arrays, listed: list[int], sizes: list[int]) -> Mixture:
    """`listed` are the table's columns in the file's order, and `sizes` their numbers of labels."""
    family = family_named(meta["model"])
    if meta["format"] == 1:
        chain = read_chain(family, [arrays[f"core_{k}"] for k in range(len(listed))], sizes, listed)
        return _split(chain, int(meta.get("members", 1)))
    weights, members = np.array([member["weight"] for member in meta["members"]], float), []
    if not (abs(weights.sum() - 1) < 1e-6 and weights.min() >= 0):
        raise ValueError("its members' weights are negative, or do not add up to 1")
    for j in np.flatnonzero(weights):
        cores = _cut(arrays[f"member_{j}_shapes"], arrays[f"member_{j}_entries"], sizes)
        own = family_named(meta["members"][j].get("model", family.name))
        members.append(_network(own, meta["members"][j]["parents"], cores, listed, sizes))
    return Mixture(members, weights[weights > 0].tolist())


def read_chain(
    family: Family, cores: Cores, sizes: list[int], listed: Sequence[int] = ()
) -> TensorNetwork:
    if len(cores[0]) != 1 or cores[-1].shape[3] != 1:
        raise ValueError("its outer bonds are not of size 1")
    parents, listed = range(ROOT, len(cores) - 1), list(listed or range(len(cores)))
    return _network(family, parents, [[core] for core in cores], listed, sizes)


def _cut(shapes: np.ndarray, entries: np.ndarray, sizes: list[int]) -> list[Cores]:
    """Each column's core. With 0 symbols, a hidden core and then the column's own."""
    cores = []
    for (a, x, m, b), size in zip(shapes.tolist(), sizes, strict=True):
        shape = (a, x, m, b) if x else (a + size, 1, m, b)
        piece, entries = entries[: math.prod(shape)].reshape(shape), entries[math.prod(shape) :]
        cores.append([piece] if x else [piece[:a], piece[a:].transpose(3, 0, 2, 1)])
    if len(entries):
        raise ValueError("a member has more entries than its shapes hold")
    return cores


def _network(
    family: Family, parents: Sequence[int], cores: list[Cores], listed: list[int], sizes: list[int]
) -> TensorNetwork:
    """All come in the file's order. The kernel trusts its shapes, so they are checked here."""
    tree, found, hidden = Topology(tuple(parents)), {}, {}
    root, roots = len(cores[tree.columns[0]][0]), parents.count(ROOT)
    for k, (parent, parts, size) in enumerate(zip(parents, cores, sizes, strict=True)):
        left, core = root if parent == ROOT else cores[parent][0].shape[3], parts[0]
        slices, factored = core.shape[2] if family.purified else 1, len(parts) > 1
        shape = (len(core), parts[-1].shape[1], core.shape[2])
        if shape != (left, size, slices) or not core.size or factored > family.nonnegative:
            raise ValueError(f"core_{k} has the wrong shape")
        parts = [part.astype(family.dtype, casting="same_kind", copy=False) for part in parts]
        if not all(np.isfinite(p).all() and (p >= 0).all() >= family.nonnegative for p in parts):
            raise ValueError(f"core_{k} has entries that {family.name} cannot have")
        if not all(part.any() for part in parts):
            raise ValueError("it gives every row probability 0")
        # A bond that meets only this core is summed once and for all.
        if parent == ROOT and roots == 1:
            parts[0] = parts[0].sum(axis=0, keepdims=True)
        if tree.sites[k] in tree.leaves:
            parts = [np.tensordot(parts[0][:, 0, 0], parts[1], 1)] if factored else parts
            parts = [parts[0].sum(axis=3, keepdims=True)]
        found[listed[k]], hidden[listed[k]] = parts[-1], parts[:-1]
    places, owners = [*listed, ROOT], sorted(column for column in hidden if hidden[column])
    topology = Topology(tuple(places[parents[k]] for k in np.argsort(listed))).factored(owners)
    found |= {len(listed) + k: hidden[column][0] for k, column in enumerate(owners)}
    return TensorNetwork.of(family, [found[column] for column in topology.columns], topology)


def _split(chain: TensorNetwork, count: int) -> Mixture:
    """Format 1 holds an average as `count` equal blocks along each core's diagonal."""
    if count == 1:
        return Mixture.of(chain)
    members = []
    for k in range(min(count, chain.rank)):
        cores = [chain.cores[0], *(np.split(core, count)[k] for core in chain.cores[1:])]
        cores[:-1] = [np.split(core, count, axis=3)[k] for core in cores[:-1]]
        members.append(chain.with_cores(cores))
    inside = sum(np.count_nonzero(member.params) for member in members)
    if chain.family.squared or len(members) < count or inside != np.count_nonzero(chain.params):
        raise ValueError("its cores are not those of an average of `members` chains")
    return Mixture.summing(members, [0.0] * count)
