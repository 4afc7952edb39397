"""A mixture's cores in a model file: format 1 for one chain, and format 2 for anything else."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tnexp.models.families import Family, family_named
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import ROOT, Topology

Arrays = dict[str, np.ndarray]
Cores = list[np.ndarray]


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


def read(meta: Mapping[str, Any], arrays: Arrays, listed: list[int], sizes: list[int]) -> Mixture:
    """`listed` are the table's columns in the file's order, and `sizes` their numbers of labels."""
    family = family_named(meta["model"])
    if meta["format"] == 1:
        cores = [arrays[f"core_{k}"] for k in range(len(listed))]
        if len(cores[0]) != 1 or cores[-1].shape[3] != 1:
            raise ValueError("its outer bonds are not of size 1")
        chain = _network(family, range(ROOT, len(listed) - 1), cores, listed, sizes)
        return _split(chain, int(meta.get("members", 1)))
    weights, members = np.array([member["weight"] for member in meta["members"]], float), []
    if not (abs(weights.sum() - 1) < 1e-6 and weights.min() >= 0):
        raise ValueError("its members' weights are negative, or do not add up to 1")
    for j in np.flatnonzero(weights):
        cores = _cut(arrays[f"member_{j}_shapes"], arrays[f"member_{j}_entries"], sizes)
        own = family_named(meta["members"][j].get("model", family.name))
        members.append(_network(own, meta["members"][j]["parents"], cores, listed, sizes))
    return Mixture(members, weights[weights > 0].tolist())


def _cut(shapes: np.ndarray, entries: np.ndarray, sizes: list[int]) -> Cores:
    """With 0 symbols, a core is a transition (left, right) and an emission (symbol, right)."""
    cores = []
    for (a, x, m, b), size in zip(shapes.tolist(), sizes, strict=True):
        shape = (a, x, m, b) if x else (a + size, m, b)
        piece, entries = entries[: math.prod(shape)].reshape(shape), entries[math.prod(shape) :]
        cores.append(piece if x else piece[:a, None] * piece[a:])
    if len(entries):
        raise ValueError("a member has more entries than its shapes hold")
    return cores


def _network(
    family: Family, parents: Sequence[int], cores: Cores, listed: list[int], sizes: list[int]
) -> TensorNetwork:
    """All come in the file's order. The kernel trusts its shapes, so they are checked here."""
    tree, found = Topology(tuple(parents)), {}
    root, roots = len(cores[tree.columns[0]]), parents.count(ROOT)
    for k, (parent, core, size) in enumerate(zip(parents, cores, sizes, strict=True)):
        left, slices = root if parent == ROOT else cores[parent].shape[3], core.shape[2]
        if core.shape[:-1] != (left, size, slices if family.purified else 1) or not core.size:
            raise ValueError(f"core_{k} has the wrong shape")
        core = core.astype(family.dtype, casting="same_kind", copy=False)
        if not np.isfinite(core).all() or (family.nonnegative and (core < 0).any()):
            raise ValueError(f"core_{k} has entries that {family.name} cannot have")
        if not core.any():
            raise ValueError("it gives every row probability 0")
        # A bond that meets only this core is summed once and for all.
        lone = (0,) * (parent == ROOT and roots == 1) + (3,) * (tree.sites[k] in tree.leaves)
        found[listed[k]] = core.sum(axis=lone, keepdims=True) if lone else core
    places = [*listed, ROOT]
    topology = Topology(tuple(places[parents[k]] for k in np.argsort(listed)))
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
