"""Parsed meshes, in bounded memory."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable
from functools import cached_property
from typing import IO

from cachetools import LRUCache

from activeview.assets.mesh import Mesh

MeshKey = tuple[int, bool]  # the object's index, and whether the mesh includes the solid occluder
_LRU_BYTES = 512 << 20
_PINNED_BYTES = 1 << 30


class MeshCache:
    """An LRU cache, in which the meshes of pinned objects are never evicted.

    A batch of episodes visits its meshes cyclically, so an LRU cache smaller than the batch would
    miss every time. Pinned meshes beyond `_PINNED_BYTES` spill to a temporary file, which is much
    faster to read than a mesh file is to parse.
    """

    def __init__(self) -> None:
        self._recent: LRUCache[MeshKey, Mesh] = LRUCache(_LRU_BYTES, _estimate_bytes)
        self._pinned_objects: set[int] = set()
        self._resident: dict[MeshKey, Mesh] = {}
        self._resident_bytes = 0
        self._spill_offsets: dict[MeshKey, int] = {}

    def __contains__(self, key: MeshKey) -> bool:
        return key in self._resident or key in self._spill_offsets or key in self._recent

    def __getitem__(self, key: MeshKey) -> Mesh:
        if key in self._resident:
            return self._resident[key]
        if key in self._spill_offsets:
            self._spill_file.seek(self._spill_offsets[key])
            return pickle.load(self._spill_file)
        return self._recent[key]

    def __setitem__(self, key: MeshKey, mesh: Mesh) -> None:
        size = _estimate_bytes(mesh)
        if key[0] not in self._pinned_objects:
            self._recent[key] = mesh
        elif self._resident_bytes + size <= _PINNED_BYTES:
            self._resident[key] = mesh
            self._resident_bytes += size
        else:
            offset = self._spill_file.seek(0, os.SEEK_END)
            pickle.dump(mesh, self._spill_file, pickle.HIGHEST_PROTOCOL)
            self._spill_offsets[key] = offset

    def evict(self, key: MeshKey) -> None:
        """Drop the mesh, unless it is pinned."""
        self._recent.pop(key, None)

    def pin_objects(self, object_indices: Iterable[int]) -> None:
        """Pin these objects' meshes as they are added, and drop all other pinned meshes."""
        previous_objects = self._pinned_objects
        self._pinned_objects = set(object_indices)
        if previous_objects <= self._pinned_objects:
            return
        keys = [*self._resident, *self._spill_offsets]
        retained = {key: self[key] for key in keys if key[0] in self._pinned_objects}
        if self._spill_offsets:
            self._spill_file.truncate(0)
        self._spill_offsets = {}
        self._resident = {}
        self._resident_bytes = 0
        for key, mesh in retained.items():
            self[key] = mesh

    @cached_property
    def _spill_file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def _estimate_bytes(mesh: Mesh) -> int:
    """Include the renderer's copy, and cap the result so that the LRU cache accepts any mesh."""
    textures = {id(m.texture): m.texture.nbytes for m in mesh.materials if m.texture is not None}
    return min(_LRU_BYTES, 120 * len(mesh.faces) + 3 * sum(textures.values()))
