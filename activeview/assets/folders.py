"""A directory or zip of class subdirectories, ModelNet among them."""

import logging
import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from activeview.assets.axes import MODELNET_PATH, choose_axes
from activeview.assets.catalogue import (
    SPLIT_VERSION,
    Catalogue,
    Item,
    SkippedFile,
    class_name,
    hashed_split,
    stable_fraction,
)
from activeview.assets.copies import find_canonical_names
from activeview.assets.files import MeshFile
from activeview.assets.layout import Directories, Layout, detect_layout
from activeview.assets.unsupported import describe_unsupported_files, find_unsupported_files
from activeview.errors import DataError

log = logging.getLogger(__name__)

MESH_SUFFIXES = (".obj", ".glb", ".gltf", ".off", ".ply", ".stl", ".dae", ".3mf")
_VAL_FRACTION = 0.1


def folder_catalogue(
    root: Path,
    file_names: Sequence[str],
    up: str | None,
    front: str | None,
    split_version: int = SPLIT_VERSION,
) -> Catalogue | None:
    """List the meshes among `file_names`. Every class is base, the most frequent first.

    Returns None if no class subdirectory holds a mesh.
    """
    names = sorted(name for name in file_names if name.lower().endswith(MESH_SUFFIXES))
    if any(name.endswith((".semantic.glb", ".basis.glb")) for name in names):
        raise DataError(f"{root} holds HM3D's scenes, not objects: use --env orbit or navigate")
    unsupported = find_unsupported_files(file_names, names)
    parents = [_get_directories(name) for name in names]
    layout = detect_layout(root, parents)
    labels = {directories: layout.classify(directories) for directories in set(parents)}

    items = []
    files = []
    unclassified = []
    posix_root = root.as_posix()
    for name, directories in zip(names, parents, strict=True):
        item_class, split = labels[directories]
        if item_class:
            files.append(MeshFile(root, name, *choose_axes(f"{posix_root}/{name}", up, front)))
            key = "/".join([*directories[len(layout.wrapper) :], posixpath.basename(name)])
            items.append(Item(key, item_class, split, files[-1]))
        else:
            unclassified.append(name)
    if not items:
        if any(map(_get_directories, unsupported)):
            raise DataError(f"{root} has no objects. {describe_unsupported_files(unsupported)}")
        return None

    if unclassified:
        log.warning(
            "%d meshes are in no class folder and are left out, such as %s",
            *(len(unclassified), unclassified[0]),
        )
    skipped_files = [SkippedFile(name, "", "it is in no class directory") for name in unclassified]
    skipped_files += _skip_unsupported_files(unsupported, layout, items)

    # Without the suffix, so that one model in two formats stays in one split.
    stems = [item.key.rpartition(".")[0] for item in items]
    # ModelNet's val split is part of published results, so it stays as in version 1.
    if split_version > 1 and not all(MODELNET_PATH.search(f"/{item.key}") for item in items):
        stems = [_normalize_class_directory(stem, layout) for stem in stems]
        if any(not item.split for item in items) or all(item.split != "val" for item in items):
            stems = find_canonical_names(files, stems)
    ranking = tuple(name for name, _ in Counter(item.class_name for item in items).most_common())
    return Catalogue(
        str(root), _assign_splits(items, stems), ranking, len(ranking), tuple(skipped_files)
    )


def _get_directories(name: str) -> Directories:
    return tuple(filter(None, name.split("/")[:-1]))


def _skip_unsupported_files(
    reasons: dict[str, str], layout: Layout, items: Sequence[Item]
) -> list[SkippedFile]:
    """Warn of the files in `reasons`, and of the classes that have no other files."""
    labels = {name: layout.classify(_get_directories(name)) for name in reasons}
    if reasons:
        message = describe_unsupported_files(reasons)
        classes = {item.class_name for item in items}
        if empty_classes := sorted({name for name, _ in labels.values() if name} - classes):
            message += f". These classes have no other meshes: {', '.join(empty_classes)}"
        log.warning("%s", message)
    return [SkippedFile(name, labels[name][1], reason) for name, reason in reasons.items()]


def _normalize_class_directory(stem: str, layout: Layout) -> str:
    """Respell the class directory in `stem`, so that `Tea Pot/a` is split as `tea_pot/a` is."""
    parts = stem.split("/")
    level = layout.class_level if parts[0] in layout.split_directories else 0
    parts[level] = class_name(parts[level]).replace(" ", "_")
    return "/".join(parts)


def _assign_splits(items: Sequence[Item], stems: Sequence[str]) -> tuple[Item, ...]:
    """Split by a hash of the stem what no directory splits, and take val from train if need be.

    An item without a split joins any other item that has its stem.
    """
    unsplit_stems: dict[str, set[str]] = defaultdict(set)
    splits: dict[str, str] = {}
    for item, stem in zip(items, stems, strict=True):
        if item.split:
            splits.setdefault(stem, item.split)
        else:
            unsplit_stems[item.class_name].add(stem)
    for class_stems in unsplit_stems.values():
        if ordered := sorted(
            (stem for stem in class_stems if stem not in splits), key=stable_fraction
        ):
            splits.update({stem: hashed_split(stem) for stem in ordered})
            # Even a class of two gets one to test on and one to train on.
            splits[ordered[-1]] = "test"
            splits[ordered[0]] = "train"

    val_stems = set()
    if all(item.split != "val" for item in items):
        train_stems = (
            stem for item, stem in zip(items, stems, strict=True) if item.split == "train"
        )
        val_stems = {stem for stem in train_stems if stable_fraction(stem) < _VAL_FRACTION}

    def choose_split(item: Item, stem: str) -> str:
        split = item.split or splits[stem]
        return "val" if split == "train" and stem in val_stems else split

    return tuple(
        item._replace(split=choose_split(item, stem))
        for item, stem in zip(items, stems, strict=True)
    )
