from functools import partial

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn.testing import SweepError, check_conv2d, check_op, check_pool2d

from .planted import conv, conv_backward, pool, pool_backward


def sweep_error(check, *args, **options):
    with pytest.raises(SweepError) as caught:
        check(*args, max_cases=10, **options)
    return caught.value


def test_right_ops_pass():
    assert check_conv2d(ac.custom_op(conv, conv_backward), max_cases=10) == 10
    assert check_pool2d(F.max_pool2d, order=2, max_cases=5) == 5
    assert check_op(ac.tanh, [(3, 2)], reference=np.tanh) == 1


@pytest.mark.parametrize(
    "slip, condition, case",
    [
        ("dx stride", "fails only when stride > 1", {"stride": 2}),
        ("crop at 1", "fails only when padding != 1", {}),
        ("crop at 0", "fails only when padding > 0", {"padding": 1}),
        ("unrotated", "fails only when kernel > 1", {"kernel": 2}),
        ("dw =", "fails in every case", {}),
    ],
)
def test_a_failure_is_shrunk_and_described(slip, condition, case):
    error = sweep_error(check_conv2d, ac.custom_op(conv, partial(conv_backward, slip=slip)))
    assert str(error).startswith(condition)
    simplest = {"batch": 1, "channels": 1, "height": 4, "width": 4, "filters": 1, "kernel": 1, "stride": 1}
    assert error.case == {**simplest, "padding": 0, **case}
    assert error.report.failures[0].op == "conv"


def test_a_condition_between_two_options():
    error = sweep_error(check_pool2d, ac.custom_op(pool, partial(pool_backward, slip="=")), batch=[2], channels=[3])
    assert "kernel > stride" in error.condition


def test_a_wrong_forward_is_caught_by_the_reference():
    error = sweep_error(check_conv2d, lambda x, w, b, stride, padding: F.conv2d(x, ac.flip(w, 3), b, stride, padding))
    assert "kernel > 1" in error.condition and "differs from the reference" in str(error)


def test_options_reach_those_that_name_them_and_every_pair_is_tried():
    seen = set()

    def function(x, labels, a, b, c):
        seen.update([("ab", a, b), ("ac", a, c), ("bc", b, c)])
        return F.cross_entropy(x, labels)

    def inputs(rows, rng):
        return [(rows, 2), rng.integers(2, size=rows)]

    check_op(
        function, inputs, valid=lambda rows: rows != 0, max_cases=14, rows=[0, 1], a=range(3), b=range(3), c=range(3)
    )
    assert len(seen) == 27


def test_a_sweep_that_checks_nothing_is_an_error():
    with pytest.raises(TypeError, match="option 'strid'"):
        check_op(lambda x, stride=1: x[::stride], [(4,)], strid=[1, 2])
    with pytest.raises(ValueError, match="nothing to check"):
        check_op(lambda x, stride: x[::stride], [(4,)], stride=[])
