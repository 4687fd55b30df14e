"""The starter data's mesh format: 16-bit positions, laid out so that LZMA packs them well.

A `.packed` file is an `.npz` of byte planes and a JSON list of parts. Textures are separate files.
"""

import io
import json
from collections.abc import Callable
from functools import cache

import numpy as np

from activeview.assets.files import MeshSource
from activeview.assets.mesh import Material, Mesh, Part
from activeview.assets.textures import decode_texture
from activeview.errors import MeshError

_POSITION_STEPS = 1 << 14
_UV_STEPS = 1 << 11


def write_packed(mesh: Mesh, name_texture: Callable[[np.ndarray], str]) -> bytes:
    """`name_texture` stores a texture and returns its path relative to this file."""
    parts, textured = [], np.zeros(len(mesh.faces), bool)
    for index, material in enumerate(mesh.materials):
        chosen = mesh.face_material == index
        textured |= chosen & (material.texture is not None)
        parts.append(
            {
                "faces": int(chosen.sum()),
                "colour": [round(float(value), 4) for value in material.colour],
                "opacity": round(material.opacity, 4),
                "roughness": round(material.roughness, 4),
                "texture": None if material.texture is None else name_texture(material.texture),
            }
        )
    arrays = {
        "parts": np.frombuffer(json.dumps(parts).encode(), np.uint8),
        **_encode("positions", mesh.vertices[mesh.faces].reshape(-1, 3) * _POSITION_STEPS),
        **_encode("uvs", mesh.uvs[textured].reshape(-1, 2).clip(-1e5, 1e5) * _UV_STEPS),
    }
    stream = io.BytesIO()
    np.savez(stream, allow_pickle=False, **arrays)
    return stream.getvalue()


def read_packed(data: bytes, source: MeshSource) -> list[Part]:
    arrays = np.load(io.BytesIO(data))
    positions = _decode(arrays, "positions").reshape(-1, 3, 3) / _POSITION_STEPS
    uvs = _decode(arrays, "uvs").reshape(-1, 3, 2) / _UV_STEPS

    @cache
    def texture(name: str) -> np.ndarray:
        texels = decode_texture(source.fetch(name, source.file.name))
        if texels is None:
            raise MeshError(f"cannot decode {name}: Pillow needs WebP support")
        return texels

    parts = []
    for part in json.loads(arrays["parts"].tobytes()):
        texels = part["texture"] and texture(part["texture"])
        material = Material(tuple(part["colour"]), part["opacity"], part["roughness"], texels)
        own_positions, positions = np.split(positions, [part["faces"]])
        own_uvs, uvs = (None, uvs) if texels is None else np.split(uvs, [part["faces"]])
        parts.append(Part(own_positions, material, own_uvs))
    return parts


def _encode(name: str, corners: np.ndarray) -> dict[str, np.ndarray]:
    """Each distinct point once, in order of first use, and the corners' indices into them."""
    points, first, index = np.unique(
        np.rint(corners).astype(np.int32), axis=0, return_index=True, return_inverse=True
    )
    order = np.argsort(first)
    index = np.argsort(order)[index].reshape(-1, 3)
    return {
        f"{name}_points": _byte_planes(np.diff(points[order], axis=0, prepend=0)),
        f"{name}_index": _byte_planes(np.diff(index, axis=0, prepend=0)),
    }


def _decode(arrays: np.lib.npyio.NpzFile, name: str) -> np.ndarray:
    points, index = (_from_planes(arrays[f"{name}_{kind}"]) for kind in ("points", "index"))
    return points.cumsum(axis=0)[index.cumsum(axis=0).ravel()]


def _byte_planes(steps: np.ndarray) -> np.ndarray:
    zigzag = np.where(steps < 0, -2 * steps - 1, 2 * steps)
    return np.array([zigzag >> shift & 255 for shift in (0, 8, 16, 24)], np.uint8)


def _from_planes(planes: np.ndarray) -> np.ndarray:
    zigzag = sum(plane.astype(np.int64) << 8 * at for at, plane in enumerate(planes))
    return np.asarray(zigzag >> 1 ^ -(zigzag & 1))
