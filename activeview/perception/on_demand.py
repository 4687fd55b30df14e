"""Features and outlines of single views, which are encoded when they are first requested."""

import math

import numpy as np
from tqdm import tqdm

from activeview.perception.occluded_views import get_turned_variant
from activeview.perception.outlines import OUTLINE_SIZE, Outlines, outlines
from activeview.perception.partial_cache import ViewKey
from activeview.perception.views import ObjectViews
from activeview.render.camera import GRID_VIEWS

# Variant indices. The first two are the columns of `ObjectViews.slots`.
CLEAR, OCCLUDED, TURNED_SQUARE = range(3)
_MAX_BATCH_SIZE = 144  # views in one encoder call, and in one commit


class OnDemandViews:
    """Reads each view from its complete block, or else from the partial cache, or encodes it.

    A request is an int array (N, 3) of object, variant and view indices. Its objects must have
    passed `ObjectViews.check_meshes`.
    """

    def __init__(self, objects: ObjectViews, block_outlines: Outlines) -> None:
        self._objects = objects
        self._block_outlines = block_outlines
        self._source = objects.source
        self._dim = int(self._source.encoder.dim)
        self._variants = dict(enumerate(objects.variants))
        self._variants[TURNED_SQUARE] = get_turned_variant(self._source.settings)
        self._slots = np.full((len(objects.items), TURNED_SQUARE + 1), -1)
        self._block_rows = np.zeros((0, self._dim), np.float16)

    def get_features(self, requests: np.ndarray, encode_missing: bool = True) -> np.ndarray:
        """Return float16 (N, dim). Without `encode_missing`, an uncached view gives zeros."""
        slots = self._find_slots(requests)
        complete = slots >= 0
        features = np.empty((len(requests), self._dim), np.float16)
        features[complete] = self._block_rows[(slots * GRID_VIEWS + requests[:, 2])[complete]]
        features[~complete] = self._get_records(requests[~complete], encode_missing)[:, : self._dim]
        return features

    def get_outlines(self, requests: np.ndarray) -> np.ndarray:
        """Return float32 (N, 24), for clear or occluded views."""
        complete = self._find_slots(requests) >= 0
        object_indices, variant_indices, views = requests[complete].T
        result = np.empty((len(requests), OUTLINE_SIZE), np.float32)
        result[complete] = self._block_outlines.of(object_indices, views, variant_indices > CLEAR)
        result[~complete] = self._get_records(requests[~complete], True)[:, self._dim :]
        return result

    def _find_slots(self, requests: np.ndarray) -> np.ndarray:
        """Return each request's complete block, or -1. Any process may complete one meanwhile."""
        object_indices, variant_indices, _ = requests.T
        unresolved = self._slots[object_indices, variant_indices] < 0
        for variant_index in np.unique(variant_indices[unresolved]).tolist():
            indices = np.unique(object_indices[unresolved & (variant_indices == variant_index)])
            digests = [self._objects.feature_keys[index] for index in indices]
            variant = self._variants[variant_index]
            self._slots[indices, variant_index] = self._source.find_blocks(digests, variant)
        slots = self._slots[object_indices, variant_indices]
        if slots.max(initial=-1) * GRID_VIEWS >= len(self._block_rows):
            self._block_rows = self._source.cache.rows()
        return slots

    def _get_records(self, requests: np.ndarray, encode_missing: bool) -> np.ndarray:
        unique_requests, inverse = np.unique(requests, axis=0, return_inverse=True)
        records, stored_mask = self._source.partial_cache.read_records(
            self._get_keys(unique_requests), self._source.asked_precision
        )
        if encode_missing and not stored_mask.all():
            records[~stored_mask] = self._encode_views(unique_requests[~stored_mask])
        return records[inverse]

    def _get_keys(self, requests: np.ndarray) -> list[ViewKey]:
        return [
            ViewKey(self._objects.feature_keys[object_index], self._variants[variant_index], view)
            for object_index, variant_index, view in requests.tolist()
        ]

    def _encode_views(self, requests: np.ndarray) -> np.ndarray:
        self._objects.require_mesh_file(requests[0, 0])
        batches = np.array_split(requests, math.ceil(len(requests) / _MAX_BATCH_SIZE))
        records = []
        with tqdm(total=len(requests), desc="Encoding", unit="view", leave=False, delay=2) as bar:
            for batch in batches:
                records.append(self._encode_batch(batch))
                bar.update(len(batch))
        return np.concatenate(records)

    def _encode_batch(self, requests: np.ndarray) -> np.ndarray:
        source = self._source
        object_indices, variant_indices, views = requests.T
        images = self._objects.images(object_indices, views, variant_indices > CLEAR)
        turned = variant_indices == TURNED_SQUARE
        images[turned] = images[turned, ::-1, ::-1]
        features = source.image_features(images)
        records = np.hstack([features, outlines(images, source.look["background"])])
        source.partial_cache.add_records(self._get_keys(requests), records, source.get_precision())
        self._objects.encoded_views += len(requests)
        return records
