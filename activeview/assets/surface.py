"""Surface repair: shared vertices, repeated faces, concave polygons and normals."""

import mapbox_earcut
import numpy as np

from activeview.assets.surface_kernels import (
    WELD_STEPS,
    cell_keys,
    face_shapes,
    number_keys,
    smooth_normals,
)
from activeview.errors import MeshError

MAX_SIDES = 100_000  # cutting a concave polygon can take the square of this in time


def weld(positions: np.ndarray, rotation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners (F, 3, 3) to shared vertices (V, 3), turned and in the unit sphere, and faces."""
    keys, radius = cell_keys(positions.reshape(-1, 3), rotation)
    if not (np.isfinite(positions).all() and np.isfinite(radius)):
        raise MeshError("a vertex is NaN or infinite")
    if not radius:
        raise MeshError("it has zero size: no face has any area")
    distinct, numbers = number_keys(keys)
    order, ranks = np.argsort(distinct), np.empty(len(distinct), np.int32)
    ranks[order] = np.arange(len(order))
    cells = (distinct[order, None] >> (42, 21, 0) & (1 << 21) - 1) - WELD_STEPS
    return (cells / WELD_STEPS).astype(np.float32), ranks.take(numbers).reshape(-1, 3)


def triangulate(vertices: np.ndarray, polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Polygons (P, corners) to triangles (F, 3), and the polygon that each came from."""
    count, sides = polygons.shape
    if sides > MAX_SIDES:
        raise MeshError(f"a face has over {MAX_SIDES:,} corners: triangulate it")
    fan = np.array([(0, corner, corner + 1) for corner in range(1, sides - 1)])
    triangles = polygons[:, fan]
    if sides > 3:
        spokes = vertices[polygons[:, 1:]] - vertices[polygons[:, :1]]
        turns = np.cross(spokes[:, :-1], spokes[:, 1:])
        normals = turns.sum(axis=1)
        # A fan that folds back on itself would cover the polygon's notch.
        for index in np.flatnonzero((np.einsum("pti,pi->pt", turns, normals) < 0).any(axis=1)):
            axis = np.abs(normals[index]).argmax()
            outline = np.ascontiguousarray(np.delete(vertices[polygons[index]], axis, axis=1))
            ears = mapbox_earcut.triangulate_float64(outline, np.array([sides], np.uint32))
            triangles[index] = polygons[index, 0]  # collinear corners yield fewer triangles
            triangles[index, : len(ears) // 3] = polygons[index, np.sort(ears.reshape(-1, 3))]
    return triangles.reshape(-1, 3), np.repeat(np.arange(count), sides - 2)


def corner_normals(vertices: np.ndarray, faces: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Unit normals (F, 3, 3): `given` where plausible, else smooth up to a 40 degree crease."""
    flat, areas, dots = face_shapes(vertices, faces)
    weights, normals = areas * np.arctan2(areas, dots), np.array(given, np.float32, order="C")
    smooth_normals(flat, weights.ravel(), faces.ravel(), len(vertices), normals.reshape(-1, 3))
    return normals
