"""Where the CPU's tuned kernels register."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..kernel import Function
from ..symbolic import Call
from ..types import FLOAT32


class Tuned(NamedTuple):
    planner: Callable[..., Any]  # planner(plan, *settings, *buffers) adds steps to the plan, and gives the result
    when: Callable[..., bool] | None
    any_dtype: bool

    def takes(self, call: Call) -> bool:
        if not all(x.size for x in (*call.operands, *call.results)):
            return False
        if not self.any_dtype and any(x.dtype != FLOAT32 for x in call.operands):
            return False
        return self.when is None or self.when(*call.settings, *call.operands)


TUNED: dict[Callable[..., Any], Tuned] = {}  # by the kernel's definition


def implements(
    definition: Callable[..., Any], when: Callable[..., bool] | None = None, any_dtype: bool = False
) -> Callable[[Function], Function]:
    """Register the planner of a kernel, for arrays of float32 in any layout.

    `when` takes the kernel's arguments and says, from shapes and dtypes alone, whether the planner can serve them.
    With `any_dtype` it alone judges the dtypes.
    """

    def register(planner: Function) -> Function:
        TUNED[definition] = Tuned(planner, when, any_dtype)
        return planner

    return register
