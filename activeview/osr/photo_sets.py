"""A data set of photos, divided into known and unknown classes and into train, val and test."""

import difflib
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from activeview.assets.catalogue import (
    UNKNOWN,
    class_name,
    hashed_split,
    split_names,
    stable_fraction,
)
from activeview.errors import DataError, SettingError
from activeview.osr.photo_folders import Listed, Listing, file_names, photo_names
from activeview.osr.photo_layouts import list_photos
from activeview.osr.photos import Photos, PhotoSet, photo_digests, unlabelled
from activeview.osr.ssb import SSB_SIZES, read_ssb_splits

log = logging.getLogger(__name__)

VAL_SHARE = 0.1
_KNOWN_SPLITS = ("train", "val", "test")


def load_photo_set(
    root: Path | str, splits: Path | str | None = None, known: Sequence[str] | None = None
) -> PhotoSet:
    """`splits` is an SSB split file; `known` names the known classes instead."""
    root = Path(root).expanduser()
    listing = list_photos(root)
    by_class: dict[str, list[Listed]] = defaultdict(list)
    for photo in _with_test_split(listing.photos):
        by_class[photo.class_name].append(photo)
    if unlisted := sorted(by_class.keys() - set(listing.classes)):
        raise DataError(f"{root} has photos of {unlisted[0]!r}, which its list of classes lacks")
    groups = _class_groups(listing, by_class, splits, known)
    if absent := [name for names in groups.values() for name in names if name not in by_class]:
        log.warning(
            "%d of the %d classes have no photos in %s and are left out, such as %s",
            *(len(absent), len(listing.classes), root, absent[0]),
        )
    classes = tuple(name for name in groups.pop("known") if name in by_class)
    if len(classes) < 2:
        raise DataError(
            f"{root} needs at least two known classes with photos, and has {list(classes)}: give "
            "each class a subfolder"
        )

    members = {
        group: [photo for name in names for photo in _for_testing(by_class[name])]
        for group, names in groups.items()
    }
    known_photos = [photo for name in classes for photo in by_class[name]]
    identity = _identities([*known_photos, *(p for photos in members.values() for p in photos)])
    placed = [photo for name in classes for photo in _placed(by_class[name], identity)]
    # A photo with copies stays in the first of these that has it.
    for split in reversed(_KNOWN_SPLITS):
        members[split] = [photo for photo in placed if photo.split == split]
    members = _without_shared_copies(members, identity)
    _require_photos(root, classes, members)

    label_of = {name: label for label, name in enumerate(classes)}

    def gathered(photos: list[Listed]) -> Photos:
        labels = np.array([label_of.get(photo.class_name, UNKNOWN) for photo in photos], np.int64)
        return Photos(tuple(photo.path for photo in photos), labels, listing.banner)

    train, val, test = (gathered(members.pop(split)) for split in _KNOWN_SPLITS)
    unknown = {group: gathered(photos) for group, photos in members.items() if photos}
    name = root.resolve().name if listing.layout == "folders" else listing.layout
    return PhotoSet(name, classes, train, val, test, unknown, listing.root, listing.layout)


def load_ood(folder: Path | str) -> Photos:
    """Every photo below `folder`, as unknown."""
    root = Path(folder).expanduser()
    return unlabelled([root / name for name in photo_names(root, file_names(root))])


def _with_test_split(photos: Sequence[Listed]) -> Sequence[Listed]:
    """Val beside train alone is what is reported on, as in ImageNet. Train alone is no split."""
    present = {photo.split for photo in photos}
    if "test" in present:
        return photos
    if "val" not in present:
        return [photo._replace(split="") for photo in photos]
    log.warning("There is no test folder, so val is the test set and a part of train validates")
    return [photo._replace(split="test") if photo.split == "val" else photo for photo in photos]


def _class_groups(
    listing: Listing,
    by_class: dict[str, list[Listed]],
    splits: Path | str | None,
    known: Sequence[str] | None,
) -> dict[str, list[str]]:
    """The names of the `known` classes, and of each group of unknown ones."""
    if splits and known:
        raise SettingError("give a split file or the known classes, not both")
    if splits:
        numbered = all(name[:3].isdigit() for name in listing.classes)
        if listing.layout == "folders" and len(listing.classes) in SSB_SIZES and not numbered:
            raise DataError(
                f"the split file's ids follow a list of classes that {listing.root} lacks: name "
                "the folder that also holds the label files, or name the known classes"
            )
        return read_ssb_splits(Path(splits).expanduser(), listing.classes)
    if known:
        chosen = _named_classes(known, list(by_class))
    elif listing.layout == "folders":
        trainable = {p.class_name for p in listing.photos if p.split in ("train", "")}
        chosen = trainable - {"unknown"}
        if untrained := sorted(by_class.keys() - trainable - {"unknown"}):
            log.warning("Classes without training photos are unknown: %s", ", ".join(untrained))
    else:
        chosen = set(listing.classes[: listing.known_count])
        if listing.known_count is None:
            log.warning("Without an SSB split file, every class of %s is known", listing.layout)
    return {
        "known": [name for name in listing.classes if name in chosen],
        "unknown": [name for name in listing.classes if name not in chosen],
    }


def _named_classes(known: Sequence[str], classes: Sequence[str]) -> set[str]:
    spelling = {class_name(name): name for name in classes}
    chosen = set()
    for entry in [known] if isinstance(known, str) else known:
        names = [entry] if class_name(entry) in spelling else split_names(entry)
        for name in filter(None, (class_name(name.rstrip("/")) for name in names)):
            if name not in spelling:
                close = difflib.get_close_matches(name, spelling, cutoff=0)
                raise SettingError(
                    f"there are no photos of the known class {name!r}; the closest classes are "
                    f"{', '.join(close)}"
                )
            chosen.add(spelling[name])
    return chosen


def _for_testing(photos: list[Listed]) -> list[Listed]:
    """An unknown class's test photos, or all of them where none is marked."""
    return [photo for photo in photos if photo.split == "test"] or photos


def _identities(photos: Sequence[Listed]) -> dict[Path, str]:
    """One name for a photo and its copies: the same bytes, or x.jpg beside x.png."""
    paths = [photo.path for photo in photos]
    digests = photo_digests(paths)
    twins = defaultdict(list)
    for path, digest in zip(paths, digests, strict=True):
        twins[os.path.splitext(path)[0]].append(digest)
    first = {digest: min(group) for group in twins.values() if len(group) > 1 for digest in group}
    return {path: first.get(digest, digest) for path, digest in zip(paths, digests, strict=True)}


def _placed(photos: list[Listed], identity: dict[Path, str]) -> list[Listed]:
    """One class, each photo in a split. A hash decides, so adding photos does not shuffle them."""

    def ordered(split: str) -> list[str]:
        return sorted({identity[p.path] for p in photos if p.split == split}, key=stable_fraction)

    unsplit = ordered("")
    drawn = {name: hashed_split(name) for name in unsplit}
    if len(unsplit) == len({identity[photo.path] for photo in photos}):
        # Even a class of three gets one for each split.
        drawn |= {unsplit[-1]: "test", unsplit[0]: "train"}
        if len(unsplit) > 2 and "val" not in drawn.values():
            spare = [name for name in unsplit[1:-1] if drawn[name] == "train"]
            drawn[spare[-1] if spare else unsplit[1]] = "val"
    carved = set()
    if not ordered("val") and len(train := ordered("train")) > 1:
        carved = {train[0], *(name for name in train[:-1] if stable_fraction(name) < VAL_SHARE)}

    def split_of(photo: Listed) -> str:
        name = identity[photo.path]
        return "val" if photo.split == "train" and name in carved else photo.split or drawn[name]

    return [photo._replace(split=split_of(photo)) for photo in photos]


def _without_shared_copies(
    members: dict[str, list[Listed]], identity: dict[Path, str]
) -> dict[str, list[Listed]]:
    first: dict[str, tuple[str, Listed]] = {}
    kept: dict[str, list[Listed]] = {part: [] for part in members}
    shared, disputed, repeated = [], [], []
    for part, photos in members.items():
        for photo in photos:
            home, original = first.setdefault(identity[photo.path], (part, photo))
            if home != part:
                shared.append((photo.path, original.path))
            elif original.class_name != photo.class_name:
                disputed.append((photo.path, original.path))
                kept[part].append(photo)
            elif original.path != photo.path:
                repeated.append((photo.path, original.path))
            else:
                kept[part].append(photo)
    for pairs, what in (
        (shared, "in another split, and are left out"),
        (repeated, "in the same split, and count once"),
        (disputed, "of another class"),
    ):
        if pairs:
            log.warning("%d photos are copies of one %s: %s is %s", len(pairs), what, *pairs[0])
    return kept


def _require_photos(root: Path, classes: Sequence[str], members: dict[str, list[Listed]]) -> None:
    trained = {photo.class_name for photo in members["train"]}
    if untrained := [name for name in classes if name not in trained]:
        raise DataError(
            f"the known class {untrained[0]!r} has no training photos of its own in {root}: add "
            "some that are not copies of others, or leave it out of the known classes"
        )
    for split in ("val", "test"):
        if not members[split]:
            raise DataError(
                f"{root} has no {split} photos of known classes: give each class at least three "
                "different photos"
            )
