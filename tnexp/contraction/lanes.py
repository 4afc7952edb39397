"""The processor's vector instructions, as Numba's code generator takes them.

A vector has a few *lanes*. A real entry fills one, and a complex entry two: real, then imaginary.
Left to itself, the compiler uses vectors only in long loops, and a bond is short.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

Value = Any

_FEATURES = (getattr(config, "CPU_FEATURES", None) or get_host_cpu_features()).split(",")
LANES = 8 if "+avx512f" in _FEATURES else 4 if "+avx" in _FEATURES else 2
# How many vectors the registers hold.
REGISTERS = 16 if "+sse2" in _FEATURES and LANES < 8 else 32

_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)
_VECTOR, _BITS = ir.VectorType(_DOUBLE, LANES), ir.VectorType(ir.IntType(64), LANES)


def whole(number: int) -> Value:
    return ir.IntType(64)(int(number))


class Lanes:
    """Writes instructions on vectors of `width` entries of one type."""

    zero = _VECTOR([0.0] * LANES)

    def __init__(self, builder: Any, dtype: Any) -> None:
        self.builder, self.parts = builder, 2 if isinstance(dtype, types.Complex) else 1
        self.width = LANES // self.parts

    def _call(self, name: str, result: Any, *args: Value, **flags: Any) -> Value:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, args, **flags)

    def _shuffled(self, vector: Value, order: Sequence[int]) -> Value:
        places = ir.VectorType(_INDEX, len(order))(list(order))
        return self.builder.shuffle_vector(vector, vector, places)

    def _everywhere(self, number: Value) -> Value:
        blank = ir.VectorType(number.type, LANES)(ir.Undefined)
        return self._shuffled(self.builder.insert_element(blank, number, _INDEX(0)), [0] * LANES)

    def first(self, count: Value) -> Value:
        """The mask of so many entries."""
        places = _BITS([lane // self.parts for lane in range(LANES)])
        return self.builder.icmp_signed("<", places, self._everywhere(count))

    def load(self, pointer: Value, mask: Value = None) -> Value:
        """Memory outside the mask is not touched, and reads as 0."""
        pointer = self.builder.bitcast(pointer, _VECTOR.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=8)
        return self._call(f"masked.load.v{LANES}f64", _VECTOR, pointer, _INDEX(8), mask, self.zero)

    def store(self, vector: Value, pointer: Value, mask: Value = None) -> None:
        pointer = self.builder.bitcast(pointer, _VECTOR.as_pointer())
        if mask is None:
            self.builder.store(vector, pointer, align=8)
        else:
            self._call(f"masked.store.v{LANES}f64", ir.VoidType(), vector, pointer, _INDEX(8), mask)

    def repeated(self, entry: Value) -> list[Value]:
        """For each part of one entry, a vector that is full of it."""
        if self.parts == 1:
            return [self._everywhere(entry)]
        return [self._everywhere(self.builder.extract_value(entry, part)) for part in (0, 1)]

    def separated(self, vector: Value) -> list[Value]:
        """For each part, a vector that has it in all the lanes of each entry."""
        firsts = [lane - lane % self.parts for lane in range(LANES)]
        return [self._shuffled(vector, [k + part for k in firsts]) for part in range(self.parts)]

    def _negated(self, vector: Value, real: Value, imaginary: Value) -> Value:
        """With another sign in each part whose truth value is set."""
        builder, odd = self.builder, ir.VectorType(ir.IntType(1), LANES)([0, 1] * (LANES // 2))
        flags = builder.select(odd, self._everywhere(imaginary), self._everywhere(real))
        signs = builder.shl(builder.zext(flags, _BITS), _BITS([63] * LANES))
        return builder.bitcast(builder.xor(builder.bitcast(vector, _BITS), signs), _VECTOR)

    def conjugated(self, vector: Value, wanted: Value) -> Value:
        return vector if self.parts == 1 else self._negated(vector, cgutils.false_bit, wanted)

    def turns(self, vector: Value, backwards: Value = cgutils.false_bit) -> list[Value]:
        """What each part of another factor multiplies: the vector, and i or -i times it."""
        if self.parts == 1:
            return [vector]
        swapped = self._shuffled(vector, [lane ^ 1 for lane in range(LANES)])
        return [vector, self._negated(swapped, self.builder.not_(backwards), backwards)]

    def add_product(self, total: Value, parts: Sequence[Value], turns: Sequence[Value]) -> Value:
        for part, turn in zip(parts, turns, strict=True):
            total = self._call(f"fmuladd.v{LANES}f64", _VECTOR, part, turn, total)
        return total

    def sums(self, vector: Value) -> list[Value]:
        """The parts of the sum of the entries."""
        while (half := vector.type.count // 2) >= self.parts:
            low, high = (self._shuffled(vector, range(k, k + half)) for k in (0, half))
            vector = self.builder.fadd(low, high)
        return [self.builder.extract_element(vector, _INDEX(k)) for k in range(self.parts)]
