"""Views and matrix products for compiled code.

The products here are tiny and many. `np.dot` would copy a block of columns and cannot add to its
output, and `reshape` costs as much as the product, so these go straight to SciPy's BLAS.
"""

from typing import Any

import llvmlite.binding
import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from tnexp.contraction.jit import plain

llvmlite.binding.add_symbol(
    "tnexp_dgemm", get_cython_function_address("scipy.linalg.cython_blas", "dgemm")
)
_ANY, _MATRIX = types.voidptr, types.CPointer(types.float64)
_dgemm: Any = types.ExternalFunction(
    "tnexp_dgemm", types.void(*[_ANY] * 6, _MATRIX, _ANY, _MATRIX, _ANY, _ANY, _MATRIX, _ANY)
)

# Which factor `matmul` transposes.
PLAIN, LEFT_T, RIGHT_T = plain(0), plain(1), plain(2)
_N, _T = np.uint8(ord("N")), np.uint8(ord("T"))


def _by_reference(_: Any, value: Any) -> Any:
    """A pointer to a copy of a scalar, as Fortran takes its arguments."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, args[0]), cgutils.voidptr_t)

    return types.voidptr(value), build


def _address(_: Any, array: Any, offset: Any) -> Any:
    """A pointer to the element that lies `offset` elements after an array's first."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])

    return types.CPointer(array.dtype)(array, types.intp), build


_ref: Any = intrinsic(_by_reference)
_at: Any = intrinsic(_address)


def _view(_: Any, array: Any, offset: Any, shape: Any) -> Any:
    """`view(array, offset, shape)`: the memory from `offset` on, read in C order as `shape`."""
    signature = types.Array(array.dtype, len(shape), "C")(
        array, types.intp, types.UniTuple(types.intp, len(shape))
    )

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.compile_internal(
            builder, lambda a, start, axes: carray(_at(a, start), axes), signature, args
        )

    return signature, build


view: Any = intrinsic(_view)


def _gemm(a: np.ndarray, b: np.ndarray, out: np.ndarray, transpose: int, add: bool) -> None:
    inner = a.shape[0] if transpose == LEFT_T else a.shape[1]
    # BLAS reads columns first, so it is asked for outᵀ = bᵀ aᵀ. Its integers have 32 or 64 bits.
    # Numba's processors all store the low half first, so a pointer to 64 bits serves both.
    _dgemm(
        _ref(_T if transpose == RIGHT_T else _N), _ref(_T if transpose == LEFT_T else _N),
        _ref(np.int64(out.shape[1])), _ref(np.int64(out.shape[0])), _ref(np.int64(inner)),
        _ref(1.0),
        _at(b, 0), _ref(np.int64(b.strides[0] // 8)),
        _at(a, 0), _ref(np.int64(a.strides[0] // 8)),
        _ref(1.0 if add else 0.0),
        _at(out, 0), _ref(np.int64(out.strides[0] // 8)),
    )  # fmt: skip


def _matmul(_: Any, a: Any, b: Any, out: Any, transpose: Any, add: Any) -> Any:
    """`matmul(a, b, out, transpose, add)`: out = a b, or out += a b. Rows must be contiguous.

    Every call is cast to one signature, so the product is compiled once.
    """
    matrix = types.float64[:, :]

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.compile_internal(builder, _gemm, signature, args)

    return types.void(matrix, matrix, matrix, types.int64, types.boolean), build


matmul: Any = intrinsic(_matmul)
