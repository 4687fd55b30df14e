"""Pictures of a mesh, from either back end."""

import os
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from activeview.assets.mesh import Mesh
from activeview.errors import SettingError, require_choice
from activeview.render.camera import GRID_SIDE, GRID_VIEWS, Cameras

if TYPE_CHECKING:
    import torch

RENDERERS = ("numba", "pyrender")
# Part of every feature's key. Raise it when loading, cameras, light or occluders change a pixel.
LOOK_VERSION = 1


class Renderer(Protocol):
    def colour(self, mesh: Mesh, cameras: Cameras) -> np.ndarray: ...

    def depth(self, mesh: Mesh, cameras: Cameras) -> np.ndarray: ...

    def grid_views(
        self, mesh: Mesh, views: np.ndarray, size: int, background: str
    ) -> np.ndarray: ...


class Frames(NamedTuple):
    """Depth is along the camera's axis at each pixel's centre, and 0 off the object."""

    rgb: np.ndarray  # uint8 (N, H, W, 3)
    depth: np.ndarray  # float32 (N, H, W)
    mask: np.ndarray  # bool (N, H, W)


@cache
def _start(name: str, process: int) -> Renderer:
    if name == "pyrender":
        from activeview.render.pyrender_subprocess import create_pyrender

        return create_pyrender()
    from activeview.render.rasteriser import Rasteriser

    return Rasteriser()


def get_renderer(name: str) -> Renderer:
    require_choice("renderer", name, RENDERERS)
    return _start(name, os.getpid())


def render_frames(mesh: Mesh, cameras: Cameras, renderer: str = "numba") -> Frames:
    """Colour, depth and mask from any cameras."""
    back_end = get_renderer(renderer)
    depth = back_end.depth(mesh, cameras)
    return Frames(back_end.colour(mesh, cameras), depth, depth > 0)


def checked_views(views: Sequence[int] | np.ndarray) -> np.ndarray:
    chosen = np.asarray(views)
    if (
        chosen.ndim != 1
        or chosen.dtype.kind not in "iu"
        or not np.all((chosen >= 0) & (chosen < GRID_VIEWS))
    ):
        raise SettingError(f"views must be a list of whole numbers from 0 to {GRID_VIEWS - 1}")
    return chosen.astype(np.int64)


def render_views(
    mesh: Mesh,
    views: Sequence[int] | np.ndarray,
    size: int = 320,
    renderer: str = "numba",
    background: str = "black",
) -> np.ndarray:
    """Chosen views of the grid, each numbered row * 12 + column: uint8 (N, size, size, 3)."""
    return get_renderer(renderer).grid_views(mesh, checked_views(views), size, background)


def device_views(
    mesh: Mesh,
    views: Sequence[int] | np.ndarray,
    size: int = 320,
    background: str = "black",
    device: "torch.device | str" = "cpu",
) -> "torch.Tensor":
    """`render_views` as a tensor on a device. A CUDA device draws it, and is not waited for.

    Each call sends the mesh to the device. `DeviceMeshes` keeps it there.
    """
    from activeview.render.device_meshes import DeviceMeshes

    chosen, meshes = checked_views(views), DeviceMeshes(device)
    return meshes.views(np.full(len(chosen), meshes.add(mesh)), chosen, size, background)


def render_grid(
    mesh: Mesh, size: int = 320, renderer: str = "numba", background: str = "black"
) -> np.ndarray:
    """All views by row and column: uint8 (12, 12, size, size, 3)."""
    images = render_views(mesh, np.arange(GRID_VIEWS), size, renderer, background)
    return images.reshape(GRID_SIDE, GRID_SIDE, size, size, 3)
