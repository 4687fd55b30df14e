"""The view grid for evaluation, where only the visited views are encoded."""

from functools import cached_property

import numpy as np

from activeview.envs.grid_moves import OBJECT, VIEW
from activeview.envs.grid_world import GridWorld
from activeview.perception.on_demand import TURNED_SQUARE, OnDemandViews


class OnDemandGridWorld(GridWorld):
    """Gives the same episodes as `GridWorld`, which steps faster but encodes complete grids."""

    @cached_property
    def _views(self) -> OnDemandViews:
        return OnDemandViews(self.objects, self.outlines)

    def check_objects(self, object_indices: np.ndarray) -> np.ndarray:
        usable_mask = self.objects.check_meshes(object_indices)
        self._require_a_usable_object()
        return usable_mask

    def cached_features(
        self, objects: np.ndarray, views: np.ndarray, occluder: np.ndarray
    ) -> np.ndarray:
        return self._views.get_features(np.column_stack([objects, occluder, views]))

    def peek_features(
        self, object_indices: np.ndarray, views: np.ndarray, occluded: np.ndarray
    ) -> np.ndarray:
        """Return float16 (N, dim) without encoding: a view that is not cached gives zeros."""
        requests = np.column_stack([object_indices, occluded, views])
        return self._views.get_features(requests, encode_missing=False)

    def prepare_optional(self, name: str, objects: np.ndarray) -> None:
        """Do nothing: optional observations are computed on demand too."""

    def _get_outlines(self, states: np.ndarray) -> np.ndarray:
        requests = np.column_stack([states[:, OBJECT], self.has_occluder(states), states[:, VIEW]])
        return self._views.get_outlines(requests)

    def _get_turned_squares(self, object_indices: np.ndarray, views: np.ndarray) -> np.ndarray:
        variant_indices = np.full(len(views), TURNED_SQUARE)
        return self._views.get_features(np.column_stack([object_indices, variant_indices, views]))
