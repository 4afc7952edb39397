"""Starting points for the search: random chains, grown ones and kicked ones."""

from collections.abc import Sequence

import numpy as np

from tnexp.models.families import Family
from tnexp.models.gauge import schmidt_form, stochastic
from tnexp.models.network import TensorNetwork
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
    """The nearest chain of the family: a factored core's symbol depends on its right state only."""
    for site, core in enumerate(cores[:-1] if like.family.factored else []):
        emissions = core.sum(axis=0)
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
    centred = scatter or (family.born and not family.complex) or rng.random() < 0.5
    for shape, column in zip(like.shapes, like.topology.columns, strict=True):
        core, marginal = _noise(family, shape, rng), objective.marginals[column]
        if family.nonnegative:
            core *= np.sqrt(marginal + 1e-3)[:, None, None]
        elif centred:
            core *= scatter or 0.3
            core[0, :, 0, 0] += np.sqrt(marginal)
        cores.append(core)
    return _finish(like, cores)


def grown(parent: TensorNetwork, blank: TensorNetwork, rng: np.random.Generator) -> TensorNetwork:
    """A smaller model, embedded and disturbed so that the optimiser can use the new room."""
    family = blank.family
    if not family.nonnegative:
        small = parent.with_cores(schmidt_form(parent.cores)[0])
        cores, scale = small.embedded(blank).cores, rng.uniform(0.03, 0.3)
        return blank.with_cores([core + scale * _noise(family, core.shape, rng) for core in cores])
    # Each new state starts as a copy of an old one, picked in proportion to its use.
    split, sources, use = [], np.zeros(1, int), np.ones(1)
    for core, bond in zip(stochastic(parent.cores), blank.bonds[1:], strict=True):
        old, use = core.shape[3], use @ core.sum(axis=(1, 2))
        copies = np.searchsorted(use.cumsum()[:-1], rng.random(max(0, bond - old)))
        targets = np.concatenate([np.arange(old), copies])
        shared = (core / np.bincount(targets))[sources][..., targets]
        jitter = rng.uniform(0.5, 1.5, shared.shape)
        split.append(shared * jitter + 0.03 * _noise(family, shared.shape, rng))
        sources = targets
    return _finish(blank, split)


def kicked(chain: TensorNetwork, rng: np.random.Generator) -> TensorNetwork:
    """The chain, half of the time with a window of 2 to 5 sites partly redrawn."""
    family, sites = chain.family, len(chain.cores)
    width = int(rng.integers(2, 6))
    start = int(rng.integers(1 - width, sites))
    window = range(max(0, start), min(sites, start + width) if rng.random() < 0.5 else 0)
    strength = rng.uniform(0.3, 1.0)
    if not family.nonnegative:
        cores = schmidt_form(chain.cores)[0] if window else list(chain.cores)
        for site in window:
            cores[site] = cores[site] + strength * _noise(family, cores[site].shape, rng)
        return chain.with_cores(cores)
    # EM never revives a zero, so every entry is lifted.
    cores = [core + 0.1 / core[0].size for core in chain.cores]
    for site in window:
        cores[site] += strength * (_noise(family, cores[site].shape, rng) - cores[site])
    return _finish(chain, cores)


def resampled(objective: NLL, rng: np.random.Generator) -> NLL:
    """The objective with its rows reweighted at random, as in a harsh bootstrap.

    Its optima lie near the true ones, but the barriers between them are elsewhere.
    """
    shape = np.exp(rng.uniform(np.log(0.2), 0.0))
    return objective.reweighted(rng.gamma(shape, size=len(objective.weights)) + 1e-3)
