"""autocnn: a define-by-run autograd framework for convolutional networks."""

from importlib import import_module
from typing import Any

from numpy import allclose, bool, dtype, finfo, float32, float64, iinfo, inf, int8, int16, int32, int64, nan, pi, uint8

from . import cuda, linalg, nn, optim, spellings
from .autograd import (
    BOTH,
    INPUTS,
    NOTHING,
    OUTPUT,
    Op,
    Tensor,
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
from .ops.activation import relu, sigmoid, tanh
from .ops.angles import arccos, arcsin, arctan, arctan2
from .ops.composed import arctanh, cosh, hstack, logaddexp, sinh, take, tan, trace, trunc, vstack
from .ops.creation import eye, full_like, ones_like, rand_like, randint, randn_like, randperm, zeros_like
from .ops.custom import custom_op
from .ops.derivatives import jacobian, jvp
from .ops.einsum import einsum
from .ops.elementwise import (
    absolute,
    ceil,
    clip,
    cos,
    divide,
    erf,
    exp,
    expm1,
    floor,
    floor_divide,
    greater,
    greater_equal,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    power,
    remainder,
    round,
    rsqrt,
    sign,
    sin,
    sqrt,
    square,
    subtract,
)  # fmt: skip
from .ops.elementwise import equal as eq
from .ops.indexing import take_along_axis
from .ops.matmul import dot, matmul, outer
from .ops.reduce import all, amax, amin, any, argmax, argmin, logsumexp, mean, norm, sum, topk
from .ops.shape import (
    broadcast_to,
    chunk,
    concatenate,
    expand_dims,
    flatten,
    moveaxis,
    pad,
    repeat,
    reshape,
    stack,
    swapaxes,
)  # fmt: skip
from .spellings.absent import missing_function as _missing
from .spellings.arguments import accept_input_and_other as _accept_input_and_other
from .spellings.arithmetic import (
    add,
    addcdiv,
    addcmul,
    addmm,
    clamp_max,
    clamp_min,
    div,
    isclose,
    lerp,
    log_softmax,
    logical_xor,
    mul,
    nan_to_num,
    pow,
    reciprocal,
    softmax,
    sub,
)  # fmt: skip
from .spellings.conversions import (
    BoolTensor,
    ByteTensor,
    DoubleTensor,
    FloatTensor,
    IntTensor,
    LongTensor,
    arange,
    channels_last,
    clone,
    contiguous_format,
    device,
    from_numpy,
    full,
    get_default_dtype,
    is_floating_point,
    is_tensor,
    linspace,
    numel,
    ones,
    preserve_format,
    rand,
    randn,
    zeros,
)  # fmt: skip
from .spellings.conversions import as_tensor_on as as_tensor
from .spellings.picking import (
    argwhere,
    bincount,
    gather,
    index_add,
    index_select,
    masked_fill,
    masked_select,
    nonzero,
    scatter,
    scatter_add,
    take_along_dim,
    unique,
    where,
)  # fmt: skip
from .spellings.reductions import (
    argsort,
    count_nonzero,
    cumprod,
    cumsum,
    diff,
    equal,
    max,
    median,
    min,
    prod,
    sort,
    std,
    std_mean,
    var,
    var_mean,
)
from .spellings.sampling import Generator, bernoulli, multinomial, normal, randint_like
from .spellings.shapes import (
    broadcast_tensors,
    cat,
    diag,
    diagonal,
    flip,
    meshgrid,
    movedim,
    narrow,
    permute,
    repeat_interleave,
    roll,
    rot90,
    select,
    split,
    squeeze,
    t,
    tensor_split,
    tile,
    transpose,
    tril,
    triu,
    unbind,
    unflatten,
    unsqueeze,
)  # fmt: skip
from .system import launched_as as _launched_as

__version__ = "0.2.0"

_accept_input_and_other(globals())

# PyTorch's names for the same things
abs, neg, clamp, concat = absolute, negative, clip, cat
ne, lt, le, gt, ge = not_equal, less, less_equal, greater, greater_equal
acos, asin, atan, atan2, atanh = arccos, arcsin, arctan, arctan2, arctanh
mm, bmm, mv, baddbmm = matmul, matmul, matmul, addmm
empty, empty_like, inference_mode, Size = zeros, zeros_like, no_grad, tuple
float, double, long, int = float32, float64, int64, int32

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


def _assert(condition: Any, message: str) -> None:
    """PyTorch's spelling of `assert`, which model files use."""
    if not condition:
        raise AssertionError(message)


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise _missing(name, in_functional=name in nn.functional.__all__)
    module = import_module(f".{_ON_FIRST_USE[name]}", __name__)
    return module if name == _ON_FIRST_USE[name] else getattr(module, name)


def __dir__() -> list[str]:
    return [*globals(), *_ON_FIRST_USE]


if _launched_as()[1] > 1:  # one of several MPI ranks, which may fail before it reaches `fit`
    import_module(".training.world", __name__).end_job_on_errors()
