"""PyTorch's spellings, as thin wrappers around the functions of ops/, which have NumPy's meaning."""

from . import changes
