"""The search for a dense tensor, where a fit can be exact and local optima differ by decades."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from tnexp.fitting.policy import TENSOR_LBFGS, optimiser_for
from tnexp.fitting.pursuit import pursue
from tnexp.fitting.search import explore, search
from tnexp.fitting.settings import Budget
from tnexp.fitting.spec import Spec
from tnexp.models.families import Family
from tnexp.models.gauge import truncated_svd
from tnexp.models.network import TensorNetwork
from tnexp.optimise.nmf import nmf
from tnexp.optimise.objectives import KL
from tnexp.optimise.protocols import EXACT, Fit, best_of


def _persist(
    spec: Spec, kl: KL, parents: Sequence[TensorNetwork], budget: Budget, rng: np.random.Generator
) -> Fit:
    """Search again while the fit is near but not exact, and then pursue it."""
    fit = _attempt(spec, kl, parents, budget, rng)
    for _ in range(budget.retries):
        if kl.is_exact(fit.loss) or fit.loss > budget.near:
            break
        fit = best_of(fit, _attempt(spec, kl, parents, budget, rng))
    return pursue(fit, kl, budget, rng) if spec.family.squared and kl.tensor.all() else fit


compress = partial(search, attempt=_persist)


def _attempt(
    spec: Spec, kl: KL, parents: Sequence[TensorNetwork], budget: Budget, rng: np.random.Generator
) -> Fit:
    """One whole search. Where the rank limits one bond at most, the tensor is just a matrix."""
    family, sizes = spec.family, kl.rows.sizes
    full = [min(math.prod(sizes[:k]), math.prod(sizes[k:])) for k in range(len(sizes))]
    bond, limited = int(np.argmax(full)), sum(size > spec.rank for size in full)
    matrix = kl.weights.reshape(math.prod(sizes[:bond]), -1)
    if not limited and not family.factored:
        entries, (rows, columns) = np.sqrt(matrix) if family.squared else matrix, matrix.shape
        pair = (np.eye(rows), entries) if rows <= columns else (entries, np.eye(columns))
        chain = unfolded(family, pair, sizes, bond).embedded(spec._replace(rank=1).blank(sizes))
        return Fit(chain, kl.loss(chain), f"{EXACT}, at full rank")
    if limited == 1 and family.nonnegative and not family.factored:
        pairs = [folded(parent, bond) for parent in parents]
        fit = explore(spec, KL(matrix), pairs, budget, rng, nmf)  # type: ignore[arg-type]
        return fit._replace(network=unfolded(family, fit.network.cores, sizes, bond))
    # A signed chain must stay positive, so it cannot be drawn at random.
    starts = islice(_truncations(spec, kl), max(1, budget.starts)) if family.signed else None
    return explore(spec, kl, parents, budget, rng, optimiser_for(family, TENSOR_LBFGS), starts)


def _truncations(spec: Spec, kl: KL) -> Iterator[TensorNetwork]:
    """Positive truncated TT-SVDs of the tensor, shrunk ever further towards the uniform one."""
    blank = spec.blank(kl.rows.sizes)
    for kept in np.linspace(1, 0, 21):
        rest, cores = kept * kl.weights + (1 - kept) / len(kl.weights), []
        for left, size, _, right in blank.shapes:
            matrix = rest.reshape(left * size, -1)
            basis = truncated_svd(matrix, right, -1).left
            rest = basis.T @ matrix
            cores.append(basis.reshape(left, size, 1, -1))
        if np.isfinite(kl.loss(chain := blank.with_cores([*cores[:-1], cores[-1] * rest]))):
            yield chain


def folded(chain: TensorNetwork, bond: int) -> TensorNetwork:
    """The chain as two sites, one for each side of `bond`."""
    halves = []
    for cores in (chain.cores[:bond], chain.cores[bond:]):
        merged = cores[0]
        for core in cores[1:]:
            merged = np.tensordot(merged, core, 1).reshape(len(merged), -1, 1, core.shape[3])
        halves.append(merged)
    return TensorNetwork.of(chain.family, halves)


def unfolded(
    family: Family, pair: Sequence[np.ndarray], sizes: Sequence[int], bond: int
) -> TensorNetwork:
    """The inverse of `folded`: the outer cores copy their symbols inwards."""
    cores = []
    for site, size in enumerate(sizes):
        before, after = math.prod(sizes[:site]), math.prod(sizes[site + 1 :])
        if site < bond:
            source = pair[0] if site == bond - 1 else np.eye(before * size)
            cores.append(source.reshape(before, size, 1, -1))
        else:
            source = pair[1] if site == bond else np.eye(size * after)
            cores.append(source.reshape(-1, size, 1, after))
    return TensorNetwork.of(family, cores)
