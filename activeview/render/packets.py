"""Triangles in packets of 16, laid out so that a packet is projected in lanes."""

import numpy as np

from activeview.render.drawable import flat
from activeview.render.geometry import Point, project
from activeview.render.jit import kernel, kernel_helper
from activeview.render.lane_memory import load, on_cache_lines, prefetch
from activeview.render.lanes import LANES


def in_sixteens(rows: np.ndarray) -> np.ndarray:
    """The last row is repeated to fill the last group."""
    padded = np.concatenate([rows, rows[-1:].repeat(-len(rows) % LANES, axis=0)])
    return padded.reshape(-1, LANES, *rows.shape[1:])


def packet_corners(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """float32 (P, 9, 16): x, y and z of each corner of each face."""
    packet_count = -(-len(faces) // LANES)
    corners = on_cache_lines(packet_count * 9 * LANES, np.float32).reshape(-1, 9, LANES)
    _fill_packet_corners(flat(vertices, np.float32), flat(faces, np.int32), corners)
    return corners


@kernel
def _fill_packet_corners(vertices: np.ndarray, faces: np.ndarray, corners: np.ndarray) -> None:
    """The last face is repeated to fill the last packet."""
    for packet in range(len(corners)):
        for lane_index in range(LANES):
            face = np.uint64(min(packet * LANES + lane_index, len(faces) - 1))
            for corner in range(3):
                vertex = np.uint32(faces[face, corner])
                for axis in range(3):
                    corners[packet, 3 * corner + axis, lane_index] = vertices[vertex, axis]


@kernel_helper
def _corner(corners: np.ndarray, camera: np.ndarray, first_row: int) -> Point:
    at = first_row * LANES
    x, y, z = load(corners, at), load(corners, at + LANES), load(corners, at + 2 * LANES)
    return project(camera, x, y, z)


@kernel_helper
def packet_points(corners: np.ndarray, camera: np.ndarray, packet: int) -> tuple[Point, ...]:
    a, b = _corner(corners, camera, 9 * packet), _corner(corners, camera, 9 * packet + 3)
    return a, b, _corner(corners, camera, 9 * packet + 6)


@kernel_helper
def prefetch_packet(corners: np.ndarray, packet: int) -> None:
    for row in range(9):
        prefetch(corners, (packet * 9 + row) * LANES)
