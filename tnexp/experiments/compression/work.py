"""Fits to a dense tensor. There are thousands, so their cores are kept in a bare form."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tnexp.errors import RunError
from tnexp.models.chain import Chain
from tnexp.models.families import FAMILIES
from tnexp.runner.cells import Outcome
from tnexp.training.model import Model
from tnexp.training.search import Budget, search
from tnexp.training.target import Target

CONSTRUCTED = "constructed"


def _to_bytes(chain: Chain) -> bytes:
    head = [chain.family.name, chain.purification, *chain.bonds]
    return " ".join(map(str, head)).encode() + b"\n" + chain.params.astype("<f8").tobytes()


def _from_bytes(saved: bytes, sizes: Sequence[int]) -> Chain:
    head, body = saved.split(b"\n", 1)
    name, *numbers = head.decode().split()
    (slices, *bonds), family = map(int, numbers), FAMILIES[name]
    entries, cores = np.frombuffer(body, "<c16" if family.complex else "<f8").copy(), []
    for site, size in enumerate(sizes):
        shape = (bonds[site], size, slices, bonds[site + 1])
        cores.append(entries[: math.prod(shape)].reshape(shape))
        entries = entries[math.prod(shape) :]
    return Chain(family, cores)


@lru_cache(maxsize=1)
def _target(entries: bytes, shape: tuple[int, ...]) -> Target:
    """The cells of one tensor run one after another, and share its trees."""
    return Target.of_tensor(np.frombuffer(entries).reshape(shape))


def search_tensor(
    tensor: np.ndarray,
    model: Model,
    budget: Budget,
    parents: Sequence[bytes],
    rng: np.random.Generator,
) -> Outcome:
    target = _target(tensor.tobytes(), tensor.shape)
    fit = search(
        model, target, [_from_bytes(saved, tensor.shape) for saved in parents], budget, rng
    )
    kl = target.loss(fit.chain)
    if not math.isfinite(kl):
        raise RunError("the fitted model gives an entry of the tensor probability 0")
    return Outcome({"kl": kl, "status": fit.status}, _to_bytes(fit.chain), is_model=False)


def verify_chain(
    tensor: np.ndarray, chain: Chain, _parents: Sequence[bytes], _rng: np.random.Generator
) -> Outcome:
    return Outcome({"kl": Target.of_tensor(tensor).loss(chain), "status": CONSTRUCTED})
