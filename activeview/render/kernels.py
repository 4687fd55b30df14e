"""Turn a canvas of faces into pictures: shade each face once in each pixel, and average."""

import numpy as np

from activeview.render.canvas import BLOCK, Canvas, Scratch, append_lanes, z_order
from activeview.render.drawable import Drawable
from activeview.render.fragment_shading import shade_fragments
from activeview.render.jit import ONE, ZERO, kernel, kernel_helper
from activeview.render.lane_memory import fetch, load, prefetch, store, store_tile
from activeview.render.lanes import (
    LANES,
    Lanes,
    bits,
    first_lane,
    lane,
    lane_numbers,
    shuffled,
    where,
)
from activeview.render.layers import under_layers
from activeview.render.tile import spread

_TWO_BYTES = 0x00FF00FF


@kernel_helper
def _from_first_alike(ids: Lanes, values: Lanes) -> Lanes:
    """For each sample, the value in the first lane of its pixel that shows the same face."""
    # Unrolled: in a loop the shuffle indices are variables, which AVX2 permutes through memory.
    first = lane_numbers() & 12
    result = where(shuffled(ids, first | 2) == ids, shuffled(values, first | 2), values)
    result = where(shuffled(ids, first | 1) == ids, shuffled(values, first | 1), result)
    return where(shuffled(ids, first) == ids, shuffled(values, first), result)


@kernel_helper
def _list_fragments(canvas: Canvas, scratch: Scratch, row: int) -> int:
    """List each distinct face of each pixel in a row of blocks, and count them."""
    first, count = row * canvas.columns, 0
    for column in range(canvas.columns):
        tiles = np.int64(canvas.touched[np.uint64(first + column)])
        while tiles:
            sample = column * BLOCK + first_lane(tiles) * LANES
            tiles &= tiles - 1
            ids = load(canvas.ids, first * BLOCK + sample)
            prefetch(canvas.nearness, first * BLOCK + sample)
            prefetch(canvas.ids, (first + canvas.columns) * BLOCK + sample)
            distinct = bits((ids != 0) & (_from_first_alike(ids, lane_numbers()) == lane_numbers()))
            count = append_lanes(scratch.samples, count, distinct, sample)
    store(scratch.samples, count, 0)
    for at in range(0, count, LANES):
        samples = load(scratch.samples, at)
        across, down = z_order(samples >> 4)
        x = samples >> 8 << 3 | across << 1 | samples >> 2 & 1
        y = down << 1 | samples >> 3 & 1 | row << 3
        store(scratch.fragments.pixels, at, y << 16 | x)
        store(scratch.fragments.faces, at, fetch(canvas.ids, samples + first * BLOCK) - 1)
    return count


@kernel_helper
def _pixel_sums(values: Lanes) -> Lanes:
    pairs = values + shuffled(values, lane_numbers() ^ 1)
    return pairs + shuffled(pairs, lane_numbers() ^ 2)


@kernel_helper
def _take_tile(canvas: Canvas, tile: int, painted: Lanes, background: int) -> Lanes:
    """Wipe a tile, and return in each sample the colour of its pixel."""
    ids = load(canvas.ids, tile * LANES)
    colours = where(ids != 0, _from_first_alike(ids, painted), background)
    if canvas.layered[np.uint64(tile >> 4)] >> (tile & 15) & 1:
        colours = under_layers(canvas.layers, tile, load(canvas.nearness, tile * LANES), colours)
    store(canvas.ids, tile * LANES, 0)
    store(canvas.nearness, tile * LANES, ZERO)
    red_and_blue = (_pixel_sums(colours & _TWO_BYTES) + 0x20002) >> 2 & _TWO_BYTES
    return red_and_blue | (_pixel_sums(colours & 0xFF00) + 0x200) >> 2 & 0xFF00


@kernel_helper
def _put_square(images: np.ndarray, copies: np.ndarray, left: int, top: int, pixels: Lanes) -> None:
    """Write 4 x 4 pixels, row by row in the lanes, to each copy."""
    height, width = images.shape[1:3]
    for copy in range(len(copies)):
        image, quarters = copies[copy, 0], copies[copy, 1]
        x, y, turned = left, top, pixels
        if quarters & 2:
            x, y, turned = width - 4 - x, height - 4 - y, shuffled(turned, 15 - lane_numbers())
        if quarters & 1:
            order = lane_numbers() << 2 | 3 - (lane_numbers() >> 2)
            x, y, turned = y, width - 4 - x, shuffled(turned, order)
        if left + 4 <= width and top + 4 <= height:
            store_tile(images, (image * height + y) * width + x, width, turned)
            continue
        for at in range(LANES):
            if 0 <= x + (at & 3) < width and 0 <= y + (at >> 2) < height:
                for channel in range(3):
                    value = lane(turned, at) >> 8 * channel
                    images[image, y + (at >> 2), x + (at & 3), channel] = value


@kernel_helper
def _wipe_block(canvas: Canvas, block: int) -> None:
    canvas.touched[block] = canvas.layered[block] = 0
    store(canvas.farthest, block * LANES, ZERO)


@kernel
def write_colours(
    mesh: Drawable,
    camera: np.ndarray,
    face_records: np.ndarray,
    canvas: Canvas,
    scratch: Scratch,
    background: int,
    images: np.ndarray,
    copies: np.ndarray,
) -> None:
    """Draw on images (N, H, W, 3) of the background, and wipe the canvas.

    Each row of `copies` is an image and its quarter turns anticlockwise, which need H = W.
    """
    across, down = lane_numbers() & 3, lane_numbers() >> 2
    part_of, lane_of = across >> 1 | down & 2, (across & 1) << 2 | (down & 1) << 3
    for row in range(len(canvas.touched) // canvas.columns):
        count = _list_fragments(canvas, scratch, row)
        shade_fragments(mesh, camera, face_records, scratch.fragments, count)
        for at in range(count):
            scratch.painted[np.uint64(scratch.samples[at])] = scratch.fragments.colours[at]
        for column in range(canvas.columns):
            block = row * canvas.columns + column
            tiles = canvas.touched[block]
            if not tiles:
                continue
            for quarter in range(4):
                if not tiles >> 4 * quarter & 15:
                    continue
                pixels = spread(0)
                for part in range(4):
                    tile = 4 * quarter + part
                    painted = load(scratch.painted, column * BLOCK + tile * LANES)
                    means = _take_tile(canvas, block * LANES + tile, painted, background)
                    pixels = where(part_of == part, shuffled(means, lane_of), pixels)
                left, top = 8 * column + 4 * (quarter & 1), 8 * row + 4 * (quarter >> 1)
                _put_square(images, copies, left, top, pixels)
            _wipe_block(canvas, block)


@kernel
def write_depth(canvas: Canvas, depth: np.ndarray) -> None:
    """Draw on a zeroed array (H, W), and wipe the canvas."""
    for block in range(len(canvas.touched)):
        row, column = divmod(block, canvas.columns)
        tiles = np.int64(canvas.touched[block])
        while tiles:
            tile = first_lane(tiles)
            tiles &= tiles - 1
            (across, down), sample = z_order(tile), block * BLOCK + tile * LANES
            for at in range(LANES):
                x, y = 16 * column + 4 * across + (at & 3), 16 * row + 4 * down + (at >> 2)
                if canvas.ids[sample + at] and x < canvas.width and y < canvas.height:
                    depth[y, x] = ONE / canvas.nearness[sample + at]
            store(canvas.ids, sample, 0)
            store(canvas.nearness, sample, ZERO)
        _wipe_block(canvas, block)
