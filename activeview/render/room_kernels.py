"""The CPU kernels for scenes: find the face at each pixel of a band, then colour and label it."""

from typing import NamedTuple

import numpy as np

from activeview.render.band import (
    BAND_ROWS,
    Band,
    View,
    cover_face,
    pixel_centres,
    set_up_packet,
    tile_at,
)
from activeview.render.clusters import Clusters
from activeview.render.culling import Walk, cover_opaque
from activeview.render.drawable import Drawable
from activeview.render.geometry import covers
from activeview.render.jit import ONE, ZERO, kernel, kernel_helper, single
from activeview.render.labelling import MIXED, LabelArrays
from activeview.render.lane_memory import load, store, store_tile
from activeview.render.lanes import LANES, Lanes, bits, first_lane, mask_of, where
from activeview.render.layers import INVISIBLE, SOLID, add_layer, under_layers
from activeview.render.shading import packed
from activeview.render.tile import ALL, face_limits, face_planes, spread, store_where
from activeview.render.unlit import mixed_ids, only_ids, tile_colours


class Paint(NamedTuple):
    """What colour is drawn from."""

    clusters: Clusters
    mesh: Drawable
    see_through: np.ndarray  # a bit for each face of each packet


class Shot(NamedTuple):
    """What all of a call's frames share."""

    cameras: np.ndarray  # `Cameras.matrices`
    near: float
    width: int
    height: int
    background: int  # RGB, red lowest


@kernel_helper
def _band_count(height: int) -> int:
    return -(-height // BAND_ROWS)


@kernel_helper
def _view(shot: Shot, job: int) -> tuple[int, View]:
    """Jobs count the bands of one frame after another."""
    frame, band = divmod(job, _band_count(shot.height))
    top, bottom = band * BAND_ROWS, min((band + 1) * BAND_ROWS, shot.height)
    return frame, View(shot.cameras[frame], shot.near, shot.width, top, bottom)


@kernel
def _cover_see_through(paint: Paint, view: View, band: Band, packets: np.ndarray) -> None:
    """Make each covered pixel a hole, a solid or a layer, by the face's opacity there."""
    for entry in range(len(packets)):
        packet, waiting = packets[entry, 0], np.int64(packets[entry, 1])
        waiting &= set_up_packet(paint.clusters, view, band, packet)
        while waiting:
            at = first_lane(waiting)
            waiting &= waiting - 1
            face = paint.clusters.faces[packet, at]
            faces = spread(face)
            planes, limits = face_planes(band.planes, at), face_limits(band.planes, at, view.near)
            for listed in range(cover_face(view, band, at, 0, True)):
                column, row = band.covered[listed, 0], band.covered[listed, 1]
                tile, covered = tile_at(band, view, column, row), mask_of(band.covered[listed, 2])
                sample, (x, y) = tile * LANES, pixel_centres(band, column, row)
                nearness = covers(planes, limits, x, y)[1]
                band.layered[tile] = 1
                nearer = covered & (nearness > load(band.front_nearness, sample))
                store_where(nearer, band.front_nearness, sample, nearness)
                store_where(nearer, band.front_ids, sample, face + 1)
                colour = tile_colours(paint.mesh, view.camera, faces, ALL, x, y)
                solid = covered & (colour[3] > SOLID)
                store_where(solid, band.nearness, sample, nearness)
                store_where(solid, band.ids, sample, face + 1)
                glass = covered & (colour[3] <= SOLID) & (colour[3] >= INVISIBLE)
                if bits(glass):
                    add_layer(band.layers, tile, where(glass, nearness, ZERO), packed(colour))


@kernel_helper
def _under_layers(band: Band, tile: int, rgb: Lanes) -> Lanes:
    """Blend a tile's layers over its colours, and hand its depth and ids to the nearest face."""
    sample = tile * LANES
    solid = load(band.nearness, sample)
    front = load(band.front_nearness, sample)
    store_where(front > solid, band.nearness, sample, front)
    store_where(front > solid, band.ids, sample, load(band.front_ids, sample))
    store(band.front_nearness, sample, ZERO)
    band.layered[tile] = 0
    return under_layers(band.layers, tile, solid, rgb)


@kernel
def _write_colours(
    mesh: Drawable, view: View, band: Band, background: int, rgb: np.ndarray
) -> None:
    width = rgb.shape[1]
    for row in range(view.top >> 2, (view.bottom + 3) >> 2):
        for column in range(width >> 2):
            tile = tile_at(band, view, column, row)
            faces = load(band.ids, tile * LANES) - 1
            colours = spread(background)
            shown = bits(faces >= 0)
            if shown:
                x, y = pixel_centres(band, column, row)
                colour = tile_colours(mesh, view.camera, faces, shown, x, y)
                colours = where(
                    faces >= 0, packed((colour[0], colour[1], colour[2], colour[2])), colours
                )
            if band.layered[np.uint64(tile)]:
                colours = _under_layers(band, tile, colours)
            store_tile(rgb, 4 * (row * width + column), width, colours)


@kernel
def _write_labels(labels: LabelArrays, view: View, band: Band, instance: np.ndarray) -> None:
    width = instance.shape[1]
    for row in range(view.top >> 2, (view.bottom + 3) >> 2):
        for column in range(width >> 2):
            face_ids = load(band.ids, tile_at(band, view, column, row) * LANES)
            ids, mixed = only_ids(labels, face_ids)
            if mixed:
                x, y = pixel_centres(band, column, row)
                settled = mixed_ids(labels, view.camera, face_ids - 1, mixed, x, y)
                ids = where(mask_of(mixed), settled, ids)
            store_tile(instance, 4 * (row * width + column), width, ids)


@kernel
def _write_depth_and_wipe(view: View, band: Band, depth: np.ndarray) -> None:
    width = depth.shape[1]
    for row in range(view.top >> 2, (view.bottom + 3) >> 2):
        for column in range(width >> 2):
            sample = tile_at(band, view, column, row) * LANES
            nearness = load(band.nearness, sample)
            depths = where(nearness > 0, ONE / nearness, ZERO)
            store_tile(depth, 4 * (row * width + column), width, depths)
            store(band.nearness, sample, ZERO)
            store(band.ids, sample, 0)


@kernel
def draw_frames(
    paint: Paint,
    labels: LabelArrays,
    shot: Shot,
    images: tuple[np.ndarray, np.ndarray, np.ndarray],
    walk: Walk,
    band: Band,
    first_job: int,
    end_job: int,
) -> None:
    """Colour, ids and depth, with sides rounded up to whole tiles. Empty ids are left out."""
    rgb, instance, depth = images
    for job in range(first_job, end_job):
        frame, view = _view(shot, job)
        put_off = cover_opaque(paint.clusters, paint.see_through, view, band, walk)
        _cover_see_through(paint, view, band, walk.put_off[:put_off])
        _write_colours(paint.mesh, view, band, shot.background, rgb[frame])
        if len(instance):
            _write_labels(labels, view, band, instance[frame])
        _write_depth_and_wipe(view, band, depth[frame])


@kernel
def draw_labels(
    clusters: Clusters,
    labels: LabelArrays,
    shot: Shot,
    images: tuple[np.ndarray, np.ndarray],
    walk: Walk,
    band: Band,
    first_job: int,
    end_job: int,
) -> None:
    instance, depth = images
    for job in range(first_job, end_job):
        frame, view = _view(shot, job)
        cover_opaque(clusters, clusters.two_sided[:0], view, band, walk)
        _write_labels(labels, view, band, instance[frame])
        _write_depth_and_wipe(view, band, depth[frame])


@kernel
def count_pixels(
    clusters: Clusters,
    labels: LabelArrays,
    shot: Shot,
    instance: int,
    packets: np.ndarray,
    counts: np.ndarray,
    band: Band,
    first_job: int,
    end_job: int,
) -> None:
    """Count for each job the pixels of an instance, which lies on the listed faces of packets."""
    for job in range(first_job, end_job):
        view, count, first, last = _view(shot, job)[1], 0, len(band.layered), -1
        for entry in range(len(packets)):
            packet = packets[entry, 0]
            waiting = packets[entry, 1] & set_up_packet(clusters, view, band, packet)
            while waiting:
                at = first_lane(waiting)
                waiting &= waiting - 1
                face = clusters.faces[packet, at]
                for listed in range(cover_face(view, band, at, 0, True)):
                    column, row = band.covered[listed, 0], band.covered[listed, 1]
                    tile, (x, y) = (
                        tile_at(band, view, column, row),
                        pixel_centres(band, column, row),
                    )
                    seen = mask_of(band.covered[listed, 2])
                    seen = seen & (x < single(view.width)) & (y < single(view.bottom))
                    if labels.face_ids[face + 1] == MIXED:
                        faces = spread(face)
                        seen = seen & (mixed_ids(labels, view.camera, faces, ALL, x, y) == instance)
                    store_where(seen, band.ids, tile * LANES, 1)
                    first, last = min(first, tile), max(last, tile)
        for sample in range(first * LANES, (last + 1) * LANES):
            count += band.ids[np.uint64(sample)]
            band.ids[np.uint64(sample)] = 0
        counts[job] = count
