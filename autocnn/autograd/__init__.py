"""The engine: a Tensor (tensor.py) records Ops (op.py) into a graph that is then walked in reverse (backward.py)."""

from .backward import backpropagate, backward, grad, reverse_order
from .mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled, state
from .observers import Observer, observe
from .op import BOTH, INPUTS, NOTHING, OUTPUT, Node, Op
from .tensor import Tensor, as_tensor, tensor, wrap

__all__ = [
    "BOTH", "INPUTS", "NOTHING", "OUTPUT", "Node", "Observer", "Op", "Tensor", "as_tensor", "backpropagate",
    "backward", "enable_grad", "grad", "is_grad_enabled", "no_grad", "observe", "reverse_order", "set_grad_enabled",
    "state", "tensor", "wrap",
]  # fmt: skip

_IN_PYTORCH = {
    "functional": "ac.jvp or ac.jacobian",
    "gradcheck": "ac.gradcheck",
    "detect_anomaly": "ac.detect_anomaly()",
    "set_detect_anomaly": "ac.detect_anomaly()",
}


def __getattr__(name: str) -> None:
    advice = f"; use {_IN_PYTORCH[name]}" if name in _IN_PYTORCH else ""
    raise AttributeError(f"module 'autocnn.autograd' has no attribute {name!r}{advice}")
