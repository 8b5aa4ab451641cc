"""Generated routines: nested loops around a formula, written straight in LLVM.

Such a routine takes a table of int64, and then a pointer for each array that it reads and each that it writes.
The table has the size of each loop, each array's stride in bytes for each loop, and the formula's constants.

Where a row is not a whole number of vectors, the last vector overlaps the one before it. Those entries are computed
twice, which is harmless because no target is also a source, and which is quicker than a mask.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core.cgutils import alloca_once, for_range

from ...reference.shapes import cast
from . import functions, lanes
from .jit import ENTRY, routine
from .lanes import BOOL, EMITTERS, Vector, entry_type, kind_of, where
from .vectors import I32, I64, call, emit_prefetch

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
    masks: bool  # whether a reduction must leave out the entries that the last vector repeats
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

    def _entry(self, lane: int, kind: Any) -> Any:
        address = self.builder.gep(self.pointer, [self.builder.mul(I64(lane), self.stride)])
        return self.builder.bitcast(address, kind.as_pointer())

    def _whole(self, kind: Any) -> Any:
        return self._entry(self.lanes - 1 if self.direction == BACKWARD else 0, kind)

    def _turned(self, vector: Vector) -> Vector:
        return vector.shuffled(range(self.lanes)[::-1]) if self.direction == BACKWARD else vector

    def load(self, dtype: np.dtype) -> Vector:
        if dtype == BOOL:
            return self.load(np.dtype(np.uint8)).astype(BOOL)
        builder, kind = self.builder, ir.VectorType(entry_type(dtype), self.lanes)
        if self.direction == REPEATED:
            return _splat(builder, builder.load(self._entry(0, kind.element), align=1), dtype, self.lanes)
        if self.direction != STRIDED:
            return self._turned(Vector(builder, builder.load(self._whole(kind), align=1), dtype))
        value = ir.Constant(kind, None)
        for lane in range(self.lanes):
            value = builder.insert_element(value, builder.load(self._entry(lane, kind.element), align=1), I32(lane))
        return Vector(builder, value, dtype)

    def store(self, vector: Vector) -> None:
        builder, value = self.builder, self._turned(vector.astype(np.uint8) if vector.dtype == BOOL else vector).value
        if self.direction != STRIDED:
            builder.store(value, self._whole(value.type), align=1)
            return
        for lane in range(self.lanes):
            builder.store(builder.extract_element(value, I32(lane)), self._entry(lane, value.type.element), align=1)


def _splat(builder: Any, scalar: Any, dtype: np.dtype, width: int) -> Vector:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, I32(0))
    return Vector(builder, single, dtype).shuffled([0] * width)


class _Writer:
    """Each value is computed in the outermost loop that has all that it needs."""

    def __init__(self, builder: Any, body: Body, nest: Nest, table: Any) -> None:
        self.builder, self.body, self.nest = builder, body, nest
        slots = (builder.gep(table, [I64(8 * n)]) for n in count())
        numbers = (builder.load(builder.bitcast(slot, I64.as_pointer())) for slot in slots)
        self.sizes = [next(numbers) for _ in range(nest.depth)]
        self.strides = [[next(numbers) for _ in range(nest.depth)] for _ in nest.directions]
        dtypes = [*body.sources, *(target.dtype for target in body.targets)]
        for strides, direction, dtype in zip(self.strides, nest.directions, dtypes):
            if direction != STRIDED:  # where the stride is known, LLVM can use one index for all the arrays
                strides[nest.vector_level] = I64(direction * dtype.itemsize)
        self.values: dict[int, Vector] = {}
        for number, dtype in enumerate(body.constants, len(body.sources)):
            self.values[number] = _Place(builder, next(slots), I64(0), REPEATED, nest.lanes).load(dtype)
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

    def enter(self, level: int, pointers: Sequence[Any], is_new: Vector | None) -> None:
        """Write what happens inside `level` loops. `is_new` marks the lanes that no earlier vector had."""
        nest = self.nest
        places = [
            _Place(self.builder, pointer, strides[nest.vector_level], direction, nest.lanes)
            for pointer, strides, direction in zip(pointers, self.strides, nest.directions)
        ]
        if level == nest.depth and 0 < nest.vector_level < nest.depth - 1:
            self._prefetch(pointers)
        self._compute(level, places)
        if level == nest.reduced_from:
            for total, start in self.totals.values():
                self.builder.store(start.value, total)
        if level < nest.depth:
            self._loop(level, pointers, is_new)
        for array, target in enumerate(self.body.targets, len(self.body.sources)):
            if level == nest.depth:
                self._give(array, target, places[array], is_new)
            if level == nest.reduced_from and target.reducer:
                self._finish(array, target, places[array])

    def _prefetch(self, pointers: Sequence[Any]) -> None:
        """The processor does not foresee a walk down the columns of a block, so ask for the next block's lines."""
        moves = [level == self.nest.depth for level in self.nest.levels]
        moves += [not target.reducer for target in self.body.targets]
        for array, is_moving in enumerate(moves):
            if is_moving and self.nest.directions[array] == FORWARD:
                emit_prefetch(self.builder, pointers[array], self.strides[array][self.nest.vector_level - 1])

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

    def _loop(self, level: int, pointers: Sequence[Any], is_new: Vector | None) -> None:
        builder, nest, size = self.builder, self.nest, self.sizes[level]
        width = nest.lanes if level == nest.vector_level else 1
        with for_range(builder, builder.udiv(builder.add(size, I64(width - 1)), I64(width))) as loop:
            index = wanted = builder.mul(loop.index, I64(width))
            if width > 1:
                index = call(builder, "umin.i64", I64, wanted, builder.sub(size, I64(width)))
            if width > 1 and nest.masks:
                repeated = _splat(builder, builder.trunc(builder.sub(wanted, index), I32), np.dtype(np.int32), width)
                is_new = repeated.holding(ir.Constant(repeated.value.type, list(range(width)))) >= repeated
            steps = (builder.mul(index, strides[level]) for strides in self.strides)
            self.enter(level + 1, [builder.gep(pointer, [step]) for pointer, step in zip(pointers, steps)], is_new)

    def _give(self, array: int, target: Target, place: _Place, is_new: Vector | None) -> None:
        value = self.values[target.value]
        if not target.reducer:
            place.store(value.astype(target.dtype))
            return
        total, start = self.totals[array]
        if is_new is not None:
            value = where(is_new, value, start)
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
