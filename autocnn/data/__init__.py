"""Data sets from names, folders and files, and batches from data sets."""

from autocnn.data.augment import AlternatingFlips, Augment, random_flip, random_shift
from autocnn.data.builtin import NAMES
from autocnn.data.dataset import Dataset, Splits
from autocnn.data.errors import DataError
from autocnn.data.holdout import stratified_split
from autocnn.data.loader import DataLoader
from autocnn.data.loading import load, load_for_evaluation, load_for_prediction
from autocnn.data.pairs import as_dataset

__all__ = [
    "NAMES",
    "AlternatingFlips",
    "Augment",
    "DataError",
    "DataLoader",
    "Dataset",
    "Splits",
    "as_dataset",
    "load",
    "load_for_evaluation",
    "load_for_prediction",
    "random_flip",
    "random_shift",
    "stratified_split",
]
