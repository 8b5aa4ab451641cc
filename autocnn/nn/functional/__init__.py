"""The functions behind the layers, with PyTorch's names and arguments."""

from ...ops.activation import gelu, log_softmax, sigmoid, softmax, softplus, tanh
from ...ops.conv import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d
from ...ops.loss import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    nll_loss,
    one_hot,
    pairwise_distance,
    smooth_l1_loss,
    sum_squared_error,
    triplet_margin_loss,
)
from ...ops.matmul import linear
from ...ops.norm import batch_norm
from ...ops.pool import avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d
from ..absent import explain_absence as _explain_absence
from .activations import (
    celu,
    elu,
    glu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    logsigmoid,
    mish,
    prelu,
    relu,
    relu6,
    selu,
    silu,
    softsign,
    threshold,
)
from .attention import embedding, scaled_dot_product_attention
from .dropping import dropout, dropout1d, dropout2d, dropout3d
from .normalisation import cosine_similarity, group_norm, instance_norm, layer_norm, local_response_norm, normalize
from .padding import pad
from .patches import channel_shuffle, fold, pixel_shuffle, pixel_unshuffle, unfold
from .pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    max_unpool1d,
    max_unpool2d,
    max_unpool3d,
)
from .resizing import interpolate, upsample
from .warping import affine_grid, grid_sample

mean_pool1d, mean_pool2d, mean_pool3d = avg_pool1d, avg_pool2d, avg_pool3d

__all__ = [name for name, value in globals().items() if callable(value) and not name.startswith("_")]
__getattr__ = _explain_absence(globals())
