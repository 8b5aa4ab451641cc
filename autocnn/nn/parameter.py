"""The tensors that modules train."""

from typing import Any

from ..autograd import Tensor, tensor


class Parameter(Tensor):
    """A tensor that a module trains."""

    def __init__(self, data: Any = (), requires_grad: bool = True, name: str | None = None) -> None:
        super().__init__(tensor(data)._array)
        self.requires_grad, self.name = requires_grad, name
