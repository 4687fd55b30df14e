"""A scene's labels as flat arrays that a kernel can index without checks."""

from typing import NamedTuple

import numpy as np

from activeview.assets.mesh import MAX_TRIANGLES
from activeview.assets.scene import Labels
from activeview.errors import MeshError
from activeview.render.camera import MAX_COORDINATE
from activeview.render.drawable import MAX_TEXELS, Rule, flat, require_arrays
from activeview.render.jit import kernel, shared

MIXED = -1
_MOST_SEARCHED = 1 << 14  # texels under one face
_ROUNDING = 1e-6  # of an interpolated texture coordinate


class LabelArrays(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray
    face_ids: np.ndarray  # int32 (F + 1,), by face + 1: its only id, or MIXED
    corner_ids: np.ndarray
    face_texture: np.ndarray
    uvs: np.ndarray
    textures: np.ndarray  # int32 (T, 3): first texel, width, height
    texels: np.ndarray  # uint16


def label_arrays(labels: Labels) -> LabelArrays:
    _check(labels)
    starts = np.cumsum([0, *(texture.size for texture in labels.textures)])
    table = [(starts[at], *texture.shape[::-1]) for at, texture in enumerate(labels.textures)]
    texels = [np.zeros(0, np.uint16), *(texture.ravel() for texture in labels.textures)]
    first, second, third = labels.corner_ids.T.astype(np.int32)
    arrays = LabelArrays(
        vertices=flat(labels.vertices, np.float32),
        faces=flat(labels.faces, np.int32),
        face_ids=np.insert(np.where((first == second) & (first == third), first, MIXED), 0, 0),
        corner_ids=flat(labels.corner_ids, np.uint16),
        face_texture=flat(labels.face_texture, np.int32),
        uvs=flat(labels.uvs if table else np.zeros((0, 3, 2)), np.float32),
        textures=np.array(table, np.int32).reshape(-1, 3),
        texels=np.concatenate(texels, dtype=np.uint16, casting="unsafe"),
    )
    if table:
        _find_only_ids(arrays)
    return arrays


def faces_with(labels: LabelArrays, instance: int) -> np.ndarray:
    """bool (F,): every face on which an instance may show."""
    found, mixed = labels.face_ids[1:] == instance, np.flatnonzero(labels.face_ids[1:] == MIXED)
    if len(mixed):
        _mark_holders(labels, mixed, instance, found)
    return found


def _check(labels: Labels) -> None:
    count = len(labels.faces)
    if count > MAX_TRIANGLES:
        raise MeshError(f"the labels have over {MAX_TRIANGLES:,} triangles: decimate them")
    if any(texture.ndim != 2 or not texture.size for texture in labels.textures):
        raise MeshError("each of labels.textures must hold ids, with shape (H, W)")
    if sum(texture.size for texture in labels.textures) > MAX_TEXELS:
        raise MeshError(f"the label textures have over {MAX_TEXELS:,} texels: shrink them")
    rules: dict[str, Rule] = {
        "vertices": ((len(labels.vertices), 3), -MAX_COORDINATE, MAX_COORDINATE),
        "faces": ((count, 3), 0, len(labels.vertices) - 1),
        "one_sided": ((count,), 0, 1),
        "corner_ids": ((count, 3), 0, 65535),
        "face_texture": ((count,), -1, len(labels.textures) - 1),
    }
    if labels.textures:
        rules["uvs"] = ((count, 3, 2), -1e6, 1e6)
    require_arrays(labels, "labels", rules)


@shared
def _texel_span(uvs: np.ndarray, face: int, axis: int, size: int) -> tuple[int, int]:
    sign = -1.0 if axis else 1.0
    a, b, c = sign * uvs[face, 0, axis], sign * uvs[face, 1, axis], sign * uvs[face, 2, axis]
    low, high = min(a, b, c), max(a, b, c)
    slack = _ROUNDING * max(1.0, -low, high)
    return int(np.floor((low - slack) * size)), int(np.floor((high + slack) * size))


@shared
def _search(labels: LabelArrays, face: int, wanted: int) -> tuple[bool, int]:
    """Whether the texels around a face may hold an id, and their only id or MIXED."""
    texture, table = labels.face_texture[face], labels.textures
    start, width, height = table[texture, 0], table[texture, 1], table[texture, 2]
    left, right = _texel_span(labels.uvs, face, 0, width)
    top, bottom = _texel_span(labels.uvs, face, 1, height)
    across, down = min(right - left + 1, width), min(bottom - top + 1, height)
    if across * down > _MOST_SEARCHED:
        return True, MIXED
    left, low, high, found = left % width, 65535, 0, False
    for y in range(top, top + down):
        row = start + y % height * width
        for x in range(left, left + across):
            label = labels.texels[np.uint64(row + (x if x < width else x - width))]
            low, high, found = min(low, label), max(high, label), found | (label == wanted)
    return found, low if low == high else MIXED


@kernel
def _find_only_ids(labels: LabelArrays) -> None:
    for face in range(len(labels.faces)):
        if labels.face_texture[face] >= 0:
            labels.face_ids[face + 1] = _search(labels, face, 0)[1]


@kernel
def _mark_holders(labels: LabelArrays, faces: np.ndarray, instance: int, found: np.ndarray) -> None:
    for face in faces:
        if labels.face_texture[face] >= 0:
            found[face] = _search(labels, face, instance)[0]
        else:
            for corner in range(3):
                found[face] |= labels.corner_ids[face, corner] == instance
