"""Meshes kept where they are drawn, for pictures of many objects at once."""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import torch

from activeview.assets.mesh import Mesh
from activeview.errors import SettingError
from activeview.render.device_renderer import device_renderer
from activeview.render.views import checked_views

MESH_MEMORY = 4 << 30


class DeviceMeshes:
    """Meshes by number. `number in meshes` says whether one is still held.

    Only `views` lets meshes go: the longest unused, until the rest fit in `memory` bytes, and never
    one that it has just drawn. So add those that are missing, and then ask for the pictures. On
    a GPU, call both on one stream.
    """

    def __init__(self, device: torch.device | str, memory: int = MESH_MEMORY) -> None:
        self._renderer, self._memory = device_renderer(device), memory
        self._held: OrderedDict[int, Any] = OrderedDict()
        self._numbers, self._bytes = count(), 0

    def __contains__(self, number: object) -> bool:
        return number in self._held

    def add(self, mesh: Mesh) -> int:
        self._held[number := next(self._numbers)] = held = self._renderer.hold(mesh)
        self._bytes += held.nbytes
        return number

    def views(
        self,
        meshes: Sequence[int] | np.ndarray,
        views: Sequence[int] | np.ndarray,
        size: int = 320,
        background: str = "black",
    ) -> torch.Tensor:
        """View `views[i]` of the mesh numbered `meshes[i]`: uint8 (N, size, size, 3)."""
        chosen = checked_views(views)
        numbers, mesh_of = np.unique(meshes, return_inverse=True)
        if mesh_of.shape != chosen.shape or not all(n in self for n in numbers.tolist()):
            raise SettingError("each view needs the number of a mesh that is held: add it again")
        for number in numbers.tolist():
            self._held.move_to_end(number)
        while self._bytes > self._memory and len(self._held) > len(numbers):
            self._bytes -= self._held.popitem(last=False)[1].nbytes
        held = [self._held[number] for number in numbers.tolist()]
        return self._renderer.views(held, mesh_of, chosen, size, background)
