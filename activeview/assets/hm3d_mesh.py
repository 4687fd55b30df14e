"""A scan's GLB as indexed triangles in the world frame, with nothing welded and no normals."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from activeview.assets.axes import axes_rotation
from activeview.assets.gltf_document import GltfDocument
from activeview.assets.gltf_materials import Layer
from activeview.assets.gltf_primitives import Primitive, read_primitives
from activeview.assets.gltf_textures import read_image
from activeview.assets.hm3d_files import reading
from activeview.assets.mesh import WHITE, Material, Mesh
from activeview.assets.textures import decode_texture
from activeview.errors import MeshError

MAX_METRES = 1000
MAX_TEXTURE_BYTES = 8 << 30
_MAX_THREADS = 8  # each holds a few copies of its picture
_TO_WORLD = axes_rotation("z", "-y")
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


class Chunk(NamedTuple):
    """Triangles of one material."""

    span: slice  # of the scan's faces
    faces: np.ndarray  # into its own vertices
    colours: np.ndarray | None  # (V, 3) in 0-1, as they are written
    factor: tuple[float, ...]
    texture: int  # into the scan's textures, or -1


class Scan(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray
    uvs: np.ndarray
    chunks: list[Chunk]
    textures: list[np.ndarray]

    def by_face(self, values: list[int]) -> np.ndarray:
        """From one value for each chunk."""
        return np.array(values, np.int32).repeat([len(chunk.faces) for chunk in self.chunks])


def read_scan(path: Path, decode: Callable[[bytes], np.ndarray | None]) -> Scan:
    with reading(path) as (data, source):
        document = GltfDocument(data, source)
        primitives = read_primitives(document)
        scan, used = _join([(each, matrix) for each in primitives for matrix in each.transforms])
        scan = scan._replace(textures=_decode_all(document, used, decode))
        if source.references:  # a home's digest would miss them
            raise MeshError(f"it refers to {source.references[0][0]}: export it as one GLB file")
    return scan


def _join(placed: list[tuple[Primitive, np.ndarray]]) -> tuple[Scan, list[int]]:
    """The scan without its textures, and the file's index of each of those."""
    count = sum(len(primitive.faces) for primitive, _ in placed)
    if not count:
        raise MeshError("it has no faces: download it again")
    faces, uvs = np.empty((count, 3), np.int32), np.zeros((count, 3, 2), np.float32)
    vertices, chunks, first_face, first_vertex = [], [], 0, 0
    slots: dict[int, int] = {}
    for (own_faces, arrays, material, _), transform in placed:
        factor, usage = material.base if material else Layer(WHITE)
        moved = _TO_WORLD @ transform[:3]
        with np.errstate(invalid="ignore"):
            points = arrays["POSITION"] @ moved[:, :3].T + moved[:, 3]
        if not (np.abs(points) <= MAX_METRES).all():
            raise MeshError(f"a vertex is NaN or over {MAX_METRES} m away: scans are in metres")
        # A mirror turns the winding inside out.
        own_faces = own_faces[:, :: -1 if np.linalg.det(moved[:, :3]) < 0 else 1].astype(np.int32)
        span, texture = slice(first_face, first_face + len(own_faces)), -1
        faces[span] = own_faces + first_vertex
        if usage:
            if usage.attribute not in arrays:
                raise MeshError("a textured part has no texture coordinates: export it again")
            texture = slots.setdefault(usage.texture_index, len(slots))
            own_uvs = usage.transform_uvs(_finite(arrays[usage.attribute]))
            uvs[span] = own_uvs.astype(np.float32).take(own_faces, 0)
        colours = _finite(arrays["COLOR_0"][:, :3]).clip(0, 1) if "COLOR_0" in arrays else None
        chunks.append(Chunk(span, own_faces, colours, factor, texture))
        vertices.append(points.astype(np.float32))
        first_face, first_vertex = span.stop, first_vertex + len(points)
    return Scan(np.concatenate(vertices), faces, uvs, chunks, []), list(slots)


def _finite(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values, posinf=0, neginf=0)


def _decode_all(
    document: GltfDocument, indices: list[int], decode: Callable[[bytes], np.ndarray | None]
) -> list[np.ndarray]:
    def decoded(index: int) -> np.ndarray:
        data, name = read_image(document, index)
        texels = decode(data) if data else None
        if texels is None:
            raise MeshError(f"{name} cannot be decoded: download the scene again")
        return texels

    textures, held = [], 0
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    try:
        for texels in pool.map(decoded, indices):
            textures.append(texels)
            if (held := held + texels.nbytes) > MAX_TEXTURE_BYTES:
                raise MeshError(
                    f"its textures fill over {MAX_TEXTURE_BYTES >> 30} GiB: shrink them"
                )
    finally:
        pool.shutdown(cancel_futures=True)
    return textures


def read_scan_mesh(path: Path, label_vertices: np.ndarray, label_faces: np.ndarray) -> Mesh:
    """The colour mesh. If the labels have the same triangles, it takes their arrays and order."""
    scan = read_scan(path, partial(decode_texture, opaque=True))
    if not any(
        chunk.texture >= 0 or chunk.colours is not None or min(chunk.factor) < 1
        for chunk in scan.chunks
    ):
        raise MeshError(f"{path}: it has no textures or colours: use HM3D's own .glb or .basis.glb")
    # As in habitat-sim, factors and vertex colours multiply the texels with no change of gamma.
    looks = [(chunk.factor, chunk.texture) for chunk in scan.chunks]
    slots = {look: slot for slot, look in enumerate(dict.fromkeys(looks))}
    materials = tuple(
        Material(factor, texture=scan.textures[texture] if texture >= 0 else None)
        for factor, texture in slots
    )
    coloured = [chunk for chunk in scan.chunks if chunk.colours is not None]
    colours = np.full((len(scan.faces) if coloured else 0, 3, 4), 255, np.uint8)
    for chunk in coloured:
        colours[chunk.span, :, :3] = np.rint(np.asarray(chunk.colours) * 255)[chunk.faces]
    vertices, faces, uvs = scan.vertices, scan.faces, scan.uvs
    face_material = scan.by_face([slots[look] for look in looks])
    if np.array_equal(faces, label_faces) and np.array_equal(vertices, label_vertices):
        vertices, faces = label_vertices, label_faces
    elif (corners := _matching_corners(vertices, faces, label_vertices, label_faces)) is not None:
        vertices, faces = label_vertices, label_faces
        uvs, face_material = uvs.reshape(-1, 2).take(corners, 0), face_material[corners[:, 0] // 3]
        colours = colours.reshape(-1, 4).take(corners, 0) if coloured else colours
    normals, one_sided = np.empty((0, 3, 3), np.float32), np.ones(len(faces), bool)
    return Mesh(vertices, faces, normals, uvs, colours, face_material, one_sided, materials)


def _matching_corners(
    vertices: np.ndarray, faces: np.ndarray, wanted_vertices: np.ndarray, wanted_faces: np.ndarray
) -> np.ndarray | None:
    """(F, 3): each wanted corner's place in `faces.ravel()`. None unless the triangles match."""
    if len(faces) != len(wanted_faces):
        return None
    corners = np.empty(faces.size, np.int32)
    corners[_sorted_corners(wanted_vertices, wanted_faces)] = _sorted_corners(vertices, faces)
    ours, wanted = faces.ravel()[corners], wanted_faces.ravel()
    same = all(np.array_equal(vertices[ours, at], wanted_vertices[wanted, at]) for at in range(3))
    return corners.reshape(-1, 3) if same else None


def _sorted_corners(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Places in `faces.ravel()`, in an order that depends on the triangles' positions alone."""
    hashes = ((vertices + np.float32(0)).view(np.uint32) @ _MIXERS)[faces]  # -0.0 + 0 is 0.0
    turned = (hashes.argmin(axis=1)[:, None] + np.arange(3)) % 3
    corners = (turned + 3 * np.arange(len(faces))[:, None]).astype(np.int32)
    return corners[np.argsort((hashes.ravel()[corners] >> np.uint64(7)) @ _MIXERS)]
