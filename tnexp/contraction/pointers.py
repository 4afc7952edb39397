"""Pointers and views for compiled code, where a slice or a `reshape` costs as much as a product.

Neither keeps its array alive, and neither is checked.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

Pointer = Any


def _address(context: Any, builder: Any, kind: Any, memory: Any, offset: Any) -> Any:
    if isinstance(kind, types.Array):
        memory = context.make_array(kind)(context, builder, memory).data
    return builder.gep(memory, [offset])


def _at(_: Any, memory: Any, offset: Any) -> Any:
    """`at(memory, offset)`: a pointer so many entries into an array, or on from a pointer."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _address(context, builder, memory, *args)

    return types.CPointer(memory.dtype)(memory, types.intp), build


def _view(_: Any, memory: Any, offset: Any, shape: Any) -> Any:
    """`view(memory, offset, shape)`: the entries from `offset` on, read in C order as `shape`."""
    kind = types.Array(memory.dtype, len(shape), "C")

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        axes, array = (
            cgutils.unpack_tuple(builder, args[2]),
            context.make_array(kind)(context, builder),
        )
        strides = [cgutils.intp_t(memory.dtype.bitwidth // 8)]
        for axis in axes[:0:-1]:
            strides.insert(0, builder.mul(axis, strides[0]))
        first = _address(context, builder, memory, *args[:2])
        populate_array(array, first, axes, strides, strides[-1], meminfo=None)
        return array._getvalue()

    return kind(memory, types.intp, types.UniTuple(types.intp, len(shape))), build


at: Any = intrinsic(_at)
view: Any = intrinsic(_view)
