"""ShapeNetCore v1, v2 and its GLB release, as directories or as zips."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from activeview.assets.axes import choose_axes
from activeview.assets.catalogue import (
    SPLIT_NAMES,
    SPLIT_VERSION,
    Catalogue,
    Item,
    class_name,
    hashed_split,
)
from activeview.assets.copies import find_canonical_names
from activeview.assets.files import MeshFile, open_tree
from activeview.assets.folders import MESH_SUFFIXES
from activeview.errors import DataError
from activeview.reading import read_json
from activeview.sheets import read_columns

log = logging.getLogger(__name__)

# The paper's names, since the taxonomy's first ones ("vessel", "ashcan") make poor prompts.
# Its 10 and 20 base classes come first.
SYNSETS = {
    "04379243": "table", "03001627": "chair", "02691156": "airplane", "02958343": "car",
    "04256520": "sofa", "04090263": "rifle", "03636649": "lamp", "04530566": "watercraft",
    "02828884": "bench", "02933112": "cabinet",
    "03691459": "loudspeaker", "03211117": "display", "04401088": "telephone", "02924116": "bus",
    "02808440": "bathtub", "03467517": "guitar", "03325088": "faucet", "03046257": "clock",
    "03991062": "flowerpot", "03593526": "jar",
    "02747177": "trash bin", "02773838": "bag", "02801938": "basket", "02818832": "bed",
    "02834778": "bicycle", "02843684": "birdhouse", "02871439": "bookshelf", "02876657": "bottle",
    "02880940": "bowl", "02942699": "camera", "02946921": "can", "02954340": "cap",
    "03085013": "keyboard", "03207941": "dishwasher",
    "03261776": "earphone", "03337140": "file cabinet", "03513137": "helmet", "03624134": "knife",
    "03642806": "laptop", "03710193": "mailbox", "03759954": "microphone", "03761084": "microwave",
    "03790512": "motorbike", "03797390": "mug", "03928116": "piano", "03938244": "pillow",
    "03948459": "pistol", "04004475": "printer", "04074963": "remote control", "04099429": "rocket",
    "04225987": "skateboard", "04330267": "stove", "04460130": "tower", "04468005": "train",
    "04554684": "washer",
}  # fmt: skip
# Boat and cellphone have directories of their own, but are subclasses of watercraft and telephone.
_PARENT_SYNSETS = {"02858304": "04530566", "02992529": "04401088"}
# The GLB release names directories after classes. These are the names that differ from SYNSETS.
_SYNSET_ALIASES = {
    "02747177": ("ashcan", "trash can"),
    "02858304": ("boat",),
    "02946921": ("tin can",),
    "02992529": ("cellphone", "cell phone", "cellular telephone"),
    "03085013": ("computer keyboard",),
    "03211117": ("monitor",),
    "03337140": ("file",),
    "03691459": ("speaker",),
    "03761084": ("microwaves",),
    "03790512": ("motorcycle",),
    "03991062": ("pot",),
    "04074963": ("remote",),
    "04530566": ("vessel",),
}
_SYNSET_BY_NAME = {name: synset for synset, name in SYNSETS.items()} | {
    name: synset for synset, names in _SYNSET_ALIASES.items() for name in names
}
_MODEL = re.compile(r"(?:^|/)(\d{7,8})(?:\.zip)?/([^/]+)/(model|models/model_normalized)\.obj$")
_GLB_MODEL = re.compile(r"(?:(.*)/)?([^/]+)/([^/]+)\.glb")
_GLB_RELEASE_NAME = re.compile(r"(?i)shapenet[^/]*glb")
_HEX_ID = re.compile(r"[0-9a-f]{20,32}")
_MIN_GLB_CLASS_COUNT = 45  # of 55, to recognize the GLB release by its class names alone
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_MODEL_FILES = ("models/model_normalized.obj", "model.obj")

ModelFiles = dict[tuple[str, str], MeshFile]  # by synset and model id


def shapenet_catalogue(
    root: Path, up: str | None, front: str | None, split_version: int = SPLIT_VERSION
) -> Catalogue | None:
    """List ShapeNetCore's OBJ models. Returns None if the directory or zip holds none."""
    files: ModelFiles = {}
    # Unpacking often leaves the data set in a folder of the same name.
    inner = root / root.name if (root / root.name).is_dir() else root
    for tree, name in _candidates(inner):
        if name.endswith(".obj") and (model := _MODEL.search(f"{tree.name}/{name}")):
            file = MeshFile(tree, name, *choose_axes(model[0], up, front))
            files.setdefault((model[1].zfill(8), model[2]), file)
    if not files:
        return None
    directories = (inner, root) if root.is_dir() else (root.parent,)
    return _build_catalogue(root, files, directories, split_version)


def list_shapenet_glb(
    root: Path, file_names: Sequence[str], up: str | None, front: str | None
) -> Catalogue | None:
    """List ShapeNetCore.v2's GLB release, `<class name>/<id>.glb`. Returns None for other data.

    Other data sets also have hexadecimal ids under such names as `chair`. So this needs the
    release's name in the path, or an `all.csv`, or nearly all of ShapeNet's classes.
    """
    names = sorted(name for name in file_names if name.lower().endswith(MESH_SUFFIXES))
    models = [model for name in names if (model := _GLB_MODEL.fullmatch(name))]
    wrappers = {model[1] or "" for model in models}
    if len(models) < len(names) or len(wrappers) != 1:
        return None
    synsets = {name: _find_synset(name) for name in {model[2] for model in models}}
    named_count = sum(map(bool, synsets.values()))
    hex_id_count = sum(bool(_HEX_ID.fullmatch(model[3])) for model in models)
    if 2 * named_count <= len(synsets) or 2 * hex_id_count <= len(models):
        return None
    inner = root.joinpath(*wrappers)
    directories = (inner, root) if root.is_dir() else (root.parent,)
    if not (
        _GLB_RELEASE_NAME.search(inner.as_posix())
        or named_count >= _MIN_GLB_CLASS_COUNT
        or _find_split_file(directories)
    ):
        return None
    if unknown_names := sorted(name for name, synset in synsets.items() if not synset):
        raise DataError(
            f"{inner} is ShapeNetCore, but {', '.join(unknown_names)} is not one of its classes: "
            "rename that directory to its class name or synset id, or move it out"
        )
    axes = choose_axes(_MODEL_FILES[0], up, front)
    files = {(synsets[model[2]], model[3]): MeshFile(root, model[0], *axes) for model in models}
    return _build_catalogue(root, files, directories, SPLIT_VERSION)


def _find_synset(directory_name: str) -> str:
    """Return the synset id that a directory of the GLB release stands for, or an empty string."""
    if re.fullmatch(r"\d{8}", directory_name):
        return directory_name
    return _SYNSET_BY_NAME.get(class_name(directory_name.replace("-", " ")), "")


def _build_catalogue(
    root: Path, listed_files: ModelFiles, directories: tuple[Path, ...], split_version: int
) -> Catalogue:
    """`directories` may hold all.csv, and the first of them taxonomy.json."""
    files = {key: file for key, file in listed_files.items() if key[0] not in _PARENT_SYNSETS}
    for (synset, model_id), file in listed_files.items():
        files.setdefault((_PARENT_SYNSETS.get(synset, synset), model_id), file)
    files = dict(sorted(files.items()))
    names = _synset_names(directories[0], {synset for synset, _ in files})

    # By id alone, so that a model filed under two classes cannot be in two splits.
    model_ids = [model_id for _, model_id in files]
    if official := _official_split(directories):
        splits = [official.get(_plain_id(model_id), "unlisted") for model_id in model_ids]
    else:
        if split_version > 1:
            model_ids = find_canonical_names(list(files.values()), model_ids)
        splits = [hashed_split(model_id) for model_id in model_ids]

    primary_synsets = _choose_primary_synsets(files)
    items = [
        Item(f"{synset}/{model_id}", names[synset], split, file)
        for ((synset, model_id), file), split in zip(files.items(), splits, strict=True)
        # A run of version 1 was trained on such a model under each of its classes.
        if synset == primary_synsets[model_id] or (split_version == 1 and split == "train")
    ]
    if unlisted := sum(item.split == "unlisted" for item in items):
        log.warning(
            "%d of %d models are not in all.csv: only split=all has them", unlisted, len(items)
        )
    return Catalogue(str(root), tuple(items), tuple(SYNSETS.values())[:20], 10)


def _choose_primary_synsets(files: ModelFiles) -> dict[str, str]:
    """Return each model id's one synset: its first in SYNSETS, so that base wins over novel."""
    ranks = {synset: rank for rank, synset in enumerate(SYNSETS)}
    primary_synsets: dict[str, str] = {}
    for synset, model_id in sorted(files, key=lambda key: ranks.get(key[0], len(ranks))):
        primary_synsets.setdefault(model_id, synset)
    return primary_synsets


def _candidates(root: Path) -> Iterator[tuple[Path, str]]:
    """Possible models, without listing the million other files. Folders come before their zips."""
    if not root.is_dir():
        yield from ((root, name) for name in open_tree(root).names())
        return
    for entry in sorted(root.iterdir()):
        if re.fullmatch(r"\d{7,8}\.zip", entry.name):
            yield from ((entry, name) for name in open_tree(entry).names())
        elif re.fullmatch(r"\d{7,8}", entry.name) and entry.is_dir():
            # Unpacking into a folder named after the zip doubles the synset.
            parent = entry / entry.name if (entry / entry.name).is_dir() else entry
            prefix = parent.relative_to(root).as_posix()
            names = (
                f"{prefix}/{model}/{file}" for model in os.listdir(parent) for file in _MODEL_FILES
            )
            yield from ((root, name) for name in names if os.path.isfile(f"{root}/{name}"))


def _synset_names(folder: Path, synsets: set[str]) -> dict[str, str]:
    names, taxonomy = dict(SYNSETS), folder / "taxonomy.json"
    if not synsets <= names.keys() and taxonomy.is_file():
        nodes = read_json(taxonomy, "download ShapeNet's taxonomy again")
        try:
            for node in nodes:
                names.setdefault(
                    str(node["synsetId"]).zfill(8), class_name(node["name"].split(",")[0])
                )
        except (AttributeError, KeyError, TypeError) as error:
            raise DataError(f"{taxonomy} is not ShapeNet's taxonomy: {error!r}") from error
    if unknown := sorted(synsets - names.keys()):
        raise DataError(
            f"synsets {unknown} have no name: put a taxonomy.json with them in {folder}"
        )
    return names


def _find_split_file(directories: tuple[Path, ...]) -> Path | None:
    paths = (path for directory in directories for path in directory.iterdir())
    return next((path for path in paths if path.name.lower() == "all.csv"), None)


def _official_split(folders: tuple[Path, ...]) -> dict[str, str]:
    """Splits by plain model id. Empty with no file."""
    path = _find_split_file(folders)
    if path is None:
        log.warning(
            "%s has no all.csv, so its split is by a hash of each id, not official", folders[0]
        )
        return {}
    splits: dict[str, str] = {}
    for line, (model_id, split) in read_columns(path, ("modelId", "split")):
        if _ROUNDED_ID.fullmatch(model_id):
            raise DataError(
                f"{path}: a spreadsheet has rounded the id in row {line} to {model_id}: download "
                "the file again, and import modelId as text if you edit it"
            )
        if split.lower() in SPLIT_NAMES:
            splits.setdefault(_plain_id(model_id), SPLIT_NAMES[split.lower()])
        elif model_id:
            raise DataError(f"{path}: model {model_id} has split {split!r}, not train, val or test")
    if not splits:
        raise DataError(f"{path} lists no models")
    return splits


def _plain_id(written: str) -> str:
    """Spreadsheets strip leading zeros, and people keep them with an apostrophe."""
    return written.lower().lstrip("'0")
