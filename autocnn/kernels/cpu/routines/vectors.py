"""A Numba type for one SIMD register of float32, as wide as the host's."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

config: Any = numba.config
CPU = binding.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_enabled = FEATURES.split(",")
LANES = 16 if "+avx512f" in _enabled else 8 if "+avx" in _enabled else 4
_ON_ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))  # LLVM lists no features for Apple's CPUs
REGISTERS = 32 if LANES == 16 or _ON_ARM else 16

I32, I64 = ir.IntType(32), ir.IntType(64)
VECTOR, MASK = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(1), LANES)
INTEGERS = ir.VectorType(I32, LANES)


class _Register(types.Type):
    pass


vector, mask = _Register("vector"), _Register("mask")
register_model(_Register)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR if kind == vector else MASK)
)

helper: Any = register_jitable(forceinline=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)


def instruction(result: Any, *kinds: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits LLVM, `emit(builder, *values)`, callable from Numba.

    A kind of None takes any type. Numbers are converted to the kind asked for, vectors included.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def typed(*given: Any) -> Any:
            return result(*map(types.unliteral, given)) if len(given) == len(kinds) else None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def convert(value: Any, given: Any, kind: Any) -> Any:
                if kind == vector and given != vector:
                    return broadcast(builder, context.cast(builder, value, given, types.float32))
                return value if kind is None else context.cast(builder, value, given, kind)

            emitted = emit(builder, *map(convert, values, signature.args, kinds))
            return context.get_dummy_value() if result == types.void else emitted

        def marker() -> None: ...

        type_callable(marker)(lambda context: _typer(len(kinds), typed))
        lower_builtin(marker, types.VarArg(types.Any))(lower)
        marker.lower = lower  # type: ignore[attr-defined]
        return marker

    return define


def _typer(count: int, typed: Callable[..., Any]) -> Callable[..., Any]:
    """Numba reads a typer's signature, and wants one named parameter per argument."""

    def typer(*given: Any) -> Any:
        return typed(*given)

    parameters = [inspect.Parameter(f"a{n}", inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in range(count)]
    typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return typer


def call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    """Call one of LLVM's intrinsics; it works out the type suffix itself."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments, **options)


def broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, I32(0)), empty, ir.Constant(INTEGERS, None))


def _first_lanes(builder: Any, count: Any) -> Any:
    count = builder.trunc(call(builder, "smin.i64", I64, count, I64(LANES)), I32)
    return builder.icmp_signed("<", ir.Constant(INTEGERS, list(range(LANES))), broadcast(builder, count))


def _whole_or_masked(builder: Any, count: Any, whole: Callable[[], Any], masked: Callable[[Any], Any]) -> None:
    if count is None:
        whole()
    elif LANES == 16:  # where a mask costs nothing
        masked(_first_lanes(builder, count))
    else:
        with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (full, partial):
            with full:
                whole()
            with partial:
                masked(_first_lanes(builder, count))


def _address(builder: Any, pointer: Any, at: Any) -> tuple[Any, Any, str]:
    kind = ir.VectorType(pointer.type.pointee, LANES)
    suffix = f"v{LANES}{'f32' if kind == VECTOR else kind.element}.p0"
    return builder.bitcast(builder.gep(pointer, [at]), kind.as_pointer()), kind, suffix


def emit_load(builder: Any, pointer: Any, at: Any, count: Any = None) -> Any:
    """The first `count` lanes from pointer[at:], and zeros after them. Integers are converted."""
    address, kind, suffix = _address(builder, pointer, at)
    slot, zeros = cgutils.alloca_once(builder, kind), ir.Constant(kind, None)
    _whole_or_masked(
        builder,
        count,
        lambda: builder.store(builder.load(address, align=1), slot),
        lambda lanes: builder.store(call(builder, f"masked.load.{suffix}", kind, address, I32(1), lanes, zeros), slot),
    )
    return builder.load(slot) if kind == VECTOR else builder.uitofp(builder.load(slot), VECTOR)


def emit_store(builder: Any, pointer: Any, at: Any, value: Any, count: Any = None) -> None:
    address, kind, suffix = _address(builder, pointer, at)
    value = value if kind == VECTOR else builder.trunc(builder.fptosi(value, INTEGERS), kind)
    _whole_or_masked(
        builder,
        count,
        lambda: builder.store(value, address, align=1),
        lambda lanes: call(builder, f"masked.store.{suffix}", ir.VoidType(), value, address, I32(1), lanes),
    )


def emit_prefetch(builder: Any, pointer: Any, at: Any) -> None:
    """Start to bring a line into the second-level cache. Any address will do."""
    call(builder, "prefetch.p0", ir.VoidType(), builder.gep(pointer, [at]), I32(0), I32(2), I32(1))


prefetch = instruction(types.void, None, types.int64)(emit_prefetch)
load = instruction(vector, None, types.int64, types.int64)(emit_load)
store = instruction(types.void, None, types.int64, vector, types.int64)(emit_store)
splat = instruction(vector, vector)(lambda builder, value: value)
select = instruction(vector, mask, vector, vector)(lambda builder, chosen, a, b: builder.select(chosen, a, b))
first_lanes = instruction(mask, types.int64)(_first_lanes)
address_of = instruction(types.int64, None)(lambda builder, pointer: builder.ptrtoint(pointer, I64))


@instruction(types.float32, vector)
def lane_sum(builder: Any, x: Any) -> Any:
    zero = ir.FloatType()(0)
    return call(builder, f"vector.reduce.fadd.v{LANES}f32", zero.type, zero, x, fastmath=("reassoc",))


def stack(kind: Any, count: int) -> Any:
    """A function that gives room for `count` values on the stack."""

    def emit(builder: Any) -> Any:
        entry = {vector: VECTOR, types.float32: ir.FloatType(), types.int64: I64}[kind]
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(entry, count))
        return builder.bitcast(room, entry.as_pointer())

    return instruction(types.CPointer(kind))(emit)


registers = stack(vector, 36)  # which is where they stay, if the loops over them unroll


def _operator(symbol: Any, result: Any, kind: Any, emit: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda context: lambda a, b: result if kind in (a, b) else None)
    for operands in (_Register, _Register), (_Register, types.Number), (types.Number, _Register):
        lower_builtin(symbol, *operands)(instruction(result, kind, kind)(emit).lower)


for _name in "add", "sub", "mul", "truediv":
    _method = f"f{_name.removeprefix('true')}"  # "contract" allows fused multiply-adds, and keeps NaNs
    for _symbol in getattr(operator, _name), getattr(operator, f"i{_name}"):
        _operator(
            _symbol, vector, vector, lambda builder, a, b, m=_method: getattr(builder, m)(a, b, flags=["contract"])
        )
for _symbol, _sign in (operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.eq, "=="):
    _operator(_symbol, mask, vector, lambda builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b))
_operator(operator.ne, mask, vector, lambda builder, a, b: builder.fcmp_unordered("!=", a, b))
_operator(operator.or_, mask, mask, lambda builder, a, b: builder.or_(a, b))
