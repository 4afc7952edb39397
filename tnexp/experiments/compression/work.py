"""Fits to a dense tensor. There are thousands, so their cores are kept in a bare form."""

import json
import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tnexp.errors import RunError
from tnexp.fitting.settings import Budget
from tnexp.fitting.spec import Spec
from tnexp.fitting.tensors import compress
from tnexp.models.families import FAMILIES
from tnexp.models.network import TensorNetwork
from tnexp.optimise.objectives import KL
from tnexp.runner.cells import Outcome

CONSTRUCTED = "constructed"


def _to_bytes(chain: TensorNetwork) -> bytes:
    head = json.dumps([chain.family.name, chain.shapes])
    return head.encode() + b"\n" + chain.params.astype("<f8").tobytes()


def _from_bytes(saved: bytes) -> TensorNetwork:
    head, body = saved.split(b"\n", 1)
    name, shapes = json.loads(head)
    blank = TensorNetwork.of(FAMILIES[name], list(map(np.zeros, shapes)))
    return blank.with_params(np.frombuffer(body, "<f8").copy())


@lru_cache(maxsize=1)
def _objective(entries: bytes, shape: tuple[int, ...]) -> KL:
    """The cells of one tensor run one after another, and share its patterns."""
    return KL(np.frombuffer(entries).reshape(shape))


def search_tensor(
    tensor: np.ndarray, spec: Spec, budget: Budget, parents: Sequence[bytes],
    rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    objective = _objective(tensor.tobytes(), tensor.shape)
    fit = compress(spec, objective, list(map(_from_bytes, parents)), budget, rng)
    kl = objective.loss(fit.network)
    if not math.isfinite(kl):
        raise RunError("the fitted model gives an entry of the tensor probability 0")
    return Outcome({"kl": kl, "status": fit.status}, _to_bytes(fit.network), is_model=False)


def verify_chain(
    tensor: np.ndarray, chain: TensorNetwork, _parents: Sequence[bytes], _rng: np.random.Generator
) -> Outcome:
    return Outcome({"kl": KL(tensor).loss(chain), "status": CONSTRUCTED})
