"""The samples of one view of an object, and a core's working space for drawing it.

A tile is 16 samples: four in each of 2 x 2 pixels for colour, or the centres of 4 x 4 for depth.
A block is 4 x 4 tiles in Z order, so that its tiles too can be taken as the lanes of a vector.
"""

from typing import NamedTuple

import numpy as np

from activeview.render.fragment_shading import Fragments, allocate_fragments
from activeview.render.geometry import FAVOUR
from activeview.render.jit import ONE, kernel_helper
from activeview.render.lane_memory import load, on_cache_lines, store
from activeview.render.lanes import LANES, Lanes, count_bits, where
from activeview.render.layers import Layers, new_layers
from activeview.render.tile import sample_offsets

BLOCK = LANES * LANES  # samples
MEETINGS = 64  # whose tiles are listed at a time
GLASS_TILES = 64  # that may wait to be shaded
# For each byte, the places of its bits. The last row is only read past.
_PLACES = np.argsort(~np.arange(257)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.int32)


class Canvas(NamedTuple):
    """Kernels leave a canvas as they found it: all zero."""

    width: int
    height: int
    shift: int  # a tile is 1 << shift pixels wide
    columns: int  # blocks in a row
    offsets: np.ndarray  # (16, 2, 16): x and y in its block of each sample of each tile
    corners: np.ndarray  # (blocks, 2): the left and top of each
    nearness: np.ndarray  # inverse depth
    ids: np.ndarray  # face + 1
    farthest: np.ndarray  # for each tile, a nearness that none of its samples is below
    touched: np.ndarray  # for each block, a bit for each tile that may hold a face
    layered: np.ndarray  # and for each that may hold layers
    layers: Layers


class Scratch(NamedTuple):
    """It may hold anything."""

    packet: np.ndarray  # (21, 16): the planes and bounds of the faces that are set up
    blocks: np.ndarray  # (N, 16): the blocks in each face's box
    meetings: np.ndarray  # the places in `blocks` where a face meets its block
    visits: np.ndarray  # a face and a tile where it may show
    glass: np.ndarray  # (GLASS_TILES, 2): a tile and a face that wait for their opacity
    glass_nearness: np.ndarray  # (GLASS_TILES, 16), 0 where the face does not show
    samples: np.ndarray  # in a row of blocks, the one that each fragment stands for
    painted: np.ndarray  # and the colour of those samples
    fragments: Fragments


def new_canvas(width: int, height: int, colour: bool) -> tuple[Canvas, Scratch]:
    shift = 1 if colour else 2
    columns, rows = -(-width >> shift + 2), -(-height >> shift + 2)
    blocks, row_samples = columns * rows, max(columns * BLOCK, GLASS_TILES * LANES) + LANES
    offsets = on_cache_lines(2 * BLOCK, np.float32)
    tiles = np.transpose(z_order(np.arange(LANES))) << shift
    offsets[:] = (tiles[..., None] + sample_offsets(1 << shift)).ravel()
    corners = np.mgrid[:rows, :columns][::-1].transpose(1, 2, 0) << shift + 2
    canvas = Canvas(
        *(width, height, shift, columns, offsets),
        corners=corners.astype(np.float32).ravel(),
        nearness=on_cache_lines(blocks * BLOCK, np.float32),
        ids=on_cache_lines(blocks * BLOCK, np.int32),
        farthest=on_cache_lines(blocks * LANES, np.float32),
        touched=np.zeros(blocks, np.int32),
        layered=np.zeros(blocks, np.int32),
        layers=new_layers(blocks * LANES * colour),
    )
    return canvas, Scratch(
        packet=on_cache_lines(21 * LANES, np.float32),
        blocks=on_cache_lines(blocks * LANES, np.int32),
        meetings=on_cache_lines((blocks + 1) * LANES, np.int32),
        visits=on_cache_lines((MEETINGS + 1) * LANES, np.int32),
        glass=np.zeros((GLASS_TILES, 2), np.int32),
        glass_nearness=on_cache_lines(GLASS_TILES * LANES, np.float32),
        samples=on_cache_lines(row_samples, np.int32),
        painted=on_cache_lines(row_samples, np.int32),
        fragments=allocate_fragments(row_samples),
    )


@kernel_helper
def z_order(place: Lanes) -> tuple[Lanes, Lanes]:
    """The column and row of one of 16 places."""
    return (place & 1) | (place >> 1 & 2), (place >> 1 & 1) | (place >> 2 & 2)


@kernel_helper
def block_corner(canvas: Canvas, block: int) -> tuple[float, float]:
    return canvas.corners[np.uint64(2 * block)], canvas.corners[np.uint64(2 * block + 1)]


@kernel_helper
def claims(new: tuple[Lanes, int], held: tuple[Lanes, Lanes]) -> Lanes:
    """Where a face takes a sample, from their nearness and ids. In one plane, the later wins."""
    return new[0] * where(new[1] > held[1], FAVOUR, ONE / FAVOUR) > held[0]


@kernel_helper
def append_lanes(listed: np.ndarray, count: int, chosen: int, first: int) -> int:
    """List `first` + the place of each of 16 bits, without a branch, and return the new count."""
    store(listed, count, load(_PLACES, (chosen & 255) * 8) + first)
    store(listed, count + count_bits(chosen & 255), load(_PLACES, (chosen >> 8) * 8) + (first + 8))
    return count + count_bits(chosen)
