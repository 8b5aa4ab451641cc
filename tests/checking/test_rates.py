"""The cases of tests/benchmarks/gradcheck_rates.py: every fault, and a part of the correct ones."""

import numpy as np
import pytest

import autocnn as ac

from . import correct, held_out, planted, tricky

UNEXPLAINED = {"mean pool: tiled"}


@pytest.mark.parametrize("fault", planted.FAULTS + held_out.FAULTS, ids=lambda fault: fault.name)
def test_a_buried_fault_is_pinned_and_named(fault):
    caught, pinned, cause, report = planted.outcome(fault, dtype=np.float32)
    assert caught and pinned, report
    assert cause == ("unknown" if fault.kind == "unknown" or fault.name in UNEXPLAINED else "right"), report
    assert report.ops_passed >= 5


@pytest.mark.parametrize("first", range(0, 340, 34))
def test_no_false_alarm(first):
    for seed in range(first, first + 34):
        name, function, inputs = correct.case(seed)
        assert ac.gradcheck(function, inputs, raise_exception=False), name


@pytest.mark.parametrize("name", tricky.CORRECT)
def test_no_false_alarm_on_a_tricky_case(name):
    for seed in range(2):
        assert ac.gradcheck(*tricky.CORRECT[name](np.random.default_rng(seed))).ok
