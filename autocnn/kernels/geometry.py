"""All window arithmetic of convolution and pooling."""

from collections.abc import Iterator
from functools import lru_cache
from operator import index
from typing import Any, NamedTuple

Pair = tuple[int, int]


class Sweep(NamedTuple):
    """How a window moves along one axis."""

    size: int
    stride: int
    padding: int  # before the first entry; that after the last follows from `output`
    dilation: int
    input: int
    output: int

    @classmethod
    def still(cls, length: int) -> "Sweep":
        """A window of one cell, which leaves the axis as it is."""
        return cls(1, 1, 0, 1, length, length)


class Window(NamedTuple):
    """A window sliding over a map. Every field is (rows, columns)."""

    size: Pair
    stride: Pair
    padding: Pair  # above and to the left; the far sides follow from `output`
    dilation: Pair
    input: Pair
    output: Pair

    @staticmethod
    @lru_cache(1024)
    def of(rows: Sweep, columns: Sweep) -> "Window":
        return Window(*zip(rows, columns))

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


def ceil_div(a: Any, b: Any) -> Any:
    return -(-a // b)


def per_axis(value: Any, count: int, name: str, least: int = 1) -> tuple[int, ...]:
    """Read an argument given as one integer, or as one for each of `count` axes."""
    try:
        numbers = tuple(map(index, value if isinstance(value, tuple | list) else [value]))
    except TypeError:
        numbers = ()
    if len(numbers) not in (1, count):
        choice = f" or {count} integers, one for each axis" if count > 1 else ""
        raise TypeError(f"{name} must be an integer{choice}, not {value!r}")
    if min(numbers) < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}")
    return numbers if len(numbers) == count else numbers * count


def sweeps(
    extent: tuple[int, ...], size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool = False
) -> tuple[Sweep, ...]:
    """What PyTorch's arguments describe, on an input with any number of axes."""
    count = len(extent)
    size, stride = per_axis(size, count, "kernel_size"), per_axis(stride, count, "stride")
    dilation = per_axis(dilation, count, "dilation")
    span = tuple((cells - 1) * gap + 1 for cells, gap in zip(size, dilation))
    if padding == "same":
        if max(stride) > 1:
            raise ValueError(f'padding="same" needs stride 1, not {stride}; give the padding as a number')
        return tuple(map(Sweep, size, stride, [(length - 1) // 2 for length in span], dilation, extent, extent))
    if isinstance(padding, str) and padding != "valid":
        raise ValueError(f'padding must be "same", "valid" or a number, not {padding!r}')
    padding = per_axis(0 if padding == "valid" else padding, count, "padding", 0)
    output = [_positions(*axis, ceil_mode) for axis in zip(extent, span, stride, padding)]
    if min(*output, *extent) < 1:
        raise ValueError(
            f"a kernel spanning {span} is larger than the input {extent} with padding {padding}; "
            "use a smaller kernel, more padding or a larger input"
        )
    return tuple(map(Sweep, size, stride, padding, dilation, extent, output))


def _positions(extent: int, span: int, stride: int, padding: int, ceil_mode: bool) -> int:
    count = (extent + 2 * padding - span + (stride - 1 if ceil_mode else 0)) // stride + 1
    starts_past_the_input = ceil_mode and (count - 1) * stride >= extent + padding
    return count - starts_past_the_input


def slide(extent: Pair, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool = False) -> Window:
    """`sweeps` for a map."""
    return Window.of(*sweeps(extent, size, stride, padding, dilation, ceil_mode))


def sweeps_back(
    output: tuple[int, ...], size: Any, stride: Any, padding: Any, extra: Any, dilation: Any
) -> tuple[Sweep, ...]:
    """The sweeps whose positions form `output`: those of a transposed convolution."""
    count = len(output)
    size, stride = per_axis(size, count, "kernel_size"), per_axis(stride, count, "stride")
    padding, extra = per_axis(padding, count, "padding", 0), per_axis(extra, count, "output_padding", 0)
    dilation = per_axis(dilation, count, "dilation")
    if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation)):
        raise ValueError(f"output_padding {extra} must be smaller than the stride {stride} or the dilation {dilation}")
    extent = [
        (out - 1) * s - 2 * p + (k - 1) * d + 1 + e
        for out, k, s, p, e, d in zip(output, size, stride, padding, extra, dilation)
    ]
    if min(*extent, *output) < 1:
        raise ValueError(f"padding {padding} leaves nothing of a transposed {size} convolution of a {output} map")
    return tuple(map(Sweep, size, stride, padding, dilation, extent, output))
