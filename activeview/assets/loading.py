"""From a mesh file of any supported format to a `Mesh`."""

import logging
import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path, PurePosixPath

import numpy as np

from activeview.assets.axes import choose_axes
from activeview.assets.files import MeshFile, MeshSource, blamed_on, model_folder
from activeview.assets.mesh import Mesh
from activeview.errors import MeshError, SettingError
from activeview.reading import LFS_POINTER

log = logging.getLogger(__name__)

# Imported on first use: trimesh and Numba are slow to load, and cached features need neither.
_READERS = {
    ".obj": ("wavefront", "read_obj"),
    ".glb": ("gltf", "read_gltf"),
    ".gltf": ("gltf", "read_gltf"),
    ".off": ("polygons", "read_off"),
    ".ply": ("polygons", "read_ply"),
    ".stl": ("polygons", "read_stl"),
    ".dae": ("dae", "read_dae"),
    ".3mf": ("threemf", "read_3mf"),
    ".packed": ("packed", "read_packed"),
}
# Increment a format's version when its reader changes any `Mesh`, and call `mark_corrected` for
# those meshes. Each cached mesh of the format is then parsed once, and only these are re-encoded.
_READER_VERSIONS = {".obj": 1, ".glb": 1, ".gltf": 1, ".ply": 1, ".off": 1}


def get_reader_version(file: MeshFile) -> int:
    """Return the version of the reader for the format of `file`."""
    return _READER_VERSIONS.get(PurePosixPath(file.name).suffix.lower(), 0)


def load_mesh(
    path: str | Path,
    up: str | None = None,
    front: str | None = None,
    root: str | Path | None = None,
) -> Mesh:
    """Load an OBJ, GLB, glTF, OFF, PLY, STL, DAE or 3MF file, upright and in the unit sphere.

    `up` and `front` name the file's axes, such as "z" and "-y"; ShapeNet and ModelNet paths set
    them. Materials and textures are looked for under `root`, by default the model's own folder.
    """
    path = Path(os.path.abspath(Path(path).expanduser()))
    if not path.is_file():
        raise MeshError(f"{path}: there is no such file")
    root = model_folder(path) if root is None else Path(os.path.abspath(Path(root).expanduser()))
    if not path.is_relative_to(root):
        raise SettingError(f"root must be a folder above {path}, not {root}")
    file = MeshFile(
        root, path.relative_to(root).as_posix(), *choose_axes(path.as_posix(), up, front)
    )
    mesh = read_mesh(MeshSource(file))
    if mesh.missing:
        log.warning(
            "%s: flat colours stand in for %d file(s) missing or unreadable under %s: %s",
            *(path, len(mesh.missing), root, ", ".join(mesh.missing)),
        )
    for warning in mesh.warnings:
        log.warning("%s: %s", path, warning)
    return mesh


def read_mesh(source: MeshSource) -> Mesh:
    from activeview.assets.assembly import assemble

    file = source.file
    suffix = PurePosixPath(file.name).suffix.lower()
    if suffix not in _READERS:
        raise MeshError(f"{file}: it is not an OBJ, GLB, glTF, OFF, PLY, STL, DAE or 3MF file")
    module, function = _READERS[suffix]
    reader = getattr(import_module(f"activeview.assets.{module}"), function)
    with blamed_on(file):
        data = source.read(file.name)
        if not data or data.isspace():
            raise MeshError("the file is empty")
        if data.startswith(LFS_POINTER):
            raise MeshError("it is a Git LFS pointer: run git lfs pull")
        with np.errstate(invalid="ignore"):  # assemble reports NaN by name
            mesh = assemble(reader(data, source), file.up, file.front)
        _check_visible(mesh)
    return replace(
        mesh, missing=tuple(sorted(source.missing)), warnings=tuple(sorted(source.warnings))
    )


def _check_visible(mesh: Mesh) -> None:
    """Raise `MeshError` if the alpha channel of the colors or textures hides the whole mesh."""
    if mesh.colours[0, 0, 3] <= 1 and mesh.colours[..., 3].max() <= 1:
        raise MeshError(
            "it is invisible, since no vertex or face color has an alpha above 1 of 255: "
            "write 255 for opaque, or remove the alpha channel"
        )
    textures = {id(material.texture): material.texture for material in mesh.materials}.values()
    if not any(rgba is None or rgba[0, 0, 3] or rgba[..., 3].any() for rgba in textures):
        raise MeshError(
            "it is invisible, since every texel of its textures has alpha 0: "
            "remove the alpha channel"
        )
