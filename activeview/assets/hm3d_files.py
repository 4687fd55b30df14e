"""Finding HM3D's scenes under a folder, however its archives were unpacked, and their splits."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from activeview.assets.catalogue import hashed_split, stable_fraction
from activeview.assets.files import MeshFile, MeshSource, blamed_on
from activeview.errors import MeshError
from activeview.reading import LFS_POINTER

log = logging.getLogger(__name__)

# For each part of a scene, the endings of its file, the preferred one first.
ENDINGS = {
    "semantic_file": (".semantic.glb",),
    "semantic_text": (".semantic.txt",),
    "colour_file": (".glb", ".basis.glb"),
    "navmesh_file": (".basis.navmesh", ".navmesh"),
}
# Other data sets, often kept beside HM3D, have files with these endings too.
_COMMON_ENDINGS = {".glb", ".navmesh"}
_FILE = re.compile(r"([^.].*?)((?:\.basis)?\.(?:glb|navmesh)|\.semantic\.(?:glb|txt))")
_NUMBERED = re.compile(r"(\d{5})-(.+)")
_SPLIT_FOLDER = re.compile(r"(?i)(hm3d[-_])?(train|val|minival|test)(?(1)(?:[-_].*)?)")
_FIRST_HELD_OUT = 800  # HM3D numbers its train scenes from 0 and its val scenes from here
_VAL_SHARE = 0.1
MAX_DEPTH = 6


@dataclass(frozen=True)
class Found:
    """A scene's files, by part. Any part may be absent."""

    key: str
    name: str  # of its files
    split: str
    files: dict[str, Path]


def name_and_ending(path: Path) -> tuple[str, str] | None:
    match = _FILE.fullmatch(path.name)
    return (match[1], match[2]) if match else None


def find_scenes(root: Path, depth: int = MAX_DEPTH) -> list[Found]:
    """Each scene once, though its files lie in several folders or are repeated."""
    # By the scene's name, then by folder, then by ending.
    named: dict[str, dict[Path, dict[str, Path]]] = defaultdict(lambda: defaultdict(dict))
    for path in _walk(root, depth):
        if parts := name_and_ending(path):
            named[parts[0]][path.parent][parts[1]] = path
    scenes, differing = [], []
    for name, folders in named.items():
        for key, copies in _by_scene(name, folders).items():
            endings = {ending for files in copies.values() for ending in files}
            if endings - _COMMON_ENDINGS or _NUMBERED.fullmatch(key):
                split = _split(key, name, list(copies), root)
                scenes.append(Found(key, name, split, _choose(copies)))
                differing += [key] * _differ(copies)
    if differing:
        log.warning(
            "%s holds differing copies of %d scene(s), such as %s, and one of each is used: "
            "point data at one version of HM3D",
            *(root, len(differing), min(differing)),
        )
    return sorted(scenes, key=lambda scene: scene.key)


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    """Follows links, which Habitat's downloader makes. The depth bounds a loop of them."""
    for path in folder.glob("[!.]*"):
        if not path.is_dir():
            yield path
        elif depth:
            yield from _walk(path, depth - 1)


def _by_scene(
    name: str, folders: dict[Path, dict[str, Path]]
) -> dict[str, dict[Path, dict[str, Path]]]:
    """Numbered folders tell scenes of one name apart. Files in other folders serve them all."""
    numbered = {folder.name for folder in folders if _NUMBERED.fullmatch(folder.name)}
    return {
        own if own.endswith(name) else f"{own}/{name}": {
            folder: files
            for folder, files in folders.items()
            if folder.name == own or folder.name not in numbered
        }
        for own in numbered or {name}
    }


def _choose(copies: dict[Path, dict[str, Path]]) -> dict[str, Path]:
    """Files come from the fullest folder that has them, so that versions are not mixed."""

    def rank(folder: Path) -> tuple[int, Path]:
        return sum(not copies[folder].keys().isdisjoint(each) for each in ENDINGS.values()), folder

    # Among equals the later name wins: v0.2 over v0.1, and val over minival.
    ordered = [copies[folder] for folder in sorted(copies, key=rank, reverse=True)]
    chosen: dict[str, Path] = {}
    for part, endings in ENDINGS.items():
        paths = [files[ending] for ending in endings for files in ordered if ending in files]
        if paths:
            chosen[part] = paths[0]
    return chosen


def _differ(copies: dict[Path, dict[str, Path]]) -> bool:
    sizes = defaultdict(set)
    for files in copies.values():
        for ending, path in files.items():
            if path.exists():
                sizes[ending].add(path.stat().st_size)
    return any(len(each) > 1 for each in sizes.values())


def _split(key: str, name: str, folders: list[Path], root: Path) -> str:
    """By the split folder, else by HM3D's number, else by a hash of the name."""
    official = {_split_folder(folder, root) for folder in folders} - {None}
    if official:
        held_out = official != {"train"}
    elif numbered := _NUMBERED.fullmatch(key):
        held_out = int(numbered[1]) >= _FIRST_HELD_OUT
    else:
        return hashed_split(name)
    return "test" if held_out else "val" if stable_fraction(name) < _VAL_SHARE else "train"


def _split_folder(folder: Path, root: Path) -> str | None:
    """The nearest. Above the root, only a scene folder's own parent counts."""
    for above in (folder, *folder.parents):
        match = _SPLIT_FOLDER.fullmatch(above.name)
        if match and (above.is_relative_to(root) or above == folder.parent):
            return match[2].lower()
    return None


def require_content(path: Path) -> None:
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise MeshError(f"{path}: it cannot be read ({error.strerror})") from error
    if not start:
        raise MeshError(f"{path}: the file is empty: download it again")
    if start.startswith(LFS_POINTER):
        raise MeshError(f"{path}: it is a Git LFS pointer: run git lfs pull")


@contextmanager
def reading(path: Path) -> Iterator[tuple[bytes, MeshSource]]:
    """A file's bytes. Whatever goes wrong with them is a `MeshError` that names the file."""
    require_content(path)
    source = MeshSource(MeshFile(path.parent, path.name))
    with blamed_on(source.file):
        yield source.read(path.name), source
