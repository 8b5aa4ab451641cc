"""Generated routines: nested loops around a formula, written straight in LLVM.

Such a routine takes a table of int64, and then a pointer for each array that it reads and each that it writes.
The table has the size of each loop, each array's stride in bytes for each loop, and the formula's constants.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core.cgutils import alloca_once, for_range

from ...reference.shapes import cast
from . import functions, lanes
from .jit import ENTRY, routine
from .lanes import BOOL, EMITTERS, Vector, entry_type, kind_of, where
from .vectors import I32, I64, call

REPEATED, FORWARD, BACKWARD, STRIDED = 0, 1, -1, 2  # how an array runs along the lanes of a vector
_BYTE = ir.IntType(8)


class Step(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[int, ...]  # the numbers of earlier values
    dtype: np.dtype

    def __repr__(self) -> str:
        return f"{self.function.__name__}{self.operands}:{self.dtype}"  # the same in every process, for the cache


class Target(NamedTuple):
    value: int
    dtype: np.dtype
    reducer: np.ufunc | None = None  # add, maximum or minimum


class Body(NamedTuple):
    """What to compute at each entry. Values are numbered: first the sources, then the constants, then the steps."""

    sources: tuple[np.dtype, ...]
    constants: tuple[np.dtype, ...]
    steps: tuple[Step, ...]
    targets: tuple[Target, ...]


class Nest(NamedTuple):
    """The loops, as levels that are numbered from the outermost."""

    depth: int
    lanes: int
    vector_level: int  # the loop that goes a whole vector at a time
    reduced_from: int  # the loops from this one inwards keep their reductions in registers
    accumulates: bool  # whether a reduction's target already holds a partial result
    levels: tuple[int, ...]  # for each source, how many loops must be entered before it can be read
    directions: tuple[int, ...]  # for each source and each target


def identity(reducer: Any, dtype: np.dtype) -> Any:
    """The value that changes no reduction."""
    if reducer is np.add:
        return 0
    if dtype == BOOL:
        return reducer is np.minimum
    lowest, highest = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return highest if reducer is np.minimum else lowest


class _Place(NamedTuple):
    """Where the lanes of one vector lie in memory."""

    builder: Any
    pointer: Any
    stride: Any
    direction: int
    lanes: int
    count: Any  # of the lanes that exist, or None if all do

    def mask(self) -> Vector:
        numbers = Vector(self.builder, ir.Constant(ir.VectorType(I32, self.lanes), list(range(self.lanes))), np.int32)
        return numbers < _splat(self.builder, self.builder.trunc(self.count, I32), np.dtype(np.int32), self.lanes)

    def _entry(self, lane: int, kind: Any) -> Any:
        """A lane that does not exist is sent to the last one that does."""
        builder, at = self.builder, I64(lane)
        if self.count is not None and lane:
            at = call(builder, "smin.i64", I64, at, builder.sub(self.count, I64(1)))
        return builder.bitcast(builder.gep(self.pointer, [builder.mul(at, self.stride)]), kind.as_pointer())

    def _whole(self, dtype: np.dtype) -> tuple[Any, Any, str]:
        kind = ir.VectorType(entry_type(dtype), self.lanes)
        start = self.builder.gep(self.pointer, [I64((1 - self.lanes) * dtype.itemsize if self.direction < 0 else 0)])
        suffix = f"v{self.lanes}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}.p0"
        return self.builder.bitcast(start, kind.as_pointer()), kind, suffix

    def _turned(self, vector: Vector) -> Vector:
        return vector.shuffled(range(self.lanes)[::-1]) if self.direction == BACKWARD else vector

    def load(self, dtype: np.dtype) -> Vector:
        if dtype == BOOL:
            return self.load(np.dtype(np.uint8)).astype(BOOL)
        builder = self.builder
        if self.direction == REPEATED:
            return _splat(builder, builder.load(self._entry(0, entry_type(dtype)), align=1), dtype, self.lanes)
        address, kind, suffix = self._whole(dtype)
        value = ir.Constant(kind, None)
        if self.direction == STRIDED:
            for lane in range(self.lanes):
                value = builder.insert_element(value, builder.load(self._entry(lane, kind.element), align=1), I32(lane))
        elif self.count is None:
            value = builder.load(address, align=1)
        else:
            value = call(
                builder, f"masked.load.{suffix}", kind, address, I32(1), self._turned(self.mask()).value, value
            )
        return self._turned(Vector(builder, value, dtype))

    def store(self, vector: Vector) -> None:
        builder, vector = self.builder, self._turned(vector.astype(np.uint8) if vector.dtype == BOOL else vector)
        address, kind, suffix = self._whole(vector.dtype)
        if self.direction == STRIDED:
            for lane in reversed(range(self.lanes)):  # so that the last lane that exists is written after the others
                builder.store(
                    builder.extract_element(vector.value, I32(lane)), self._entry(lane, kind.element), align=1
                )
        elif self.count is None:
            builder.store(vector.value, address, align=1)
        else:
            mask = self._turned(self.mask()).value
            call(builder, f"masked.store.{suffix}", ir.VoidType(), vector.value, address, I32(1), mask)


def _splat(builder: Any, scalar: Any, dtype: np.dtype, count: int) -> Vector:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, I32(0))
    return Vector(builder, single, dtype).shuffled([0] * count)


class _Writer:
    """Each value is computed in the outermost loop that has all that it needs."""

    def __init__(self, builder: Any, body: Body, nest: Nest, table: Any) -> None:
        self.builder, self.body, self.nest = builder, body, nest
        slots = (builder.gep(table, [I64(8 * n)]) for n in range(1 << 30))
        numbers = (builder.load(builder.bitcast(slot, I64.as_pointer())) for slot in slots)
        self.sizes = [next(numbers) for _ in range(nest.depth)]
        self.strides = [[next(numbers) for _ in range(nest.depth)] for _ in nest.directions]
        self.values: dict[int, Vector] = {}
        for number, dtype in enumerate(body.constants, len(body.sources)):
            self.values[number] = _Place(builder, next(slots), I64(0), REPEATED, nest.lanes, None).load(dtype)
        self.levels = [*nest.levels, *(0 for _ in body.constants)]
        for step in body.steps:
            self.levels.append(max(self.levels[operand] for operand in step.operands))
        dtypes = [*body.sources, *body.constants, *(step.dtype for step in body.steps)]
        self.totals = {}  # for each reduction, a variable that LLVM will keep in registers
        for array, target in enumerate(body.targets, len(body.sources)):
            if target.reducer:
                dtype = dtypes[target.value]
                zeros = Vector(builder, ir.Constant(ir.VectorType(entry_type(dtype), nest.lanes), None), dtype)
                self.totals[array] = alloca_once(builder, zeros.value.type), zeros.like(identity(target.reducer, dtype))

    def enter(self, level: int, pointers: Sequence[Any], count: Any) -> None:
        """Write what happens inside `level` loops. `count` is the number of lanes that exist, or None for all."""
        nest = self.nest
        places = [
            _Place(self.builder, pointer, strides[nest.vector_level], direction, nest.lanes, count)
            for pointer, strides, direction in zip(pointers, self.strides, nest.directions)
        ]
        self._compute(level, places)
        if level == nest.reduced_from:
            for total, start in self.totals.values():
                self.builder.store(start.value, total)
        if level < nest.depth:
            self._loop(level, pointers, count)
        for array, target in enumerate(self.body.targets, len(self.body.sources)):
            if level == nest.depth:
                self._give(array, target, places[array])
            if level == nest.reduced_from and target.reducer:
                self._finish(array, target, places[array])

    def _compute(self, level: int, places: list[_Place]) -> None:
        body = self.body
        for number, dtype in enumerate(body.sources):
            if self.levels[number] == level:
                self.values[number] = places[number].load(dtype)
        for number, step in enumerate(body.steps, len(body.sources) + len(body.constants)):
            if self.levels[number] == level:
                operands = [self.values[operand] for operand in step.operands]
                if step.function is cast:
                    self.values[number] = operands[0].astype(step.dtype)
                else:
                    self.values[number] = EMITTERS[step.function, kind_of(operands[-1].dtype)](*operands)

    def _loop(self, level: int, pointers: Sequence[Any], count: Any) -> None:
        builder, nest, size = self.builder, self.nest, self.sizes[level]
        strides = [each[level] for each in self.strides]
        width = nest.lanes if level == nest.vector_level else 1
        if width > 1:  # where the stride is known, LLVM can use one index for all the arrays
            dtypes = [*self.body.sources, *(target.dtype for target in self.body.targets)]
            for array, direction in enumerate(nest.directions):
                if direction != STRIDED:
                    strides[array] = I64(direction * dtypes[array].itemsize)

        def moved(turns: Any) -> list[Any]:
            index = builder.mul(turns, I64(width))
            return [builder.gep(pointer, [builder.mul(index, stride)]) for pointer, stride in zip(pointers, strides)]

        turns, rest = builder.udiv(size, I64(width)), builder.urem(size, I64(width))
        with for_range(builder, turns) as loop:
            self.enter(level + 1, moved(loop.index), count)
        if width > 1:
            with builder.if_then(builder.icmp_unsigned("!=", rest, I64(0))):
                self.enter(level + 1, moved(turns), rest)

    def _give(self, array: int, target: Target, place: _Place) -> None:
        value = self.values[target.value]
        if not target.reducer:
            place.store(value.astype(target.dtype))
            return
        total, start = self.totals[array]
        if place.count is not None:
            value = where(place.mask(), value, start)
        self.builder.store(target.reducer(start.holding(self.builder.load(total)), value).value, total)

    def _finish(self, array: int, target: Target, place: _Place) -> None:
        total, start = self.totals[array]
        result, reducer = start.holding(self.builder.load(total)), target.reducer
        assert reducer
        if self.nest.vector_level >= self.nest.reduced_from:  # the lanes belong to one result
            place = place._replace(direction=FORWARD, lanes=1)
            while result.lanes > 1:
                half = result.lanes // 2
                result = reducer(result.shuffled(range(half)), result.shuffled(range(half, 2 * half)))
        result = result.astype(target.dtype)
        place.store(reducer(place.load(target.dtype), result) if self.nest.accumulates else result)


@routine
def generated(body: Body, nest: Nest, source_digest: str) -> Any:
    module = ir.Module()
    parameters = [_BYTE.as_pointer()] * (1 + len(nest.directions))
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), parameters), ENTRY)
    builder = ir.IRBuilder(function.append_basic_block())
    table, *pointers = function.args
    _Writer(builder, body, nest, table).enter(0, pointers, None)
    builder.ret_void()
    return module


# Kept machine code is named after this file. It must also change with the files that emit the formulas.
_DIGEST = hashlib.sha256(Path(lanes.__file__).read_bytes() + Path(functions.__file__).read_bytes()).hexdigest()


def address(body: Body, nest: Nest) -> int:
    return generated(body, nest, _DIGEST)
