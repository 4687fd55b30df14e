"""The way from a mesh to features and outlines, for `prepare`. On a GPU nothing here waits."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from activeview.assets.mesh import Mesh
from activeview.perception.clip import Clip
from activeview.perception.encoders import unit_features
from activeview.perception.outlines import outlines, tensor_outlines
from activeview.perception.source import Source
from activeview.render.camera import GRID_VIEWS
from activeview.render.views import device_views, render_views

if TYPE_CHECKING:
    from torch import Tensor

ALL_VIEWS = np.arange(GRID_VIEWS)
Later = Callable[[], np.ndarray]  # waits for a result


class HostFrames:
    """Pictures as NumPy arrays, which any renderer gives and any encoder takes."""

    on_gpu = False

    def __init__(self, source: Source) -> None:
        self._source, self._look = source, source.settings

    def grid(self, mesh: Mesh) -> Any:
        look = self._look
        return render_views(mesh, ALL_VIEWS, look.size, look.renderer, look.background)

    def turned(self, frames: Any) -> Any:
        return frames[:, ::-1, ::-1].copy()

    def select_frames(self, frames: Any, indices: np.ndarray) -> Any:
        return frames[indices]

    def features(self, frames: Any) -> Later:
        return self._source.image_features(frames).view

    def outlines(self, frames: Any) -> Later:
        return outlines(np.asarray(frames), self._source.look["background"]).view


class DeviceFrames(HostFrames):
    """Pictures as tensors, which stay on CLIP's device from the rasteriser on."""

    def __init__(self, source: Source, clip: Clip) -> None:
        super().__init__(source)
        self._clip, self._device = clip, clip.tower.device
        self.on_gpu = self._device.type != "cpu"

    def grid(self, mesh: Mesh) -> "Tensor":
        look = self._look
        return device_views(mesh, ALL_VIEWS, look.size, look.background, self._device)

    def turned(self, frames: "Tensor") -> "Tensor":
        return frames.flip(1, 2)

    def select_frames(self, frames: "Tensor", indices: np.ndarray) -> "Tensor":
        from activeview.render.transfer import to_device

        return frames[to_device(indices, frames.device)]

    def features(self, frames: "Tensor") -> Later:
        from activeview.perception.devices import download

        found = download(self._clip.tower.encode_frames(frames))
        frame_count = len(frames)
        return lambda: unit_features(found(), frame_count, self._source.encoder)

    def outlines(self, frames: "Tensor") -> Later:
        from activeview.perception.devices import download

        if not self.on_gpu:
            return super().outlines(frames)
        return download(tensor_outlines(frames, self._source.look["background"]))


def frames_for(source: Source) -> HostFrames:
    if source.clip and source.settings.renderer == "numba":
        return DeviceFrames(source, source.clip)
    return HostFrames(source)
