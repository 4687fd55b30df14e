"""Where an agent can stand, and how it moves there, by habitat-sim's rules."""

import math
from collections.abc import Sequence

import numpy as np

from activeview.assets.navmesh_kernels import Surface, snap_points, step_points
from activeview.assets.navmesh_polygons import Polygon, cell_polygons
from activeview.errors import SettingError

LEAST_AREA = 1e-5  # habitat-sim switches smaller polygons off


class NavMesh:
    """`triangles` (T, 3, 3) are the surface, `islands` (T,) its connected parts.

    A point within `climb` above or below a polygon is on it. With `exact_stops`, a step without
    sliding ends at the first wall; otherwise it follows habitat-sim, which can stick or slip.
    """

    def __init__(self, polygons: Sequence[Polygon], climb: float, exact_stops: bool) -> None:
        corners, corner_starts = _joined([p.corners for p in polygons], np.float32, 3)
        triangles, triangle_starts = _joined([p.triangles for p in polygons], np.float32, 3, 3)
        links, link_starts = _joined([edge for p in polygons for edge in p.links], np.int64)
        islands = _find_islands(polygons)

        owners = np.repeat(np.arange(len(polygons)), np.diff(triangle_starts))
        sides = np.diff(triangles.astype(np.float64), axis=1)
        doubled = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)
        areas = np.bincount(owners, doubled, len(polygons)) / 2
        usable = np.array([p.walkable for p in polygons], bool) & (areas >= LEAST_AREA)
        self.triangles = triangles[usable[owners]]
        self.islands = islands[owners][usable[owners]]
        self.island_areas = np.bincount(islands, areas * usable)

        boxes = _boxes(triangles.reshape(-1, 3), triangle_starts * 3)
        listed = [boxes[[n]] if p.windows is None else p.windows for n, p in enumerate(polygons)]
        windows, window_starts = _joined(listed, np.float32, 2, 3)
        members = np.repeat(np.arange(len(polygons)), np.diff(window_starts))
        order, member_starts = _groups(boxes[members].mean(axis=1), np.flatnonzero(usable[members]))
        members, boxes = members[order], np.concatenate([boxes[members], windows], axis=2)[order]
        group_boxes = _boxes(boxes.reshape(-1, 6), member_starts * 2)
        self._exact_stops = exact_stops
        self._surface = Surface(
            *(corners, corner_starts, links, link_starts, triangles, triangle_starts),
            *(usable, islands, members, boxes, member_starts, group_boxes),
            climb=np.float32(climb),
        )

    @classmethod
    def from_cells(
        cls, free: np.ndarray, origin: Sequence[float], cell: float, height: float = 0.0
    ) -> "NavMesh":
        """A level floor. `free[i, k]` is the square that starts at origin + cell * (i, k)."""
        free = np.asarray(free)
        if free.ndim != 2 or free.dtype != bool:
            raise SettingError(f"free must be a 2-D bool array, not {free.dtype} {free.shape}")
        if len(origin) != 2 or not np.isfinite([*origin, cell, height]).all() or cell < 0.005:
            raise SettingError(
                "cells need a finite origin (x, z) and height, and a side of 5 mm up"
            )
        xs, zs = (origin[axis] + cell * np.arange(free.shape[axis] + 1) for axis in (0, 1))
        return cls(cell_polygons(free, xs, zs, height), climb=0.2, exact_stops=True)

    def snap(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest points and their islands, from 2 m around and 4 m up and down.

        NaN and -1 where there is none.
        """
        (points,) = point_rows(points)
        snapped, islands = np.full_like(points, np.nan), np.full(len(points), -1)
        snap_points(self._surface, points, snapped, islands)
        return snapped, islands

    def step(self, starts: np.ndarray, goals: np.ndarray, slide: bool = True) -> np.ndarray:
        """Where moves end. A start stays put unless it and its goal snap to the same island."""
        places, goals = point_rows(starts, goals)
        queue, parents = np.full((2, len(self._surface.usable)), -1)
        step_points(self._surface, places, goals, bool(slide), self._exact_stops, queue, parents)
        return places


def point_rows(*arrays: np.ndarray) -> list[np.ndarray]:
    """float32 copies, all of one shape (N, 3)."""
    copies = [np.array(array, np.float32, order="C") for array in arrays]
    if any(copy.shape[1:] != (3,) or copy.shape != copies[0].shape for copy in copies):
        shapes = " and ".join(str(copy.shape) for copy in copies)
        raise SettingError(f"points must have one shape (N, 3), not {shapes}")
    return copies


def _joined(parts: list, dtype: type, *shape: int) -> tuple[np.ndarray, np.ndarray]:
    """All the parts' rows, and where each part starts."""
    rows: np.ndarray = np.concatenate([np.empty((0, *shape)), *parts]).astype(dtype)
    return rows, np.cumsum([0, *map(len, parts)], dtype=np.int64)


def _boxes(points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.stack([end.reduceat(points, starts[:-1]) for end in (np.minimum, np.maximum)], 1)


def _groups(centres: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """About √n groups of √n: strips along x, each cut along z."""
    size = math.isqrt(len(members)) + 1
    members = members[np.argsort(centres[members, 0], kind="stable")]
    strips = np.arange(len(members)) // (size * math.isqrt(size))
    members = members[np.lexsort((centres[members, 2], strips))]
    return members, np.r_[np.arange(0, len(members), size), len(members)]


def _find_islands(polygons: Sequence[Polygon]) -> np.ndarray:
    """Numbered by their first polygon, as habitat-sim numbers them."""
    islands, count = [-1] * len(polygons), 0
    for first in range(len(polygons)):
        if islands[first] >= 0:
            continue
        islands[first], waiting = count, [first]
        while waiting:
            for edge in polygons[waiting.pop()].links:
                for beyond in edge:
                    if islands[beyond] < 0 and polygons[beyond].walkable:
                        islands[beyond] = count
                        waiting.append(beyond)
        count += 1
    return np.array(islands, np.int64)
