"""Layers with weights."""

from math import prod
from typing import Any

import numpy as np

from ..autograd import Tensor
from ..autograd.random import generator
from ..autograd.tensor import check_device
from ..kernels.geometry import pair
from ..ops.indexing import ARRAY, IndexAdd
from . import functional as F
from . import init
from .connections import Table, read_table
from .module import Module, Parameter
from .normalisation import BatchNorm as _BatchNorm  # noqa: F401
from .normalisation import refresh_statistics  # noqa: F401


class _Weighted(Module):
    """A weight and an optional bias, drawn as PyTorch draws them."""

    def _allocate(self, shape: tuple[int, ...], outputs: int, bias: bool, device: Any, dtype: Any) -> None:
        check_device(device)
        if min(shape) < 1:
            raise ValueError(f"{type(self).__name__} needs positive sizes, and its weight would have shape {shape}")
        # In memory the first axis runs fastest, which is how the tuned kernels read a weight.
        order = (*range(2, len(shape)), 1, 0)
        weight = np.zeros([shape[axis] for axis in order], dtype or np.float32).transpose(np.argsort(order))
        self.weight = Parameter(weight)
        self.bias = Parameter(np.zeros(outputs, weight.dtype)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = prod(self.weight.shape[1:]) ** -0.5
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)


class Linear(_Weighted):
    """A dense layer: x @ weight.T + bias."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self._allocate((out_features, in_features), out_features, bias, device, dtype)

    def forward(self, x: Any) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class _Convolution(_Weighted):
    def _configure(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any,
        padding: Any,
        dilation: Any,
        groups: int,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"groups={groups} must divide both {in_channels} input and {out_channels} output channels")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride = pair(kernel_size, "kernel_size"), pair(stride, "stride")
        self.padding = padding if padding in ("same", "valid") else pair(padding, "padding", 0)
        self.dilation, self.groups = pair(dilation, "dilation"), groups


class Conv2d(_Convolution):
    """A convolution of (N, C, H, W) maps.

    A connection `table` has one row per output map: the numbers of the input maps that it reads, or a flag for each.
    `weight` then holds one kernel per connection, row after row, so an absent connection is no parameter at all.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        *,
        table: Any = None,
    ) -> None:
        self._configure(in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        if padding_mode != "zeros":
            raise ValueError(f"for padding_mode={padding_mode!r}, use padding=0 after F.pad(x, ..., {padding_mode!r})")
        shape: tuple[int, ...] = (out_channels, in_channels // groups, *self.kernel_size)
        self._dense_shape = shape
        self.table: Table | None = None
        if table is not None:
            if groups != 1:
                raise ValueError(f"give a table or groups={groups}, not both: groups are one kind of table")
            self.table = read_table(table, in_channels, out_channels)
            connections = np.array([(j, i) for j, row in enumerate(self.table) for i in row])
            self._connections = tuple(Tensor(numbers.copy()) for numbers in connections.T)
            shape = (len(connections), *self.kernel_size)
        self._allocate(shape, out_channels, bias, device, dtype)

    def reset_parameters(self) -> None:
        if self.table is None:
            return super().reset_parameters()
        inputs = np.array([len(row) for row in self.table])
        bounds = (inputs * prod(self.kernel_size)) ** -0.5  # each output map has a fan-in of its own
        for parameter, bound in (self.weight, bounds.repeat(inputs)[:, None, None]), (self.bias, bounds):
            if parameter is not None:
                parameter.assign(generator().uniform(-bound, bound, parameter.shape))

    def dense_weight(self) -> Tensor:
        """The kernels as (out, in / groups, rows, columns), with zeros where the table has no connection."""
        if self.table is None:
            return self.weight
        return IndexAdd((ARRAY, ARRAY), self._dense_shape)(self.weight, *self._connections)

    def forward(self, x: Any) -> Tensor:
        return F.conv2d(x, self.dense_weight(), self.bias, self.stride, self.padding, self.dilation, self.groups)


class ConvTranspose2d(_Convolution):
    """The transpose of a convolution, which a stride makes an up-sampling."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self._configure(in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        self.output_padding = pair(output_padding, "output_padding", 0)
        self._allocate((in_channels, out_channels // groups, *self.kernel_size), out_channels, bias, device, dtype)

    def forward(self, x: Any) -> Tensor:
        return F.conv_transpose2d(
            x, self.weight, self.bias, self.stride, self.padding, self.output_padding, self.groups, self.dilation
        )
