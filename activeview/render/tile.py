"""Tiles of 16 samples, and the packets of 16 triangles that are set up to cover them."""

import numpy as np

from activeview.render.geometry import Plane, covers, in_front
from activeview.render.jit import ONE, kernel_helper
from activeview.render.lane_memory import load, store
from activeview.render.lanes import LANES, Lanes, mask_of, where

ALL = 0xFFFF  # a bit for every lane
NEAREST = 12  # in a packet's table, the field after the planes: its nearest corner's inverse depth
# Direct3D's and OpenGL's rotated grid, which a quarter turn maps onto itself.
_ROTATED_GRID = np.array([(0.375, 0.875), (0.875, 0.625), (0.125, 0.375), (0.625, 0.125)])


def sample_offsets(side: int) -> np.ndarray:
    """float32 (2, 16): each lane's x and y in a tile of 2 x 2 pixels, or of 4 x 4 pixel centres."""
    within = _ROTATED_GRID if side == 2 else np.full((1, 2), 0.5)
    pixels = np.array([(x, y) for y in range(side) for x in range(side)])
    return np.ascontiguousarray((pixels[:, None] + within).reshape(LANES, 2).T, np.float32)


@kernel_helper
def spread(values: Lanes) -> Lanes:
    """A plain number, or each of a tuple's, in every lane."""
    return where(mask_of(ALL), values, values)


@kernel_helper
def store_where(mask: Lanes, array: np.ndarray, start: int, values: Lanes) -> None:
    store(array, start, where(mask, values, load(array, start)))


@kernel_helper
def of_face(table: np.ndarray, field: int, at: int) -> float:
    """One face's value in a packet's table, which has a row of 16 for each field."""
    return table[np.uint64(field * LANES + at)]


@kernel_helper
def _plane(table: np.ndarray, first: int, at: int) -> Plane:
    return of_face(table, first, at), of_face(table, first + 1, at), of_face(table, first + 2, at)


@kernel_helper
def face_planes(table: np.ndarray, at: int) -> tuple[Plane, ...]:
    """From a table that starts with `triangle_planes`."""
    return _plane(table, 0, at), _plane(table, 3, at), _plane(table, 6, at), _plane(table, 9, at)


@kernel_helper
def face_limits(table: np.ndarray, at: int, near: float) -> tuple[float, float]:
    """As `covers` takes them."""
    return of_face(table, NEAREST, at), ONE / near


@kernel_helper
def showing(
    planes: tuple[Plane, ...], limits: tuple[float, float], x: Lanes, y: Lanes, held: Lanes
) -> tuple[Lanes, Lanes]:
    """Where a triangle is in front of the inverse depths that a tile holds, and its own."""
    inside, nearness = covers(planes, limits, x, y)
    return inside & in_front(nearness, held), nearness
