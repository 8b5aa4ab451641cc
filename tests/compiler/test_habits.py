"""A compiled step gives the uncompiled step's results and side effects, whatever its Python does."""

import numpy as np
import pytest

import autocnn as ac

from .habits import HABITS, Run

CALLS = 24


def outcome(run, step, dtype):
    rng = np.random.default_rng(1)
    for number in range(CALLS):
        run.between_calls(number)
        run.seen += step(ac.tensor(rng.standard_normal((4, 1, 6, 6)), dtype), ac.tensor(rng.integers(0, 3, 4)))
    tensors = [t for t in run.seen if isinstance(t, ac.Tensor)]
    left = [*run.model.state_dict().values(), *run.average.parameters(), *(p.grad for p in run.model.parameters())]
    left += [*run.recent, run.total, run.calls, len(run.weights), getattr(run.model[1], "calls", 0)]
    return [*run.seen, *left, *(t.grad for t in tensors), *(t.requires_grad for t in tensors), ac.rand(1)]


def compare(habits, hand_written):
    """Returns the compiled step, once it has agreed with the plain one."""
    plain = Run(habits, hand_written, np.float64)
    expected = outcome(plain, plain.step, np.float64)
    run = Run(habits, hand_written, np.float64)
    step = ac.compile(run.step)
    for got, want in zip(outcome(run, step, np.float64), expected, strict=True):
        assert type(got) is type(want)
        if isinstance(want, ac.Tensor):
            assert got.dtype == want.dtype
            np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=1e-7, atol=1e-10)
        else:
            assert got == (pytest.approx(want) if isinstance(want, float) else want)
    return step


@pytest.mark.parametrize("hand_written", [False, True], ids=["built in", "hand-written"])
@pytest.mark.parametrize("habit", HABITS, ids=lambda habit: habit.__name__)
def test_each_habit(habit, hand_written):
    # Each branch is recorded twice. Only a mask leads to more than four branches, one for each number of entries.
    assert compare([habit], hand_written).replays >= (8 if habit.__name__ == "masks_by_value" else CALLS - 8)


def test_habits_together():
    rng = np.random.default_rng(0)
    for _ in range(40):
        habits = list(rng.choice(HABITS, 4, replace=False))
        step = compare(habits, hand_written=rng.random() < 0.5)
        assert step.replays > 0, [habit.__name__ for habit in habits]


@pytest.mark.parametrize("seed", range(4))
def test_an_exact_start_gives_the_same_bits_wherever_it_starts(seed):
    habits = list(np.random.default_rng(seed).choice(HABITS, 3, replace=False))

    def bits(restarts):
        run = Run(habits, seed % 2, np.float32)
        steps = [ac.compile(run.step, exact_start=True) for _ in range(3)]
        found = outcome(run, lambda *batch: steps[restarts and run.calls // 9](*batch), np.float32)
        return [t.numpy().tobytes() for t in found if isinstance(t, ac.Tensor)]

    assert bits(True) == bits(False)
