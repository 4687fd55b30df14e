"""The default renderer: the CPU kernels, a view on each core."""

from collections.abc import Callable
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from activeview.assets.mesh import Mesh
from activeview.render.camera import GRID_POSES, GRID_SOURCES, GRID_TURNS, Cameras
from activeview.render.canvas import new_canvas
from activeview.render.covering import Packets, find_faces, new_sorting, packets_of
from activeview.render.drawable import drawable
from activeview.render.fragment_shading import build_face_records
from activeview.render.jit import single
from activeview.render.kernels import write_colours, write_depth
from activeview.render.threads import borrowed, cores, on_all_cores

# Each mesh's packets and face records.
_face_data: WeakKeyDictionary[Mesh, tuple[Packets, np.ndarray]] = WeakKeyDictionary()


class Rasteriser:
    def colour(self, mesh: Mesh, cameras: Cameras) -> np.ndarray:
        everyone = np.arange(len(cameras))
        return _pictures(mesh, cameras, everyone, np.zeros_like(everyone))

    def depth(self, mesh: Mesh, cameras: Cameras) -> np.ndarray:
        depths = np.zeros((len(cameras), cameras.height, cameras.width), np.float32)
        _draw(mesh, cameras, False, lambda at, *found: write_depth(found[3], depths[at]))
        return depths

    def grid_views(self, mesh: Mesh, views: np.ndarray, size: int, background: str) -> np.ndarray:
        """Only 66 of the 144 views are drawn. The rest are exact turns of those."""
        sources, source_of = np.unique(GRID_SOURCES[views], return_inverse=True)
        cameras = Cameras(GRID_POSES[sources], size, size, background=background)
        return _pictures(mesh, cameras, source_of, GRID_TURNS[views])


def _pictures(mesh: Mesh, cameras: Cameras, camera_of: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Picture i is what camera `camera_of[i]` sees, after `turns[i]` quarter turns."""
    images = np.zeros((len(turns), cameras.height, cameras.width, 3), np.uint8)
    order = np.argsort(camera_of, kind="stable")
    copies = np.stack([order, turns[order]], axis=1)
    starts = [0, *np.cumsum(np.bincount(camera_of)).tolist()]
    background = cameras.background_word()
    row = np.full(images.shape[2:], cameras.background_rgb(), np.uint8)

    def write(at: int, *found: object) -> None:
        own = copies[starts[at] : starts[at + 1]]
        if background:
            images[own[:, 0]] = row
        write_colours(*found, background, images, own)

    _draw(mesh, cameras, True, write)
    return images


def _draw(mesh: Mesh, cameras: Cameras, colour: bool, write: Callable[..., None]) -> None:
    """Fill a canvas for each camera, and call `write(at, mesh, camera, face_records, *space)`."""
    arrays, matrices, near = drawable(mesh), cameras.matrices(), single(cameras.near)
    if mesh not in _face_data:
        _face_data[mesh] = (packets_of(arrays), build_face_records(arrays))
    packets, face_records = _face_data[mesh]
    runs = _shrinking_runs(len(cameras))

    def draw_run(run: int) -> None:
        sorting = new_sorting(packets)
        with borrowed(new_canvas, int(cameras.width), int(cameras.height), colour) as space:
            for at in runs[run]:
                view = (arrays, matrices[at], face_records, *space)
                find_faces(*view, near, packets, sorting)
                write(at, *view)

    on_all_cores(draw_run, range(len(runs)))


def _shrinking_runs(count: int) -> list[range]:
    """Long at first, so that cores fault in pages of their own, and short so they end together."""
    ends = [0]
    while ends[-1] < count:
        ends.append(ends[-1] + max((count - ends[-1]) // (2 * cores()), 1))
    return [range(*pair) for pair in pairwise(ends)]
