"""Arithmetic on shapes and strides."""

from functools import lru_cache

from .types import Shape


def common_shape(*shapes: Shape) -> Shape:
    """The shape that arrays of these shapes broadcast to."""
    common = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(common) - len(shape)):
            if common[axis] == 1:
                common[axis] = size
            elif size not in (1, common[axis]):
                raise ValueError(f"operands could not be broadcast together with shapes {' '.join(map(str, shapes))}")
    return tuple(common)


@lru_cache(1024)
def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """The strides that show the same entries in a new shape, or None if that takes a copy."""
    runs: list[tuple[int, int]] = []  # neighbouring axes that act as one: their size and their smallest stride
    for size, stride in zip(shape, strides):
        if size == 1:
            continue
        if runs and runs[-1][1] == size * stride:
            runs[-1] = runs[-1][0] * size, stride
        else:
            runs.append((size, stride))
    result, left, step = [], 1, 1
    for size in reversed(new_shape):
        if left == 1 and runs:
            left, step = runs.pop()
        if size == 0 or left % size:
            return None
        result.append(step)
        left, step = left // size, step * size
    return tuple(reversed(result))
