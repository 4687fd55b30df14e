"""The colours and instance ids of a tile of 16 pixels, each on a face of its own.

Pixels mostly share faces, so each distinct face is read once and copied to its lanes.
"""

from typing import Any

import numpy as np

from activeview.render.drawable import Drawable
from activeview.render.geometry import corner_areas, face_points, project
from activeview.render.jit import ZERO, kernel_helper, single
from activeview.render.labelling import MIXED, LabelArrays
from activeview.render.lane_memory import fetch, gather
from activeview.render.lanes import (
    Lanes,
    as_int,
    as_single,
    bits,
    first_lane,
    floor,
    lane,
    mask_of,
    where,
)
from activeview.render.shading import (
    Colour,
    clamped_weights,
    corner_tint,
    corner_uvs,
    mip_steps,
    sample_texture,
    tinted,
    weighted,
)
from activeview.render.tile import ALL, spread


@kernel_helper
def _next_value(values: Lanes, waiting: int) -> tuple[Any, Lanes, int]:
    """The first waiting lane's value, the lanes that share it, and the bits left waiting."""
    value = lane(values, first_lane(waiting))
    same = values == value
    return np.uint32(value), same, waiting & ~bits(same)


@kernel_helper
def _projected(camera: np.ndarray, corners: Lanes) -> Lanes:
    a, b, c = corners
    return project(camera, *a), project(camera, *b), project(camera, *c)


@kernel_helper
def _face(mesh: Drawable, face: int) -> Lanes:
    white = np.int32(-1)
    colours = gather(mesh.colours, face, 3) if len(mesh.colours) else (white, white, white)
    us, vs = corner_uvs(mesh.uvs, face)
    return face_points(mesh.vertices, mesh.faces, face), us, vs, colours, mesh.face_material[face]


@kernel_helper
def _material(mesh: Drawable, at: int) -> Lanes:
    table, mip, count = mesh.materials, mesh.material_mips[at, 0], mesh.material_mips[at, 1]
    level = gather(mesh.mips, mip, 3) if count else (0, 1, 1)
    return (table[at, 0], table[at, 1], table[at, 2], table[at, 3]), mip, count, level


@kernel_helper
def tile_colours(
    mesh: Drawable, camera: np.ndarray, faces: Lanes, shown: int, x: Lanes, y: Lanes
) -> Colour:
    """sRGB and opacity in 0-1, in the lanes of `shown`, of which there must be one."""
    face, same, waiting = _next_value(faces, shown)
    found = spread(_face(mesh, face))
    while waiting:
        face, same, waiting = _next_value(faces, waiting)
        found = where(same, _face(mesh, face), found)
    corners, us, vs, colours, materials = found

    material, same, waiting = _next_value(materials, shown)
    found_material = spread(_material(mesh, material))
    while waiting:
        material, same, waiting = _next_value(materials, waiting)
        found_material = where(same, _material(mesh, material), found_material)
    colour, mips, mip_counts, level = found_material

    a, b, c = _projected(camera, corners)
    weights = clamped_weights(corner_areas(a, b, c, x, y))
    textured = bits(mip_counts > 0) & shown
    if textured:
        mips = mips + max(0, min(mip_counts - 1, mip_steps((a, b, c), us, vs, level, x, y)))
        waiting = textured
        while waiting:
            mip, same, waiting = _next_value(mips, waiting)
            level = where(same, gather(mesh.mips, mip, 3), level)
        texels = sample_texture(mesh.texels, level, weighted(us, weights), weighted(vs, weights))
        colour = where(mask_of(textured), tinted(colour, texels), colour)
    if len(mesh.colours):
        colour = tinted(colour, corner_tint(colours, weights))
    return colour


@kernel_helper
def _label_face(labels: LabelArrays, face: int) -> Lanes:
    """Without a texture, the level is empty and the us are the corners' ids."""
    corners, texture = face_points(labels.vertices, labels.faces, face), labels.face_texture[face]
    if texture < 0:
        ids = labels.corner_ids
        us = single(ids[face, 0]), single(ids[face, 1]), single(ids[face, 2])
        return corners, us, us, (0, 0, 0)
    us, vs = corner_uvs(labels.uvs, face)
    return corners, us, vs, gather(labels.textures, texture, 3)


@kernel_helper
def _nearest_texel(coordinate: Lanes, size: Lanes) -> Lanes:
    position = (coordinate - floor(coordinate)) * as_single(size)
    return as_int(max(ZERO, min(as_single(size - 1), position)))


@kernel_helper
def mixed_ids(
    labels: LabelArrays, camera: np.ndarray, faces: Lanes, shown: int, x: Lanes, y: Lanes
) -> Lanes:
    """Ids on faces that have more than one, in the lanes of `shown`."""
    face, same, waiting = _next_value(faces, shown)
    found = spread(_label_face(labels, face))
    while waiting:
        face, same, waiting = _next_value(faces, waiting)
        found = where(same, _label_face(labels, face), found)
    corners, us, vs, (start, width, height) = found
    a, b, c = _projected(camera, corners)
    weights = clamped_weights(corner_areas(a, b, c, x, y))
    ids = where(weights[0] >= weights[1], us[0], us[1])
    ids = as_int(where(weights[2] > max(weights[0], weights[1]), us[2], ids))
    if bits(width > 0):
        column = _nearest_texel(weighted(us, weights), width)
        row = _nearest_texel(ZERO - weighted(vs, weights), height)
        ids = where(width > 0, fetch(labels.texels, start + row * width + column), ids)
    return ids


@kernel_helper
def only_ids(labels: LabelArrays, face_ids: Lanes) -> tuple[Lanes, int]:
    """The ids at each face + 1, and a bit for each lane that `mixed_ids` must settle."""
    first = lane(face_ids, 0)
    if bits(face_ids == first) == ALL:
        ids = spread(fetch(labels.face_ids, first))
    else:
        ids = fetch(labels.face_ids, face_ids)
    return ids, bits(ids == MIXED)
