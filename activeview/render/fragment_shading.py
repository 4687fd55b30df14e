"""Shade a list of fragments on the CPU, with the arithmetic of `shading.shade`.

A chunk of fragments passes through one short loop for each stage. A stage stores the indices that
the next one gathers by, so that they are plain loads rather than lane extractions, and the
processor overlaps the cache misses of consecutive vectors.
"""

from typing import NamedTuple

import numpy as np

from activeview.render.drawable import Drawable
from activeview.render.geometry import Point, corner_areas, pixel_ray, project
from activeview.render.jit import HALF, kernel, kernel_helper
from activeview.render.lane_memory import (
    fetch,
    gather,
    gather_from_offsets,
    load,
    on_cache_lines,
    prefetch,
    store,
)
from activeview.render.lanes import LANES, Lanes, as_single, bits, where
from activeview.render.shading import (
    Colour,
    blend_texels,
    clamped_weights,
    corner_tint,
    get_texel_indices,
    interpolate_vector,
    light,
    mip_steps,
    packed,
    tinted,
    weighted,
)

FACE_RECORD_SIZE = 24  # floats: 3 positions, 3 normals, 3 u and 3 v coordinates
CHUNK_SIZE = 128  # fragments; their intermediate values fit the L1 cache
_PREFETCH_STEP = 2  # lanes; adjacent fragments mostly read the same cache lines

# Intermediate values are stored as one record for each vector of fragments, so that `store` writes
# a tuple to consecutive fields. These are the offsets of the fields, for `Fragments.floats`.
_MATERIAL = 0 * LANES  # red, green, blue, opacity, roughness ** 4
_CORNERS = 5 * LANES  # this field and the next three are the face record
_CORNER_NORMALS = 14 * LANES
_CORNER_US = 23 * LANES
_CORNER_VS = 26 * LANES
_BARYCENTRICS = 29 * LANES
_NORMAL = 32 * LANES
_DEPTH = 35 * LANES
_UV = 36 * LANES  # the texture coordinates, replaced by the bilinear fractions
_FLOAT_FIELDS = 38
# The same for `Fragments.integers`.
_MIP_RANGE = 0 * LANES  # the first row of `Drawable.mips` and the row count
_BASE_LEVEL = 2 * LANES  # the first texel, width and height of mip level 0
_INDICES = 5 * LANES  # in turn: a record offset, a mip index, 4 texel indices, 4 texels
_INTEGER_FIELDS = 9


class Fragments(NamedTuple):
    """Faces to shade, each at one pixel. The first four arrays have one vector of padding."""

    faces: np.ndarray  # has CHUNK_SIZE more entries, which are read to prefetch the next chunk
    pixels: np.ndarray  # y << 16 | x
    colours: np.ndarray  # RGBA in an int32
    opacities: np.ndarray
    floats: np.ndarray  # (CHUNK_SIZE / 16, _FLOAT_FIELDS, 16): values passed between stages
    integers: np.ndarray  # (CHUNK_SIZE / 16, _INTEGER_FIELDS, 16)


def allocate_fragments(capacity: int) -> Fragments:
    """Allocate a fragment list whose `capacity` includes the padding."""
    return Fragments(
        faces=on_cache_lines(capacity + CHUNK_SIZE, np.int32),
        pixels=on_cache_lines(capacity, np.int32),
        colours=on_cache_lines(capacity, np.int32),
        opacities=on_cache_lines(capacity, np.float32),
        floats=on_cache_lines(_FLOAT_FIELDS * CHUNK_SIZE, np.float32),
        integers=on_cache_lines(_INTEGER_FIELDS * CHUNK_SIZE, np.int32),
    )


def build_face_records(mesh: Drawable) -> np.ndarray:
    """Return float32 (F * FACE_RECORD_SIZE,): each face's attributes, within two cache lines."""
    face_count = len(mesh.faces)
    records = on_cache_lines(face_count * FACE_RECORD_SIZE, np.float32)
    rows = records.reshape(face_count, FACE_RECORD_SIZE)
    _fill_face_records(mesh.vertices, mesh.faces, mesh.normals, mesh.uvs, rows)
    return records


@kernel
def _fill_face_records(
    vertices: np.ndarray,
    faces: np.ndarray,
    normals: np.ndarray,
    uvs: np.ndarray,
    records: np.ndarray,
) -> None:
    for face in range(len(faces)):
        for corner in range(3):
            vertex = np.uint32(faces[face, corner])
            for axis in range(3):
                records[face, 3 * corner + axis] = vertices[vertex, axis]
                records[face, 9 + 3 * corner + axis] = normals[face, corner, axis]
            records[face, 18 + corner] = uvs[face, corner, 0]
            records[face, 21 + corner] = uvs[face, corner, 1]


@kernel_helper
def _load_triple(array: np.ndarray, start: int) -> Point:
    return load(array, start), load(array, start + LANES), load(array, start + 2 * LANES)


@kernel_helper
def _load_quadruple(array: np.ndarray, start: int) -> Colour:
    first, second, third = _load_triple(array, start)
    return first, second, third, load(array, start + 3 * LANES)


@kernel_helper
def _load_pixel_centers(fragments: Fragments, start: int) -> tuple[Lanes, Lanes]:
    pixels = load(fragments.pixels, start)
    return as_single(pixels & 0xFFFF) + HALF, as_single(pixels >> 16) + HALF


@kernel_helper
def _load_triples(array: np.ndarray, start: int) -> tuple[Point, Point, Point]:
    first = _load_triple(array, start)
    second = _load_triple(array, start + 3 * LANES)
    return first, second, _load_triple(array, start + 6 * LANES)


@kernel_helper
def _gather_materials(mesh: Drawable, fragments: Fragments, start: int, count: int) -> bool:
    """Store each fragment's material, and return whether any has a texture."""
    textured_lanes = 0
    for offset in range(0, count, LANES):
        record = offset * _INTEGER_FIELDS
        material = fetch(mesh.face_material, load(fragments.faces, start + offset))
        constants = gather(mesh.materials, material, 5)
        store(fragments.floats, offset * _FLOAT_FIELDS + _MATERIAL, constants)
        if len(mesh.mips):
            mip_range = gather(mesh.material_mips, material, 2)
            store(fragments.integers, record + _MIP_RANGE, mip_range)
            store(fragments.integers, record + _BASE_LEVEL, gather(mesh.mips, mip_range[0], 3))
            textured_lanes |= bits(mip_range[1] > 0)
    return textured_lanes != 0


@kernel_helper
def _interpolate_geometry(
    face_records: np.ndarray, camera: np.ndarray, fragments: Fragments, start: int, count: int
) -> None:
    """Store each fragment's face record with projected corners, barycentrics, depth and normal."""
    floats = fragments.floats
    integers = fragments.integers
    for offset in range(0, count, LANES):
        record_starts = load(fragments.faces, start + offset) * FACE_RECORD_SIZE
        store(integers, offset * _INTEGER_FIELDS + _INDICES, record_starts)
    # Eight fields at a time, which fit AVX2's registers.
    for field in range(0, FACE_RECORD_SIZE, 8):
        shifted_records = face_records[field:]
        for offset in range(0, count, LANES):
            record_starts = load(integers, offset * _INTEGER_FIELDS + _INDICES)
            attributes = gather_from_offsets(shifted_records, record_starts, 8)
            store(floats, offset * _FLOAT_FIELDS + _CORNERS + field * LANES, attributes)
    for offset in range(0, count, LANES):
        record = offset * _FLOAT_FIELDS
        for lane_index in range(0, LANES, _PREFETCH_STEP):
            face = np.uint32(fragments.faces[np.uint64(start + CHUNK_SIZE + offset + lane_index)])
            prefetch(face_records, face * FACE_RECORD_SIZE)
            prefetch(face_records, face * FACE_RECORD_SIZE + LANES)
        world = _load_triples(floats, record + _CORNERS)
        a, b, c = project(camera, *world[0]), project(camera, *world[1]), project(camera, *world[2])
        store(floats, record + _CORNERS, (a, b, c))
        x, y = _load_pixel_centers(fragments, start + offset)
        barycentrics = clamped_weights(corner_areas(a, b, c, x, y))
        store(floats, record + _BARYCENTRICS, barycentrics)
        store(floats, record + _DEPTH, weighted((a[2], b[2], c[2]), barycentrics))
        normals = _load_triples(floats, record + _CORNER_NORMALS)
        store(floats, record + _NORMAL, interpolate_vector(normals, barycentrics))


@kernel_helper
def _select_mip_levels(fragments: Fragments, start: int, count: int) -> None:
    """Store each fragment's texture coordinates and row of `Drawable.mips`."""
    floats = fragments.floats
    integers = fragments.integers
    for offset in range(0, count, LANES):
        record = offset * _FLOAT_FIELDS
        integer_record = offset * _INTEGER_FIELDS
        us = _load_triple(floats, record + _CORNER_US)
        vs = _load_triple(floats, record + _CORNER_VS)
        barycentrics = _load_triple(floats, record + _BARYCENTRICS)
        store(floats, record + _UV, (weighted(us, barycentrics), weighted(vs, barycentrics)))
        x, y = _load_pixel_centers(fragments, start + offset)
        base_level = _load_triple(integers, integer_record + _BASE_LEVEL)
        steps = mip_steps(_load_triples(floats, record + _CORNERS), us, vs, base_level, x, y)
        first_mip = load(integers, integer_record + _MIP_RANGE)
        mip_count = load(integers, integer_record + _MIP_RANGE + LANES)
        store(integers, integer_record + _INDICES, first_mip + max(0, min(mip_count - 1, steps)))


@kernel_helper
def _fetch_texels(mesh: Drawable, fragments: Fragments, count: int) -> None:
    """Store each fragment's four texels and bilinear fractions."""
    floats = fragments.floats
    integers = fragments.integers
    for offset in range(0, count, LANES):
        uv_start = offset * _FLOAT_FIELDS + _UV
        index_start = offset * _INTEGER_FIELDS + _INDICES
        level = gather(mesh.mips, load(integers, index_start), 3)
        u = load(floats, uv_start)
        v = load(floats, uv_start + LANES)
        indices, fractions = get_texel_indices(level, u, v)
        store(integers, index_start, indices)
        store(floats, uv_start, fractions)
        for position in range(index_start, index_start + LANES, _PREFETCH_STEP):
            prefetch(mesh.texels, np.uint32(integers[np.uint64(position)]))
            prefetch(mesh.texels, np.uint32(integers[np.uint64(position + 2 * LANES)]))
    for offset in range(0, count, LANES):
        index_start = offset * _INTEGER_FIELDS + _INDICES
        for field in range(index_start, index_start + 4 * LANES, LANES):
            store(integers, field, fetch(mesh.texels, load(integers, field)))


@kernel_helper
def _compute_colors(
    mesh: Drawable, camera: np.ndarray, fragments: Fragments, start: int, count: int, textured: bool
) -> None:
    """Multiply the material, texture and vertex colors, and light the result."""
    floats = fragments.floats
    integers = fragments.integers
    for offset in range(0, count, LANES):
        record = offset * _FLOAT_FIELDS
        integer_record = offset * _INTEGER_FIELDS
        color = _load_quadruple(floats, record + _MATERIAL)
        if textured:
            fractions = (load(floats, record + _UV), load(floats, record + _UV + LANES))
            texel = blend_texels(_load_quadruple(integers, integer_record + _INDICES), fractions)
            mip_count = load(integers, integer_record + _MIP_RANGE + LANES)
            color = where(mip_count > 0, tinted(color, texel), color)
        if len(mesh.colours):
            corner_colors = gather(mesh.colours, load(fragments.faces, start + offset), 3)
            barycentrics = _load_triple(floats, record + _BARYCENTRICS)
            color = tinted(color, corner_tint(corner_colors, barycentrics))
        normal = _load_triple(floats, record + _NORMAL)
        roughness = load(floats, record + _MATERIAL + 4 * LANES)
        x, y = _load_pixel_centers(fragments, start + offset)
        surface = (color, normal, load(floats, record + _DEPTH), roughness)
        lit_color = light(surface, pixel_ray(camera, x, y))
        store(fragments.colours, start + offset, packed(lit_color))
        store(fragments.opacities, start + offset, lit_color[3])


@kernel
def shade_fragments(
    mesh: Drawable, camera: np.ndarray, face_records: np.ndarray, fragments: Fragments, count: int
) -> None:
    """Fill `fragments.colours` and `fragments.opacities` for the first `count` fragments.

    Args:
        face_records: The result of `build_face_records(mesh)`.
    """
    store(fragments.faces, count, 0)  # the padding may hold face indices of another mesh
    textured = False
    for start in range(0, count, CHUNK_SIZE):
        chunk_count = min(CHUNK_SIZE, count - start)
        # With one material, the values stored for the first chunk are valid for every chunk.
        if start == 0 or len(mesh.materials) > 1:
            textured = _gather_materials(mesh, fragments, start, chunk_count)
        _interpolate_geometry(face_records, camera, fragments, start, chunk_count)
        if textured:
            _select_mip_levels(fragments, start, chunk_count)
            _fetch_texels(mesh, fragments, chunk_count)
        _compute_colors(mesh, camera, fragments, start, chunk_count, textured)
