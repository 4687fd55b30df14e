"""Views that only some runs need: beside a solid occluder, and with a square but turned."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from activeview.assets.catalogue import Item
from activeview.assets.mesh import Mesh
from activeview.errors import MeshError
from activeview.perception.mesh_cache import MeshKey
from activeview.perception.settings import ViewSettings
from activeview.perception.views import ObjectViews, ViewSource, get_square_variant
from activeview.render.camera import GRID_VIEWS
from activeview.render.solid import SOLID_VERSION, hidden_shares, solid_beside, together


class SolidViews(ObjectViews):
    """`hidden[object, view]` is the share of a usable object that its solid hides."""

    def __init__(self, source: ViewSource, items: Sequence[Item]) -> None:
        super().__init__(source, items, occluded=True)
        self.variants[1] = f"solid-{SOLID_VERSION} {source.settings.occluder_size:.4f}"
        self.hidden = np.full((len(items), GRID_VIEWS), np.nan, np.float32)

    def ensure(self, objects: np.ndarray) -> np.ndarray:
        usable = super().ensure(objects)
        self._ensure_hidden(objects[usable])
        return usable

    def check_meshes(self, object_indices: np.ndarray) -> np.ndarray:
        usable_mask = super().check_meshes(object_indices)
        self._ensure_hidden(object_indices[usable_mask])
        return usable_mask

    def _ensure_hidden(self, object_indices: np.ndarray) -> None:
        pending = np.unique(object_indices[np.isnan(self.hidden[object_indices, 0])]).tolist()
        if len(pending) > 1:  # a progress bar is slower than a reset
            pending = tqdm(pending, "Measuring occlusion", unit="object", leave=False, delay=2)
        for object_index in pending:
            self._find_hidden(object_index)

    def _find_hidden(self, at: int) -> None:
        key, look = f"{self.feature_keys[at]} {self.variants[1]}", self._settings
        shares = self._cache.vectors([key]).get(key)
        if shares is None:
            self.require_mesh_file(at)
            shares = hidden_shares(self._mesh(at), self._solid(at), look.size, look.renderer)
            self._cache.remember_vectors({key: shares})
        self.hidden[at] = shares

    def _variant(self, at: int, column: int, clear: Any) -> Any:
        if not column:
            return clear
        self._find_hidden(at)  # first, so that a cache with the block serves without the mesh
        return self._frames.grid(together(self._mesh(at), self._solid(at)))

    def _shown(self, objects: np.ndarray, occluded: np.ndarray) -> list[MeshKey]:
        return list(zip(objects.tolist(), occluded.tolist(), strict=True))

    def _paint(
        self, images: Any, objects: np.ndarray, views: np.ndarray, occluded: np.ndarray
    ) -> None:
        """The solid is part of the mesh, so there is no square to paint."""

    def _mesh(self, at: int, solid: bool = False) -> Mesh:
        if not solid:
            return super()._mesh(at)
        if (at, solid) not in self._meshes:
            self._meshes[at, solid] = together(self._mesh(at), self._solid(at))
        return self._meshes[at, solid]

    def _solid(self, at: int) -> Mesh:
        target, look = self._mesh(at), self._settings
        return solid_beside(target, self._seed(at), look.occluder_size, look.background)


def get_turned_variant(settings: ViewSettings) -> str:
    """Return the cache's name for views with a square, rotated by 180 degrees."""
    return f"{get_square_variant(settings)} turned"


class TurnedSquares(ObjectViews):
    """The views with a square, turned by 180 degrees. A view's twin has a square of its own."""

    _advised = False
    _command = "activeview prepare --turned"
    _has_outlines = False

    def __init__(self, source: ViewSource, items: Sequence[Item]) -> None:
        super().__init__(source, items, occluded=True)
        self.variants = [get_turned_variant(source.settings)]
        self.slots = self.slots[:, 1:]

    def features(self, objects: np.ndarray, views: np.ndarray) -> np.ndarray:
        if (broken := ~self.ensure(objects)).any():
            raise MeshError(self.failures[objects[broken][0]])
        return self.rows.take(self.slots[objects, 0] * GRID_VIEWS + views, axis=0)

    def _variant(self, at: int, column: int, clear: Any) -> Any:
        return self._frames.turned(super()._variant(at, 1, clear))
