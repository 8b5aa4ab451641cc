"""PyTorch's spellings, as thin wrappers around the functions of ops/, which have NumPy's meaning.

A call that only one of the two libraries accepts has that library's meaning. A call that both accept and disagree on
raises, and says how to write each.
"""

from .. import autograd
from . import methods
from .function import Function, Variable

vars(autograd).update(Function=Function, Variable=Variable)  # they need ops, which the engine does not import
