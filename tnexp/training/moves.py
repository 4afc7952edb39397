"""Starting points for the search: random chains, grown ones and kicked ones."""

from collections.abc import Iterator, Sequence

import numpy as np

from tnexp.models.chain import Chain
from tnexp.models.families import Family
from tnexp.models.gauge import schmidt_form, stochastic, truncated_svd
from tnexp.training.target import Target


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


def _finish(family: Family, cores: list[np.ndarray]) -> Chain:
    """The nearest chain of the family: an HMM's symbol may depend on the right state only."""
    if family.name == "hmm":
        for site, core in enumerate(cores[:-1]):
            emissions = core.sum(axis=0)
            cores[site] = core.sum(axis=1, keepdims=True) * (emissions / emissions.sum(axis=0))
    return Chain(family, cores)


def random_chain(
    family: Family,
    target: Target,
    bonds: Sequence[int],
    purification: int,
    rng: np.random.Generator,
    scatter: float | None = None,
) -> Chain:
    """Random cores. Signed ones are drawn round zero, or round independent columns.

    A real Born machine always gets the second kind: an amplitude cannot change sign without making
    its row impossible on the way, so random signs would stay. `scatter` asks for that kind too.
    """
    cores, centred = [], scatter or family.name == "bm_real" or rng.random() < 0.5
    for site, marginal in enumerate(target.marginals):
        core = _noise(family, (bonds[site], len(marginal), purification, bonds[site + 1]), rng)
        if family.nonnegative:
            core *= np.sqrt(marginal + 1e-3)[:, None, None]
        elif centred:
            core *= scatter or 0.3
            core[0, :, 0, 0] += np.sqrt(marginal)
        cores.append(core)
    return _finish(family, cores)


def truncations(
    family: Family, target: Target, bonds: Sequence[int], count: int
) -> Iterator[Chain]:
    """Truncated TT-SVDs of the tensor, shrunk further and further towards uniform.

    Yields up to `count` of them whose entries are all positive. The uniform one always is.
    """
    for kept in np.linspace(1, 0, 21):
        rest, cores = kept * target.weights + (1 - kept) / len(target.weights), []
        for site, size in enumerate(target.sizes):
            matrix = rest.reshape(bonds[site] * size, -1)
            basis = truncated_svd(matrix, bonds[site + 1], -1).left
            rest = basis.T @ matrix
            cores.append(basis.reshape(bonds[site], size, 1, -1))
        chain = Chain(family, [*cores[:-1], cores[-1] * rest])
        if np.isfinite(target.loss(chain)):
            yield chain
            if not (count := count - 1):
                return


def grown(
    parent: Chain, family: Family, bonds: Sequence[int], purification: int, rng: np.random.Generator
) -> Chain:
    """A smaller model, embedded and disturbed so that the optimiser can use the new room."""
    if not family.nonnegative:
        small = Chain(parent.family, schmidt_form(parent.cores)[0])
        cores, scale = small.embedded(family, bonds, purification).cores, rng.uniform(0.03, 0.3)
        return Chain(family, [core + scale * _noise(family, core.shape, rng) for core in cores])
    # Each new state starts as a copy of an old one, picked in proportion to its use.
    split, sources, use = [], np.zeros(1, int), np.ones(1)
    for core, bond in zip(stochastic(parent.cores), bonds[1:], strict=True):
        old, use = core.shape[3], use @ core.sum(axis=(1, 2))
        copies = np.searchsorted(use.cumsum()[:-1], rng.random(max(0, bond - old)))
        targets = np.concatenate([np.arange(old), copies])
        shared = (core / np.bincount(targets))[sources][..., targets]
        jitter = rng.uniform(0.5, 1.5, shared.shape)
        split.append(shared * jitter + 0.03 * _noise(family, shared.shape, rng))
        sources = targets
    return _finish(family, split)


def kicked(chain: Chain, rng: np.random.Generator) -> Chain:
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
        return Chain(family, cores)
    # EM never revives a zero, so every entry is lifted.
    cores = [core + 0.1 / core[0].size for core in chain.cores]
    for site in window:
        cores[site] += strength * (_noise(family, cores[site].shape, rng) - cores[site])
    return _finish(family, cores)


def resampled(target: Target, rng: np.random.Generator) -> Target:
    """The target with its rows reweighted at random, as in a harsh bootstrap.

    Its optima lie near the true ones, but the barriers between them are elsewhere.
    """
    shape = np.exp(rng.uniform(np.log(0.2), 0.0))
    return target.reweighted(rng.gamma(shape, size=len(target.weights)) + 1e-3)
