"""Names of PyTorch and NumPy that autocnn lacks, each with what to write instead."""

from typing import Any, NoReturn

from ..autograd import Tensor

_METHODS = {
    "fill": "t.fill_(value)",
    "resize_": "t = t.reshape(shape), or a new tensor",
    "half": "t.float(), since the kernels compute in float32 and float64",
    "stride": "code that does not depend on the order in memory, which the kernels choose",
    "as_strided": "t.unfold(...) or an index",
}
_FUNCTIONS = {
    "array": "ac.tensor(data)",
    "onnx": "ac.export_onnx(model, example, path)",
    "accelerator": 'device = "cpu"',
    "backends": 'device = "cpu", and drop the cuDNN switches',
    "jit": "ac.compile(step)",
    "autocast": "the block without it, since the kernels compute in float32 and float64",
    "distributed": "ac.DataParallel",
}


def missing_function(name: str, in_functional: bool) -> AttributeError:
    advice = "docs/from-pytorch.md lists what is absent"
    if name in _FUNCTIONS:
        advice = f"write {_FUNCTIONS[name]}"
    elif in_functional:
        advice = f"write nn.functional.{name}(...)"
    elif callable(vars(Tensor).get(name)):
        advice = f"write the method, t.{name}(...)"
    return AttributeError(f"module 'autocnn' has no attribute {name!r}; {advice}")


def _missing_method(name: str, spelling: str) -> property:
    def refuse(t: Any) -> NoReturn:
        raise AttributeError(f"a Tensor has no {name!r}; write {spelling}")

    return property(refuse)


# A property for each, since a __getattr__ would slow down every attribute of a Tensor.
METHODS = {name: _missing_method(name, spelling) for name, spelling in _METHODS.items()}
