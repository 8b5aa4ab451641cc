"""Every kernel in plain NumPy: the readable definition, the float64 path and the oracle for the tuned kernels."""

from .conv import conv2d, conv2d_input_grad, conv2d_weight_grad, pooled_weight_grad
from .dense import linear, matmul, reshape, total
from .elementwise import add, multiply, relu, relu_grad, sigmoid, sigmoid_grad, subtract, tanh, tanh_grad
from .loss import class_targets, cross_entropy, cross_entropy_grad, log_softmax
from .norm import batch_norm, batch_norm_grad, moments, normalize, running_average
from .pool import max_pool, max_pool_gather, max_pool_scatter, sum_pool, sum_pool_spread
from .update import adam_step, sgd_step

__all__ = [
    "adam_step", "add", "batch_norm", "batch_norm_grad", "class_targets", "conv2d", "conv2d_input_grad",
    "conv2d_weight_grad", "cross_entropy", "cross_entropy_grad", "linear", "log_softmax", "matmul", "max_pool",
    "max_pool_gather", "max_pool_scatter", "moments", "multiply", "normalize", "relu", "relu_grad", "reshape",
    "running_average", "sgd_step", "sigmoid", "sigmoid_grad", "subtract", "sum_pool", "sum_pool_spread", "tanh",
    "tanh_grad", "pooled_weight_grad", "total",
]  # fmt: skip
