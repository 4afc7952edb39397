"""The fastest alternative known: the same NLL and gradient as a jitted JAX scan.

Equal rows are merged, and each case uses the faster of a gather and a one-hot product. To its
advantage, it carries no log scale.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.tools import best_time
from tnexp.models.network import TensorNetwork
from tnexp.optimise.objectives import NLL

jax.config.update("jax_enable_x64", True)

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


def stacked(chain: TensorNetwork) -> np.ndarray:
    """Cores padded to one shape: (site, symbol, left, purification, right). Non-negative: roots."""
    shape = (len(chain.cores), max(chain.sizes), chain.rank, chain.purification, chain.rank)
    stack = np.zeros(shape, chain.cores[0].dtype)
    for site, core in enumerate(chain.cores):
        left, size, _, right = core.shape
        stack[site, :size, :left, :, :right] = core.swapaxes(0, 1)
    return np.sqrt(stack) if chain.family.nonnegative else stack


def _objective(chain: TensorNetwork, target: NLL, one_hot: bool) -> Objective:
    family, shape, rank = chain.family, stacked(chain).shape, chain.rank
    codes, weights = target.rows.codes.T.astype(np.int32), jnp.asarray(target.weights)
    symbols = jax.nn.one_hot(codes, shape[1]) if one_hot else jnp.asarray(codes)

    def vector_step(v: jax.Array, site: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        core, x = site[0][:, :, 0], site[1]
        if one_hot:
            return (jnp.einsum("na,xab->nxb", v, core) * x[:, :, None]).sum(axis=1), None
        return jnp.einsum("na,nab->nb", v, core[x]), None

    def matrix_step(rho: jax.Array, site: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        core, x = site
        picked = jnp.einsum("nx,xamb->namb", x, core) if one_hot else core[x]
        half = jnp.einsum("nac,namb->ncmb", rho, picked)
        return jnp.einsum("ncmb,ncmd->nbd", half, picked.conj()), None

    def norm_step(state: jax.Array, core: jax.Array) -> tuple[jax.Array, None]:
        if not family.squared:
            return state @ core.sum(axis=(0, 2)), None
        return jnp.einsum(
            "xcmb,xcmd->bd", jnp.einsum("ac,xamb->xcmb", state, core), core.conj()
        ), None

    def nll(params: jax.Array, symbols: jax.Array) -> jax.Array:
        cores = params[::2] + 1j * params[1::2] if family.complex else params
        cores = cores.reshape(shape) ** 2 if family.nonnegative else cores.reshape(shape)
        edge = jnp.eye(rank, dtype=cores.dtype)[0]
        square = jnp.outer(edge, edge)
        step, start = (matrix_step, square) if family.purified else (vector_step, edge)
        ends = jax.lax.scan(
            step, jnp.broadcast_to(start, (len(weights), *start.shape)), (cores, symbols)
        )[0]
        values = ends.reshape(len(weights), -1)[:, 0]
        values = values * values.conj() if family.squared and not family.purified else values
        norm = jax.lax.scan(norm_step, square if family.squared else edge, cores)[0].ravel()[0]
        return jnp.log(norm.real) - weights @ jnp.log(values.real)

    compiled = jax.jit(jax.value_and_grad(nll))

    def objective(params: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = compiled(params, symbols)
        return float(loss), np.asarray(gradient)

    return objective


def fastest(chain: TensorNetwork, target: NLL) -> tuple[float, Objective, np.ndarray]:
    """The seconds for a gradient, the function that takes them, and `chain` as its parameters."""
    params, timed = stacked(chain).view(float).ravel(), []
    for one_hot in (False, True):
        if not one_hot and target.rows.codes.size * chain.rank**2 > 5e8:
            continue  # its gathered matrices would take tens of gigabytes
        objective = _objective(chain, target, one_hot)
        if abs(objective(params)[0] - target.loss(chain)) > 1e-8:
            raise AssertionError("the baseline computes another NLL")
        timed.append((best_time(lambda objective=objective: objective(params)), objective))
    return *min(timed, key=lambda pair: pair[0]), params
