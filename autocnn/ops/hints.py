"""Spellings from PyTorch and NumPy that autocnn does not take, each with what to write instead."""

from typing import Any, NoReturn

_AMBIGUOUS = {
    "repeat": "tiles in PyTorch but repeats entries in NumPy; write ac.tile(t, ...) or ac.repeat(t, ...)",
    "split": "takes sizes in PyTorch but cuts in NumPy; write ac.split(t, sections, axis=...)",
    "sort": "works in place in NumPy but not in PyTorch; write ac.take_along_axis(t, t.argsort(axis), axis)",
    "nonzero": "gives a tuple in NumPy but a matrix in PyTorch; write np.nonzero(t) or np.argwhere(t)",
}
_MISSING_METHODS = {
    "type": "t.astype(dtype)",
    "fill": "t.assign(value)",
    "detach_": "t = t.detach()",
    "squeeze_": "t = t.squeeze(...)",
    "unsqueeze_": "t = t.unsqueeze(...)",
    "relu_": "t = t.relu()",
    "masked_fill_": "t = t.masked_fill(mask, value)",
    "scatter_": "t[index] = values, or F.one_hot(labels)",
    "index_select": "t[index]",
    "take": "t[index]",
}
MISSING_FUNCTIONS = {
    "array": "ac.tensor(data)",
    "FloatTensor": "ac.tensor(data, ac.float32)",
    "LongTensor": "ac.tensor(data, ac.int64)",
    "device": 'the string "cpu"',
    "cuda": 'device = "cpu"',
    "equal": "np.array_equal(a, b) for one answer, or a == b for one per entry",
    "sort": "ac.take_along_axis(t, t.argsort(axis), axis)",
    "einsum": "it with @, * and sum",
    "is_tensor": "isinstance(x, ac.Tensor)",
    "hstack": "np.hstack(tensors), which is recorded",
    "vstack": "np.vstack(tensors), which is recorded",
    "onnx": "ac.export_onnx(model, example, path)",
}


def _ambiguous(name: str, advice: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"{name} {advice}")

    return refuse


def _missing(name: str, spelling: str) -> property:
    def refuse(t: Any) -> NoReturn:  # a property each, since a __getattr__ would slow every attribute of a Tensor
        raise AttributeError(f"a Tensor has no {name!r}; write {spelling}")

    return property(refuse)


METHODS = {
    **{name: _ambiguous(name, advice) for name, advice in _AMBIGUOUS.items()},
    **{name: _missing(name, spelling) for name, spelling in _MISSING_METHODS.items()},
}
