"""A vector of any dtype in LLVM. NumPy's operators and functions on it emit the instructions that compute them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...kernel import Function
from ...reference.update import laid_out_like
from .vectors import I32, call

BOOL = np.dtype(bool)
# A kind is NumPy's letter for a group of dtypes, but "f" is float32 alone and "d" is float64.
FLOATS, INTEGERS, NUMBERS, ALL = "fd", "iu", "fdiu", "fdiub"
EMITTERS: dict[tuple[Callable[..., Any], str], Callable[..., Vector]] = {}  # by NumPy's function and a kind


def kind_of(dtype: np.dtype) -> str:
    return dtype.char if dtype.kind == "f" else dtype.kind


def emits(function: Callable[..., Any], kinds: str) -> Callable[[Function], Function]:
    """Register how to compute a NumPy function whose last operand is of one of these kinds."""

    def register(emitter: Function) -> Function:
        EMITTERS.update({(function, kind): emitter for kind in kinds})
        return emitter

    return register


def entry_type(dtype: np.dtype) -> Any:
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)


class Vector(NDArrayOperatorsMixin):
    def __init__(self, builder: Any, value: Any, dtype: Any) -> None:
        self.builder, self.value, self.dtype = builder, value, np.dtype(dtype)
        self.lanes: int = value.type.count

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Vector:
        return EMITTERS[ufunc, kind_of(self.dtype)](*map(self.like, operands))

    def like(self, number: Any) -> Vector:
        """A number in every lane, with this vector's dtype. A vector stays as it is."""
        if type(number) is Vector:
            return number
        entry = np.array(number, self.dtype).item()
        return self.holding(ir.Constant(self.value.type, [entry + 0] * self.lanes))  # + 0 turns a bool into an int

    def holding(self, value: Any) -> Vector:
        return Vector(self.builder, value, self.dtype)

    def _type_of(self, dtype: Any) -> Any:
        return ir.VectorType(entry_type(np.dtype(dtype)), self.lanes)

    def view(self, dtype: Any) -> Vector:
        return Vector(self.builder, self.builder.bitcast(self.value, self._type_of(dtype)), dtype)

    def astype(self, dtype: Any) -> Vector:
        builder, old, new = self.builder, self.dtype, np.dtype(dtype)
        if new in (old, BOOL):
            return self if new == old else self != 0
        grows = old == BOOL or new.itemsize > old.itemsize
        if old.kind == new.kind == "f":
            convert = builder.fpext if grows else builder.fptrunc
        elif new.kind == "f":
            convert = builder.sitofp if old.kind == "i" else builder.uitofp
        elif old.kind == "f":
            whole = np.dtype(np.int32 if new == np.int32 else np.int64)
            return Vector(builder, builder.fptosi(self.value, self._type_of(whole)), whole).astype(new)
        elif grows:
            convert = builder.sext if old.kind == "i" else builder.zext
        else:
            convert = builder.trunc
        return Vector(builder, convert(self.value, self._type_of(new)), new)

    def shuffled(self, lanes: Sequence[int]) -> Vector:
        order = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
        return self.holding(self.builder.shuffle_vector(self.value, self.value, order))

    def intrinsic(self, name: str, *others: Any) -> Vector:
        """One of LLVM's functions of floats."""
        values = [self.like(x).value for x in (self, *others)]
        suffix = f"v{self.lanes}f{8 * self.dtype.itemsize}"
        return self.holding(call(self.builder, f"{name}.{suffix}", self.value.type, *values))


def multiply_add(a: Vector, b: Any, c: Any) -> Vector:
    """a * b + c with one rounding. Plain * and + are never joined, so a value is the same in every loop."""
    return a.intrinsic("fmuladd", b, c)


@emits(np.where, ALL)
def where(condition: Vector, a: Any, b: Any) -> Vector:
    vector = a if type(a) is Vector else b
    return vector.holding(vector.builder.select(condition.value, vector.like(a).value, vector.like(b).value))


def where_rarely(condition: Vector, slow: Callable[[], Vector], usual: Vector) -> Vector:
    """The same as where(condition, slow(), usual), but `slow` runs only if some lane needs it."""
    builder, bits = usual.builder, ir.IntType(usual.lanes)
    before = builder.block
    with builder.if_then(builder.icmp_unsigned("!=", builder.bitcast(condition.value, bits), bits(0)), likely=False):
        mixed, inside = where(condition, slow(), usual), builder.block
    result = builder.phi(usual.value.type)
    result.add_incoming(usual.value, before)
    result.add_incoming(mixed.value, inside)
    return usual.holding(result)


def _instruction(emit: Callable[..., Any]) -> Callable[..., Vector]:
    return lambda *operands: operands[0].holding(emit(operands[0].builder, *(x.value for x in operands)))


def _comparison(emit: Callable[..., Any], sign: str) -> Callable[..., Vector]:
    return lambda a, b: Vector(a.builder, emit(a.builder, sign, a.value, b.value), BOOL)


def _intrinsic(name: str) -> Callable[..., Vector]:
    return lambda x, *others: x.intrinsic(name, *others)


_Builder = ir.IRBuilder
for _function, _kinds, _emit in [
    (np.add, FLOATS, _Builder.fadd),
    (np.add, INTEGERS, _Builder.add),
    (np.subtract, FLOATS, _Builder.fsub),
    (np.subtract, INTEGERS, _Builder.sub),
    (np.multiply, FLOATS, _Builder.fmul),
    (np.multiply, INTEGERS, _Builder.mul),
    (np.divide, FLOATS, _Builder.fdiv),
    (np.fmod, FLOATS, _Builder.frem),
    (np.negative, FLOATS, _Builder.fneg),
    (np.bitwise_and, "iub", _Builder.and_),
    (np.bitwise_or, "iub", _Builder.or_),
    (np.bitwise_xor, "iub", _Builder.xor),
    (np.left_shift, INTEGERS, _Builder.shl),
    (np.right_shift, "i", _Builder.ashr),
    (np.right_shift, "u", _Builder.lshr),
]:
    emits(_function, _kinds)(_instruction(_emit))

_SIGNS = {
    np.less: "<",
    np.less_equal: "<=",
    np.equal: "==",
    np.not_equal: "!=",
    np.greater_equal: ">=",
    np.greater: ">",
}
for _function, _sign in _SIGNS.items():
    # Every comparison with a NaN is false, except "!=".
    emits(_function, FLOATS)(_comparison(_Builder.fcmp_unordered if _sign == "!=" else _Builder.fcmp_ordered, _sign))
    emits(_function, "i")(_comparison(_Builder.icmp_signed, _sign))
    emits(_function, "ub")(_comparison(_Builder.icmp_unsigned, _sign))

for _function, _kinds, _name in [
    (np.sqrt, FLOATS, "sqrt"),
    (np.absolute, FLOATS, "fabs"),
    (np.floor, FLOATS, "floor"),
    (np.ceil, FLOATS, "ceil"),
    (np.rint, FLOATS, "rint"),
    (np.trunc, FLOATS, "trunc"),
    (np.copysign, FLOATS, "copysign"),
    (np.power, "d", "pow"),
]:
    emits(_function, _kinds)(_intrinsic(_name))


def _nan_where(source: Vector, result: Vector) -> Vector:
    """`result`, but NaN wherever `source` is. A float whose bits are all set is a NaN."""
    if source.dtype.kind != "f":
        return result
    bits = result.view(f"i{source.dtype.itemsize}")
    return (bits | where(source != source, bits.like(-1), 0)).view(source.dtype)


# A NaN wins on either side. Written so, the choice is one instruction, and a bound's test moves out of the loop.
emits(np.maximum, ALL)(lambda a, b: _nan_where(b, where(b > a, b, a)))
emits(np.minimum, ALL)(lambda a, b: _nan_where(b, where(b < a, b, a)))
emits(np.negative, "i")(lambda x: 0 - x)
emits(np.absolute, "i")(lambda x: where(x < 0, -x, x))
emits(laid_out_like, ALL)(lambda old, new: new)
emits(np.square, NUMBERS)(lambda x: x * x)
emits(np.sign, "fdi")(lambda x: where(x > 0, 1, where(x < 0, -1, x)))
emits(np.isnan, FLOATS)(lambda x: x != x)
emits(np.isinf, FLOATS)(lambda x: abs(x) == np.inf)
emits(np.isfinite, FLOATS)(lambda x: abs(x) < np.inf)
emits(np.invert, "b")(lambda x: x ^ True)
emits(np.logical_not, ALL)(lambda x: x == 0)
emits(np.logical_and, ALL)(lambda a, b: a.astype(BOOL) & b.astype(BOOL))
emits(np.logical_or, ALL)(lambda a, b: a.astype(BOOL) | b.astype(BOOL))
