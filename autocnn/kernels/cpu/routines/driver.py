"""The loops that run a program's calls on the calling thread and the workers.

A program is an array of int64:
    a header: the number of stages, where the first begins, and the number of arrays
    a stage:  where the next begins, its number of tasks, and where each task begins
    a task:   its number of calls; then for each its address, its number of arguments, and (base, offset) for each

Each worker has a mailbox. The caller posts a task to each, runs its own, and takes back any that is still
waiting: so a worker that is asleep or has lost its core delays nothing, and who runs a task changes no result.

Arm may reorder plain reads and writes. So a task and its results change hands only through a mailbox's state,
which is always written by `_swap` or `_swap_if` (release) and read by them or by `_peek` (acquire).
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

from .jit import MOST_ARGUMENTS, Ints, routine
from .vectors import I64, address_of, helper, instruction, stack

STAGES, FIRST_STAGE, ARRAYS = range(3)  # a program's header
ABSOLUTE, FAILURE, WORKSPACE = range(3)  # bases; those of the other arrays follow
MOST_ARRAYS = 16384
BOX = 32  # int64s: two mailboxes never share a cache line. The first box describes the pool.
BUSY, WORKERS = range(2)
STATE, TASK, BASES, LOCK, ACQUIRE, RELEASE, YIELD = range(7)
IDLE, POSTED, TAKEN, ASLEEP = range(4)
_SPINS, _YIELDS = 2000, 1500  # about 1 ms awake after a task, offering the core every microsecond
DONE, REFUSED, MISMATCH = range(3)  # how a run ends
# Where the driver looks inside Python's objects, in 64-bit words. proof.py checks them before they are used.
_HEADER = object.__basicsize__ // 8
TUPLE_ITEMS = tuple.__basicsize__ // 8
DATA, RANK, SHAPE, STRIDES, _BASE, DTYPE = range(_HEADER, _HEADER + 6)  # of an ndarray

_int, _ints = types.int64, types.CPointer(types.int64)
_pointer = instruction(_ints, _int)(lambda builder, address: builder.inttoptr(address, I64.as_pointer()))
_peek = instruction(_int, None)(lambda builder, pointer: builder.load_atomic(pointer, "acquire", 8))
_swap = instruction(_int, None, _int)(lambda builder, pointer, new: builder.atomic_rmw("xchg", pointer, new, "acq_rel"))


@instruction(types.boolean, None, _int, _int)
def _swap_if(builder: Any, pointer: Any, old: Any, new: Any) -> Any:
    return builder.extract_value(builder.cmpxchg(pointer, old, new, "acq_rel", "acquire"), 1)


_argument_space, _base_space = stack(_int, MOST_ARGUMENTS), stack(_int, MOST_ARRAYS + WORKSPACE + 1)


def _emit_call(builder: Any, address: Any, *arguments: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [I64] * len(arguments))
    builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)


_call_c = instruction(types.void, _int, _int, _int)(_emit_call)


@instruction(types.void, _int, None)
def _call_routine(builder: Any, address: Any, arguments: Any) -> None:
    """C lets a caller pass more arguments than the callee takes."""
    _emit_call(builder, address, *(builder.load(builder.gep(arguments, [I64(n)])) for n in range(MOST_ARGUMENTS)))


@helper
def _run_task(task: Ints, bases: Ints) -> None:
    arguments, at = _argument_space(), 1
    for _ in range(task[0]):
        count = task[at + 1]
        for n in range(count):
            arguments[n] = bases[task[at + 2 + 2 * n]] + task[at + 3 + 2 * n]
        _call_routine(task[at], arguments)
        at += 2 + 2 * count


@helper
def _leaves(box: Ints, state: int) -> bool:
    for _ in range(_SPINS):  # noqa: SIM110  (Numba has no generators here)
        if _peek(box) != state:
            return True
    _call_c(box[YIELD], 0, 0)
    return False


@routine
def worker() -> Any:
    def loop(box: Ints) -> None:
        idle = 0
        while True:
            idle = 0 if _leaves(box, IDLE) else idle + 1
            if _peek(box) == POSTED and _swap_if(box, POSTED, TAKEN):
                _run_task(_pointer(box[TASK]), _pointer(box[BASES]))
                _swap(box, IDLE)
            elif idle > _YIELDS and _swap_if(box, IDLE, ASLEEP):
                _call_c(box[ACQUIRE], box[LOCK], 1)
                idle = 0

    return loop


@helper
def _laid_out_as(layouts: Ints, arrays: Ints) -> bool:
    """`layouts` has a number of inputs, then for each the address of its dtype, its rank, shape and strides."""
    at = 1
    for n in range(layouts[0]):
        array, rank = _pointer(arrays[TUPLE_ITEMS + 1 + n]), layouts[at + 1]
        if array[DTYPE] != layouts[at] or array[RANK] & 0xFFFFFFFF != rank:
            return False
        for axis in range(rank):
            size, stride = _pointer(array[SHAPE])[axis], _pointer(array[STRIDES])[axis]
            if size != layouts[at + 2 + axis] or stride != layouts[at + 2 + rank + axis]:
                return False
        at += 2 + 2 * rank
    return True


@routine
def run() -> Any:
    def loop(entry: Ints, arrays: Ints) -> int:
        """`entry` has the addresses of the program and the pool, then the layouts to check.

        `arrays` is a Python tuple of ndarrays: the workspace, the inputs and the outputs.
        """
        program, pool, layouts = _pointer(entry[0]), _pointer(entry[1]), _pointer(address_of(entry) + 16)
        if not _laid_out_as(layouts, arrays):
            return MISMATCH
        bases = _base_space()
        failure = _pointer(address_of(bases) + 8 * (MOST_ARRAYS + WORKSPACE))
        bases[ABSOLUTE], bases[FAILURE], failure[0] = 0, address_of(failure), 0
        for n in range(program[ARRAYS]):
            bases[WORKSPACE + n] = _pointer(arrays[TUPLE_ITEMS + n])[DATA]
        stage = program[FIRST_STAGE]
        for _ in range(program[STAGES]):
            tasks = program[stage + 1]
            helped = tasks > 1 and _swap_if(pool, 0, 1)  # another Python thread may have the workers
            helpers = min(tasks - 1, _peek(_pointer(address_of(pool) + 8 * WORKERS))) if helped else 0
            for n in range(1, helpers + 1):
                box = _pointer(address_of(pool) + 8 * BOX * n)
                box[TASK], box[BASES] = address_of(program) + 8 * program[stage + 2 + n], address_of(bases)
                if _swap(box, POSTED) == ASLEEP:
                    _call_c(box[RELEASE], box[LOCK], 0)
            for n in range(tasks):
                box = _pointer(address_of(pool) + 8 * BOX * n)
                if n == 0 or n > helpers or (_peek(box) == POSTED and _swap_if(box, POSTED, IDLE)):
                    _run_task(_pointer(address_of(program) + 8 * program[stage + 2 + n]), bases)
            for n in range(1, helpers + 1):
                while not _leaves(_pointer(address_of(pool) + 8 * BOX * n), TAKEN):
                    pass
            if helped:
                _swap(pool, 0)
            if _peek(failure):
                return REFUSED
            stage = program[stage]
        return DONE

    return loop
