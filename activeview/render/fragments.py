"""Queue transparent fragments, and resolve each sample as a hole, a solid or a layer."""

import numpy as np

from activeview.render.canvas import Canvas, Scratch, claims
from activeview.render.drawable import Drawable
from activeview.render.fragment_shading import shade_fragments
from activeview.render.jit import ZERO, kernel, kernel_helper
from activeview.render.lane_memory import load, store
from activeview.render.lanes import (
    LANES,
    Lanes,
    as_int,
    bits,
    lane_numbers,
    shuffled,
    where,
)
from activeview.render.layers import INVISIBLE, SOLID, add_layer
from activeview.render.tile import store_where


@kernel_helper
def _of_samples(canvas: Canvas, pixels: Lanes) -> Lanes:
    return shuffled(pixels, lane_numbers() >> 2) if canvas.shift == 1 else pixels


@kernel_helper
def queue_glass(
    canvas: Canvas, scratch: Scratch, entry: int, tile: int, face: int, samples: tuple[Lanes, ...]
) -> None:
    """List a see-through face's tile, from the x, y and nearness of its samples."""
    x, y, nearness = samples
    scratch.glass[entry, 0], scratch.glass[entry, 1] = tile, face
    store(scratch.glass_nearness, entry * LANES, nearness)
    pixels, first = as_int(y) << 16 | as_int(x), entry << 2 * canvas.shift
    if canvas.shift == 1:
        pixels = shuffled(pixels, lane_numbers() << 2)
    store(scratch.fragments.pixels, first, pixels)
    store(scratch.fragments.faces, first, face)


@kernel
def settle_glass(
    mesh: Drawable,
    camera: np.ndarray,
    face_records: np.ndarray,
    canvas: Canvas,
    scratch: Scratch,
    count: int,
) -> None:
    """Make each sample of the waiting tiles a hole, a solid or a layer, by the face's opacity."""
    fragments = scratch.fragments
    shade_fragments(mesh, camera, face_records, fragments, count << 2 * canvas.shift)
    for entry in range(count):
        tile, first = scratch.glass[entry, 0], entry << 2 * canvas.shift
        sample, nearness = tile * LANES, load(scratch.glass_nearness, entry * LANES)
        opacity = _of_samples(canvas, load(fragments.opacities, first))
        face_id = scratch.glass[entry, 1] + 1
        held = (load(canvas.nearness, sample), load(canvas.ids, sample))
        shows = claims((nearness, face_id), held) & (opacity >= INVISIBLE)
        solid = shows & (opacity > (SOLID if len(canvas.layers.colours) else ZERO))
        store_where(solid, canvas.nearness, sample, nearness)
        store_where(solid, canvas.ids, sample, face_id)
        if bits(shows) != bits(solid):
            canvas.layered[tile >> 4] |= 1 << (tile & 15)
            colours = _of_samples(canvas, load(fragments.colours, first))
            glass = where(shows & (opacity <= SOLID), nearness, ZERO)
            add_layer(canvas.layers, tile, glass, colours)
