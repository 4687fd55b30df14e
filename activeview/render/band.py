"""A band of a room's frame, small enough to stay in a core's cache, and how faces cover it."""

from typing import NamedTuple

import numpy as np

from activeview.render.clusters import Clusters
from activeview.render.geometry import (
    SLACK,
    Box,
    centres_within,
    nearest_depth,
    row_span,
    screen_box,
    triangle_planes,
)
from activeview.render.jit import ONE, kernel_helper, single
from activeview.render.lane_memory import load, on_cache_lines, store
from activeview.render.lanes import LANES, Lanes, bits, where
from activeview.render.layers import Layers, new_layers
from activeview.render.packets import packet_points
from activeview.render.tile import (
    face_limits,
    face_planes,
    of_face,
    sample_offsets,
    showing,
    store_where,
)

BAND_ROWS = 64  # pixels; a multiple of a block's 16


class View(NamedTuple):
    camera: np.ndarray  # one of `Cameras.matrices`
    near: float
    width: int
    top: int  # the band's first row of pixels
    bottom: int  # and the row after its last


class Band(NamedTuple):
    """Pixels in tiles of 4 x 4, and tiles in blocks of 4 x 4. Kernels leave all of it at zero."""

    columns: int  # tiles in a row
    offsets: np.ndarray
    nearness: np.ndarray  # inverse depth
    ids: np.ndarray  # face + 1
    farthest: np.ndarray  # for each block, a nearness that none of its pixels is below
    layered: np.ndarray  # for each tile, whether it shows a see-through face
    front_nearness: np.ndarray  # in those tiles, the nearest face of any opacity
    front_ids: np.ndarray
    layers: Layers
    # The rest is working space, and may hold anything.
    planes: np.ndarray  # (13, 16): a packet's planes, and the nearness of each nearest corner
    bounds: np.ndarray  # (4, 16): the first and last pixel of each face, across and down
    covered: np.ndarray  # (tiles, 3): column, row and a bit for each pixel


def new_band(width: int) -> Band:
    columns = -(-width // 16) * 4
    tiles = columns * BAND_ROWS // 4
    return Band(
        columns=columns,
        offsets=sample_offsets(4),
        nearness=on_cache_lines(tiles * LANES, np.float32),
        ids=on_cache_lines(tiles * LANES, np.int32),
        farthest=np.zeros(tiles // 16, np.float32),
        layered=np.zeros(tiles, np.uint8),
        front_nearness=on_cache_lines(tiles * LANES, np.float32),
        front_ids=on_cache_lines(tiles * LANES, np.int32),
        layers=new_layers(tiles),
        planes=on_cache_lines(13 * LANES, np.float32),
        bounds=on_cache_lines(4 * LANES, np.int32),
        covered=np.zeros((tiles, 3), np.int32),
    )


@kernel_helper
def tile_at(band: Band, view: View, column: int, row: int) -> int:
    return (row - (view.top >> 2)) * band.columns + column


@kernel_helper
def pixel_centres(band: Band, column: int, row: int) -> tuple[Lanes, Lanes]:
    return load(band.offsets, 0) + single(4 * column), load(band.offsets, LANES) + single(4 * row)


@kernel_helper
def pixel_bounds(view: View, box: Box) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The band's first and last pixels with centres in a box; inverted if there are none."""
    return centres_within(box, single(view.width), single(view.top), single(view.bottom))


@kernel_helper
def set_up_packet(clusters: Clusters, view: View, band: Band, packet: int) -> int:
    """Fill the band's planes and bounds, and return a bit for each face that may cover a pixel."""
    a, b, c = packet_points(clusters.corners, view.camera, packet)
    box = screen_box(a, b, c, view.near, single(view.width), single(view.bottom))
    bounds = pixel_bounds(view, box)
    alive = bits((bounds[0] <= bounds[2]) & (bounds[1] <= bounds[3]))
    if not alive:
        return 0
    facing, planes = triangle_planes(a, b, c)
    shown = bits(facing > 0) | (bits(facing < 0) & clusters.two_sided[np.uint64(packet)])
    shown &= bits(load(clusters.faces, packet * LANES) >= 0)
    store(band.planes, 0, (planes, ONE / max(view.near, nearest_depth(a, b, c))))
    store(band.bounds, 0, bounds)
    return alive & shown


@kernel_helper
def bounds_in_tiles(bounds: np.ndarray, at: int) -> tuple[int, int, int, int]:
    left, top = of_face(bounds, 0, at), of_face(bounds, 1, at)
    right, bottom = of_face(bounds, 2, at), of_face(bounds, 3, at)
    return left >> 2, top >> 2, right >> 2, bottom >> 2


@kernel_helper
def cover_face(view: View, band: Band, at: int, face_id: int, listing: bool) -> int:
    """Write a face of the packet that is set up, or only list and count the tiles it shows in."""
    planes, limits = face_planes(band.planes, at), face_limits(band.planes, at, view.near)
    first, top, last, bottom = bounds_in_tiles(band.bounds, at)
    left, right = single(4 * first), single(4 * last + 4) - SLACK
    wide, count = last - first > 3, 0
    for row in range(top, bottom + 1):
        if wide:
            start, end = row_span(planes, single(4 * row), single(4 * row + 4), left, right)
            if not start <= end:
                continue
            first, last = int(start) >> 2, int(end) >> 2
        for column in range(first, last + 1):
            sample, (x, y) = (
                tile_at(band, view, column, row) * LANES,
                pixel_centres(band, column, row),
            )
            held = load(band.nearness, sample)
            shows, nearness = showing(planes, limits, x, y, held)
            if listing:
                place = np.uint64(count)
                band.covered[place, 0], band.covered[place, 1] = column, row
                band.covered[place, 2] = bits(shows)
                count += bits(shows) != 0
            else:
                store(band.nearness, sample, where(shows, nearness, held))
                store_where(shows, band.ids, sample, face_id)
    return count
