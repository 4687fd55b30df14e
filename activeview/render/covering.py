"""Find the face at every sample of an object's canvas."""

from typing import NamedTuple

import numpy as np

from activeview.render.canvas import GLASS_TILES, MEETINGS, Canvas, Scratch, claims
from activeview.render.drawable import Drawable
from activeview.render.fragments import queue_glass, settle_glass
from activeview.render.geometry import covers, project
from activeview.render.jit import ONE, ZERO, kernel, kernel_helper, single
from activeview.render.lane_memory import load, store
from activeview.render.lanes import LANES, as_int, bits, lane_numbers, least, where
from activeview.render.packets import in_sixteens, packet_corners, packet_points, prefetch_packet
from activeview.render.tile import face_limits, face_planes, showing
from activeview.render.visits import list_visits, prefetch_tile, set_up, visit

_SLICES = 32  # of the unit sphere's depth, in which packets keep their order
_PREFETCH_DISTANCE = 4  # visits; at most LANES, the padding of `Scratch.visits`


class Packets(NamedTuple):
    """An object's faces, in their order."""

    corners: np.ndarray  # float32 (P, 9, 16)
    two_sided: np.ndarray  # uint16 (P,), a bit for each face
    places: np.ndarray  # float32 (P, 3): a point of each


class Sorting(NamedTuple):
    """Working space for one view of one object."""

    slices: np.ndarray  # of each packet
    starts: np.ndarray  # of each slice
    order: np.ndarray


def packets_of(mesh: Drawable) -> Packets:
    corners = packet_corners(mesh.vertices, mesh.faces)
    two_sided = np.packbits(~in_sixteens(mesh.one_sided), bitorder="little").view("<u2")
    return Packets(corners, two_sided, corners[:, :3, LANES // 2].copy())


def new_sorting(packets: Packets) -> Sorting:
    count = len(packets.corners)
    return Sorting(*(np.empty(size, np.uint32) for size in (count, _SLICES + 1, count)))


@kernel_helper
def _sort_near_to_far(places: np.ndarray, camera: np.ndarray, sorting: Sorting) -> None:
    slices, starts, order = sorting
    for at in range(len(starts)):
        starts[at] = 0
    for at in range(len(places)):
        beyond = project(camera, places[at, 0], places[at, 1], places[at, 2])[2] - camera[2, 3]
        slices[at] = min(single(_SLICES - 1), max(ZERO, (beyond + ONE) * single(_SLICES / 2)))
        starts[slices[at] + 1] += 1
    for at in range(1, len(starts)):
        starts[at] += starts[at - 1]
    for at in range(len(places)):
        order[starts[slices[at]]] = at
        starts[slices[at]] += 1


@kernel_helper
def _cover_opaque(canvas: Canvas, scratch: Scratch, near: float, first: int, visits: int) -> None:
    for entry in range(visits):
        prefetch_tile(canvas, scratch, entry + _PREFETCH_DISTANCE)
        at, tile, x, y = visit(canvas, scratch, entry)
        planes, limits = face_planes(scratch.packet, at), face_limits(scratch.packet, at, near)
        inside, nearness = covers(planes, limits, x, y)
        new = (nearness, np.int32(first + at + 1))
        held = (load(canvas.nearness, tile * LANES), load(canvas.ids, tile * LANES))
        nearness, ids = where(inside & claims(new, held), new, held)
        store(canvas.nearness, tile * LANES, nearness)
        store(canvas.ids, tile * LANES, ids)
        canvas.farthest[np.uint64(tile)] = least(nearness)


@kernel_helper
def _queue_see_through(
    canvas: Canvas, scratch: Scratch, near: float, first: int, entry: int, queued: int
) -> int:
    """Queue a visit's tile if its face shows there, and return how many tiles now wait."""
    at, tile, x, y = visit(canvas, scratch, entry)
    planes, limits = face_planes(scratch.packet, at), face_limits(scratch.packet, at, near)
    shows, nearness = showing(planes, limits, x, y, load(canvas.nearness, tile * LANES))
    queue_glass(canvas, scratch, queued, tile, first + at, (x, y, where(shows, nearness, ZERO)))
    return queued + (bits(shows) != 0)


@kernel
def find_faces(
    mesh: Drawable,
    camera: np.ndarray,
    face_records: np.ndarray,
    canvas: Canvas,
    scratch: Scratch,
    near: float,
    packets: Packets,
    sorting: Sorting,
) -> None:
    """Fill the canvas: opaque packets from near to far, then see-through ones."""
    # One packet may hold faces of both kinds.
    opaque_steps, first_glass = -(-mesh.opaque_faces // LANES), mesh.opaque_faces // LANES
    _sort_near_to_far(packets.places[:opaque_steps], camera, sorting)
    queued = as_int(0)  # a literal would compile each callee a second time
    for step in range(opaque_steps + len(packets.corners) - first_glass):
        opaque, packet = step < opaque_steps, step - opaque_steps + first_glass
        if opaque:
            packet = as_int(sorting.order[step])
            prefetch_packet(packets.corners, sorting.order[min(step + 1, opaque_steps - 1)])
        first = packet * LANES
        solid = bits(lane_numbers() < mesh.opaque_faces - first)
        drawn = solid if opaque else bits(lane_numbers() < len(mesh.faces) - first) & ~solid
        corners = packet_points(packets.corners, camera, packet)
        met = set_up(corners, (drawn, drawn & packets.two_sided[packet]), near, canvas, scratch)
        for meeting in range(0, met, MEETINGS):
            visits = list_visits(canvas, scratch, meeting, min(meeting + MEETINGS, met))
            if opaque:
                _cover_opaque(canvas, scratch, near, first, visits)
                continue
            for entry in range(visits):
                queued = _queue_see_through(canvas, scratch, near, first, entry, queued)
                if queued == GLASS_TILES:
                    settle_glass(mesh, camera, face_records, canvas, scratch, queued)
                    queued = 0
    settle_glass(mesh, camera, face_records, canvas, scratch, queued)
