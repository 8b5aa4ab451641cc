"""How jobs are given to many threads. Nothing here runs them."""

import pytest

from autocnn.kernels.cpu import conv, schedule
from autocnn.kernels.cpu.buffers import CHANNELS_LAST, KERNEL_ORDER, Buffer
from autocnn.kernels.cpu.plan import Plan
from autocnn.kernels.cpu.program import Program
from autocnn.kernels.geometry import ceil_div, slide


@pytest.mark.parametrize("threads", [8, 15, 20, 31, 37, 63, 64])
def test_an_uneven_split_keeps_its_sweep(threads):
    plan, window = Plan(threads), slide((32, 32), 1, 1, 0, 1)
    x, w = Buffer.new((64, 32, 32, 32), CHANNELS_LAST), Buffer.new((32, 32, 1, 1), KERNEL_ORDER)
    y = conv.conv2d(plan, window, 1, conv.conv2d(plan, window, 1, x, w), w)
    (stage,) = schedule.stages(plan, {x.memory, w.memory, y.memory})
    assert len(stage.tasks) <= threads
    assert ceil_div(64, len(stage.tasks)) == ceil_div(64, threads)


def test_threads_do_not_each_keep_a_large_weight_gradient():
    plan, maps = Plan(64), [Buffer.new((64, 128, 8, 8), CHANNELS_LAST) for _ in range(2)]
    dw = conv.conv2d_weight_grad(plan, slide((8, 8), 3, 1, 1, 1), 1, *maps)
    sums_of_one_thread = 36 * 128 * 128 * 4
    assert Program(plan, maps, [dw])._workspace < 64 * sums_of_one_thread / 3


def test_jobs_share_a_stage_unless_one_needs_the_other():
    plan, (a, b, c) = Plan(4), (Buffer.new((8,)) for _ in range(3))
    for routine, reads, written in (1, [], a), (2, [a], b), (3, [], c), (4, [], a):
        plan.job(1, reads, [written])(lambda task, routine=routine: task.call(routine))
    routines = [[routine for task in stage.tasks for routine, _ in task] for stage in schedule.stages(plan, set())]
    assert routines == [[1, 3], [2], [4]]
