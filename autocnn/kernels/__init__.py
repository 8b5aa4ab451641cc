"""Kernels: arrays in, arrays out. They never see a Tensor and never write to an argument.

`reference` and `host` both have every kernel, by name. The first runs its NumPy definition. The second is what
ops run on: the tuned code of the arrays' back end where that pays, and the definition elsewhere.
"""

from . import reference
from .executable import dispatcher
from .kernel import Namespace

host = Namespace(dispatcher)

__all__ = ["host", "reference"]
