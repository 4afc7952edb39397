"""Products of small real or complex arrays, for compiled code.

A BLAS call costs more than most of these products, and needs its rows copied side by side first.
Here they are picked where they lie. Each function below writes the instructions of one product,
so its Python loops are unrolled, and only those of `cgutils` remain.
"""

from collections.abc import Callable
from itertools import product as pairs
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tnexp.contraction.jit import plain
from tnexp.contraction.lanes import REGISTERS, Lanes, Value, whole
from tnexp.contraction.pointers import Pointer

# The options of `matmul`, to be added up.
SET, ADD, CONJUGATE_X, CONJUGATE_ALL = map(plain, (0, 1, 2, 4))
# Sums are taken in stretches of this many terms, whose rows of y stay in the cache.
_DEPTH = 128
# The (rows, vectors) of the result that are summed in registers at a time.
_TILES = [(8, 1), *((4, vectors) for vectors in range(2, REGISTERS // 8 + 1))]


class Axis(NamedTuple):
    """`count` places in memory: the i-th lies picks[i] × `stride` entries on. Picks are uint32."""

    picks: Pointer
    count: int  # type: ignore[assignment]
    stride: int


def _least(builder: Any, a: Value, b: Value) -> Value:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


def _picked(builder: Any, memory: Value, axis: Axis, index: Value) -> Value:
    pick = builder.zext(builder.load(builder.gep(axis.picks, [index])), index.type)
    return builder.gep(memory, [builder.mul(pick, axis.stride)])


def _write_tiles(
    lanes: Lanes, height: int, vectors: int, out: Value, out_rows: Axis, x: Value, x_rows: Axis,
    x_columns: Axis, y: Value, y_rows: Axis, width: Value, options: Value,
) -> None:  # fmt: skip
    """`matmul` for a `width` that ends within the last of so many vectors."""
    b, places = lanes.builder, list(pairs(range(height), range(vectors)))
    offsets = [whole(k * lanes.width) for k in range(vectors)]
    masks = [*[None] * (vectors - 1), lanes.first(b.sub(width, offsets[-1]))]
    add, conjugate_x, conjugate_all = (
        cgutils.is_true(b, b.and_(options, whole(k))) for k in (ADD, CONJUGATE_X, CONJUGATE_ALL)
    )
    with cgutils.for_range_slice(b, whole(0), out_rows.count, whole(height)) as (top, _):
        # The last tile repeats its last row.
        last = b.sub(out_rows.count, whole(1))
        rows = [_least(b, b.add(top, whole(i)), last) for i in range(height)]
        starts = [_picked(b, x, x_rows, row) for row in rows]
        totals = {place: cgutils.alloca_once_value(b, lanes.zero) for place in places}
        with cgutils.for_range(b, y_rows.count) as term:
            row = _picked(b, y, y_rows, term.index)
            pieces = [lanes.load(b.gep(row, [offsets[k]]), masks[k]) for k in range(vectors)]
            turns = [lanes.turns(piece, conjugate_x) for piece in pieces]
            for i, start in enumerate(starts):
                parts = lanes.repeated(b.load(_picked(b, start, x_columns, term.index)))
                for k, turn in enumerate(turns):
                    b.store(lanes.add_product(b.load(totals[i, k]), parts, turn), totals[i, k])
        targets = {
            (i, k): b.gep(_picked(b, out, out_rows, rows[i]), [offsets[k]]) for i, k in places
        }
        for total in totals.values():
            b.store(lanes.conjugated(b.load(total), conjugate_all), total)
        with b.if_then(add):
            for (i, k), total in totals.items():
                b.store(b.fadd(b.load(total), lanes.load(targets[i, k], masks[k])), total)
        for (i, k), total in totals.items():
            lanes.store(b.load(total), targets[i, k], masks[k])


def _write_matmul(lanes: Lanes, *args: Value) -> None:
    b, (out, out_rows, x, x_rows, x_columns, y, y_rows, width, options) = lanes.builder, args
    out_rows, x_rows, x_columns, y_rows = (
        Axis(*cgutils.unpack_tuple(b, axis)) for axis in (out_rows, x_rows, x_columns, y_rows)
    )
    panel = whole(len(_TILES) * lanes.width)
    with cgutils.for_range_slice(b, whole(0), y_rows.count, whole(_DEPTH)) as (first, _):
        count = _least(b, b.sub(y_rows.count, first), whole(_DEPTH))
        terms = [Axis(b.gep(a.picks, [first]), count, a.stride) for a in (x_columns, y_rows)]
        how = b.select(cgutils.is_true(b, first), b.or_(options, whole(ADD)), options)
        with cgutils.for_range_slice(b, whole(0), width, panel) as (left, _):
            rest = _least(b, b.sub(width, left), panel)
            needed = b.udiv(b.add(rest, whole(lanes.width - 1)), whole(lanes.width))
            for height, vectors in _TILES:
                with b.if_then(b.icmp_signed("==", needed, whole(vectors))):
                    _write_tiles(
                        lanes, height, vectors, b.gep(out, [left]), out_rows, x, x_rows, terms[0],
                        b.gep(y, [left]), terms[1], rest, how,
                    )  # fmt: skip
    b.ret_void()


def _matmul(
    _: Any, out: Any, out_rows: Any, x: Any, x_rows: Any, x_columns: Any, y: Any, y_rows: Any,
    width: Any, options: Any,
) -> Any:  # fmt: skip
    """out[out_rows, :width] = x[x_rows][:, x_columns] @ y[y_rows, :width], for pointers and `Axis`.

    There is at least one term, and `out_rows` are distinct.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
        function = cgutils.get_or_insert_function(builder.module, kind, f"tnexp_matmul_{x.dtype}")
        if function.is_declaration:
            function.linkage = "linkonce_odr"
            function.attributes.add("noinline")
            inner = ir.IRBuilder(function.append_basic_block())
            _write_matmul(Lanes(inner, x.dtype), *function.args)
        builder.call(function, args)

    return types.void(out, out_rows, x, x_rows, x_columns, y, y_rows, types.intp, types.intp), build


def _along(lanes: Lanes, count: Value, write: Callable[[Value, Value], None]) -> None:
    """`write(offset, mask)` for each vector of `count` entries, of which there is at least one."""
    b = lanes.builder
    last = b.and_(b.sub(count, whole(1)), whole(-lanes.width))
    with cgutils.for_range_slice(b, whole(0), last, whole(lanes.width)) as (offset, _):
        write(offset, None)
    write(last, lanes.first(b.sub(count, last)))


def _dot(_: Any, x: Any, y: Any, count: Any) -> Any:
    """Σ x · y over `count` entries, with no conjugate."""

    def build(context: Any, b: Any, signature: Any, args: Any) -> Value:
        lanes, total = Lanes(b, x.dtype), cgutils.alloca_once_value(b, Lanes.zero)

        def write(offset: Value, mask: Value) -> None:
            one, other = (lanes.load(b.gep(pointer, [offset]), mask) for pointer in args[:2])
            found = lanes.add_product(b.load(total), lanes.separated(one), lanes.turns(other))
            b.store(found, total)

        _along(lanes, args[2], write)
        sums = lanes.sums(b.load(total))
        return cgutils.make_anonymous_struct(b, sums) if lanes.parts == 2 else sums[0]

    return x.dtype(x, y, types.intp), build


def _multiply(_: Any, out: Any, x: Any, y: Any, count: Any, add: Any) -> Any:
    """out = x · y for each of `count` entries, or with `add` out += that. x may be one number."""
    many = isinstance(x, types.CPointer)

    def build(context: Any, b: Any, signature: Any, args: Any) -> None:
        lanes = Lanes(b, y.dtype)

        def write(offset: Value, mask: Value) -> None:
            def load(pointer: Value) -> Value:
                return lanes.load(b.gep(pointer, [offset]), mask)

            parts = lanes.separated(load(args[1])) if many else lanes.repeated(args[1])
            old = b.select(args[4], load(args[0]), lanes.zero)
            new = lanes.add_product(old, parts, lanes.turns(load(args[2])))
            lanes.store(new, b.gep(args[0], [offset]), mask)

        _along(lanes, args[3], write)

    return types.void(out, x if many else y.dtype, y, types.intp, types.boolean), build


matmul: Any = intrinsic(_matmul)
dot: Any = intrinsic(_dot)
multiply: Any = intrinsic(_multiply)
