"""The fastest alternative known: the same NLL and gradient in jitted JAX.

Equal rows are merged. Each case takes the faster of a gather and a one-hot product, and of a scan
over cores padded to one shape and an unrolled walk over tnexp's own trimmed ones. A tree has only
the latter. To its advantage, it carries no log scale.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.tools import best_time
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import CHAIN, ROOT
from tnexp.optimise.objectives import NLL

jax.config.update("jax_enable_x64", True)


class Rival(NamedTuple):
    """The seconds for a gradient, the function that takes them, and a network as its parameters."""

    seconds: float
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]]
    params: Callable[[TensorNetwork], np.ndarray]
    way: str


def _stacked(chain: TensorNetwork) -> np.ndarray:
    """Cores padded to one shape: (site, symbol, left, purification, right)."""
    shape = (len(chain.cores), max(chain.sizes), chain.rank, chain.purification, chain.rank)
    stack = np.zeros(shape, chain.cores[0].dtype)
    for site, core in enumerate(chain.cores):
        left, size, _, right = core.shape
        stack[site, :size, :left, :, :right] = core.swapaxes(0, 1)
    return stack


def _params(network: TensorNetwork, scanned: bool) -> np.ndarray:
    """A non-negative network is trained by its entries' roots."""
    params = _stacked(network).view(float).ravel() if scanned else network.params
    return np.sqrt(params) if network.family.nonnegative else params


def _objective(network: TensorNetwork, target: NLL, scanned: bool, one_hot: bool) -> Callable:
    family, topology = network.family, network.topology
    codes = target.rows.codes.T[list(topology.columns)].astype(np.int32)
    symbols = jax.nn.one_hot(codes, max(network.sizes)) if one_hot else jnp.asarray(codes)
    weights = jnp.asarray(target.weights)

    def vector_step(v: jax.Array, core: jax.Array, x: jax.Array) -> jax.Array:
        if one_hot:
            return (jnp.einsum("na,xab->nxb", v, core[:, :, 0]) * x[:, : len(core), None]).sum(1)
        return jnp.einsum("na,nab->nb", v, core[:, :, 0][x])

    def matrix_step(rho: jax.Array, core: jax.Array, x: jax.Array) -> jax.Array:
        picked = jnp.einsum("nx,xamb->namb", x[:, : len(core)], core) if one_hot else core[x]
        return jnp.einsum(
            "ncmb,ncmd->nbd", jnp.einsum("nac,namb->ncmb", rho, picked), picked.conj()
        )

    def norm_step(state: jax.Array, core: jax.Array, _: jax.Array) -> jax.Array:
        if not family.squared:
            return state @ core.sum(axis=(0, 2))
        half = jnp.einsum("nac,xamb->nxcmb", state, core)
        return jnp.einsum("nxcmb,xcmd->nbd", half, core.conj())

    def scan(step: Callable, rows: int, axes: int, entries: jax.Array, x: jax.Array) -> jax.Array:
        start = jnp.zeros((rows, network.rank**axes), entries.dtype).at[:, 0].set(1)
        start = start.reshape(rows, *[network.rank] * axes)
        cores = entries.reshape(_stacked(network).shape)
        end = jax.lax.scan(lambda state, site: (step(state, *site), None), start, (cores, x))[0]
        return end.reshape(rows, -1)[:, 0]

    def walk(step: Callable, rows: int, axes: int, entries: jax.Array, x: jax.Array) -> jax.Array:
        ends, below = np.cumsum([core.size for core in network.cores]), {}
        for site, piece in reversed(list(enumerate(jnp.split(entries, ends[:-1])))):
            core = piece.reshape(network.shapes[site]).transpose(1, 3, 2, 0)
            state = below.pop(site, jnp.ones((rows, *[1] * axes), entries.dtype))
            sent, above = step(state, core, x[site]), topology.above[site]
            below[above] = below[above] * sent if above in below else sent
        return below[ROOT].reshape(rows, -1).sum(axis=1)

    def nll(params: jax.Array, symbols: jax.Array) -> jax.Array:
        entries = params[::2] + 1j * params[1::2] if family.complex else params
        entries, contract = entries**2 if family.nonnegative else entries, scan if scanned else walk
        step = matrix_step if family.purified else vector_step
        values = contract(step, len(weights), 1 + family.purified, entries, symbols)
        values = values * values.conj() if family.born else values
        norm = contract(norm_step, 1, 1 + family.squared, entries, symbols)[0]
        return jnp.log(norm.real) - weights @ jnp.log(values.real)

    compiled = jax.jit(jax.value_and_grad(nll))

    def objective(params: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = compiled(params, symbols)
        return float(loss), np.asarray(gradient)

    return objective


def fastest(network: TensorNetwork, target: NLL) -> Rival:
    rivals = []
    for scanned in (True, False) if network.topology.shape == CHAIN else (False,):
        params = _params(network, scanned)
        for one_hot in (False, True):
            if not one_hot and target.rows.codes.size * network.rank**2 > 5e8:
                continue  # its gathered matrices would take tens of gigabytes
            objective = _objective(network, target, scanned, one_hot)
            if abs(objective(params)[0] - target.loss(network)) > 1e-8:
                raise AssertionError("the baseline computes another NLL")
            way = f"{'scan' if scanned else 'unrolled'}, {'one-hot' if one_hot else 'gather'}"
            seconds = best_time(partial(objective, params))
            rivals.append(Rival(seconds, objective, partial(_params, scanned=scanned), way))
    return min(rivals, key=lambda rival: rival.seconds)
