"""Sums that several threads work on. Each has its own part, and the parts are added in a fixed order."""

from collections.abc import Callable

from .buffers import Buffer
from .plan import Plan, Task, length, round_up
from .routines import product
from .routines.vectors import LANES

_LINE = 16  # floats in a cache line, which two threads should never share


class Partials:
    """Up to `most` parts, each laid out like the dense `total`. The first is the total itself."""

    def __init__(self, total: Buffer, most: int) -> None:
        self.total, self.others = total, Buffer.new((most - 1, round_up(total.size, _LINE) + _LINE))

    def __getitem__(self, number: int) -> Buffer:
        return self.others[number - 1].view(self.total.shape, self.total.strides) if number else self.total

    def add_up(self, plan: Plan, used: Callable[[], int]) -> None:
        """`used` gives the number of parts. For one part to a task, that is known only once the jobs are scheduled."""

        @plan.job(self.others.size / 4, (), (self.total,))
        def _(task: Task) -> None:
            part, others = task.part(self.total.size, 4 * LANES), used() - 1
            if others and length(part):
                into = self.total.view((), (), part.start)
                task.call(product.add_rows(), into, length(part), self.others[:, part], others, self.others.strides[0])
