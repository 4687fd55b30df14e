"""Selects the rasterizer for a device's tensors, with the CPU as the fallback for CUDA."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch

from activeview.assets.mesh import Mesh
from activeview.errors import MeshError, SettingError
from activeview.render.drawable import drawable
from activeview.render.transfer import to_device
from activeview.render.views import get_renderer

if TYPE_CHECKING:
    from activeview.render.cuda_rasteriser import CudaRasteriser

log = logging.getLogger(__name__)


class DeviceRenderer(Protocol):
    def hold(self, mesh: Mesh) -> Any:
        """The mesh as `views` takes it, with its `nbytes`."""

    def views(
        self,
        meshes: Sequence[Any],
        mesh_of: np.ndarray,
        views: np.ndarray,
        size: int,
        background: str,
    ) -> torch.Tensor:
        """View `views[i]` of `meshes[mesh_of[i]]`. The indices must have been checked."""


class _HeldMesh(NamedTuple):
    mesh: Mesh
    nbytes: int
    packed: Any = None  # the copy in GPU memory


class _CpuRenderer:
    """Renders on the CPU, and copies the images to the device."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def hold(self, mesh: Mesh) -> _HeldMesh:
        return _HeldMesh(mesh, 2 * sum(getattr(field, "nbytes", 0) for field in drawable(mesh)))

    def views(
        self,
        meshes: Sequence[_HeldMesh],
        mesh_of: np.ndarray,
        views: np.ndarray,
        size: int,
        background: str,
    ) -> torch.Tensor:
        draw = get_renderer("numba").grid_views
        if len(meshes) == 1:
            return to_device(draw(meshes[0].mesh, views, size, background), self.device)
        images = np.empty((len(views), size, size, 3), np.uint8)
        for index, held in enumerate(meshes):
            images[mesh_of == index] = draw(held.mesh, views[mesh_of == index], size, background)
        return to_device(images, self.device)


class CudaRenderer(_CpuRenderer):
    """Renders with CUDA until that first fails, and on the CPU for the rest of the process."""

    has_failed: ClassVar[bool] = False

    def hold(self, mesh: Mesh) -> _HeldMesh:
        if not self.has_failed:
            with _fall_back_on_error():
                packed = _load_rasterizer(self.device).hold(mesh)
                return _HeldMesh(mesh, packed.nbytes, packed)
        return super().hold(mesh)

    def views(
        self,
        meshes: Sequence[_HeldMesh],
        mesh_of: np.ndarray,
        views: np.ndarray,
        size: int,
        background: str,
    ) -> torch.Tensor:
        if not self.has_failed:
            with _fall_back_on_error():
                packed = [held.packed for held in meshes]
                return _load_rasterizer(self.device).views(packed, mesh_of, views, size, background)
        return super().views(meshes, mesh_of, views, size, background)


def device_renderer(device: torch.device | str) -> DeviceRenderer:
    device = torch.device(device)
    if device.type != "cuda":
        return _CpuRenderer(device)
    index = torch.cuda.current_device() if device.index is None else device.index
    return CudaRenderer(torch.device("cuda", index))


def _load_rasterizer(device: torch.device) -> "CudaRasteriser":
    try:
        # Numba's built-in CUDA target, which this package replaces, is too old for CUDA 13.
        import numba_cuda  # noqa: F401
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed: with Python 3.14 on Linux, run pip install '.[cuda]' "
            "in activeview's directory"
        ) from error
    from activeview.render.cuda_rasteriser import CudaRasteriser

    return CudaRasteriser(device)


@contextmanager
def _fall_back_on_error() -> Iterator[None]:
    """Suppress an error of the CUDA rasterizer, and warn. Errors in the input still propagate."""
    try:
        yield
    except (MeshError, SettingError):
        raise
    except Exception as error:  # the compiler, the linker and the driver share no base class
        CudaRenderer.has_failed = True
        cause = " ".join(str(error).split())[:400]
        log.warning(
            "views are rendered on the CPU, far more slowly, since the CUDA rasterizer failed: "
            "%s: %s",
            type(error).__name__,
            cause,
        )
