"""Each instance's box, from points spread over the labelled surface.

Corners alone would not do, since labels cross triangles. Nor would all the points: specks of a
label lie rooms away from their object.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from activeview.assets.hm3d_mesh import MAX_METRES
from activeview.assets.scene import Labels

_SPACING = 0.03  # metres between points
_CELL = 0.15  # metres; surface in touching cells is one piece
_LEAST_SHARE = 0.1  # of the largest piece's area, for another piece to count
_LEAST_REACH = 1.0  # metres from the largest piece, or its length if that is more
_MAX_POINTS = 4_000_000  # beyond one for each face
_BATCH = 1 << 16  # points
_BITS = int(2 * MAX_METRES / _CELL + 4).bit_length()
_STRIDES = np.array([1 << 2 * _BITS, 1 << _BITS, 1])
# The R2 sequence, which covers a square evenly at any length.
_R2 = np.array([[0.7548776662466927], [0.5698402909980532]])


class _Boxes(NamedTuple):
    keys: np.ndarray
    areas: np.ndarray
    lows: np.ndarray  # (3, N)
    highs: np.ndarray

    def merged(self) -> "_Boxes":
        """One for each key, in order."""
        order = np.argsort(self.keys, kind="stable")
        keys = self.keys[order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        return _Boxes(
            keys[starts],
            np.add.reduceat(self.areas[order], starts),
            np.minimum.reduceat(self.lows.take(order, 1), starts, axis=1),
            np.maximum.reduceat(self.highs.take(order, 1), starts, axis=1),
        )


def instance_boxes(labels: Labels) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """The lowest and highest corner for each id that has any surface."""
    batches = [_cells(*points) for points in _labelled_points(labels) if len(points[0])]
    if not batches:
        return {}
    cells = _Boxes(*(np.concatenate(each, axis=-1) for each in zip(*batches, strict=True))).merged()
    pieces = cells._replace(keys=cells.keys[_first_of_piece(cells.keys)]).merged()
    ids, starts = np.unique(pieces.keys >> 3 * _BITS, return_index=True)
    columns = (np.split(column, starts[1:], axis=-1) for column in pieces[1:])
    return {int(each): _main_box(*own) for each, *own in zip(ids, *columns, strict=True)}


def _labelled_points(labels: Labels) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Batches of ids, areas and positions (3, N)."""
    axes = np.ascontiguousarray(labels.vertices.T)
    parts = np.array_split(labels.faces, len(labels.faces) // _BATCH + 1)
    areas, wanted = np.concatenate([_sizes(axes, faces) for faces in parts], axis=1)
    wanted *= min(1, _MAX_POINTS / max(wanted.sum(), 1))
    counts = np.ceil(wanted).astype(np.int64) * (areas > 0)
    shares = areas / np.maximum(counts, 1)
    face_of_point = np.arange(len(counts), dtype=np.int32).repeat(counts)
    for start in range(0, len(face_of_point), _BATCH):
        faces = face_of_point[start : start + _BATCH]
        square = _R2 * np.arange(start + 1, start + 1 + len(faces))
        square = (square - np.floor(square)).astype(np.float32)
        second, third = np.where(square.sum(axis=0) > 1, 1 - square, square)
        weights = np.stack([1 - second - third, second, third])
        ids = _ids_at(labels, faces, weights)
        corners = labels.faces.take(faces, 0).T
        points = sum(axes.take(corners[at], 1) * weights[at] for at in range(3))
        kept = np.flatnonzero(ids)
        yield ids[kept], shares[faces[kept]], np.take(points, kept, 1)


def _sizes(axes: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(2, F): each face's area and how many points it needs. A sliver needs them along it."""
    first, second, third = (axes.take(corner, 1) for corner in faces.T)
    areas = np.linalg.norm(np.cross(second - first, third - first, axis=0), axis=0) / 2
    longest = np.maximum(*(np.linalg.norm(corner - first, axis=0) for corner in (second, third)))
    return np.stack([areas, np.maximum(areas / _SPACING**2, longest / (2 * _SPACING))])


def _ids_at(labels: Labels, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
    textures = labels.face_texture[faces]
    ids = np.empty(len(faces), np.uint16)
    starts = np.flatnonzero(np.diff(textures, prepend=-2))
    for run in map(slice, starts, [*starts[1:], None]):
        if textures[run.start] < 0:
            ids[run] = labels.corner_ids[faces[run], weights[:, run].argmax(axis=0)]
            continue
        texture = labels.textures[textures[run.start]]
        uvs = labels.uvs.take(faces[run], 0).T
        across, up = np.add.reduce([uvs[:, at] * weights[at, run] for at in range(3)])
        ids[run] = texture[_texel(1 - up, texture.shape[0]), _texel(across, texture.shape[1])]
    return ids


def _texel(coordinate: np.ndarray, size: int) -> np.ndarray:
    return np.minimum(((coordinate - np.floor(coordinate)) * size).astype(np.int32), size - 1)


def _cells(ids: np.ndarray, areas: np.ndarray, points: np.ndarray) -> _Boxes:
    """Keys hold the id, then the cell along each axis."""
    cells = ((points + MAX_METRES) / _CELL + 2).astype(np.int64)
    keys = (ids.astype(np.int64) << 3 * _BITS) + (cells * _STRIDES[:, None]).sum(axis=0)
    return _Boxes(keys, areas, points, points).merged()


def _first_of_piece(keys: np.ndarray) -> np.ndarray:
    """For each cell of sorted `keys`, the first that it is joined to through touching cells."""
    pairs = []
    for step in np.array(list(product((-1, 0, 1), repeat=3)))[14:] @ _STRIDES:
        others = np.searchsorted(keys, keys + step).clip(max=len(keys) - 1)
        touching = np.flatnonzero(keys[others] == keys + step)
        pairs.append(np.stack([touching, others[touching]]))
    ends = np.concatenate(pairs, axis=1)
    links = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(len(keys), len(keys)))
    pieces = connected_components(links, directed=False)[1]
    return np.unique(pieces, return_index=True)[1][pieces]


def _main_box(
    areas: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Around an instance's largest piece and the sizeable ones near it, as of two curtains."""
    low, high = lows[:, [areas.argmax()]], highs[:, [areas.argmax()]]
    gaps = np.linalg.norm(np.maximum(lows - high, low - highs).clip(min=0), axis=0)
    kept = (areas >= _LEAST_SHARE * areas.max()) & (gaps <= max(_LEAST_REACH, (high - low).max()))
    return lows[:, kept].min(axis=1).astype(float), highs[:, kept].max(axis=1).astype(float)
