"""Starting points for the search: random networks, grown ones and kicked ones."""

from collections.abc import Sequence

import numpy as np

from tnexp.models.families import Family
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import CHAIN, ROOT
from tnexp.optimise.objectives import NLL


def _noise(family: Family, shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """A random core whose rows have about unit length, or if non-negative unit sum."""
    left, size, slices, right = shape
    if family.nonnegative:
        core = rng.exponential(size=shape) ** 2
        return core / core.sum(axis=(1, 2, 3), keepdims=True)
    parts = 2 if family.complex else 1
    core = rng.standard_normal((left, size, slices, right * parts))
    core /= np.sqrt(size * slices * right * parts)
    return core.view(complex) if family.complex else core


def _finish(like: TensorNetwork, cores: list[np.ndarray]) -> TensorNetwork:
    """The nearest network of the family: a factored core's symbol follows its right state."""
    for site in sorted(set(like.topology.above) - {ROOT}) if like.family.factored else []:
        emissions = (core := cores[site]).sum(axis=0)
        cores[site] = core.sum(axis=1, keepdims=True) * (emissions / emissions.sum(axis=0))
    return like.with_cores(cores)


def random_start(
    like: TensorNetwork, objective: NLL, rng: np.random.Generator, scatter: float | None = None
) -> TensorNetwork:
    """Random cores of the same shapes. Signed ones lie round zero, or round independent columns.

    A real Born machine always gets the second kind: an amplitude cannot change sign without making
    its row impossible on the way, so random signs would stay. `scatter` asks for that kind too.
    """
    family, cores = like.family, []
    # Where branches multiply, a state that only noise reaches would get no gradient.
    states = np.arange(1 if like.topology.shape == CHAIN else like.rank)
    centred = (
        scatter or len(states) > 1 or (family.born and not family.complex) or rng.random() < 0.5
    )
    for shape, column in zip(like.shapes, like.topology.columns, strict=True):
        core, marginal = _noise(family, shape, rng), objective.marginals[column]
        if family.nonnegative:
            core *= np.sqrt(marginal + 1e-3)[:, None, None]
        elif centred:
            core *= scatter or 0.3
            core[states % shape[0], :, 0, states % shape[3]] += np.sqrt(marginal)
        cores.append(core)
    return _finish(like, cores)


def grown(parent: TensorNetwork, blank: TensorNetwork, rng: np.random.Generator) -> TensorNetwork:
    """A smaller model, embedded and disturbed so that the optimiser can use the new room."""
    family = blank.family
    if not family.nonnegative:
        small = parent.with_cores(parent.normal_form()[0])
        cores, scale = small.embedded(blank).cores, rng.uniform(0.03, 0.3)
        return blank.with_cores([core + scale * _noise(family, core.shape, rng) for core in cores])
    # Each new state starts as a copy of an old one, picked in proportion to its use.
    old, cores = parent.stochastic().cores, []
    uses, states = {ROOT: old[0].sum(axis=(1, 2, 3))}, {}

    def split(bond: int) -> np.ndarray:
        use, size = uses[bond], blank.bonds[bond + 1]
        copies = np.searchsorted(use.cumsum()[:-1], rng.random(max(0, size - len(use))))
        return np.concatenate([np.arange(len(use)), copies])

    states[ROOT] = split(ROOT)
    for site, (core, above) in enumerate(zip(old, parent.topology.above, strict=True)):
        uses[site] = (uses[above] if site else np.ones(len(core))) @ core.sum(axis=(1, 2))
        states[site] = targets = split(site)
        shared = (core / np.bincount(targets))[states[above]][..., targets]
        jitter = rng.uniform(0.5, 1.5, shared.shape)
        noise = _noise(family, shared.shape, rng)
        cores.append(shared * jitter + 0.03 * noise / (1 if site else len(noise)))
    return _finish(blank, cores)


def kicked(network: TensorNetwork, rng: np.random.Generator) -> TensorNetwork:
    """The network, half of the time with a window of 2 to 5 sites partly redrawn."""
    family, sites = network.family, len(network.cores)
    width = int(rng.integers(2, 6))
    start = int(rng.integers(1 - width, sites))
    window = range(max(0, start), min(sites, start + width) if rng.random() < 0.5 else 0)
    strength = rng.uniform(0.3, 1.0)
    if not family.nonnegative:
        cores = network.normal_form()[0] if window else list(network.cores)
        for site in window:
            cores[site] = cores[site] + strength * _noise(family, cores[site].shape, rng)
        return network.with_cores(cores)
    # EM never revives a zero, so every entry is lifted.
    cores = [core + 0.1 / core[0].size for core in network.cores]
    for site in window:
        cores[site] += strength * (_noise(family, cores[site].shape, rng) - cores[site])
    return _finish(network, cores)


def resampled(objective: NLL, rng: np.random.Generator) -> NLL:
    """The objective with its rows reweighted at random, as in a harsh bootstrap.

    Its optima lie near the true ones, but the barriers between them are elsewhere.
    """
    shape = np.exp(rng.uniform(np.log(0.2), 0.0))
    return objective.reweighted(rng.gamma(shape, size=len(objective.weights)) + 1e-3)
