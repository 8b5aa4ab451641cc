"""The optimisers' updates: one step for all the parameters."""

from collections.abc import Callable, Sequence

from .. import reference
from .buffers import FLOAT32, Buffer
from .layout import dense
from .plan import Plan, Task
from .registry import implements
from .routines import update as routines
from .routines.vectors import LANES


def _update(
    plan: Plan, routine: Callable[[], int], settings: Buffer, arrays: Sequence[Buffer], floats: int, counters: int
) -> tuple[Buffer, ...]:
    """Each parameter comes as `floats` arrays of its shape, the second its gradient, and then its `counters`."""
    jobs = []
    for given in zip(*[iter(arrays)] * (floats + counters)):
        order = given[0].order
        w, grad, *state = [dense(plan, x, order, False) for x in given[:floats]] + list(given[floats:])
        jobs.append((w, grad, state, [Buffer.new(x.shape, order if x.ndim else None, x.dtype) for x in (w, *state)]))
    results = tuple(new for *_, fresh in jobs for new in fresh)
    reads = [settings, *(x for w, grad, state, _ in jobs for x in (w, grad, *state))]

    @plan.step(sum(x.size for x in results) / 4, reads, results)
    def _(task: Task) -> None:
        for w, grad, state, (new_w, *new_state) in jobs:
            part = task.part(w.size, LANES)
            pairs = [x for pair in zip(state, new_state) for x in pair]
            starts = [x.view((), (), part.start if x.dtype == FLOAT32 else 0) for x in (w, grad, new_w, *pairs)]
            if part.stop > part.start:
                task.call(routine(), settings, part.stop - part.start, *starts)

    return results


def _alike(arrays: Sequence[Buffer], floats: int, counters: int) -> bool:
    groups = zip(*[iter(arrays)] * (floats + counters))
    return all(x.dtype == FLOAT32 and x.shape == given[0].shape for given in groups for x in given[:floats])


@implements(reference.sgd_step, lambda with_momentum, _, *arrays: _alike(arrays, 2 + with_momentum, 0), True)
def sgd_step(plan: Plan, with_momentum: bool, settings: Buffer, *arrays: Buffer) -> tuple[Buffer, ...]:
    return _update(plan, lambda: routines.sgd(with_momentum), settings, arrays, 2 + with_momentum, 0)


@implements(reference.adam_step, lambda _, *arrays: _alike(arrays, 4, 1), True)
def adam_step(plan: Plan, settings: Buffer, *arrays: Buffer) -> tuple[Buffer, ...]:
    return _update(plan, routines.adam, settings, arrays, 4, 1)
