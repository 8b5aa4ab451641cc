"""The data that users give, seen as one of two things: a `Dataset` to cut as we like, or a loader to loop over."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from ..data import DataLoader, Dataset, Splits, as_dataset
from ..data.dataset import as_array
from ..data.samples import IterableDataset
from ..kernels.types import Array

CHUNK_VALUES = 1 << 17  # of input at a time: the activations then stay within a few tens of megabytes
Pair = tuple[Array, Any]  # inputs, and their labels or None


def default_chunk(data: Dataset) -> int:
    return max(1, min(1024, CHUNK_VALUES // max(1, prod(data.shape))))


def is_loader(data: Any) -> bool:
    """Whether this gives whole batches, as a DataLoader of any library does, or a user's wrapper around one."""
    return hasattr(data, "__iter__") and hasattr(data, "__len__") and not hasattr(data, "__getitem__")


def takes_each_sample_once(loader: Any) -> bool:
    """Whether this is our own loader, and it cuts the whole of its data set into batches of one size."""
    if type(loader) is not DataLoader or isinstance(loader.dataset, IterableDataset):
        return False
    return loader.batch_size is not None and not loader.has_own_order


def for_scoring(data: Any, keep_last: bool = False) -> Any:
    """A Dataset, or a loader where that may change or choose the samples. Our own loader stops shuffling."""
    if isinstance(data, Splits):
        raise TypeError("say which split to use, such as data.test")
    if takes_each_sample_once(data):
        drop_last = data.drop_last and not keep_last
        if isinstance(data.dataset, Dataset) and not (drop_last or data.augment or data.collate_fn):
            return data.dataset
        changes = {"augment": data.augment, "collate_fn": data.collate_fn, "generator": data.generator}
        return DataLoader(data.dataset, data.batch_size, drop_last=drop_last, **changes)
    return data if is_loader(data) else as_dataset(data)


def pairs(data: Any) -> Iterator[Pair]:
    """The batches of a loader, or the chunks of a Dataset in order."""
    if not isinstance(data, Dataset):
        return map(_pair, data)
    size = default_chunk(data)
    return (data.batch(slice(start, start + size)) for start in range(0, len(data), size))


def labels_of(data: Any) -> Any:
    """All the labels: one array where they are stored, and otherwise their parts, which are read when asked for."""
    if isinstance(data, Dataset) and not data.lazy:
        return data.labels
    return (y for _, y in pairs(data))


def first_pair(data: Any) -> Pair:
    """A few samples, to try a model on."""
    found = data.batch(slice(2)) if isinstance(data, Dataset) else next(pairs(data), None)
    if found is None or not len(found[0]):
        raise ValueError("the data holds no samples")
    return found


def _pair(batch: Any) -> Pair:
    parts = list(batch) if isinstance(batch, tuple | list) else [batch]
    if len(parts) not in (1, 2) or not hasattr(parts[0], "shape"):
        kinds = ", ".join(type(part).__name__ for part in parts)
        raise TypeError(
            f"a batch must be (x, y) or x alone, not ({kinds}); give the loader a collate_fn that makes it so"
        )
    x = np.array(as_array(parts[0]))  # a copy, since a loader may fill the same array again
    y = np.array(as_array(parts[1])) if len(parts) == 2 else None
    if y is not None and y.shape[:1] != x.shape[:1]:
        raise ValueError(f"the loader gave inputs of shape {x.shape} with labels of shape {y.shape}, not a batch")
    return x, y
