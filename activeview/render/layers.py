"""The nearest layers of glass over each sample of a tile."""

from typing import NamedTuple

import numpy as np

from activeview.render.geometry import BACK_FACE_SETBACK
from activeview.render.jit import ONE, ZERO, kernel_helper, single
from activeview.render.lane_memory import load, on_cache_lines, store
from activeview.render.lanes import LANES, Lanes, bits, where
from activeview.render.shading import blend, packed, tinted, unpacked

MAX_LAYERS = 4
INVISIBLE, SOLID = single(0.02), single(0.98)  # opacities beyond which a face is not a layer
SAME_SURFACE = single(2 * BACK_FACE_SETBACK)
_WHITE = (ONE, ONE, ONE, ONE)


class Layers(NamedTuple):
    nearness: np.ndarray  # (MAX_LAYERS, tiles, 16), nearest first, and 0 where there is none
    colours: np.ndarray  # likewise, RGBA in an int32


def new_layers(tiles: int) -> Layers:
    count = tiles * MAX_LAYERS * LANES
    return Layers(on_cache_lines(count, np.float32), on_cache_lines(count, np.int32))


@kernel_helper
def _place(layers: Layers, tile: int, layer: int) -> int:
    return layer * (len(layers.nearness) // MAX_LAYERS) + tile * LANES


@kernel_helper
def _layers_in_use(layers: Layers, tile: int) -> int:
    for layer in range(MAX_LAYERS):
        if not bits(load(layers.nearness, _place(layers, tile, layer)) > ZERO):
            return layer
    return MAX_LAYERS


@kernel_helper
def add_layer(layers: Layers, tile: int, nearness: Lanes, colours: Lanes) -> None:
    """Sort a surface into each sample's layers. One at nearness 0 changes nothing."""
    margin = nearness * SAME_SURFACE
    for layer in range(MAX_LAYERS):
        at = _place(layers, tile, layer)
        new, old = (nearness, colours), (load(layers.nearness, at), load(layers.colours, at))
        kept, passed_on = where(nearness > old[0], (new, old), (old, new))
        store(layers.nearness, at, kept[0])
        store(layers.colours, at, kept[1])
        # A face's twin, or its neighbour on an edge, is the same layer: the nearer one stays.
        nearness, colours = where(kept[0] - passed_on[0] < margin, ZERO, passed_on[0]), passed_on[1]
        if not bits(nearness > ZERO):
            break


@kernel_helper
def under_layers(layers: Layers, tile: int, solid: Lanes, rgb: Lanes) -> Lanes:
    """Blend over a tile's colours the layers that are nearer than `solid`, and wipe them all."""
    colour = tinted(_WHITE, unpacked(rgb))
    for layer in range(_layers_in_use(layers, tile) - 1, -1, -1):
        at = _place(layers, tile, layer)
        glass = tinted(_WHITE, unpacked(load(layers.colours, at)))
        colour = blend(colour, glass, where(load(layers.nearness, at) > solid, glass[3], ZERO))
        store(layers.nearness, at, ZERO)
    return packed(colour)
