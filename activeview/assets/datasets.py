"""From the `data` setting to a catalogue."""

import os
from pathlib import Path

from activeview.assets.catalogue import SPLIT_VERSION, Catalogue
from activeview.assets.files import open_tree
from activeview.assets.folders import MESH_SUFFIXES, folder_catalogue
from activeview.assets.shapenet import list_shapenet_glb, shapenet_catalogue
from activeview.assets.starter import FULL, SMALL, starter_catalogue
from activeview.errors import DataError, SettingError


class NoMeshesError(DataError):
    """Nothing is at the path. Cached features may still stand in for it."""


def data_source(data: str | Path | None) -> str:
    """A starter set's name or an absolute path."""
    if data is None or data in (FULL, SMALL):
        return str(data or FULL)
    return os.path.abspath(Path(data).expanduser())


def load_catalogue(
    data: str | Path | None = None,
    up: str | None = None,
    front: str | None = None,
    split_version: int = SPLIT_VERSION,
) -> Catalogue:
    """List the starter data, ShapeNetCore, ModelNet or any folder or zip of class subfolders."""
    source = data_source(data)
    if source in (FULL, SMALL):
        if up or front:
            raise SettingError("up and front are for your own data: the starter data is upright")
        return starter_catalogue(source)
    root = Path(source)
    if not root.exists():
        raise NoMeshesError(f"{root} does not exist")
    if not root.is_dir() and root.suffix.lower() != ".zip":
        raise DataError(f"{root} is one file: data must be a folder or zip of class subfolders")
    if catalogue := shapenet_catalogue(root, up, front, split_version):
        return catalogue
    file_names = list(open_tree(root).names())
    if split_version > 1 and (catalogue := list_shapenet_glb(root, file_names, up, front)):
        return catalogue
    catalogue = folder_catalogue(root, file_names, up, front, split_version)
    if catalogue is None:
        raise NoMeshesError(
            f"{root} has no class subfolders holding {', '.join(MESH_SUFFIXES)} files"
        )
    return catalogue
