"""Starter objects at their real sizes, shared between homes."""

import math
from dataclasses import replace
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from activeview.assets.files import MeshFile, MeshSource
from activeview.assets.homes.things import Thing
from activeview.assets.loading import read_mesh
from activeview.assets.mesh import Material, Mesh
from activeview.assets.starter import STARTER_FOLDER

PACK = STARTER_FOLDER / "meshes.zip"
_CACHE_BYTES = 128 << 20
_ENOUGH_FACES = 12_000
_CELLS = (0.003, 0.005, 0.008, 0.012)  # metres


def _bytes(mesh: Mesh) -> int:
    textures = {id(m.texture): m.texture.nbytes for m in mesh.materials if m.texture is not None}
    return 100 * len(mesh.faces) + sum(textures.values())


@cached(LRUCache(_CACHE_BYTES, _bytes), lock=Lock())
def model(thing: Thing) -> Mesh:
    """In metres, with the middle of its underside at the origin."""
    mesh = read_mesh(MeshSource(MeshFile(PACK, f"{thing.key}.packed")))
    used = mesh.vertices[np.unique(mesh.faces)]
    low, high = used.min(axis=0), used.max(axis=0)
    foot = np.array([(low[0] + high[0]) / 2, low[1], (low[2] + high[2]) / 2])
    vertices = ((mesh.vertices - foot) * (thing.size / (high - low))).astype(np.float32)
    mesh = replace(mesh, vertices=vertices, materials=tuple(map(_with_sheen, mesh.materials)))
    for cell in _CELLS:
        if len(mesh.faces) > _ENOUGH_FACES and cell < max(thing.size) / 60:
            mesh = _thinned(mesh, cell)
    kept, faces = np.unique(mesh.faces, return_inverse=True)
    return replace(mesh, vertices=mesh.vertices[kept], faces=faces.reshape(-1, 3).astype(np.int32))


def _with_sheen(material: Material) -> Material:
    """Baked light only darkens, so black would show no shape and off-white would turn grey."""
    colour = tuple(min(1.0, math.sqrt(1.15 * value**2 + 0.02)) for value in material.colour)
    return replace(material, colour=colour)


def _thinned(mesh: Mesh, cell: float) -> Mesh:
    """Merge the vertices in each cell. Those of broad faces stay, or thin panels would collapse."""
    corners = mesh.vertices[mesh.faces]
    edges = corners - corners[:, [1, 2, 0]]
    broad = np.square(np.cross(edges[:, 0], edges[:, 1])).sum(axis=1) > (8 * cell**2) ** 2
    keys = (np.floor(mesh.vertices / cell).astype(np.int64) + 4096) @ [1 << 26, 1 << 13, 1]
    keys[mesh.faces[broad]] = -1 - mesh.faces[broad]
    _, merged, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = np.stack([np.bincount(merged, axis) / counts for axis in mesh.vertices.T], axis=1)
    faces = merged[mesh.faces]
    keep = (faces != faces[:, [1, 2, 0]]).all(axis=1)
    names = ("normals", "uvs", "colours", "face_material", "one_sided")
    rest = {name: getattr(mesh, name)[keep] for name in names}
    return replace(mesh, vertices=means.astype(np.float32), faces=faces[keep], **rest)
