"""The convex polygons that a navmesh is made from, and those that cover a grid of cells."""

from typing import NamedTuple

import numpy as np


class Polygon(NamedTuple):
    corners: np.ndarray  # (n, 3), anticlockwise seen from above
    links: list[list[int]]  # the polygons beyond the edge that leaves each corner
    triangles: np.ndarray  # (m, 3, 3), which cover it and give its heights
    walkable: bool = True
    # (k, 2, 3): a snap finds the polygon if it reaches one of these boxes. None is its own box.
    windows: np.ndarray | None = None


def cell_polygons(free: np.ndarray, xs: np.ndarray, zs: np.ndarray, y: float) -> list[Polygon]:
    """Rectangles, with a further corner wherever what lies beyond a side changes."""
    rectangles = _rectangles(free)
    owners = np.full(np.add(free.shape, 2), -1)  # with a border
    for owner, (i0, k0, i1, k1) in enumerate(rectangles):
        owners[i0 + 1 : i1 + 1, k0 + 1 : k1 + 1] = owner
    polygons = []
    for i0, k0, i1, k1 in rectangles:
        sides = (
            (i0, k0, 0, 1, owners[i0, k0 + 1 : k1 + 1]),
            (i0, k1, 1, 0, owners[i0 + 1 : i1 + 1, k1 + 1]),
            (i1, k1, 0, -1, owners[i1 + 1, k1:k0:-1]),
            (i1, k0, -1, 0, owners[i1:i0:-1, k0]),
        )
        corners, links = [], []
        for i, k, di, dk, beyond in sides:
            previous = None
            for along, owner in enumerate(beyond.tolist()):
                if owner != previous:
                    corners.append((xs[i + di * along], y, zs[k + dk * along]))
                    links.append([owner] if owner >= 0 else [])
                previous = owner
        a, b, c, d = ((xs[i], y, zs[k]) for i, k, *_ in sides)
        polygons.append(Polygon(np.array(corners), links, np.array([(a, b, c), (a, c, d)])))
    return polygons


def _rectangles(free: np.ndarray) -> list[list[int]]:
    """[i0, k0, i1, k1]: each row's runs of free cells, joined to equal runs in the row before."""
    rows, changes = np.nonzero(np.diff(free, axis=1, prepend=False, append=False))
    rectangles: list[list[int]] = []
    ending: dict[tuple[int, int, int], list[int]] = {}
    for i, k0, k1 in np.c_[rows[::2], changes[::2], changes[1::2]].tolist():
        rectangle = ending.pop((i, k0, k1), None)
        if rectangle is None:
            rectangles.append(rectangle := [i, k0, i, k1])
        rectangle[2] = i + 1
        ending[i + 1, k0, k1] = rectangle
    return rectangles
