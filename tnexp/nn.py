"""A PyTorch layer whose matrix is a matrix product operator (Novikov et al., arXiv:1509.06569)."""

import math
from collections.abc import Sequence
from typing import Any, Self

import torch

from tnexp.errors import InputError, require_from


def factors(size: int, count: int) -> list[int]:
    """So many even factors, whose product is `size` or else a little more."""

    def exact(size: int) -> list[int]:
        found, primes = [1] * count, []
        for prime in [*range(2, math.isqrt(size) + 1), 0]:
            while size > 1 and size % (prime or size) == 0:
                primes.append(prime or size)
                size //= primes[-1]
        for prime in reversed(primes):
            found[found.index(min(found))] *= prime
        return found

    return next(
        f for n in range(size, 2 * size + 1) if max(f := exact(n)) <= max(2, 2 * n ** (1 / count))
    )


class TTLinear(torch.nn.Module):
    """Like `torch.nn.Linear`, with `cores` (left, output, input, right) in place of its weight.

    `in_modes` and `out_modes` factor the two sizes. By default there are four, or more where one
    would pass 8. A size without such factors is padded.
    """

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Any = None,
        dtype: Any = None, *, rank: int = 8, in_modes: Sequence[int] | None = None,
        out_modes: Sequence[int] | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        require_from(1, whole=True, in_features=in_features, out_features=out_features, rank=rank)
        count = len(
            in_modes
            or out_modes
            or range(max(4, math.ceil(math.log(max(in_features, out_features), 8))))
        )
        self.in_features, self.out_features = in_features, out_features
        self.in_modes = list(in_modes or factors(in_features, count))
        self.out_modes = list(out_modes or factors(out_features, count))
        if (
            len(self.out_modes) != count
            or math.prod(self.in_modes) < in_features
            or math.prod(self.out_modes) < out_features
        ):
            raise InputError(
                "in_modes and out_modes must be as many, and multiply to the two sizes"
            )
        sizes = [m * n for m, n in zip(self.out_modes, self.in_modes, strict=True)]
        bonds = [min(rank, math.prod(sizes[:k]), math.prod(sizes[k:])) for k in range(count + 1)]
        shapes = zip(bonds, self.out_modes, self.in_modes, bonds[1:], strict=False)
        self.cores = torch.nn.ParameterList(
            torch.empty(s, device=device, dtype=dtype) for s in shapes
        )
        self.bias = (
            torch.nn.Parameter(torch.empty(out_features, device=device, dtype=dtype))
            if bias
            else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """The whole matrix gets the variance of `torch.nn.Linear`'s, 1 / (3 inputs)."""
        share = (3 * self.in_features / math.prod(self.in_modes)) ** (-1 / len(self.cores))
        for core in self.cores:
            torch.nn.init.normal_(core, std=math.sqrt(share / (core.shape[0] * core.shape[2])))
        if self.bias is not None:
            torch.nn.init.uniform_(self.bias, -(self.in_features**-0.5), self.in_features**-0.5)

    @classmethod
    def from_linear(cls, dense: torch.nn.Linear, rank: int = 8, **modes: Any) -> Self:
        """The layer of this `rank` that successive SVDs of a trained one give."""
        weight = dense.weight.detach()
        layer = cls(
            dense.in_features,
            dense.out_features,
            dense.bias is not None,
            weight.device,
            weight.dtype,
            rank=rank,
            **modes,
        )
        outs, ins = layer.out_modes, layer.in_modes
        rest = torch.nn.functional.pad(
            weight, (0, math.prod(ins) - weight.shape[1], 0, math.prod(outs) - len(weight))
        )
        rest = (
            rest.reshape(*outs, *ins)
            .permute([k + side for k in range(len(ins)) for side in (0, len(ins))])
            .double()
        )
        with torch.no_grad():
            for core in list(layer.cores)[:-1]:
                matrix = rest.reshape(core[..., 0].numel(), -1)
                left = torch.linalg.svd(matrix, full_matrices=False).U[:, : core.shape[3]]
                core.copy_(left.reshape(core.shape))
                rest = left.T @ matrix
            layer.cores[-1].copy_(rest.reshape(layer.cores[-1].shape))
            if layer.bias is not None:
                layer.bias.copy_(dense.bias)
        return layer

    @property
    def weight(self) -> torch.Tensor:
        """The matrix (output, input), for those who ask. `forward` never forms it."""
        return _merged(list(self.cores))[0, : self.out_features, : self.in_features, 0]

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if input.shape[-1] != self.in_features:
            raise InputError(f"the input has {input.shape[-1]} features, not {self.in_features}")
        rows, padding = math.prod(input.shape[:-1]), math.prod(self.in_modes) - self.in_features
        # (outputs so far, bond, inputs to come, row): the rows come last, so nothing is transposed.
        state = torch.nn.functional.pad(input.reshape(rows, self.in_features).T, (0, 0, 0, padding))
        done, ahead = 1, math.prod(self.in_modes)
        for core in self.cores:
            left, out, size, right = core.shape
            matrix = core.permute(1, 3, 0, 2).reshape(out * right, left * size)
            ahead = ahead // size
            state = matrix.expand(done, -1, -1) @ state.reshape(done, left * size, ahead * rows)
            done *= out
        found = state.reshape(done, rows)[: self.out_features].T
        return (found if self.bias is None else found + self.bias).reshape(
            *input.shape[:-1], self.out_features
        )

    def extra_repr(self) -> str:
        rank = max(len(core) for core in self.cores)
        sides = (self.in_features, self.in_modes), (self.out_features, self.out_modes)
        return " to ".join(f"{size} as {modes}" for size, modes in sides) + f", rank={rank}"


def _merged(cores: list[torch.Tensor]) -> torch.Tensor:
    whole = cores[0]
    for core in cores[1:]:
        whole = torch.einsum("aijb,bklc->aikjlc", whole, core).flatten(3, 4).flatten(1, 2)
    return whole
