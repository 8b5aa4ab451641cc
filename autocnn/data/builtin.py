"""Data sets that go by name: the embedded digits, and two that are downloaded once."""

import sys
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np

from autocnn.data.dataset import Dataset
from autocnn.data.errors import DataError
from autocnn.data.holdout import stratified_split
from autocnn.data.part import Part
from autocnn.data.storage import cache_folder

FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)


@dataclass(frozen=True)
class Download:
    address: str
    checksums: tuple[str, ...]  # of FILES
    names: list[str] | None = None


DOWNLOADS = {
    # LeCun, Cortes and Burges; CC BY-SA 3.0.
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "md5:d53e105ee54ea40749a09fcbcd1e9432",
            "md5:9fb629c4189551a2d022fa330f9573f3",
            "md5:ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    # Zalando; MIT.
    "fashion-mnist": Download(
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        (
            "sha256:3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "sha256:a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "sha256:346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "sha256:67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        ),
        ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"],
    ),
}
NAMES = ("digits", *DOWNLOADS)


def read_digits(split: str) -> Part:
    """A fixed split of 1,797 handwritten digits at 8x8, a fifth of them for testing.

    E. Alpaydin and C. Kaynak, "Optical Recognition of Handwritten Digits", UCI Machine Learning Repository, 1998,
    DOI 10.24432/C50P49, CC BY 4.0. The values are those of scikit-learn's `load_digits`, unchanged.
    """
    with (resources.files(__package__) / "digits.npz").open("rb") as file, np.load(file) as arrays:
        train, test = stratified_split(Dataset(arrays["images"], arrays["labels"].astype(np.int64)))
    pixels, labels = (train if split == "train" else test).batch()
    return Part(Path("digits"), pixels, labels, (1, 8, 8), range=(0, 16))


def fetch(name: str) -> Path:
    """The folder of a set's IDX files, each downloaded unless a copy with the right checksum is already there."""
    import pooch

    download, folder = DOWNLOADS[name], cache_folder() / name
    for file, checksum in zip(FILES, download.checksums):
        address = download.address + file
        try:
            pooch.retrieve(
                address,
                checksum,
                file,
                folder,
                downloader=pooch.HTTPDownloader(sys.stderr.isatty(), 1 << 16, timeout=30),
            )
        except (OSError, ValueError) as error:
            cause = error if isinstance(error, OSError) else "what arrived has the wrong checksum"
            raise DataError(
                f"cannot download {address} ({cause}). If you have the IDX files, give their folder instead",
                folder / file,
            ) from None
    return folder
