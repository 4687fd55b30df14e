"""Set up an object's faces 16 at a time, and list the tiles where each may show.

A packet's faces walk their boxes side by side, a block at a time. Each block that a face meets is
then tested as 16 tiles at once. Both steps write flat lists: loops over so few blocks or tiles
would spend their time on mispredicted branches.
"""

import numpy as np

from activeview.render.canvas import Canvas, Scratch, append_lanes, block_corner, z_order
from activeview.render.geometry import (
    SLACK,
    Plane,
    Point,
    centres_within,
    in_front,
    nearest_depth,
    plane_at,
    screen_box,
    triangle_planes,
)
from activeview.render.jit import HALF, ONE, ZERO, kernel_helper, single
from activeview.render.lane_memory import load, prefetch, store
from activeview.render.lanes import LANES, Lanes, as_int, as_single, bits, lane_numbers, where
from activeview.render.tile import NEAREST, face_planes, of_face

# The fields of a packet, after its planes and nearest corner.
_IN_TILE = NEAREST + 1  # for each plane, the constant from `_at_best` for a tile
_BOX = _IN_TILE + 4  # the corners of the first and the last tile
_FACE_BIT = 24  # a visit holds its face above its tile, of which there are 2 ** 22 at most
_ROUNDING = single(1 + 1e-6)


@kernel_helper
def _at_best(plane: Plane, side: float, pitch: float) -> Plane:
    """The plane that gives, at a square's corner, the greatest value at any of its samples."""
    a, b, c = plane
    reach = (side - pitch) * HALF + SLACK
    return a, b, c + ((a + b) * (side * HALF) + (max(a, ZERO - a) + max(b, ZERO - b)) * reach)


@kernel_helper
def _within(first: Plane, second: Plane, third: Plane, x: Lanes, y: Lanes) -> Lanes:
    return min(min(plane_at(first, x, y), plane_at(second, x, y)), plane_at(third, x, y)) >= ZERO


@kernel_helper
def set_up(
    points: tuple[Point, ...], sides: tuple[int, int], near: float, canvas: Canvas, scratch: Scratch
) -> int:
    """Fill the packet's table, list the blocks that its faces meet, and count those.

    `sides` have a bit for each face that is drawn from the front, and from the back.
    """
    a, b, c = points
    width, height = single(canvas.width), single(canvas.height)
    left, top, right, bottom = screen_box(a, b, c, near, width, height)
    # Samples lie on a lattice, which most tiny faces slip through.
    fine, pitch, shift = (single(4), single(0.25), 3) if canvas.shift == 1 else (ONE, ONE, 2)
    box = (left * fine, top * fine, right * fine, bottom * fine)
    x0, y0, x1, y1 = centres_within(box, width * fine, ZERO, height * fine)
    facing, planes = triangle_planes(a, b, c)
    waiting = bits(facing > 0) & sides[0] | bits(facing < 0) & sides[1]
    waiting &= bits((x0 <= x1) & (y0 <= y1))
    if not waiting:
        return 0
    x0, y0, x1, y1 = x0 >> shift, y0 >> shift, x1 >> shift, y1 >> shift
    side = single(1 << canvas.shift)
    best = (
        _at_best(planes[0], side, pitch)[2],
        _at_best(planes[1], side, pitch)[2],
        _at_best(planes[2], side, pitch)[2],
        _at_best(planes[3], side, pitch)[2],
    )
    box = (as_single(x0) * side, as_single(y0) * side, as_single(x1) * side, as_single(y1) * side)
    store(scratch.packet, 0, (planes, ONE / max(near, nearest_depth(a, b, c)), best, box))

    side *= single(4)
    e0, e1 = _at_best(planes[0], side, pitch), _at_best(planes[1], side, pitch)
    e2, column, row = _at_best(planes[2], side, pitch), x0 >> 2, y0 >> 2
    count = first = 0
    while waiting:
        met = bits(_within(e0, e1, e2, as_single(column) * side, as_single(row) * side))
        store(scratch.blocks, first, row * canvas.columns + column)
        count, first = append_lanes(scratch.meetings, count, met & waiting, first), first + LANES
        column, row = where(column < x1 >> 2, (column + 1, row), (x0 >> 2, row + 1))
        waiting &= bits(row <= y1 >> 2)
    return count


@kernel_helper
def list_visits(canvas: Canvas, scratch: Scratch, first: int, end: int) -> int:
    """For a range of the blocks met, list the tiles where the face may show, and count them."""
    packet, count = scratch.packet, 0
    across, down = z_order(lane_numbers())
    tile_x, tile_y = as_single(across << canvas.shift), as_single(down << canvas.shift)
    for meeting in range(first, end):
        place = np.uint32(scratch.meetings[np.uint64(meeting)])
        at, block = place & 15, np.uint32(scratch.blocks[place])
        left, top = block_corner(canvas, block)
        x, y = tile_x + left, tile_y + top
        boxed = (x >= of_face(packet, _BOX, at)) & (y >= of_face(packet, _BOX + 1, at))
        boxed = boxed & (x <= of_face(packet, _BOX + 2, at)) & (y <= of_face(packet, _BOX + 3, at))
        hi_z = load(canvas.farthest, block * LANES)
        candidates = bits(boxed & in_front(of_face(packet, NEAREST, at) * _ROUNDING, hi_z))
        if not candidates:
            continue
        e0, e1, e2, depth = face_planes(packet, at)
        e0 = (e0[0], e0[1], of_face(packet, _IN_TILE, at))
        e1 = (e1[0], e1[1], of_face(packet, _IN_TILE + 1, at))
        e2 = (e2[0], e2[1], of_face(packet, _IN_TILE + 2, at))
        depth = (depth[0], depth[1], of_face(packet, _IN_TILE + 3, at))
        unhidden = in_front(plane_at(depth, x, y) * _ROUNDING, hi_z)
        tiles = candidates & bits(_within(e0, e1, e2, x, y) & unhidden)
        canvas.touched[block] |= tiles
        count = append_lanes(scratch.visits, count, tiles, at << _FACE_BIT | block * LANES)
    return count


@kernel_helper
def prefetch_tile(canvas: Canvas, scratch: Scratch, entry: int) -> None:
    """Prefetch the samples of a visit's tile. A stale `entry` also holds a valid tile."""
    tile = as_int(scratch.visits[np.uint64(entry)] & (1 << _FACE_BIT) - 1)
    prefetch(canvas.nearness, tile * LANES)
    prefetch(canvas.ids, tile * LANES)


@kernel_helper
def visit(canvas: Canvas, scratch: Scratch, entry: int) -> tuple[int, int, Lanes, Lanes]:
    """A visit's face in the packet, its tile, and the x and y of that tile's samples."""
    listed = np.uint32(scratch.visits[np.uint64(entry)])
    tile = as_int(listed & (1 << _FACE_BIT) - 1)
    (left, top), first = block_corner(canvas, tile >> 4), 2 * LANES * (tile & 15)
    x, y = load(canvas.offsets, first) + left, load(canvas.offsets, first + LANES) + top
    return as_int(listed >> _FACE_BIT), tile, x, y
