"""The photos that a folder holds, and the classes and splits that its subfolders give them."""

import logging
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from activeview.assets.files import Folder
from activeview.assets.layout import detect_layout
from activeview.errors import DataError
from activeview.osr.photos import PHOTO_SUFFIXES, UNREADABLE_SUFFIXES, PhotoError

log = logging.getLogger(__name__)

_SIDECAR_SUFFIXES = {".db", ".ini", ".aae", ".xmp", ".txt", ".md", ".csv", ".tsv", ".json", ".xml"}
_THUMBNAIL_FOLDERS = {"@eaDir", "$RECYCLE.BIN"}


class Listed(NamedTuple):
    path: Path
    class_name: str
    split: str = ""  # train, val or test; empty where the layout does not say


@dataclass(frozen=True)
class Listing:
    """A data set as its files describe it. `classes` are in the order that its ids count."""

    layout: str
    root: Path
    classes: Sequence[str]
    photos: Sequence[Listed]
    known_count: int | None = None  # so many classes, from the first, are known by default
    banner: int = 0


def file_names(root: Path) -> list[str]:
    """Every file below `root` but the hidden ones, as a relative POSIX path."""
    if not root.is_dir():
        remedy = "unpack it, or name its folder" if root.exists() else "check the path"
        raise DataError(f"{root} is not a folder of photos: {remedy}")
    names = Folder(root).names()
    return sorted(name for name in names if _THUMBNAIL_FOLDERS.isdisjoint(name.split("/")))


def photo_names(root: Path, names: Sequence[str]) -> list[str]:
    """The photos among `names`. One that cannot be read must have a readable twin beside it."""
    parts = {name: posixpath.splitext(name.lower()) for name in names}
    photos = [name for name in names if parts[name][1] in PHOTO_SUFFIXES]
    stems = {parts[name][0] for name in photos}
    others = [name for name in names if parts[name][0] not in stems]
    if unreadable := [name for name in others if parts[name][1] in UNREADABLE_SUFFIXES]:
        raise PhotoError(
            f"HEIC, JPEG XL and camera raw photos cannot be read, and {root} holds "
            f"{len(unreadable)}, such as {unreadable[0]}: export them as JPEG or PNG, or move them"
        )
    if not photos:
        raise DataError(f"{root} holds no photos: add JPEG or PNG files, or name another folder")
    if ignored := [name for name in others if parts[name][1] not in _SIDECAR_SUFFIXES]:
        log.warning(
            "%d files in %s have no photo's suffix and are left out, such as %s",
            *(len(ignored), root, ignored[0]),
        )
    return photos


def list_class_folders(root: Path, names: Sequence[str]) -> Listing:
    """From class/..., split/class/... or class/split/..., inside any number of wrappers."""
    parents = {
        name: tuple(part for part in name.split("/")[:-1] if part.lower() != "known")
        for name in photo_names(root, names)
    }
    layout = detect_layout(root, list(parents.values()))
    labels = {directories: layout.classify(directories) for directories in set(parents.values())}
    # A lone split directory divides nothing.
    has_splits = len({split for owner, split in labels.values() if owner}) > 1
    photos, unclassed = [], []
    for name, directories in parents.items():
        owner, split = labels[directories]
        if owner:
            photos.append(Listed(root / name, owner, split if has_splits else ""))
        else:
            unclassed.append(name)
    if not photos:
        raise DataError(f"{root} has no class folders: put each class's photos in a subfolder")
    if unclassed:
        log.warning(
            "%d photos are in no class folder and are left out, such as %s",
            *(len(unclassed), unclassed[0]),
        )
    return Listing("folders", root, sorted({photo.class_name for photo in photos}), photos)
