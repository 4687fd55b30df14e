"""Compiled loops for joining a mesh's corners.

Cached features depend on every bit of the result, so the arithmetic is unfused and keeps its order.
"""

import math

import numpy as np

from activeview.assets.jit import compiled, inner

Vector = tuple[float, float, float]

WELD_STEPS = (1 << 20) - 1
_CREASE_COSINE = math.cos(math.radians(40))
# A file's normal that leans further from its face was averaged across a sharp edge.
_TRUSTED_COSINE = np.float32(math.cos(math.radians(30)))
_MAX_NEIGHBOURS = 64
_MIXER = 0x1E3779B97F4A7C15


@inner
def _row(rows: np.ndarray, at: int) -> Vector:
    return rows[at, 0], rows[at, 1], rows[at, 2]


@inner
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inner
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inner
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inner
def _unit(a: Vector) -> Vector:
    length = np.sqrt(_dot(a, a))
    return (a[0] / length, a[1] / length, a[2] / length) if length > 0 else _minus(a, a)


@inner
def _slot(table: np.ndarray, keys: np.ndarray, key: int) -> int:
    """Where a hash table holds the index of `key` among `keys`, or else -1 in room for it."""
    slot = (key ^ key >> 31) * _MIXER >> 32 & len(table) - 1
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = slot + 1 & len(table) - 1
    return slot


@compiled
def number_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order of first use, and each key's index among them."""
    table = np.full(2 << int(np.log2(1.5 * len(keys) + 1)), -1, np.int32)
    distinct, numbers, count = np.empty_like(keys), np.empty(len(keys), np.int32), 0
    for at, key in enumerate(keys):
        slot = _slot(table, distinct, key)
        if table[slot] < 0:
            table[slot], distinct[count] = count, key
            count += 1
        numbers[at] = table[slot]
    return distinct[:count], numbers


@compiled
def cell_keys(corners: np.ndarray, rotation: np.ndarray) -> tuple[np.ndarray, float]:
    """Each corner's cell in the unit sphere, at 21 bits an axis, and the radius before scaling.

    Faces without area are never seen, so they set no bounds and collapse to the origin.
    """
    seen = np.zeros(len(corners), np.bool_)
    low, high = np.full(3, np.inf), np.full(3, -np.inf)
    for first in range(0, len(corners), 3):
        a, b, c = _row(corners, first), _row(corners, first + 1), _row(corners, first + 2)
        x, y, z = _cross(_minus(b, a), _minus(c, a))
        if x != 0 or y != 0 or z != 0:
            for axis in range(3):
                seen[first + axis] = True
                low[axis] = min(low[axis], a[axis], b[axis], c[axis])
                high[axis] = max(high[axis], a[axis], b[axis], c[axis])
    centre, squared = ((low[0] + high[0]) / 2, (low[1] + high[1]) / 2, (low[2] + high[2]) / 2), 0.0
    for at in range(len(corners)):
        offset = _minus(_row(corners, at), centre)
        squared = max(squared, _dot(offset, offset) if seen[at] else 0.0)
    keys, radius = np.zeros(len(corners), np.int64), np.sqrt(squared)
    for at in range(len(corners)):
        offset = _minus(_row(corners, at), centre)
        for axis in range(3):
            place = _dot(offset, _row(rotation, axis)) / radius if seen[at] else 0.0
            keys[at] = keys[at] << 21 | np.int64(np.rint(place * WELD_STEPS)) + WELD_STEPS
    return keys, radius


@compiled
def find_twins(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The faces worth drawing, and for each whether another covers its back.

    Of the faces on the same three vertices, the last of each winding is kept.
    """
    keys = np.empty(len(faces), np.int64)
    for face in range(len(faces)):
        keys[face] = np.int64(min(_row(faces, face))) << 32 | max(_row(faces, face))
    edges = number_keys(keys)[1]
    for face in range(len(faces)):
        a, b, c = _row(faces, face)
        keys[face] = np.int64(edges[face]) << 32 | a + b + c
    distinct, places = number_keys(keys)
    last = np.full((len(distinct), 2), -1, np.int32)
    for face in range(len(faces)):
        a, b, c = _row(faces, face)
        if a != b and b != c and c != a:
            last[places[face], int((a < b) ^ (b < c) ^ (c < a))] = face
    kept, twinned, count = np.empty(len(faces), np.int64), np.empty(len(faces), np.bool_), 0
    for face, place in enumerate(places):
        kept[count], twinned[count] = face, min(last[place, 0], last[place, 1]) >= 0
        count += last[place, 0] == face or last[place, 1] == face
    return kept[:count], twinned[:count]


@compiled
def face_shapes(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, ...]:
    """Unit normals (F, 3), doubled areas (F, 1), and each corner's edges' dot product (F, 3)."""
    flat, dots = np.empty(faces.shape, np.float32), np.empty(faces.shape, np.float32)
    areas = np.empty((len(faces), 1), np.float32)
    for face in range(len(faces)):
        first, second, third = _row(faces, face)
        a, b, c = _row(vertices, first), _row(vertices, second), _row(vertices, third)
        edges = _minus(b, a), _minus(c, b), _minus(a, c)
        cross = _cross(edges[0], edges[1])
        flat[face, 0], flat[face, 1], flat[face, 2] = _unit(cross)
        areas[face, 0] = _dot(cross, _row(flat, face))
        for corner in range(3):
            dots[face, corner] = -_dot(edges[corner], edges[(corner + 2) % 3])
    return flat, areas, dots


@inner
def _trust(flat: np.ndarray, normals: np.ndarray, face: int) -> bool:
    """Makes a face's given normals unit and outward, and says whether they are plausible."""
    for corner in range(3 * face, 3 * face + 3):
        normal = _unit(_row(normals, corner))
        lean = _dot(normal, _row(flat, face))
        if not abs(lean) > _TRUSTED_COSINE:
            return False
        for axis in range(3):
            normals[corner, axis] = normal[axis] * np.sign(lean)
    return True


@compiled
def smooth_normals(
    flat: np.ndarray, weights: np.ndarray, owners: np.ndarray, count: int, normals: np.ndarray
) -> None:
    """Replaces the implausible among `normals`. Each corner's owner is one of `count` vertices."""
    trusted = np.empty(len(flat), np.bool_)
    for face in range(len(flat)):
        trusted[face] = _trust(flat, normals, face)
    starts, by_vertex = np.zeros(count + 2, np.int32), np.empty(len(owners), np.int32)
    for vertex in owners:
        starts[vertex + 2] += 1
    for vertex in range(count):
        starts[vertex + 2] += starts[vertex + 1]
    for corner, vertex in enumerate(owners):
        by_vertex[starts[vertex + 1]] = corner
        starts[vertex + 1] += 1
    for corner, vertex in enumerate(owners):
        if trusted[corner // 3]:
            continue
        own, first, end = _row(flat, corner // 3), starts[vertex], starts[vertex + 1]
        x, y, z = own[0] * weights[corner], own[1] * weights[corner], own[2] * weights[corner]
        # A huge fan would be quadratic.
        for at in range(first, end, 1 + (end - first) // _MAX_NEIGHBOURS):
            other = by_vertex[at]
            theirs = _row(flat, other // 3)
            cosine = np.float64(own[0] * theirs[0]) + own[1] * theirs[1] + own[2] * theirs[2]
            # The sign lets a neighbour that is wound the wrong way count too.
            if other != corner and abs(cosine) > _CREASE_COSINE:
                weight = math.copysign(weights[other], cosine)
                x = np.float32(x + theirs[0] * weight)
                y = np.float32(y + theirs[1] * weight)
                z = np.float32(z + theirs[2] * weight)
        normals[corner, 0], normals[corner, 1], normals[corner, 2] = _unit((x, y, z))
