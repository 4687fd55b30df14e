"""Cover a band with a scene's opaque faces, near to far, skipping boxes that cannot show."""

from typing import NamedTuple

import numpy as np

from activeview.render.band import (
    Band,
    View,
    bounds_in_tiles,
    cover_face,
    pixel_bounds,
    set_up_packet,
    tile_at,
)
from activeview.render.clusters import Clusters
from activeview.render.geometry import FAR_OFF, grown, project
from activeview.render.jit import ONE, kernel, kernel_helper, single
from activeview.render.lane_memory import load, prefetch, store
from activeview.render.lanes import LANES, bits, first_lane, least, where
from activeview.render.packets import prefetch_packet
from activeview.render.tile import spread

# A box is hidden only by more than the tolerance that lets a coplanar face win.
_MARGIN = single(1.0001)


class Walk(NamedTuple):
    """Working space for one walk through a tree."""

    heap: np.ndarray  # int64: a node's depth as its bits, above its number
    node_tiles: np.ndarray  # (N, 4): the bounds of each node on the heap
    node_depths: np.ndarray
    bounds: np.ndarray  # (4, 16), of one node's children
    depths: np.ndarray
    put_off: np.ndarray  # (P, 2): packets, and a bit for each see-through face that may show


def new_walk(clusters: Clusters) -> Walk:
    nodes = len(clusters.boxes)
    return Walk(
        heap=np.empty(nodes, np.int64),
        node_tiles=np.empty((nodes, 4), np.int64),
        node_depths=np.empty(nodes, np.float32),
        bounds=np.empty(4 * LANES, np.int32),
        depths=np.empty(LANES, np.float32),
        put_off=np.empty((len(clusters.faces), 2), np.int32),
    )


@kernel_helper
def _children_in_view(clusters: Clusters, view: View, walk: Walk, node: int) -> int:
    """Fill the walk's bounds and depths, and return a bit for each child that may show."""
    width, top, bottom = single(view.width), single(view.top), single(view.bottom)
    low, high = spread(-FAR_OFF), spread(FAR_OFF)
    box, inside, nearest, farthest = (high, high, low, low), (low, low, low, low), high, low
    for corner in range(8):
        x, y, depth = project(
            view.camera,
            load(clusters.boxes, (node * 6 + 3 * (corner & 1)) * LANES),
            load(clusters.boxes, (node * 6 + 3 * (corner >> 1 & 1) + 1) * LANES),
            load(clusters.boxes, (node * 6 + 3 * (corner >> 2) + 2) * LANES),
        )
        nearness = ONE / depth
        box = grown(box, x * nearness, y * nearness)
        nearest, farthest = min(nearest, depth), max(farthest, depth)
        inside = (
            max(inside[0], x),
            max(inside[1], y - top * depth),
            max(inside[2], width * depth - x),
            max(inside[3], bottom * depth - y),
        )
    bounds = pixel_bounds(view, where(nearest < view.near, (low, low, high, high), box))
    store(walk.bounds, 0, bounds)
    store(walk.depths, 0, max(view.near, nearest))
    shows = (min(min(inside[0], inside[1]), min(inside[2], inside[3])) >= 0) & (
        (farthest >= view.near) & (bounds[0] <= bounds[2]) & (bounds[1] <= bounds[3])
    )
    return bits(shows) & ((1 << clusters.children[node, 1]) - 1)


@kernel_helper
def _behind_tiles(view: View, band: Band, tiles: tuple[int, ...], nearness: float) -> bool:
    for row in range(tiles[1], tiles[3] + 1):
        for column in range(tiles[0], tiles[2] + 1):
            if bits(load(band.nearness, tile_at(band, view, column, row) * LANES) <= nearness):
                return False
    return True


@kernel_helper
def _hidden(view: View, band: Band, tiles: tuple[int, ...], depth: float) -> bool:
    left, top, right, bottom = tiles
    nearness = _MARGIN / depth
    if (right - left + 1) * (bottom - top + 1) <= 16:
        return _behind_tiles(view, band, tiles, nearness)
    for row in range(top & ~3, bottom + 1, 4):
        for column in range(left & ~3, right + 1, 4):
            block = np.uint64((tile_at(band, view, 0, row) >> 4) + (column >> 2))
            if band.farthest[block] > nearness:
                continue
            part = (max(left, column), max(top, row), min(right, column + 3), min(bottom, row + 3))
            if not _behind_tiles(view, band, part, nearness):
                return False
            # Pixels only come nearer, so a block's bound is renewed when it is found wanting.
            first = tile_at(band, view, column, row)
            farthest = load(band.nearness, first * LANES)
            for tile in range(1, 16):
                at = first + (tile >> 2) * band.columns + (tile & 3)
                farthest = min(farthest, load(band.nearness, at * LANES))
            band.farthest[block] = least(farthest)
    return True


@kernel_helper
def _push(heap: np.ndarray, size: int, key: int) -> None:
    while size and heap[(size - 1) >> 1] > key:
        heap[size], size = heap[(size - 1) >> 1], (size - 1) >> 1
    heap[size] = key


@kernel_helper
def _pop(heap: np.ndarray, size: int) -> int:
    """The least key. `size` is how many are left after it."""
    least_key, at = heap[0], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += heap[child + 1] < heap[child]
        if heap[child] >= heap[size]:
            break
        heap[at], at = heap[child], child
    heap[at] = heap[size]
    return least_key


@kernel
def cover_opaque(
    clusters: Clusters, see_through: np.ndarray, view: View, band: Band, walk: Walk
) -> int:
    """Returns how many packets were put off. `see_through` has each packet's bits, or is empty.

    Nodes are taken in order of depth, then number, so no pixel depends on where bands are cut.
    """
    walk.heap[0], walk.node_depths[0], size, put_off = 0, view.near, 1, 0
    while size:
        size -= 1
        node = _pop(walk.heap, size) & 0xFFFFFFFF
        kept, depth = walk.node_tiles, walk.node_depths[node]
        tiles = (kept[node, 0], kept[node, 1], kept[node, 2], kept[node, 3])
        if node and _hidden(view, band, tiles, depth):
            continue
        waiting = _children_in_view(clusters, view, walk, node)
        first, shown = clusters.children[node, 0], 0
        while waiting:
            at = first_lane(waiting)
            waiting &= waiting - 1
            child, tiles = first + at, bounds_in_tiles(walk.bounds, at)
            if node < clusters.first_leaf:
                kept[child, 0], kept[child, 1], kept[child, 2], kept[child, 3] = tiles
                walk.node_depths[child] = child_depth = max(depth, walk.depths[at])
                order = np.int64(np.float32(child_depth).view(np.int32))
                _push(walk.heap, size, order << 32 | child)
                size += 1
            elif not _hidden(view, band, tiles, walk.depths[at]):
                shown |= 1 << at
                prefetch(clusters.faces, child * LANES)
                prefetch_packet(clusters.corners, child)
        while shown:
            child = first + first_lane(shown)
            shown &= shown - 1
            alive = set_up_packet(clusters, view, band, child)
            if len(see_through) and alive & see_through[child]:
                walk.put_off[put_off, 0] = child
                walk.put_off[put_off, 1] = alive & see_through[child]
                alive, put_off = alive & ~np.int64(see_through[child]), put_off + 1
            while alive:
                at = first_lane(alive)
                alive &= alive - 1
                face = clusters.faces[np.uint64(child), np.uint64(at)]
                cover_face(view, band, at, face + 1, False)
    for block in range(len(band.farthest)):
        band.farthest[block] = 0
    return put_off
