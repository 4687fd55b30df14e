"""Projection and coverage, for any kernel.

Points stay homogeneous, (x * depth, y * depth, depth) with x and y in pixels. Edges and inverse
depth are then planes a * x + b * y + c over the screen even for a triangle that passes behind the
camera, so clipping at the near plane is one more test on each sample.
"""

import numpy as np

from activeview.render.jit import HALF, ONE, ZERO, shared, single
from activeview.render.lane_memory import gather
from activeview.render.lanes import as_double, as_int, as_single, bits, floor, where

Point = tuple[float, float, float]
Plane = tuple[float, float, float]
Box = tuple[float, float, float, float]

# The side that faces the camera wins where two surfaces coincide.
BACK_FACE_SETBACK = 1e-4
# Of two that face the same way the later wins, rather than whichever rounding favours.
COPLANAR_TOLERANCE = 4e-6
FAVOUR = single(1 + COPLANAR_TOLERANCE)
SLACK = single(0.01)  # pixels; more than the rounding in a triangle's bounds
FAR_OFF = single(1e9)


@shared
def project(camera: np.ndarray, x: float, y: float, z: float) -> Point:
    return (
        camera[0, 0] * x + camera[0, 1] * y + camera[0, 2] * z + camera[0, 3],
        camera[1, 0] * x + camera[1, 1] * y + camera[1, 2] * z + camera[1, 3],
        camera[2, 0] * x + camera[2, 1] * y + camera[2, 2] * z + camera[2, 3],
    )


@shared
def pixel_ray(camera: np.ndarray, x: float, y: float) -> Point:
    """The world direction through a pixel, one unit deep."""
    return (
        camera[0, 4] * x + camera[0, 5] * y + camera[0, 6],
        camera[1, 4] * x + camera[1, 5] * y + camera[1, 6],
        camera[2, 4] * x + camera[2, 5] * y + camera[2, 6],
    )


@shared
def face_points(points: np.ndarray, faces: np.ndarray, face: int) -> tuple[Point, Point, Point]:
    a, b, c = gather(faces, face, 3)
    return gather(points, a, 3), gather(points, b, 3), gather(points, c, 3)


@shared
def _edge(p: Point, q: Point) -> Plane:
    # float32 products are exact in float64, so swapping p and q negates the plane exactly.
    px, py, pw = as_double(p[0]), as_double(p[1]), as_double(p[2])
    return py * q[2] - pw * q[1], pw * q[0] - px * q[2], px * q[1] - py * q[0]


@shared
def _scaled(plane: Plane, factor: float) -> Plane:
    a, b, c = plane
    return as_single(a * factor), as_single(b * factor), as_single(c * factor)


@shared
def triangle_planes(a: Point, b: Point, c: Point) -> tuple[float, tuple[Plane, ...]]:
    """The facing (positive for the front, zero edge on), and four planes.

    Three are the edges, none negative inside the triangle. The last is inverse depth.
    """
    e0, e1, e2 = _edge(b, c), _edge(c, a), _edge(a, b)
    volume = e0[0] * a[0] + e0[1] * a[1] + e0[2] * a[2]
    sign = where(volume > 0, 1.0, -1.0)
    total = (e0[0] + e1[0] + e2[0], e0[1] + e1[1] + e2[1], e0[2] + e1[2] + e2[2])
    nearness = _scaled(total, where(volume > 0, 1 - BACK_FACE_SETBACK, 1.0) / volume)
    return 0 - volume, (_scaled(e0, sign), _scaled(e1, sign), _scaled(e2, sign), nearness)


@shared
def plane_at(plane: Plane, x: float, y: float) -> float:
    return plane[0] * x + (plane[1] * y + plane[2])


@shared
def grown(box: Box, x: float, y: float) -> Box:
    return min(box[0], x), min(box[1], y), max(box[2], x), max(box[3], y)


@shared
def _with_edge(box: Box, p: Point, q: Point, near: float) -> Box:
    with_corner = where(p[2] >= near, grown(box, p[0] / p[2], p[1] / p[2]), box)
    along = (near - p[2]) / (q[2] - p[2])
    x, y = p[0] + along * (q[0] - p[0]), p[1] + along * (q[1] - p[1])
    crosses = (min(p[2], q[2]) < near) & (max(p[2], q[2]) >= near)
    # Dividing by so small a depth magnifies rounding.
    wider = grown(
        grown(with_corner, x / near - ONE, y / near - ONE), x / near + ONE, y / near + ONE
    )
    return where(crosses, wider, with_corner)


@shared
def corner_box(a: Point, b: Point, c: Point) -> Box:
    """The bounds of a triangle that lies wholly in front of the camera."""
    x, y = a[0] / a[2], a[1] / a[2]
    return grown(grown((x, y, x, y), b[0] / b[2], b[1] / b[2]), c[0] / c[2], c[1] / c[2])


@shared
def nearest_depth(a: Point, b: Point, c: Point) -> float:
    return min(min(a[2], b[2]), c[2])


@shared
def screen_box(a: Point, b: Point, c: Point, near: float, width: float, height: float) -> Box:
    """Left, top, right and bottom of the part beyond the near plane; inverted if none shows."""
    clipped = nearest_depth(a, b, c) < near
    box = where(clipped, (FAR_OFF, FAR_OFF, -FAR_OFF, -FAR_OFF), corner_box(a, b, c))
    if bits(clipped & (max(max(a[2], b[2]), c[2]) >= near)):
        part = _with_edge(_with_edge(_with_edge(box, a, b, near), b, c, near), c, a, near)
        box = where(clipped, part, box)
    return max(ZERO, box[0]), max(ZERO, box[1]), min(width, box[2]), min(height, box[3])


@shared
def centres_within(box: Box, width: float, top: float, bottom: float) -> tuple[int, int, int, int]:
    """The first and last unit cells, across and down, with centres in a box; inverted if none."""
    return (
        as_int(min(width, max(ZERO, floor(box[0] + (HALF - SLACK))))),
        as_int(min(bottom, max(top, floor(box[1] + (HALF - SLACK))))),
        as_int(max(-ONE, min(width - ONE, floor(box[2] - (HALF - SLACK))))),
        as_int(max(-ONE, min(bottom - ONE, floor(box[3] - (HALF - SLACK))))),
    )


@shared
def in_front(nearness: float, of: float) -> bool:
    return nearness * FAVOUR > of


@shared
def covers(
    planes: tuple[Plane, ...], limits: tuple[float, float], x: float, y: float
) -> tuple[bool, float]:
    """Whether a triangle covers a sample, and its inverse depth there.

    `limits` are the inverse depths of its nearest corner and of the near plane.
    """
    nearness = plane_at(planes[3], x, y)
    inside = (plane_at(planes[0], x, y) >= ZERO) & (plane_at(planes[1], x, y) >= ZERO)
    inside = inside & (plane_at(planes[2], x, y) >= ZERO) & (nearness <= limits[1])
    # Rounding can throw an edge-on triangle's depth far off.
    return inside, min(limits[0], nearness)


@shared
def row_span(
    planes: tuple[Plane, ...], top: float, bottom: float, left: float, right: float
) -> tuple[float, float]:
    """Narrow left and right to what the triangle can cover between two heights."""
    for a, b, c in (planes[0], planes[1], planes[2]):
        crossing = -(max(b * top, b * bottom) + c) / a
        left = max(left, crossing) if a > 0 else left
        right = min(right, crossing) if a < 0 else right
    return left, right


@shared
def corner_areas(a: Point, b: Point, c: Point, x: float, y: float) -> Point:
    """Over their sum, these are a pixel's perspective-correct barycentric weights."""
    ax, ay = a[0] - x * a[2], a[1] - y * a[2]
    bx, by = b[0] - x * b[2], b[1] - y * b[2]
    cx, cy = c[0] - x * c[2], c[1] - y * c[2]
    return bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx
