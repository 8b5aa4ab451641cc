"""Convolutions of signals, maps and volumes, and their transposes."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, ClassVar

import numpy as np

from ..autograd import Tensor
from ..autograd.random import generator
from ..kernels.geometry import per_axis, sweeps_back
from ..ops.indexing import ARRAY, IndexAdd
from . import functional as F
from .connections import Table, read_table
from .layers import Weighted

_PADDING_MODES = "zeros", "reflect", "replicate", "circular"


class Sliding(Weighted):
    """A layer whose kernels slide along `_axes` axes."""

    _axes: ClassVar[int]
    _function: ClassVar[Callable[..., Tensor]]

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
        self.kernel_size = per_axis(kernel_size, self._axes, "kernel_size")
        self.stride = per_axis(stride, self._axes, "stride")
        self.padding: Any = padding if padding in ("same", "valid") else per_axis(padding, self._axes, "padding", 0)
        self.dilation, self.groups = per_axis(dilation, self._axes, "dilation"), groups
        if padding == "same" and max(self.stride) > 1:
            raise ValueError(f'padding="same" needs stride 1, not {self.stride}; give the padding as a number')


class Conv(Sliding):
    """What the convolutions over one to three axes share.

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
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"there is no padding_mode {padding_mode!r}; choose from {', '.join(_PADDING_MODES)}")
        self.padding_mode = padding_mode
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
        bounds = (inputs * prod(self.kernel_size)) ** -0.5  # Each output map has a fan-in of its own.
        per_kernel = bounds.repeat(inputs).reshape(-1, *[1] * self._axes)
        for parameter, bound in (self.weight, per_kernel), (self.bias, bounds):
            if parameter is not None:
                parameter.assign(generator().uniform(-bound, bound, parameter.shape))

    def dense_weight(self) -> Tensor:
        """The kernels as (out, in / groups, ...), with zeros where the table has no connection."""
        if self.table is None:
            return self.weight
        return IndexAdd((ARRAY, ARRAY), self._dense_shape)(self.weight, *self._connections)

    def forward(self, input: Any) -> Tensor:
        return self._conv_forward(input, self.dense_weight(), self.bias)

    def _conv_forward(self, input: Any, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Subclasses written for PyTorch call this with a weight of their own."""
        padding = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            input, padding = F.pad(input, self._pad_widths(), self.padding_mode), 0
        return type(self)._function(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def _pad_widths(self) -> list[int]:
        if self.padding == "same":
            totals = [(size - 1) * gap for size, gap in zip(self.kernel_size, self.dilation)]
        else:
            totals = [2 * width for width in self.padding]
        return [width for total in reversed(totals) for width in (total // 2, total - total // 2)]


class Conv1d(Conv):
    """A convolution of (N, C, L) signals."""

    _axes, _function = 1, F.conv1d


class Conv2d(Conv):
    """A convolution of (N, C, H, W) maps. A connection `table` says which input maps each output map reads."""

    _axes, _function = 2, F.conv2d


class Conv3d(Conv):
    """A convolution of (N, C, D, H, W) volumes."""

    _axes, _function = 3, F.conv3d


class ConvTranspose(Sliding):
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
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError('a transposed convolution takes its padding as a number, with padding_mode="zeros"')
        self._configure(in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        self.output_padding = per_axis(output_padding, self._axes, "output_padding", 0)
        self.padding_mode = padding_mode
        self._allocate((in_channels, out_channels // groups, *self.kernel_size), out_channels, bias, device, dtype)

    def forward(self, input: Any, output_size: Sequence[int] | None = None) -> Tensor:
        """With a stride, several sizes convolve to that of the input. `output_size` chooses among them."""
        extra = self.output_padding if output_size is None else self._extra_for(np.shape(input), output_size)
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return type(self)._function(input, self.weight, self.bias, *settings)

    def _extra_for(self, shape: Sequence[int], output_size: Sequence[int]) -> list[int]:
        extent, wanted = tuple(shape[-self._axes :]), tuple(output_size)[-self._axes :]
        along = sweeps_back(extent, self.kernel_size, self.stride, self.padding, 0, self.dilation)
        extra = [size - sweep.input for size, sweep in zip(wanted, along)]
        if len(extra) < self._axes or not all(0 <= more < step for more, step in zip(extra, self.stride)):
            least, most = [sweep.input for sweep in along], [sweep.input + sweep.stride - 1 for sweep in along]
            raise ValueError(f"for an input of size {extent}, output_size must be from {least} to {most}, not {wanted}")
        return extra


class ConvTranspose1d(ConvTranspose):
    _axes, _function = 1, F.conv_transpose1d


class ConvTranspose2d(ConvTranspose):
    _axes, _function = 2, F.conv_transpose2d


class ConvTranspose3d(ConvTranspose):
    _axes, _function = 3, F.conv_transpose3d
