"""Which folders of pictures are classes, and which are splits."""

import unicodedata
from collections.abc import Collection
from pathlib import Path

from autocnn.data.errors import DataError
from autocnn.data.names import SPLIT_WORDS, by_split, split_named
from autocnn.data.tree import Folder

LAYOUT = "put each class in a folder of its own, such as cats/1.jpg and dogs/1.jpg, or give a table with --labels"
BY_FOLDERS = "--labels folders"

Listing = dict[str, list[str]]  # the files of each class


def list_splits(root: Folder, known: Collection[str], trust_folders: bool) -> dict[str, Listing]:
    """The pictures of each class in each split, or in "all" where there are no splits.

    `known` are the classes of a trained model, if there is one. With `trust_folders` the user has said that the
    outer folders are the classes, whatever is inside them.
    """
    if not root.folders:
        if root.pictures:
            raise DataError(f"its pictures have no classes; {LAYOUT}", root.path)
        raise DataError("holds no class folders, IDX files, .npz or CSV", root.path)
    if splits := _split_folders(root, trust_folders or _are_classes(root, known)):
        return _classes_in_splits(root, splits, known, trust_folders)
    if not trust_folders and (listings := _splits_in_classes(root)):
        return listings
    if not trust_folders:
        _refuse_lone_split(root, known)
    return {"all": _list_classes(root, known, not known, trust_folders)}


def class_name(folder: Folder) -> str:
    return unicodedata.normalize("NFC", folder.name)  # macOS and Linux spell an accent with different characters


def is_wrapper(folder: Folder, known: Collection[str]) -> bool:
    """Whether a lone folder is the extra level that unpacking an archive leaves, and not a class."""
    return class_name(folder) not in known and (bool(folder.with_pictures) or not folder.pictures)


def _are_classes(root: Folder, known: Collection[str]) -> bool:
    """Two names of one split, such as positive_test and negative_test, cannot both be splits."""
    splits = [split_named(folder.name) for folder in root.folders if class_name(folder) not in known]
    return not splits or len(set(splits)) < len(splits)


def _split_folders(root: Folder, may_be_classes: bool) -> list[Folder]:
    named = [folder for folder in root.folders if split_named(folder.name)]
    others = [folder for folder in root.with_pictures if folder not in named]
    # "train" is also a kind of vehicle: a folder is a split only if it has classes inside.
    splits = [folder for folder in named if folder.folders]
    if not splits and not others and not (may_be_classes and root.with_pictures):
        raise DataError(f"holds no class folders; {LAYOUT}", (named or [root])[0].path)
    classes = {inner.name for folder in splits for inner in _unwrapped(folder, ()).folders}
    alike = [folder for folder in others if classes & {inner.name for inner in _unwrapped(folder, classes).folders}]
    if splits and others and not alike and len(named) == 1:
        raise DataError(
            f"cannot tell whether {splits[0].name} is a split or a class like {others[0].name}; if it is a split, "
            f"give {splits[0].path} itself, and otherwise move its pictures out of their subfolders",
            root.path,
        )
    return splits + alike


def _classes_in_splits(
    root: Folder, splits: list[Folder], known: Collection[str], trust_folders: bool
) -> dict[str, Listing]:
    by_name = {folder.name: folder for folder in splits}
    chosen = by_split(list(by_name), root.path)
    listings: dict[str, Listing] = {}
    for split in sorted(chosen, key=lambda split: split != "train"):
        classes = known or listings.get("train", ())
        folder = _unwrapped(by_name[chosen[split]], classes)
        listing = _list_classes(folder, classes, not known and split == "train", trust_folders)
        strangers = [name for name in listing if name not in classes]
        if len(listing) == 1 and strangers and split_named(strangers[0]) == split:
            continue  # test/test/1.jpg is an unlabelled split as an archive unpacks it
        if strangers and not known and "train" in listings:
            place = Path(listing[strangers[0]][0]).parent
            raise DataError(f"the class {strangers[0]!r} has no folder in the training split", place)
        if listing:
            listings[split] = listing
    return listings


def _splits_in_classes(root: Folder) -> dict[str, Listing]:
    """The layout cat/train, cat/test, dog/train, dog/test. Empty for any other."""
    listings: dict[str, Listing] = {}
    for group in root.with_pictures:
        by_name = {inner.name: inner for inner in group.with_pictures}
        if "train" not in map(split_named, by_name):
            return {}
        for split, name in by_split(list(by_name), group.path).items():
            listings.setdefault(split, {}).setdefault(class_name(group), []).extend(by_name[name].pictures)
    return listings


def _unwrapped(folder: Folder, known: Collection[str]) -> Folder:
    while len(folder.with_pictures) == 1 and is_wrapper(folder.with_pictures[0], known):
        folder = folder.with_pictures[0]
    return folder


def _list_classes(folder: Folder, known: Collection[str], all_needed: bool, trust_folders: bool) -> Listing:
    if not trust_folders and not all(class_name(group) in known for group in folder.with_pictures):
        _refuse_two_levels(folder)
    listing: Listing = {}
    for group in folder.folders:
        if group.pictures:
            listing.setdefault(class_name(group), []).extend(group.pictures)
        elif all_needed:
            raise DataError("this class has no pictures; add some or remove the folder", group.path)
    return listing


def _refuse_lone_split(root: Folder, known: Collection[str]) -> None:
    """In cat, dog, test, the last could be a class, or pictures that have no labels."""
    names = [folder.name for folder in root.with_pictures]
    doubtful = [name for name in names if name.lower() in SPLIT_WORDS["test"] | SPLIT_WORDS["validation"]]
    # As a split, it must leave two classes or more. And beside "invalid", "valid" is a class.
    could_be_split = len(names) > 2 and "invalid" not in map(str.lower, names)
    if doubtful and could_be_split and doubtful[0] not in known and "train" not in map(split_named, names):
        raise DataError(
            f"is {doubtful[0]} a class, or a split without labels? For a class give {BY_FOLDERS}; "
            "otherwise move it away",
            root.path,
        )


def _refuse_two_levels(folder: Folder) -> None:
    """In part_1/cat, part_1/dog, part_2/cat, part_2/dog, either level could be the classes."""
    groups = folder.with_pictures
    if len(groups) < 2 or any(group.has_own_pictures for group in groups):
        return
    inner = [{each.name for each in group.with_pictures} for group in groups]
    shared = sorted(set.intersection(*inner))
    if len(shared) >= 2 and 2 * len(shared) > len(set.union(*inner)):
        raise DataError(
            f"are the classes {groups[0].name}, {groups[1].name}, ... or {shared[0]}, {shared[1]}, ...? For the outer "
            f"folders give {BY_FOLDERS}; for the inner ones, merge the outer folders into one",
            folder.path,
        )
