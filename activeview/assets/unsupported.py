"""Files of 3D formats that have no reader, so that they are reported instead of ignored."""

import posixpath
from collections import Counter
from collections.abc import Collection, Iterable

UNSUPPORTED_MESH_SUFFIXES = (
    ".3dm", ".3ds", ".abc", ".ac", ".amf", ".binvox", ".blend", ".brep", ".c4d", ".drc", ".dwg",
    ".dxf", ".f3d", ".fbx", ".fcstd", ".ifc", ".iges", ".igs", ".lwo", ".ma", ".max", ".mb",
    ".md2", ".md5mesh", ".ms3d", ".msh", ".pcd", ".pmx", ".scad", ".skp", ".sldasm", ".sldprt",
    ".step", ".stp", ".u3d", ".usd", ".usda", ".usdc", ".usdz", ".vox", ".vrm", ".vrml", ".vtk",
    ".vtp", ".vtu", ".wrl", ".x", ".x3d", ".x3dv", ".ztl",
    ".glb.gz", ".obj.gz", ".off.gz", ".ply.gz", ".stl.gz",
)  # fmt: skip


def find_unsupported_files(file_names: Iterable[str], mesh_names: Iterable[str]) -> dict[str, str]:
    """Return the reason why each unsupported 3D file is skipped, by name.

    `a.fbx` beside a readable `a.glb` in `mesh_names` is the same object, and is not listed.
    """
    names = sorted(name for name in file_names if name.lower().endswith(UNSUPPORTED_MESH_SUFFIXES))
    if not names:
        return {}
    mesh_stems = {_split_suffix(name)[0] for name in mesh_names}
    return {
        name: f"{_split_suffix(name)[1]} files are not supported: convert it to GLB"
        for name in names
        if _split_suffix(name)[0] not in mesh_stems
    }


def describe_unsupported_files(names: Collection[str]) -> str:
    """Return a sentence that counts `names` by suffix and gives the first."""
    counts = Counter(_split_suffix(name)[1] for name in names)
    by_suffix = ", ".join(f"{count:,} {suffix}" for suffix, count in counts.most_common())
    return (
        f"{len(names):,} file(s) of unsupported formats ({by_suffix}) are left out, such as "
        f"{min(names)}: convert them to GLB"
    )


def _split_suffix(name: str) -> tuple[str, str]:
    """Return the lowercase stem and suffix. `.gz` is part of the suffix before it."""
    name = name.lower()
    stem = posixpath.splitext(name.removesuffix(".gz"))[0]
    return stem, name[len(stem) :]
