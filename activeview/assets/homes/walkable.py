"""Where an agent can stand in a generated home."""

import numpy as np
from PIL import Image, ImageDraw

from activeview.assets.homes.furnishing import Layout
from activeview.assets.homes.pieces import Box
from activeview.assets.navmesh import NavMesh

RADIUS = 0.1
HEIGHT = 0.2  # Habitat's navmeshes float this far above the floor
_CELL = 0.05
_HEADROOM = 1.5


def walkable_area(rooms: Layout) -> NavMesh:
    x, z = np.meshgrid(
        np.arange(_CELL / 2, max(room.box.x1 for room in rooms), _CELL),
        np.arange(_CELL / 2, max(room.box.z1 for room in rooms), _CELL),
        indexing="ij",
    )

    def inside(box: Box, dx: float, dz: float) -> np.ndarray:
        return (box.x0 + dx < x) & (x < box.x1 - dx) & (box.z0 + dz < z) & (z < box.z1 - dz)

    # The whole of a cell must be clear. The odd fraction keeps cells off the knife's edge.
    margin = RADIUS + _CELL / 2 + 1e-5
    pieces = [piece for room in rooms for piece in room.pieces]
    doorways = [piece for piece in pieces if piece.kind == "doorway"]
    free = np.any([inside(room.box, margin, margin) for room in rooms], axis=0)
    for doorway in doorways:
        across = (-margin - _CELL, margin) if doorway.pose.yaw % 180 else (margin, -margin - _CELL)
        free |= inside(doorway.box(), *across)
    for piece in pieces:
        if piece.kind not in ("doorway", "rug", "picture") and piece.y < _HEADROOM:
            cos, sin = piece.pose.axes()
            dx, dz = x - piece.pose.x, z - piece.pose.z
            out_x = (np.abs(dx * cos - dz * sin) - piece.size[0] / 2).clip(0)
            out_z = (np.abs(dx * sin + dz * cos) - piece.size[2] / 2).clip(0)
            free &= out_x**2 + out_z**2 > (RADIUS + _CELL * 0.7072) ** 2

    # Pockets behind furniture are left out, so that all of the area is one island.
    picture = Image.fromarray(free.astype(np.uint8)).copy()
    start = doorways[0].pose
    ImageDraw.floodfill(picture, (int(start.z / _CELL), int(start.x / _CELL)), 2)
    return NavMesh.from_cells(np.asarray(picture) == 2, (0.0, 0.0), _CELL, HEIGHT)
