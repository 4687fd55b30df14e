"""A scene's triangles in packets of 16 neighbours, under a tree of boxes 16 wide."""

from typing import NamedTuple

import numpy as np

from activeview.render.lanes import LANES
from activeview.render.packets import in_sixteens, packet_corners

# Boxes grow by this share of their coordinates, which is more than a projection rounds off.
_MARGIN = 4e-6


class Clusters(NamedTuple):
    """Node 0 is the root. The children of nodes from `first_leaf` on are packets."""

    corners: np.ndarray  # float32 (P, 9, 16): x, y and z of each corner of each face
    faces: np.ndarray  # int32 (P, 16); -1 pads the last packet
    two_sided: np.ndarray  # uint16 (P,), a bit for each face
    boxes: np.ndarray  # float32 (N, 6, 16): the low and the high corner of each child
    children: np.ndarray  # int64 (N, 2): the first, and how many
    first_leaf: int


def build_clusters(vertices: np.ndarray, faces: np.ndarray, one_sided: np.ndarray) -> Clusters:
    axes = np.ascontiguousarray(vertices.T, np.float32)
    order = _spatial_order(axes, faces)
    slots: np.ndarray = np.full(-(-len(faces) // LANES) * LANES, -1, np.int32)
    slots[: len(faces)] = order
    slots = slots.reshape(-1, LANES)
    corners = packet_corners(vertices, faces.take(order, axis=0))
    by_corner = corners.reshape(-1, 3, 3, LANES)
    low, high = by_corner.min(axis=1).min(axis=2), by_corner.max(axis=1).max(axis=2)
    margin = _MARGIN * (1 + np.maximum(-low, high).max(axis=1, keepdims=True))
    return Clusters(
        corners,
        slots,
        packet_bits(slots, ~one_sided),
        *_tree(np.c_[low - margin, high + margin]),
    )


def packet_bits(slots: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """For each packet of `Clusters.faces`, a bit for each face that is chosen."""
    return np.packbits(chosen[slots] & (slots >= 0), bitorder="little").view("<u2")


def _spatial_order(axes: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Halve runs of faces along their widest axis, so that each aligned run is compact.

    Size is a fourth axis, which keeps a wall from swelling the box of the small things before it.
    """
    a, b, c = (axes.take(faces[:, corner], axis=1) for corner in range(3))
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    keys = np.vstack([(low + high) / 2, (high - low).max(axis=0)])
    count = len(faces)
    order = np.arange(count, dtype=np.int32)
    run = 1 << max(count - 1, 0).bit_length()
    while run > LANES:
        whole, moves = count - count % run, np.arange(count)
        for start, end, length in ((0, whole, run), (whole, count, count - whole)):
            if end - start > run // 2:
                part, starts = keys[:, start:end], np.arange(0, end - start, length)
                spread = np.maximum.reduceat(part, starts, 1) - np.minimum.reduceat(part, starts, 1)
                widest = part.reshape(4, -1, length)[spread.argmax(axis=0), np.arange(len(starts))]
                halves = np.argpartition(widest, run // 2, axis=1)
                moves[start:end] = (halves + (start + starts[:, None])).ravel()
        keys, order, run = keys.take(moves, axis=1), order.take(moves), run // 2
    return order


def _tree(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    if not len(boxes):
        return np.zeros((1, 6, LANES), np.float32), np.zeros((1, 2), np.int64), 0
    levels: list[tuple[np.ndarray, int]] = []
    while not levels or len(boxes) > 1:
        groups = in_sixteens(boxes)
        levels.insert(0, (groups.transpose(0, 2, 1), len(boxes)))
        boxes = np.c_[groups[..., :3].min(axis=1), groups[..., 3:].max(axis=1)]
    ends = np.cumsum([len(nodes) for nodes, _ in levels])
    children = []
    for (_, count), below in zip(levels, [*ends[:-1], 0], strict=True):
        firsts = np.arange(0, count, LANES)
        children.append(np.c_[below + firsts, np.minimum(count - firsts, LANES)])
    stacked = np.ascontiguousarray(np.concatenate([nodes for nodes, _ in levels]), np.float32)
    return stacked, np.concatenate(children), len(stacked) - len(levels[-1][0])
