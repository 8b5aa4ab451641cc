"""The optimisers' updates as ops, so that a recorded step holds them like any other."""

from ..kernels.types import Array, Kernels
from .base import Constant, built_in


@built_in
class SgdStep(Constant):
    with_momentum: bool

    def forward(self, kernels: Kernels, *arrays: Array) -> tuple[Array, ...]:
        return kernels.sgd_step(self.with_momentum, *arrays)


@built_in
class AdamStep(Constant):
    def forward(self, kernels: Kernels, *arrays: Array) -> tuple[Array, ...]:
        return kernels.adam_step(*arrays)
