"""How a `Mesh` is put together from a file's parts."""

from dataclasses import replace

import numpy as np

from activeview.assets.axes import axes_rotation
from activeview.assets.mesh import Mesh, Part, require_few_triangles
from activeview.assets.surface import corner_normals, weld
from activeview.assets.surface_kernels import find_twins
from activeview.errors import MeshError


def assemble(parts: list[Part], up: str = "y", front: str = "z") -> Mesh:
    """Join parts, turn them upright and scale them into the unit sphere."""
    parts = [part for part in parts if len(part.positions)]
    if not parts:
        raise MeshError("it has no faces: it is empty, cut short or a point cloud")
    counts = [len(part.positions) for part in parts]
    require_few_triangles(sum(counts))
    rotation = axes_rotation(up, front)
    vertices, faces = weld(
        np.concatenate([part.positions for part in parts], dtype=float), rotation
    )
    keep, one_sided = find_twins(faces)
    if not len(keep):
        raise MeshError("it has zero size: every face is a sliver")

    def kept(rows: np.ndarray) -> np.ndarray:
        return rows if len(rows) == len(keep) else rows.take(keep, axis=0)

    def joined(name: str, width: int, fill: int, dtype: type) -> np.ndarray:
        rows: np.ndarray = np.full((sum(counts), 3, width), fill, dtype)
        for part, end in zip(parts, np.cumsum(counts).tolist(), strict=True):
            if (given := getattr(part, name)) is not None:
                finite = np.isfinite(given)
                rows[end - len(given) : end] = given if finite.all() else np.where(finite, given, 0)
        return kept(rows)

    normals = joined("normals", 3, 0, np.float32).reshape(-1, 3) @ rotation.T.astype(np.float32)
    materials = [part.material for part in parts]
    if not any(material.opacity for material in materials):
        # Some exporters write `Tr 1` for opaque, and nobody means an invisible object.
        materials = [replace(material, opacity=1.0) for material in materials]
    faces = kept(faces)
    return Mesh(
        vertices=vertices,
        faces=faces,
        normals=corner_normals(vertices, faces, normals.reshape(-1, 3, 3)),
        uvs=joined("uvs", 2, 0, np.float32),
        colours=joined("colours", 4, 255, np.uint8),
        face_material=kept(np.repeat(np.arange(len(parts), dtype=np.int32), counts)),
        one_sided=one_sided | kept(np.repeat([part.one_sided for part in parts], counts)),
        materials=tuple(materials),
    )
