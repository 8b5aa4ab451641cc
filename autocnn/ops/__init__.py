"""The built-in ops, each forward beside its vector-Jacobian product."""

from . import methods  # noqa: F401  (binds Tensor's operators)
