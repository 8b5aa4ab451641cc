"""From a list of samples to one batch of the same structure."""

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from numbers import Real
from typing import Any

from autocnn.autograd import Tensor, wrap
from autocnn.data.dataset import as_array
from autocnn.data.errors import DataError
from autocnn.ops.shape import stack


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack numbers, arrays and Tensors along a new first axis. Dicts, tuples and lists keep their structure."""
    return collate(batch, range(len(batch)))


def collate(samples: Sequence[Any], indices: Sequence[Any]) -> Any:
    """`default_collate`, with the `indices` by which an error names the samples."""
    if isinstance(samples[0], tuple | list) and len(samples[0]) == 2:
        _check_alike(samples, indices, "")
        samples = [_with_arrays(pair) for pair in samples]
    return _collate(samples, indices, "")


def _with_arrays(pair: Any) -> Any:
    """In an (x, y) pair, a list of numbers is one array, as it is for `autocnn.tensor`."""
    if not any(map(_is_list_of_numbers, pair)):
        return pair
    return _like(pair, [as_array(part) if _is_list_of_numbers(part) else part for part in pair])


def _is_list_of_numbers(part: Any) -> bool:
    if not isinstance(part, list) or not part:
        return False
    return all(isinstance(item, Real) or _is_list_of_numbers(item) for item in part)


def _collate(parts: Sequence[Any], indices: Sequence[Any], place: str) -> Any:
    """`parts` are what each sample holds at `place`, which reads like `['mask']` or `[1]`."""
    first = parts[0]
    if isinstance(first, str | bytes):
        return list(parts)
    if isinstance(first, Mapping):
        _check_alike(parts, indices, place)
        joined = copy.copy(first) if isinstance(first, MutableMapping) else {}
        for key in first:
            joined[key] = _collate([part[key] for part in parts], indices, f"{place}[{key!r}]")
        return joined
    if isinstance(first, tuple | list):
        _check_alike(parts, indices, place)
        columns = enumerate(zip(*parts))
        return _like(first, [_collate(column, indices, f"{place}[{position}]") for position, column in columns])
    return _stack(parts, indices, place)


def _stack(parts: Sequence[Any], indices: Sequence[Any], place: str) -> Tensor:
    arrays = [as_array(part) for part in parts]
    for index, part, array in zip(indices, parts, arrays):
        if array.dtype.kind not in "biuf":
            raise DataError(
                f"sample {index}{place} is a {type(part).__name__} that does not hold numbers; "
                "return arrays, Tensors, numbers or text, or give the loader a collate_fn"
            )
        if array.shape != arrays[0].shape:
            raise DataError(
                f"sample {index} has shape {array.shape}{place and ' at '}{place}, but sample {indices[0]} has "
                f"{arrays[0].shape}; bring them to one size, or give the loader a collate_fn"
            )
    if any(isinstance(part, Tensor) and part.requires_grad for part in parts):
        return stack(list(parts))
    return wrap(as_array(arrays))


def _check_alike(parts: Sequence[Any], indices: Sequence[Any], place: str) -> None:
    expected = _structure(parts[0])
    for index, part in zip(indices, parts):
        if (found := _structure(part)) != expected:
            raise DataError(f"sample {index}{place} has {found}, but sample {indices[0]} has {expected}")


def _structure(part: Any) -> str:
    if isinstance(part, Mapping):
        return f"the keys {sorted(part, key=str)}"
    return f"{len(part)} parts" if isinstance(part, tuple | list) else f"one {type(part).__name__}"


def _like(model: Any, items: list[Any]) -> Any:
    """`items` as the same kind of sequence as `model`: a list, a tuple or a named tuple."""
    if hasattr(model, "_make"):
        return model._make(items)
    return tuple(items) if isinstance(model, tuple) else items
