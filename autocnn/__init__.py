"""autocnn: a define-by-run autograd framework for convolutional networks."""

from importlib import import_module
from os import environ as _environ
from typing import Any

from numpy import allclose, bool, float32, float64, inf, int32, int64, nan, pi, uint8

from . import nn, optim, spellings
from .autograd import (
    BOTH,
    INPUTS,
    NOTHING,
    OUTPUT,
    Op,
    Tensor,
    as_tensor,
    enable_grad,
    grad,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
    tensor,
)
from .autograd.random import manual_seed
from .kernels.threads import get_num_threads, set_num_threads
from .nn import summary
from .ops.activation import log_softmax, relu, sigmoid, softmax, tanh
from .ops.creation import (
    arange,
    eye,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    rand,
    rand_like,
    randint,
    randn,
    randn_like,
    randperm,
    zeros,
    zeros_like,
)
from .ops.custom import custom_op
from .ops.derivatives import jacobian, jvp
from .ops.elementwise import (
    absolute,
    add,
    ceil,
    clip,
    cos,
    divide,
    exp,
    floor,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    log2,
    log10,
    maximum,
    minimum,
    multiply,
    negative,
    power,
    remainder,
    round,
    sign,
    sin,
    sqrt,
    square,
    subtract,
    where,
)
from .ops.hints import MISSING_FUNCTIONS as _MISSING
from .ops.indexing import gather, take_along_axis
from .ops.matmul import dot, matmul, outer
from .ops.reduce import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    argsort,
    cumsum,
    logsumexp,
    max,
    mean,
    min,
    norm,
    std,
    sum,
    topk,
    var,
)
from .ops.shape import (
    broadcast_to,
    chunk,
    concatenate,
    expand_dims,
    flatten,
    flip,
    moveaxis,
    pad,
    repeat,
    reshape,
    roll,
    split,
    squeeze,
    stack,
    swapaxes,
    tile,
    transpose,
)

__version__ = "0.1.0"

# PyTorch's spellings, where they can mean nothing else
abs, cat, clamp, from_numpy, inference_mode = absolute, concatenate, clip, tensor, no_grad
sub, mul, div, pow, neg, mm, bmm = subtract, multiply, divide, power, negative, matmul, matmul
empty, empty_like, permute, unsqueeze, eq = zeros, zeros_like, transpose, vars(Tensor)["unsqueeze"], vars(Tensor)["eq"]
float, double, long = float32, float64, int64

# The tools load on first use, which keeps `import autocnn` quick: a name, and the module that has or is it.
_ON_FIRST_USE = {
    "data": "data",
    "utils": "utils",
    "models": "models",
    "viz": "viz",
    "testing": "testing",
    "compile": "compiler",
    "gradcheck": "checking",
    "GradcheckError": "checking",
    "detect_anomaly": "checking",
    "training": "training",
    "fit": "training",
    "evaluate": "training",
    "predict": "training",
    "DataParallel": "training",
    "save": "training",
    "load": "training",
    "export_onnx": "export",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        advice = f"; write {_MISSING[name]}" if name in _MISSING else ""
        raise AttributeError(f"module 'autocnn' has no attribute {name!r}{advice}")
    module = import_module(f".{_ON_FIRST_USE[name]}", __name__)
    return module if name == _ON_FIRST_USE[name] else getattr(module, name)


def __dir__() -> list[str]:
    return [*globals(), *_ON_FIRST_USE]


if _environ.get("PMI_SIZE", "1") != "1":  # one of several MPI ranks, which may fail before it reaches `fit`
    import_module(".training.world", __name__).end_job_on_errors()
