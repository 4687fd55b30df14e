"""Prepares a scene once, and shares its frames' bands among the cores."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from activeview.assets.scene import Labels, Scene
from activeview.render import room_kernels
from activeview.render.band import BAND_ROWS, Band, new_band
from activeview.render.camera import Cameras
from activeview.render.clusters import Clusters, build_clusters, packet_bits
from activeview.render.culling import new_walk
from activeview.render.drawable import unlit_drawable
from activeview.render.jit import single
from activeview.render.labelling import LabelArrays, faces_with, label_arrays
from activeview.render.room_kernels import Paint, Shot
from activeview.render.threads import borrowed, on_all_cores

# A core takes at least this many pixels at a time, which is worth a call and a thread.
_LEAST_PIXELS = 50_000


@dataclass
class _Labelled:
    arrays: LabelArrays
    clusters: Clusters
    packets: dict[int, np.ndarray] = field(default_factory=dict)  # of each instance asked for


_labelled: WeakKeyDictionary[Labels, _Labelled] = WeakKeyDictionary()
_painted: WeakKeyDictionary[Scene, Paint] = WeakKeyDictionary()


def frames(scene: Scene, cameras: Cameras) -> tuple[np.ndarray, ...]:
    labelled, paint, shot = _labels(scene), _paint(scene), _shot(cameras)
    rgb, instance, depth = _blank(cameras, np.uint8, 3), *_blank_labels(cameras)
    one_pass = paint.clusters is labelled.clusters
    images = (rgb, instance if one_pass else instance[:0], depth)

    def draw(band: Band, first: int, end: int) -> None:
        if not one_pass:
            _draw_labels(labelled, shot, (instance, depth), band, first, end)
        walk = new_walk(paint.clusters)
        room_kernels.draw_frames(paint, labelled.arrays, shot, images, walk, band, first, end)

    _in_bands(draw, cameras)
    return _cropped(cameras, rgb, instance, depth)


def instances(scene: Scene, cameras: Cameras) -> tuple[np.ndarray, ...]:
    images = _blank_labels(cameras)
    _in_bands(partial(_draw_labels, _labels(scene), _shot(cameras), images), cameras)
    return _cropped(cameras, *images)


def silhouettes(scene: Scene, cameras: Cameras, instance: int) -> np.ndarray:
    labelled = _labels(scene)
    if instance not in labelled.packets:
        chosen = packet_bits(labelled.clusters.faces, faces_with(labelled.arrays, instance))
        labelled.packets[instance] = np.c_[np.flatnonzero(chosen), chosen[chosen > 0]]
    counts = np.zeros((len(cameras), _bands(cameras)), np.int64)
    given = (labelled.clusters, labelled.arrays, _shot(cameras), instance)
    count = partial(room_kernels.count_pixels, *given, labelled.packets[instance], counts.ravel())
    _in_bands(count, cameras)
    return counts.sum(axis=1)


def copies(scene: Scene) -> list[object]:
    """What has been prepared for a scene so far."""
    return [_labelled.get(scene.labels), _painted.get(scene)]


def _labels(scene: Scene) -> _Labelled:
    if scene.labels not in _labelled:
        arrays, one_sided = label_arrays(scene.labels), scene.labels.one_sided.astype(bool)
        clusters = build_clusters(arrays.vertices, arrays.faces, one_sided)
        _labelled[scene.labels] = _Labelled(arrays, clusters)
    return _labelled[scene.labels]


def _paint(scene: Scene) -> Paint:
    if scene not in _painted:
        mesh, see_through = unlit_drawable(scene.mesh)
        names = ("vertices", "faces", "one_sided")
        if all(np.array_equal(getattr(mesh, name), getattr(scene.labels, name)) for name in names):
            clusters = _labels(scene).clusters
        else:
            clusters = build_clusters(mesh.vertices, mesh.faces, mesh.one_sided)
        _painted[scene] = Paint(clusters, mesh, packet_bits(clusters.faces, see_through))
    return _painted[scene]


def _draw_labels(
    labelled: _Labelled, shot: Shot, images: tuple[np.ndarray, ...], band: Band, *jobs: int
) -> None:
    walk = new_walk(labelled.clusters)
    room_kernels.draw_labels(labelled.clusters, labelled.arrays, shot, images, walk, band, *jobs)


def _shot(cameras: Cameras) -> Shot:
    size = (int(cameras.width), int(cameras.height))
    return Shot(cameras.matrices(), single(cameras.near), *size, cameras.background_word())


def _bands(cameras: Cameras) -> int:
    return -(-int(cameras.height) // BAND_ROWS)


def _blank(cameras: Cameras, dtype: type, *channels: int) -> np.ndarray:
    height, width = (-(-int(side) // 4) * 4 for side in (cameras.height, cameras.width))
    return np.empty((len(cameras), height, width, *channels), dtype)


def _blank_labels(cameras: Cameras) -> tuple[np.ndarray, np.ndarray]:
    return _blank(cameras, np.uint16), _blank(cameras, np.float32)


def _cropped(cameras: Cameras, *images: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(np.ascontiguousarray(a[:, : cameras.height, : cameras.width]) for a in images)


def _in_bands(work: Callable[[Band, int, int], None], cameras: Cameras) -> None:
    """Call `work` on all cores, with a band to draw on and a range of jobs."""
    width, jobs = int(cameras.width), len(cameras) * _bands(cameras)
    # Whole frames where there are many, since cores should not fault in the same pages.
    step = max(-(-_LEAST_PIXELS // (width * BAND_ROWS)), _bands(cameras) * (len(cameras) > 8))

    def take(first: int) -> None:
        with borrowed(new_band, width) as band:
            work(band, first, min(first + step, jobs))

    on_all_cores(take, range(0, jobs, step))
