"""Snapping and stepping over convex polygons.

The arithmetic is float32 and unfused, as habitat-sim's is: whether a point on a wall counts as
touching it depends on the last bit.
"""

from typing import NamedTuple

import numpy as np

from activeview.assets.jit import compiled

Point = tuple[float, float, float]

_single: type = np.float32
ZERO, HALF, ONE, FAR = _single(0), _single(0.5), _single(1), _single(np.inf)
REACH, RISE = _single(2), _single(4)  # how far a snap looks, sideways and vertically
MARGIN, NUDGE, TINY = _single(1e-3), _single(1e-4), _single(1e-6)


class Surface(NamedTuple):
    """Polygons and their index. A `*_starts` array holds each owner's first row, then the total."""

    corners: np.ndarray  # float32 (C, 3)
    corner_starts: np.ndarray  # by polygon
    links: np.ndarray  # the polygons beyond the edge that leaves a corner
    link_starts: np.ndarray  # by corner
    triangles: np.ndarray  # float32 (T, 3, 3): the polygons' heights in detail
    triangle_starts: np.ndarray  # by polygon
    usable: np.ndarray  # bool (P,)
    islands: np.ndarray  # (P,)
    members: np.ndarray  # the usable polygons, in groups that lie close together
    boxes: np.ndarray  # float32 (M, 2, 6): a member's least and greatest point, then its window's
    member_starts: np.ndarray  # by group
    group_boxes: np.ndarray
    climb: np.float32


@compiled
def _point(rows: np.ndarray, row: int) -> Point:
    return rows[row, 0], rows[row, 1], rows[row, 2]


@compiled
def _between(a: Point, b: Point, share: float) -> Point:
    return a[0] + (b[0] - a[0]) * share, a[1] + (b[1] - a[1]) * share, a[2] + (b[2] - a[2]) * share


@compiled
def _squared(a: Point, b: Point) -> float:
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return x * x + y * y + z * z


@compiled
def _on_segment(point: Point, a: Point, b: Point) -> tuple[float, Point]:
    """Seen from above, the squared distance to a segment, and the nearest point on it."""
    x, z = b[0] - a[0], b[2] - a[2]
    share, length = x * (point[0] - a[0]) + z * (point[2] - a[2]), x * x + z * z
    share = min(max(share / length, ZERO), ONE) if length > 0 else ZERO
    near = _between(a, b, share)
    x, z = near[0] - point[0], near[2] - point[2]
    return x * x + z * z, near


@compiled
def _edge(surface: Surface, polygon: int, corner: int) -> tuple[Point, Point]:
    last = corner + 1 == surface.corner_starts[polygon + 1]
    following = surface.corner_starts[polygon] if last else corner + 1
    return _point(surface.corners, corner), _point(surface.corners, following)


@compiled
def _covers(surface: Surface, polygon: int, point: Point) -> bool:
    inside = False
    for corner in range(surface.corner_starts[polygon], surface.corner_starts[polygon + 1]):
        b, a = _edge(surface, polygon, corner)
        if (a[2] > point[2]) != (b[2] > point[2]):
            inside ^= point[0] < (b[0] - a[0]) * (point[2] - a[2]) / (b[2] - a[2]) + a[0]
    return inside


@compiled
def _on_polygon(surface: Surface, polygon: int, point: Point) -> tuple[Point, bool]:
    """The polygon's nearest point seen from above, and whether `point` is over the polygon."""
    over = _covers(surface, polygon, point)
    least, nearest = FAR, point
    for row in range(surface.triangle_starts[polygon], surface.triangle_starts[polygon + 1]):
        triangle = surface.triangles[row]
        a, b, c = _point(triangle, 0), _point(triangle, 1), _point(triangle, 2)
        whole = (c[0] - a[0]) * (b[2] - a[2]) - (c[2] - a[2]) * (b[0] - a[0])
        if over and abs(whole) >= TINY:
            x, z = point[0] - a[0], point[2] - a[2]
            to_c = ((b[2] - a[2]) * x - (b[0] - a[0]) * z) / whole
            to_b = ((c[0] - a[0]) * z - (c[2] - a[2]) * x) / whole
            if to_b >= 0 and to_c >= 0 and to_b + to_c <= 1:
                height = a[1] + (c[1] - a[1]) * to_c + (b[1] - a[1]) * to_b
                return (point[0], height, point[2]), True
        for first, second in ((c, a), (a, b), (b, c)):
            distance, near = _on_segment(point, first, second)
            if distance < least:
                least, nearest = distance, near
    return ((point[0], nearest[1], point[2]) if over else nearest), over


@compiled
def _gap(boxes: np.ndarray, row: int, point: Point) -> float:
    """Seen from above, the squared distance to a box; infinite if its window is out of reach."""
    for axis, reach in enumerate((REACH, RISE, REACH)):
        if not boxes[row, 0, 3 + axis] - reach <= point[axis] <= boxes[row, 1, 3 + axis] + reach:
            return FAR
    x = max(boxes[row, 0, 0] - point[0], point[0] - boxes[row, 1, 0], ZERO)
    z = max(boxes[row, 0, 2] - point[2], point[2] - boxes[row, 1, 2], ZERO)
    return x * x + z * z


@compiled
def _nearest(surface: Surface, point: Point) -> tuple[int, Point]:
    """The polygon that a point snaps to, or -1, and where."""
    least, found, nearest = FAR, -1, point
    if not np.isfinite(point[0] + point[1] + point[2]):
        return found, nearest
    # Groups that hold the point go first, and then rule out most others.
    for holding in (True, False):
        for group in range(len(surface.group_boxes)):
            gap = _gap(surface.group_boxes, group, point)
            if (gap == 0) != holding or gap >= least:
                continue
            for row in range(surface.member_starts[group], surface.member_starts[group + 1]):
                if _gap(surface.boxes, row, point) >= least:
                    continue
                polygon = surface.members[row]
                near, over = _on_polygon(surface, polygon, point)
                rise = max(abs(near[1] - point[1]) - surface.climb, ZERO)
                distance = rise * rise if over else _squared(near, point)
                if distance < least:
                    least, found, nearest = distance, polygon, near
    return found, nearest


@compiled
def snap_points(
    surface: Surface, points: np.ndarray, snapped: np.ndarray, islands: np.ndarray
) -> None:
    for row in range(len(points)):
        polygon, near = _nearest(surface, _point(points, row))
        if polygon >= 0:
            snapped[row, 0], snapped[row, 1], snapped[row, 2] = near
            islands[row] = surface.islands[polygon]


@compiled
def _flood(
    surface: Surface, start: Point, goal: Point, whole: bool, queue: np.ndarray, parents: np.ndarray
) -> tuple[int, int, Point]:
    """Spread from `queue[0]` over the edges that touch the circle from start to goal.

    Returns the number of polygons queued, and the polygon and point nearest the goal. Unless
    `whole`, it stops at the goal.
    """
    middle = _between(start, goal, HALF)
    radius = np.sqrt(_squared(start, goal)) * HALF + MARGIN
    least, found, nearest = FAR, queue[0], start
    done, queued = 0, 1
    while done < queued:
        polygon = queue[done]
        done += 1
        if least > 0 and _covers(surface, polygon, goal):
            least, found, nearest = ZERO, polygon, goal
            if not whole:
                break
        first, end = surface.corner_starts[polygon], surface.corner_starts[polygon + 1]
        for turn in range(first, end):
            corner = turn - 1 if turn > first else end - 1  # habitat-sim's order settles ties
            a, b = _edge(surface, polygon, corner)
            wall = True
            for link in range(surface.link_starts[corner], surface.link_starts[corner + 1]):
                beyond = surface.links[link]
                if surface.usable[beyond]:
                    wall = False
                    if parents[beyond] < 0 and _on_segment(middle, a, b)[0] <= radius * radius:
                        parents[beyond], queue[queued] = polygon, beyond
                        queued += 1
            if wall:
                distance, near = _on_segment(goal, a, b)
                if distance < least:
                    least, found, nearest = distance, polygon, near
    return queued, found, nearest


@compiled
def _crossing(
    surface: Surface, polygon: int, corner: int, start: Point, goal: Point
) -> tuple[float, bool, Point]:
    """How far along a move it meets a wall's edge (or infinity), whether outwards, and where."""
    a, b = _edge(surface, polygon, corner)
    edge_x, edge_z = b[0] - a[0], b[2] - a[2]
    move_x, move_z = goal[0] - start[0], goal[2] - start[2]
    x, z = a[0] - start[0], a[2] - start[2]
    turn = edge_x * move_z - edge_z * move_x
    if surface.link_starts[corner] == surface.link_starts[corner + 1] and abs(turn) >= TINY:
        on_edge, on_move = (move_x * z - move_z * x) / turn, (edge_x * z - edge_z * x) / turn
        if 0 <= on_edge <= 1 and 0 <= on_move <= 1:
            return on_move, turn > 0, _between(a, b, on_edge)
    return FAR, False, start


@compiled
def _first_wall(
    surface: Surface, polygons: np.ndarray, start: Point, goal: Point, found: int, end: Point
) -> tuple[int, Point]:
    """Where the move first leaves the surface; `found` and `end` if it never does."""
    least = FAR
    for polygon in polygons:
        for corner in range(surface.corner_starts[polygon], surface.corner_starts[polygon + 1]):
            share, outwards, place = _crossing(surface, polygon, corner, start, goal)
            if outwards and share < least:
                least, found, end = share, polygon, place
    return found, end


@compiled
def _wall_on_route(
    surface: Surface, parents: np.ndarray, start: Point, goal: Point, polygon: int, end: Point
) -> Point:
    """habitat-sim's stop: the last wall met, either way, in the polygons that a slide crosses."""
    most = -ONE
    while True:
        for corner in range(surface.corner_starts[polygon], surface.corner_starts[polygon + 1]):
            share, _, place = _crossing(surface, polygon, corner, start, goal)
            if most < share < FAR:
                most, end = share, place
        if parents[polygon] == polygon:
            return end
        polygon = parents[polygon]


@compiled
def _on_island(surface: Surface, point: Point, island: int) -> bool:
    polygon = _nearest(surface, point)[0]
    return polygon >= 0 and surface.islands[polygon] == island


@compiled
def _nudged(surface: Surface, polygon: int, point: Point) -> Point:
    first, end = surface.corner_starts[polygon], surface.corner_starts[polygon + 1]
    centre = _point(surface.corners, first)
    for corner in range(first + 1, end):
        centre = _between(
            centre, _point(surface.corners, corner), _single(1 / (corner - first + 1))
        )
    return _between(point, centre, NUDGE / max(np.sqrt(_squared(point, centre)), NUDGE))


@compiled
def step_points(
    surface: Surface,
    places: np.ndarray,
    goals: np.ndarray,
    slide: bool,
    exact: bool,
    queue: np.ndarray,
    parents: np.ndarray,
) -> None:
    """Moves `places`. `queue` and `parents`, all -1, are work space with a row a polygon."""
    for row in range(len(places)):
        goal = _point(goals, row)
        first, start = _nearest(surface, _point(places, row))
        if first < 0 or not _on_island(surface, goal, surface.islands[first]):
            continue
        queue[0] = parents[first] = first
        queued, polygon, end = _flood(surface, start, goal, exact and not slide, queue, parents)
        if exact and not slide:
            polygon, end = _first_wall(surface, queue[:queued], start, goal, polygon, end)
        elif not slide:
            end = _wall_on_route(surface, parents, start, goal, polygon, end)
        for visited in queue[:queued]:
            parents[visited] = -1
        near, over = _on_polygon(surface, polygon, end)
        if over:
            end = near
        # On a wall of no thickness, the next step would start from its other side.
        if not _on_island(surface, end, surface.islands[first]):
            end = _nudged(surface, polygon, end)
        places[row, 0], places[row, 1], places[row, 2] = end
