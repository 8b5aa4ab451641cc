"""Batches of Tensors for a hand-written training loop."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autocnn.data.dataset import as_dataset


class DataLoader:
    """Iterates over `data` (anything that `as_dataset` takes) in `(x, y)` batches, or `x` alone without labels.

    `augment(images, generator)` changes each batch of inputs. It and `shuffle` draw from `generator`, by default
    the one that `autocnn.manual_seed` seeds. PyTorch's `num_workers` and `pin_memory` are accepted and do nothing.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        drop_last: bool = False,
        augment: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = None,
        generator: np.random.Generator | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
    ) -> None:
        if not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise ValueError(f"batch_size must be a whole number of at least 1, not {batch_size!r}")
        self.dataset = as_dataset(data)
        self.batch_size, self.shuffle, self.drop_last = int(batch_size), shuffle, drop_last
        self.augment, self.generator = augment, generator

    def __len__(self) -> int:
        full, rest = divmod(len(self.dataset), self.batch_size)
        return full + (rest > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        from autocnn.autograd import Tensor, random

        generator = self.generator or random.generator()
        order = generator.permutation(len(self.dataset)) if self.shuffle else np.arange(len(self.dataset))
        for start in range(0, len(self) * self.batch_size, self.batch_size):
            x, y = self.dataset.batch(order[start : start + self.batch_size])
            if self.augment is not None:
                x = np.array(self.augment(x, generator))  # a copy: the function may reuse its buffer
            yield Tensor(x) if y is None else (Tensor(x), Tensor(y))
