"""habitat-sim's .navmesh: little-endian Detour 7 tiles behind a TESM header."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from activeview.assets.navmesh import NavMesh
from activeview.assets.navmesh_polygons import Polygon
from activeview.errors import MeshError
from activeview.reading import LFS_POINTER

MAX_POLYGONS = 200_000
MAX_METRES = 1e6
_SETTINGS_BYTES = {1: 0, 2: 56}  # after the header, by its version
_BORDER = 0x8000  # marks an edge on the tile's border; the low bits give the side
_MOST_LINKS = 4  # across one edge of a border, as in Detour

_HEADER = np.dtype([("magic", "S4"), ("version", "<i4"), ("tiles", "<i4"), ("grid", "V28")])
_TILE_ENTRY = np.dtype([("reference", "<u4"), ("size", "<u4")])
_TILE = np.dtype(
    [("magic", "S4"), ("version", "<i4"), ("x", "<i4"), ("z", "<i4"), ("layer", "V8")]
    + [(name, "<u4") for name in ("polygons", "vertices", "links", "details", "points", "faces")]
    + [("nodes", "<u4"), ("unused", "V16"), ("climb", "<f4"), ("box", "(2,3)<f4"), ("scale", "<f4")]
)
_POLYGON = np.dtype(
    {
        "names": ["link", "vertices", "neighbours", "flags", "count", "kind"],
        "formats": ["<u4", "6<u2", "6<u2", "<u2", "u1", "u1"],
    }
)
_DETAIL = np.dtype([("point", "<u4"), ("face", "<u4"), ("points", "u1"), ("faces", "u1")], True)
_NODE = np.dtype([("box", "(2,3)<u2"), ("polygon", "<i4")])
_LINK, _POINT, _FACE = np.dtype("V12"), np.dtype(("<f4", 3)), np.dtype(("u1", 4))


class _Portal(NamedTuple):
    """An edge on a tile's border."""

    polygon: int
    links: list[int]
    ends: np.ndarray  # (2, 3): across the border, height, along it; in order along it


# By a tile's x and z, and the side: 0 is +x, 2 is +z, 4 is -x and 6 is -z.
_Borders = dict[tuple[int, int, int], list[_Portal]]


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.rest = memoryview(data)

    def skip(self, size: int) -> bytes:
        _require(size <= len(self.rest), "it is cut short")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return bytes(taken)

    def take(self, dtype: np.dtype, count: int = 1) -> np.ndarray:
        return np.frombuffer(self.skip(dtype.itemsize * int(count)), dtype)


def read_navmesh(data: bytes) -> NavMesh:
    _require(not data.startswith(LFS_POINTER), "it is a Git LFS pointer")
    _require(data.startswith(b"TESM"), "it does not start as habitat-sim's navmeshes do")
    reader = _Reader(data)
    header = reader.take(_HEADER)[0]
    _require(
        header["version"] in _SETTINGS_BYTES, f"it has version {header['version']}, not 1 or 2"
    )
    reader.skip(_SETTINGS_BYTES[header["version"]])
    polygons: list[Polygon] = []
    borders: _Borders = defaultdict(list)
    climb = 0.0
    for _ in range(header["tiles"]):
        size = int(reader.take(_TILE_ENTRY)[0]["size"])
        climb = max(climb, _read_tile(_Reader(reader.skip(size)), polygons, borders))
    for (x, z, side), portals in borders.items():
        if side in (0, 2):
            _join(portals, borders.get((x + (side == 0), z + (side == 2), side + 4), []), climb)
    navmesh = NavMesh(polygons, climb, exact_stops=False)
    _require(len(navmesh.triangles) > 0, "it has nowhere to stand")
    return navmesh


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise MeshError(
            f"the navmesh cannot be read, since {fault}: download it again, "
            "or save a new one with habitat-sim"
        )


def _read_tile(reader: _Reader, polygons: list[Polygon], borders: _Borders) -> float:
    """Adds to `polygons` and `borders`, and returns the height that an agent can climb."""
    tile = reader.take(_TILE)[0]
    _require((tile["magic"], tile["version"]) == (b"VAND", 7), "a tile is not Detour's version 7")
    vertices = reader.take(_POINT, tile["vertices"])
    records = reader.take(_POLYGON, tile["polygons"])
    reader.take(_LINK, tile["links"])  # Detour too works these out afresh
    details = reader.take(_DETAIL, tile["details"])
    points = reader.take(_POINT, tile["points"])
    faces = reader.take(_FACE, tile["faces"])[:, :3]
    nodes = reader.take(_NODE, tile["nodes"])
    first = len(polygons)
    _require(first + len(records) <= MAX_POLYGONS, f"it has over {MAX_POLYGONS:,} polygons")
    numbers = (vertices, points, tile["climb"], tile["box"], tile["scale"])
    _require(
        all((np.abs(values) < MAX_METRES).all() for values in numbers),
        "a coordinate is NaN or out of range",
    )
    # Off-mesh connections come last and have no detail. habitat-sim makes none.
    ground = int((records["kind"] >> 6 == 0).sum())
    _require(len(details) == ground, "its polygons and their heights differ in number")
    _require(details["faces"].sum() <= len(faces), "triangles are missing")
    windows = _windows(tile, nodes, ground) if len(nodes) else [None] * ground

    for record, detail, window in zip(records, details.tolist(), windows, strict=False):
        count, (point, face, point_count, face_count) = int(record["count"]), detail
        indices, neighbours = record["vertices"][:count], record["neighbours"][:count].tolist()
        _require(3 <= count <= 6 and indices.max() < len(vertices), "a polygon's corners are wrong")
        corners = vertices[indices]
        known = np.concatenate([corners, points[point : point + point_count]])
        own = faces[face : face + face_count]
        _require(0 < face_count == len(own) and own.max() < len(known), "a triangle is wrong")
        links: list[list[int]] = [[] for _ in neighbours]
        for edge, neighbour in enumerate(neighbours):
            if neighbour & _BORDER:
                side = neighbour & 0xFF
                ends = corners[[edge, (edge + 1) % count], :: -1 if side in (2, 6) else 1]
                portal = _Portal(len(polygons), links[edge], ends[ends[:, 2].argsort()])
                borders[int(tile["x"]), int(tile["z"]), side].append(portal)
            elif neighbour:
                _require(neighbour <= ground, "a polygon's neighbour is missing")
                links[edge].append(first + neighbour - 1)
        polygons.append(Polygon(corners, links, known[own], bool(record["flags"] & 1), window))
    return float(tile["climb"])


def _windows(tile: np.void, nodes: np.ndarray, count: int) -> list[np.ndarray]:
    """Each polygon's boxes in the tile's search tree, widened as Detour rounds a query."""
    leaves = np.sort(nodes[nodes["polygon"] >= 0], order="polygon")
    owners, starts = np.unique(leaves["polygon"], return_index=True)
    _require(np.array_equal(owners, range(count)) and tile["scale"] > 1e-3, "its index is wrong")
    steps = leaves["box"].astype(int) // 2 * 2 + [[-1], [2]]
    boxes = tile["box"][0] + steps / tile["scale"]
    # A query above or below the tile counts as at its top or bottom.
    boxes[boxes[:, 0, 1] <= tile["box"][0, 1], 0, 1] = -np.inf
    boxes[boxes[:, 1, 1] > tile["box"][1, 1], 1, 1] = np.inf
    boxes[..., ::2] = boxes[..., ::2].clip(*tile["box"][:, ::2])
    return np.split(boxes, starts[1:])


def _join(portals: list[_Portal], facing: list[_Portal], climb: float) -> None:
    """Link the edges of two tiles that overlap along their border, at about one height."""
    others = np.reshape([portal.ends for portal in facing], (-1, 2, 3))
    for portal in portals:
        lows = np.maximum(others[:, 0, 2], portal.ends[0, 2]) + 0.01
        highs = np.minimum(others[:, 1, 2], portal.ends[1, 2]) - 0.01
        touching = (lows <= highs) & (np.abs(others[:, 0, 0] - portal.ends[0, 0]) <= 0.01)
        for row in np.flatnonzero(touching):
            other, shared = facing[row], (lows[row], highs[row])
            ours, theirs = (np.interp(shared, p.ends[:, 2], p.ends[:, 1]) for p in (portal, other))
            steps = ours - theirs
            if steps.prod() < 0 or np.abs(steps).min() <= 2 * climb:
                portal.links.append(other.polygon)
                other.links.append(portal.polygon)
                if len(portal.links) == _MOST_LINKS:
                    break
