"""All window arithmetic of convolution and pooling."""

from collections.abc import Iterator
from operator import index
from typing import Any, NamedTuple

Pair = tuple[int, int]


class Window(NamedTuple):
    """A window sliding over a map. Every field is (rows, columns)."""

    size: Pair
    stride: Pair
    padding: Pair  # above and to the left; the far sides follow from `output`
    dilation: Pair
    input: Pair
    output: Pair

    @property
    def reach(self) -> Pair:
        """How far into the padded map the windows go."""
        rows, columns = (
            (out - 1) * stride + (size - 1) * dilation + 1
            for size, stride, dilation, out in zip(self.size, self.stride, self.dilation, self.output)
        )
        return rows, columns

    @property
    def padded(self) -> Pair:
        """The size of the input with all the padding that a window reaches."""
        (rows, columns), (top, left), (height, width) = self.reach, self.padding, self.input
        return max(rows, top + height), max(columns, left + width)

    @property
    def interior(self) -> tuple[Any, slice, slice]:
        """Where the input lies in the padded map."""
        (top, left), (rows, columns) = self.padding, self.input
        return ..., slice(top, top + rows), slice(left, left + columns)

    @property
    def tiles_input(self) -> bool:
        """Whether every entry of the input lies in exactly one window."""
        covered = self.size[0] * self.output[0], self.size[1] * self.output[1]
        side_by_side = all(k == s or out == 1 for k, s, out in zip(self.size, self.stride, self.output))
        return side_by_side and covered == self.reach == self.input == self.padded

    @property
    def reversed(self) -> "Window":
        """At stride 1, the window that slides over the output, past its edge, to give the input's gradient."""
        top, left = ((size - 1) * gap - padding for size, gap, padding in zip(self.size, self.dilation, self.padding))
        return Window(self.size, self.stride, (top, left), self.dilation, self.output, self.input)

    def taps(self) -> Iterator[tuple[int, int, tuple[Any, slice, slice]]]:
        """Each cell (i, j) of the window, with the entries of the padded map that it visits."""
        for i in range(self.size[0]):
            for j in range(self.size[1]):
                yield i, j, (..., self._visits(0, i), self._visits(1, j))

    def _visits(self, axis: int, tap: int) -> slice:
        first = tap * self.dilation[axis]
        return slice(first, first + (self.output[axis] - 1) * self.stride[axis] + 1, self.stride[axis])


def pair(value: Any, name: str, least: int = 1) -> Pair:
    """Read an argument given as one integer or as (rows, columns)."""
    try:
        rows, columns = map(index, value if isinstance(value, tuple | list) else (value, value))
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be an integer or a pair of integers, not {value!r}") from None
    if min(rows, columns) < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}")
    return rows, columns


def slide(extent: Pair, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool = False) -> Window:
    """The window that PyTorch's arguments describe, on a map of the given extent."""
    size, stride, dilation = pair(size, "kernel_size"), pair(stride, "stride"), pair(dilation, "dilation")
    span = (size[0] - 1) * dilation[0] + 1, (size[1] - 1) * dilation[1] + 1
    if padding == "same":
        if stride != (1, 1):
            raise ValueError(f'padding="same" needs stride 1, not {stride}; give the padding as a number')
        return Window(size, stride, ((span[0] - 1) // 2, (span[1] - 1) // 2), dilation, extent, extent)
    if isinstance(padding, str) and padding != "valid":
        raise ValueError(f'padding must be "same", "valid" or a number, not {padding!r}')
    padding = pair(0 if padding == "valid" else padding, "padding", 0)
    rows, columns = (_positions(*axis, ceil_mode) for axis in zip(extent, span, stride, padding))
    if min(rows, columns, *extent) < 1:
        raise ValueError(
            f"a kernel spanning {span} is larger than the input {extent} with padding {padding}; "
            "use a smaller kernel, more padding or a larger input"
        )
    return Window(size, stride, padding, dilation, extent, (rows, columns))


def _positions(extent: int, span: int, stride: int, padding: int, ceil_mode: bool) -> int:
    count = (extent + 2 * padding - span + (stride - 1 if ceil_mode else 0)) // stride + 1
    starts_past_the_input = ceil_mode and (count - 1) * stride >= extent + padding
    return count - starts_past_the_input


def slide_back(output: Pair, size: Any, stride: Any, padding: Any, extra: Any, dilation: Any) -> Window:
    """The window whose positions form `output`: that of a transposed convolution."""
    size, stride, dilation = pair(size, "kernel_size"), pair(stride, "stride"), pair(dilation, "dilation")
    padding, extra = pair(padding, "padding", 0), pair(extra, "output_padding", 0)
    if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation)):
        raise ValueError(f"output_padding {extra} must be smaller than the stride {stride} or the dilation {dilation}")
    rows, columns = (
        (out - 1) * s - 2 * p + (k - 1) * d + 1 + e
        for out, k, s, p, e, d in zip(output, size, stride, padding, extra, dilation)
    )
    if min(rows, columns, *output) < 1:
        raise ValueError(f"padding {padding} leaves nothing of a transposed {size} convolution of a {output} map")
    return Window(size, stride, padding, dilation, (rows, columns), output)
