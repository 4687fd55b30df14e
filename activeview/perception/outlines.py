"""A view's outline: how far its picture reaches in each of 24 directions from the centre."""

from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from activeview.errors import DataError
from activeview.perception.cache import Block, FeatureCache
from activeview.render.camera import GRID_VIEWS

if TYPE_CHECKING:
    from torch import Tensor

    from activeview.perception.views import ObjectViews

OUTLINE_SIZE = 24
_ANGLES = np.linspace(0, 2 * np.pi, OUTLINE_SIZE, endpoint=False)
# (2, OUTLINE_SIZE): anticlockwise from the right, with y up.
DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)
_VERSION = 1


def outlines(images: np.ndarray, background: tuple[int, ...]) -> np.ndarray:
    """From uint8 (N, side, side, 3) to (N, 24), in half sides. An empty picture gives zeros."""
    from activeview.perception.outline_kernel import trace

    count, side = images.shape[:2]
    rows = np.ascontiguousarray(images).reshape(count, side, 3 * side)
    return trace(rows, np.array(background * side, np.uint8), *_reaches(side))


def tensor_outlines(images: "Tensor", background: tuple[int, ...]) -> "Tensor":
    """`outlines`, on the device of the images."""
    import torch

    from activeview.render.transfer import to_device

    side = images.shape[1]
    across, down = to_device(_reaches(side), images.device)
    drawn = (images != to_device(np.array(background, np.uint8), images.device)).any(dim=3)
    # Only the two ends of a row of pixels can reach furthest.
    (filled, left), right = drawn.max(dim=2), side - 1 - drawn.flip(2).max(dim=2).indices
    reaches = torch.maximum(across[left], across[right]) - down
    furthest = reaches.masked_fill(~filled[..., None], -2).amax(dim=1)
    return furthest.masked_fill(~filled.any(dim=1, keepdim=True), 0)


def outline_cache(features: FeatureCache) -> FeatureCache:
    folder = features.folder / f"outlines-{_VERSION}"
    return FeatureCache({"encoder": "outlines"}, GRID_VIEWS, OUTLINE_SIZE, folder)


def _reaches(side: int) -> np.ndarray:
    """(2, side, 24): what each column adds to a pixel's reach, and what each row takes off."""
    centres = (np.arange(side, dtype=np.float32) * 2 + 1) / side - 1
    return centres[:, None] * DIRECTIONS[:, None]


class Outlines:
    """The outlines of some objects' views, kept in a folder of their features' cache.

    They are traced as the views are encoded. `ensure` draws again those that are missing.
    """

    def __init__(self, objects: "ObjectViews") -> None:
        self._objects, self._cache = objects, outline_cache(objects.source.cache)
        self._slots = np.full_like(objects.slots, -1)
        self._rows = np.zeros((0, OUTLINE_SIZE), np.float16)

    def of(self, objects: np.ndarray, views: np.ndarray, occluded: np.ndarray) -> np.ndarray:
        """float32 (N, 24), of usable objects."""
        variant_indices = occluded.view(np.uint8)
        if (blocks := self._slots[objects, variant_indices]).min(initial=0) < 0:
            for variant_index in np.unique(variant_indices).tolist():
                self._ensure_variant(objects[variant_indices == variant_index], variant_index)
            blocks = self._slots[objects, variant_indices]
        return self._rows.take(blocks * GRID_VIEWS + views, axis=0).astype(np.float32)

    def clear(self, objects: np.ndarray) -> np.ndarray:
        """float32 (N, 144, 24): every view without an occluder."""
        self.ensure(objects)
        grids = self._rows.reshape(-1, GRID_VIEWS, OUTLINE_SIZE)
        return grids[self._slots[objects, 0]].astype(np.float32)

    def ensure(self, objects: np.ndarray) -> None:
        for variant_index in range(self._slots.shape[1]):
            self._ensure_variant(objects, variant_index)

    def _ensure_variant(self, object_indices: np.ndarray, variant_index: int) -> None:
        unresolved = np.unique(object_indices[self._slots[object_indices, variant_index] < 0])
        if not len(unresolved):
            return
        digests = [self._objects.feature_keys[index] for index in unresolved]
        variant = self._objects.variants[variant_index]
        slots = np.array(self._cache.find_blocks(digests, variant, "auto"))
        missing_indices = np.flatnonzero(slots < 0)
        for index in tqdm(missing_indices, "Tracing outlines", unit="grid", leave=False, delay=2):
            values = self._trace(unresolved[index], bool(variant_index))
            block = Block(digests[index], variant, values)
            (slots[index],) = self._cache.add_blocks([block], "own")
        self._rows = self._cache.rows()
        self._slots[unresolved, variant_index] = slots

    def _trace(self, at: int, occluded: bool) -> np.ndarray:
        source, item = self._objects.source, self._objects.items[at]
        if item.file is None:
            raise DataError(
                f"the meshes of {source.catalogue.source} are not here, and the cache lacks the "
                f"outlines of {item.key}: run activeview prepare where they are, or train with "
                "--no-outlines"
            )
        grid = np.full(GRID_VIEWS, at), np.arange(GRID_VIEWS), np.full(GRID_VIEWS, occluded)
        return outlines(self._objects.images(*grid), source.look["background"])
