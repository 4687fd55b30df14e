"""Navmesh files in habitat-sim's format, which habitat-sim itself can load."""

import struct

import numpy as np

# A rectangle's edges run along -x, +z, +x and -z: Detour's sides 4, 2, 0 and 6.
SIDES = (4, 2, 0, 6)
SETTINGS = struct.pack("<13f4?", 0.05, 0.2, 1.5, 0.1, 0.2, 45, 20, 20, 12, 1.3, 6, 6, 1, 1, 1, 1, 0)


def write_navmesh(rectangles, version=2, tile=None, bump=0.0, index=False) -> bytes:
    """Rectangles are (x0, z0, x1, z1, y). Those that share a whole edge are connected.

    `y` may be a pair, the heights at x0 and x1. `tile` is the side of square tiles from the origin,
    which no rectangle may cross. `bump` raises each rectangle's centre. `index` adds a search
    tree, of leaves only.
    """
    tiles = {}
    for x0, z0, x1, z1, y in rectangles:
        y0, y1 = np.broadcast_to(y, 2).tolist()
        place = (int(x0 // tile), int(z0 // tile)) if tile else (0, 0)
        corners = [(x0, y0, z0), (x0, y0, z1), (x1, y1, z1), (x1, y1, z0)]
        tiles.setdefault(place, []).append(corners)
    points = np.reshape([c for quads in tiles.values() for c in quads] or [0, 0, 0], (-1, 3))
    origin = (0, 0, 0) if tile else points.min(axis=0)
    side = tile or np.ptp(points, axis=0).max() + 1
    count = len(tiles)  # also the room for tiles: habitat-sim crashes on an empty place
    data = struct.pack("<4s2i5f2i", b"TESM", version, count, *origin, side, side, count, 1024)
    data += SETTINGS if version == 2 else b""
    for number, (place, quads) in enumerate(tiles.items()):
        body = _tile(place, quads, tile, bump, index)
        data += struct.pack("<2I", (1 << (count - 1).bit_length() | number) << 10, len(body)) + body
    return data


def _tile(place, quads, tile, bump, index):
    owners = {(quad[i - 1], quad[i]): n for n, quad in enumerate(quads) for i in range(4)}
    faces = [(i, (i + 1) % 4, 4, 1) for i in range(4)]
    polygons = details = b""
    for n, quad in enumerate(quads):
        neighbours = []
        for i, side in enumerate(SIDES):
            axis = side % 4
            border = tile and quad[i][axis] == (place[axis // 2] + (side < 4)) * tile
            inner = owners.get((quad[(i + 1) % 4], quad[i]), -1) + 1
            neighbours.append(0x8000 | side if border else inner)
        corners = range(4 * n, 4 * n + 4)
        polygons += struct.pack("<I13H2B", 0, *corners, 0, 0, *neighbours, 0, 0, 1, 4, 0)
        details += struct.pack("<2I2B2x", n, 4 * n, 1, 4)
    vertices, count = np.array(quads, "<f4"), len(quads)
    centres = (vertices.mean(axis=1) + np.array([0, bump, 0])).astype("<f4")
    counts = (count, 4 * count, 16 * count, count, count, 4 * count, count * index, 0, count)
    bounds = (*vertices.min(axis=(0, 1)), *vertices.max(axis=(0, 1)))
    header = struct.pack("<4s14i10f", b"VAND", 7, *place, 0, 0, *counts, 1.5, 0.1, 0.2, *bounds, 20)
    links = bytes(12 * 16 * count)
    triangles = np.array(faces * count, np.uint8).tobytes()
    data = header + vertices.tobytes() + polygons + links + details + centres.tobytes() + triangles
    for n, steps in enumerate((vertices - bounds[:3]) * 20 if index else []):
        box = np.r_[np.floor(steps.min(axis=0)), np.ceil(steps.max(axis=0))]
        data += struct.pack("<6Hi", *box.astype(int), n)
    return data
