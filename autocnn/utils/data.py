"""Data sets, samplers and the loader under PyTorch's names. They are defined in `autocnn.data`."""

from ..data.collate import default_collate
from ..data.loader import DataLoader
from ..data.samplers import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from ..data.samples import BaseDataset as Dataset
from ..data.samples import ConcatDataset, IterableDataset, Subset, TensorDataset, random_split

__all__ = [
    "BatchSampler",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "random_split",
]
