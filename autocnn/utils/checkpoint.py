"""PyTorch's activation checkpointing, which model files import. Here it gives the same values but saves no memory."""

from collections.abc import Callable
from typing import Any


def checkpoint(function: Callable[..., Any], *args: Any, use_reentrant: bool | None = None, **kwargs: Any) -> Any:
    """Call `function`, and keep its activations for backward as usual."""
    return function(*args, **kwargs)
