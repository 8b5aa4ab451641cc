"""A PyTorch program as a function of our Tensors. This package is imported only when gradcheck is given such a program.

The program runs in PyTorch, in float64. Each call of a user's `torch.autograd.Function` becomes one op of our graph,
which is checked like any other. Each stretch of PyTorch's own ops between those calls becomes one trusted op.
"""

from .program import Program

__all__ = ["Program"]
