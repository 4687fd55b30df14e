"""The CUDA kernels. A block's `y` is its view.

Faces reach a sample in any order, so each stage only raises a maximum there, and the picture does
not depend on that order. The stages together give the outcome of the CPU's one ordered pass.
"""

import math
from collections.abc import Callable
from typing import Any

import numba.cuda
import numpy as np

from activeview.render.cuda_batch import (
    LISTED,
    OPAQUE,
    POINTS,
    TARGETS,
    Array,
    Batch,
    MeshArrays,
    mesh_of,
    own,
)
from activeview.render.geometry import (
    SLACK,
    covers,
    face_points,
    in_front,
    nearest_depth,
    project,
    row_span,
    screen_box,
    triangle_planes,
)
from activeview.render.jit import HALF, ONE, ZERO, single, stamped
from activeview.render.layers import INVISIBLE, MAX_LAYERS, SAME_SURFACE, SOLID
from activeview.render.shading import blend, shade
from activeview.render.tile import sample_offsets

# Threads that share a face: one for a speck, and a whole block for a wall. Powers of two.
TEAMS = (1, 16, 256)
# The most work, in pixels, that the two smaller teams take on.
_SPECK, _PATCH = single(16), single(1024)
# The stages: the nearest depth, the last face at that depth, and from 0 on each layer of glass.
DEPTH, IDS = -2, -1

# The samples of a row of pixels lie on four evenly spaced lines, one sample to a line and pixel.
_PIXEL = sample_offsets(2)[:, :4]
_ACROSS = _PIXEL[0, np.argsort(_PIXEL[1])]
_FOUR, _QUARTER, _BYTE = single(4), single(0.25), single(255)
_LOW_WORD = 0xFFFFFFFF

cuda: Any = numba.cuda  # its annotations do not describe code inside a kernel
device = cuda.jit(device=True)


def compiled(kernel: Callable[..., None], *arguments: object) -> Any:
    """A kernel for arguments of these very types, which it does not check. It is kept on disk."""
    # No `fastmath`: its flushing to zero adds slow float64 tests to each face's planes.
    return cuda.jit(tuple(map(numba.typeof, arguments)), cache=True)(kernel)


@device
def _bits(value: float) -> Any:
    return np.float32(value).view(np.int32)


@device
def _value(bits: int) -> Any:
    return np.int32(bits).view(np.float32)


@device
def _floor(value: float) -> float:
    return single(math.floor(value))


@device
def _lines(top: float, bottom: float) -> tuple[int, int]:
    """The first and end line of samples between two heights."""
    return int((top - SLACK) * _FOUR + HALF), int((bottom + SLACK) * _FOUR + HALF)


@stamped
def project_vertices(batch: Batch) -> None:
    spans, camera = batch.spans[cuda.blockIdx.y], batch.cameras[cuda.blockIdx.y]
    vertices, points = mesh_of(batch.pool, spans).vertices, own(batch.points, spans, POINTS)
    for at in range(cuda.grid(1), len(vertices), cuda.gridsize(1)):
        point = project(camera, vertices[at, 0], vertices[at, 1], vertices[at, 2])
        points[at, 0], points[at, 1], points[at, 2] = point


@stamped
def list_faces(batch: Batch) -> None:
    """Hand each face that may show to a team of the right size."""
    view = cuda.blockIdx.y
    spans, limit = batch.spans[view], single(batch.images.shape[1]) - SLACK
    mesh, points = mesh_of(batch.pool, spans), own(batch.points, spans, POINTS)
    for face in range(cuda.grid(1), len(mesh.faces), cuda.gridsize(1)):
        batch.listed[0, spans[LISTED, 0] + face] = -1
        a, b, c = face_points(points, mesh.faces, face)
        left, top, right, bottom = screen_box(a, b, c, batch.near, limit, limit)
        if not (left <= right and top <= bottom):
            continue
        first_line, end_line = _lines(top, bottom)
        facing = single(triangle_planes(a, b, c)[0])
        if first_line == end_line or facing == ZERO or (mesh.one_sided[face] and facing < ZERO):
            continue
        area = (right - left) * (bottom - top)
        if nearest_depth(a, b, c) >= batch.near:
            area = min(area, HALF * abs(facing) / (a[2] * b[2] * c[2]))
        work = area + (bottom - top) + (bottom - top)
        if work > _SPECK:
            kind, team = int(face >= spans[OPAQUE, 1]), 2 if work > _PATCH else 1
            place = cuda.atomic.add(batch.counts, (view, kind, team), 1)
            batch.listed[team, spans[LISTED, 0] + kind * spans[OPAQUE, 1] + place] = face
        else:  # specks keep their places, or a million of them would queue at one counter
            batch.listed[0, spans[LISTED, 0] + face] = face


@stamped
def cover_opaque(batch: Batch, stage: int) -> None:
    _cover_faces(batch, stage, 0)


@stamped
def cover_see_through(batch: Batch, stage: int) -> None:
    _cover_faces(batch, stage, 1)


@device
def _cover_faces(batch: Batch, stage: int, kind: int) -> None:
    """A block's `z` is its size of team. The members of a team take a face's lines in turn."""
    view, team = cuda.blockIdx.y, cuda.blockIdx.z
    spans, size, members = batch.spans[view], batch.images.shape[1], TEAMS[team]
    first = spans[LISTED, 0] + kind * spans[OPAQUE, 1]
    end = spans[LISTED, 1] if kind else first + spans[OPAQUE, 1]
    count = batch.counts[view, kind, team] if team else end - first
    if cuda.grid(1) >= count * members:
        return
    mesh, points = mesh_of(batch.pool, spans), own(batch.points, spans, POINTS)
    limit, near_plane = single(size) - SLACK, ONE / batch.near
    for place in range(cuda.grid(1) // members, count, cuda.gridsize(1) // members):
        face = batch.listed[team, first + place]
        if face < 0:
            continue
        a, b, c = face_points(points, mesh.faces, face)
        left, top, right, bottom = screen_box(a, b, c, batch.near, limit, limit)
        planes = triangle_planes(a, b, c)[1]
        depths = (ONE / max(batch.near, nearest_depth(a, b, c)), near_plane)
        first_line, end_line = _lines(top, bottom)
        line = first_line + (cuda.threadIdx.x & members - 1)
        while line < end_line:
            y, across = (single(np.int32(line)) + HALF) * _QUARTER, _ACROSS[line & 3]
            start, stop = row_span(planes, y - SLACK, y + SLACK, left, right)
            column = _floor(min(start, limit) - SLACK - across) + ONE
            x = column + across
            sample = ((view * size + (line >> 2)) * size + np.int32(column)) * 4 + (line & 3)
            while x <= stop + SLACK:
                inside, nearness = covers(planes, depths, x, y)
                if inside and (
                    kind == 0 or _shows(batch, mesh, points, stage, sample, nearness, face, x, y)
                ):
                    _mark(batch, stage, sample, nearness, face)
                x, sample = x + ONE, sample + 4
            line += members


@device
def _shows(
    batch: Batch,
    mesh: MeshArrays,
    points: Array,
    stage: int,
    sample: int,
    nearness: float,
    face: int,
    x: float,
    y: float,
) -> bool:
    """Whether a see-through face is, at this sample, what the stage seeks: a solid or a layer."""
    solid = _value(batch.nearness[sample])
    if not (in_front(nearness, solid) if stage == IDS else nearness > solid):
        return False
    if stage > 0:
        before = _value(batch.layers[stage - 1, sample] >> 32)
        if before - nearness < SAME_SURFACE * nearness:
            return False
    camera = batch.cameras[cuda.blockIdx.y]
    opacity = shade(mesh, camera, points, face, _floor(x) + HALF, _floor(y) + HALF)[3]
    return opacity > SOLID if stage < 0 else INVISIBLE <= opacity <= SOLID


@device
def _mark(batch: Batch, stage: int, sample: int, nearness: float, face: int) -> None:
    if stage == DEPTH:
        cuda.atomic.max(batch.nearness, sample, _bits(nearness))
    elif stage == IDS:
        if in_front(nearness, _value(batch.nearness[sample])):
            cuda.atomic.max(batch.ids, sample, face + 1)
    else:
        layer = int(_bits(nearness)) << 32 | _LOW_WORD - int(face)
        cuda.atomic.max(batch.layers, (stage, sample), layer)


@stamped
def shade_pixels(batch: Batch) -> None:
    """Average each pixel's samples, and write it to every image that is a turn of its view."""
    view, size = cuda.blockIdx.y, batch.images.shape[1]
    spans, camera = batch.spans[view], batch.cameras[view]
    mesh, points = mesh_of(batch.pool, spans), own(batch.points, spans, POINTS)
    layers = MAX_LAYERS if spans[OPAQUE, 1] < len(mesh.faces) else 0
    for pixel in range(cuda.grid(1), size * size, cuda.gridsize(1)):
        row, column = pixel // size, pixel % size
        x, y = single(column) + HALF, single(row) + HALF
        red, green, blue, shaded, solid = ZERO, ZERO, ZERO, 0, batch.background
        for sample in range((view * size * size + pixel) * 4, (view * size * size + pixel + 1) * 4):
            face_id = batch.ids[sample]
            if face_id and face_id != shaded:
                shaded, solid = face_id, shade(mesh, camera, points, face_id - 1, x, y)
            seen, count = solid if face_id else batch.background, 0
            while count < layers and batch.layers[count, sample]:
                count += 1
            for layer in range(count - 1, -1, -1):
                face = _LOW_WORD - (batch.layers[layer, sample] & _LOW_WORD)
                glass = shade(mesh, camera, points, face, x, y)
                seen = blend(seen, glass, glass[3])
            red, green, blue = red + seen[0], green + seen[1], blue + seen[2]
        for target in range(spans[TARGETS, 0], spans[TARGETS, 1]):
            image, quarters = batch.targets[target, 0], batch.targets[target, 1]
            to_y, to_x = (size - 1 - row, size - 1 - column) if quarters & 2 else (row, column)
            to_y, to_x = (size - 1 - to_x, to_y) if quarters & 1 else (to_y, to_x)
            batch.images[image, to_y, to_x, 0] = np.uint8(red * _QUARTER * _BYTE + HALF)
            batch.images[image, to_y, to_x, 1] = np.uint8(green * _QUARTER * _BYTE + HALF)
            batch.images[image, to_y, to_x, 2] = np.uint8(blue * _QUARTER * _BYTE + HALF)
