"""Chosen objects of a data set: their meshes, the digests of those, and their pictures."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from activeview.assets.catalogue import Item
from activeview.assets.files import MeshFile, MeshSource
from activeview.assets.loading import get_reader_version
from activeview.assets.mesh import Mesh
from activeview.errors import DataError, MeshError
from activeview.perception.cache import Fingerprint
from activeview.perception.loaders import Loaded, load, loading_ahead, worker_count
from activeview.perception.mesh_cache import MeshCache, MeshKey
from activeview.perception.source import Source
from activeview.render.occlusion import draw_occluders
from activeview.render.views import render_views

if TYPE_CHECKING:
    import torch

    from activeview.render.device_meshes import DeviceMeshes

log = logging.getLogger(__name__)


class ObjectPictures:
    """`failures` says why each object that was tried cannot be used.

    `digests` identify the objects in runs. `feature_keys` address what is cached of their views.
    """

    def __init__(self, source: Source, items: Sequence[Item]) -> None:
        self.source, self.items = source, items
        self.digests = [""] * len(items)
        self.feature_keys = [""] * len(items)
        self.failures: dict[int, str] = {}
        self._cache, self._settings = source.cache, source.settings
        self._meshes = MeshCache()
        self._on_devices: dict[str, tuple[DeviceMeshes, dict[MeshKey, int]]] = {}
        self._unsaved: dict[str, Fingerprint] = {}
        self._untextured: list[str] = []
        self._mesh_warnings: list[str] = []

    def images(self, objects: np.ndarray, views: np.ndarray, occluded: np.ndarray) -> np.ndarray:
        """uint8 (N, size, size, 3): the very pixels that the features were made from."""
        indices_by_mesh: dict[MeshKey, list[int]] = {}
        for index, key in enumerate(self._shown(objects, occluded)):
            indices_by_mesh.setdefault(key, []).append(index)
        if len(indices_by_mesh) == 1:
            images = self._render(self._mesh(*next(iter(indices_by_mesh))), views)
        else:
            images = self._render_meshes(list(indices_by_mesh.items()), views)
        self._paint(images, objects, views, occluded)
        self._save_fingerprints()
        return images

    def device_images(
        self,
        objects: np.ndarray,
        views: np.ndarray,
        occluded: np.ndarray,
        device: "torch.device | str",
    ) -> "torch.Tensor":
        """`images` as a tensor, drawn on that device, which keeps the meshes. It takes arrays."""
        from activeview.render.device_meshes import DeviceMeshes
        from activeview.render.transfer import to_device

        look = self._settings
        if look.renderer != "numba":
            return to_device(self.images(objects, views, occluded), device)
        if str(device) not in self._on_devices:
            self._on_devices[str(device)] = DeviceMeshes(device), {}
        (meshes, numbers), shown = self._on_devices[str(device)], self._shown(objects, occluded)
        for key in dict.fromkeys(shown):
            if numbers.get(key) not in meshes:
                numbers[key] = meshes.add(self._mesh(*key))
        images = meshes.views([numbers[key] for key in shown], views, look.size, look.background)
        self._paint(images, objects, views, occluded)
        self._save_fingerprints()
        return images

    def _shown(self, objects: np.ndarray, occluded: np.ndarray) -> list[MeshKey]:
        return [(at, False) for at in objects.tolist()]

    def _paint(
        self,
        images: "np.ndarray | torch.Tensor",
        objects: np.ndarray,
        views: np.ndarray,
        occluded: np.ndarray,
    ) -> None:
        if occluded.any():
            pairs = zip(objects.tolist(), occluded.tolist(), strict=True)
            seeds = [self._seed(at) if covered else None for at, covered in pairs]
            draw_occluders(images, views, seeds, self._settings.occluder_size)

    def _seed(self, at: int) -> int:
        return int(self.digests[at], 16)

    def _render(self, mesh: Mesh, views: np.ndarray) -> np.ndarray:
        look = self._settings
        return render_views(mesh, views, look.size, look.renderer, look.background)

    def _render_meshes(
        self, groups: list[tuple[MeshKey, list[int]]], views: np.ndarray
    ) -> np.ndarray:
        """Render `views`. Each group has a mesh and the indices into `views` that show it."""
        from activeview.render.threads import cores, on_all_cores

        size = self._settings.size
        images = np.empty((len(views), size, size, 3), np.uint8)
        mesh_lock = threading.Lock()

        def render_group(group_index: int) -> None:
            key, indices = groups[group_index]
            with mesh_lock:
                mesh = self._mesh(*key)
            images[indices] = self._render(mesh, views[indices])

        # The rasterizer parallelizes over one mesh's views, which may be fewer than the cores.
        # An OpenGL context belongs to one thread.
        if self._settings.renderer == "numba" and len(views) < len(groups) * cores():
            on_all_cores(render_group, range(len(groups)))
        else:
            for group_index in range(len(groups)):
                render_group(group_index)
        return images

    def _recognise(self, objects: list[int]) -> None:
        """Resolve the digests and feature keys of meshes that were read before.

        Only a mesh that an earlier reader version fingerprinted is parsed.
        """
        outdated_indices = []
        histories = self._cache.fingerprints(self.items[index].key for index in objects)
        pairs = zip(objects, histories, strict=True)
        for index, history in tqdm(pairs, "Checking meshes", len(objects), leave=False, delay=2):
            file, last = self.items[index].file, history.get(self.source.dataset, Fingerprint())
            if file is None:
                self._set_keys(index, last)
                if last.error:
                    self._leave_out(index, last.error)
            elif last.error:  # if it is still broken, the encoder need not be loaded for it
                self._is_readable(index)
            elif (fingerprint := self._match_fingerprint(file, last, history.values())) is not None:
                if fingerprint.reader_version != get_reader_version(file):
                    outdated_indices.append(index)
                    continue
                self._set_keys(index, fingerprint)
                if fingerprint is not last:
                    self._unsaved[self.items[index].key] = fingerprint
        self._parse_meshes(outdated_indices)
        self._save_fingerprints()

    @staticmethod
    def _match_fingerprint(
        file: MeshFile, last: Fingerprint, history: Iterable[Fingerprint]
    ) -> Fingerprint | None:
        """Return `last` if its stamp is current, else a restamped match by content, or None."""
        files = MeshSource(file)
        with suppress(MeshError, OSError):  # loading it will say what is wrong
            stamps = (stamp(last.all_references) for stamp in (files.literal_stamp, files.stamp))
            if last.digest and last.stamp in stamps:
                return last
            # It was touched, copied or moved, perhaps to another machine.
            for old in sorted(history, key=lambda fingerprint: -fingerprint.reader_version):
                references = old.all_references
                if old.digest and files.digest(references) == (old.full_digest or old.digest):
                    return old._replace(stamp=files.stamp(references))
        return None

    def _set_keys(self, object_index: int, fingerprint: Fingerprint) -> None:
        self.digests[object_index] = fingerprint.digest
        self.feature_keys[object_index] = fingerprint.feature_key

    def _parse_meshes(self, object_indices: list[int]) -> None:
        if not object_indices:
            return
        files = [self.items[index].file for index in object_indices]
        workers = worker_count(len(files), on_gpu=False)
        with loading_ahead(filter(None, files), workers) as read:
            for index in tqdm(object_indices, "Reading meshes", unit="mesh", leave=False, delay=2):
                self._is_readable(index, read)
        self._save_fingerprints()
        self._warn_of_flat_colours()

    def _is_readable(self, at: int, read: Callable[[MeshFile], Loaded] = load) -> bool:
        try:
            self._load(at, read)
        except MeshError as error:
            self._unsaved[self.items[at].key] = Fingerprint(error=str(error))
            self._leave_out(at, str(error))
        return at not in self.failures

    def _leave_out(self, at: int, reason: str) -> None:
        self.failures[at] = reason
        log.warning("left out %s", reason)

    def _mesh(self, at: int, solid: bool = False) -> Mesh:
        self._load(at, load)
        return self._meshes[at, False]

    def _load(self, at: int, read: Callable[[MeshFile], Loaded]) -> None:
        if (at, False) in self._meshes:
            return
        item, source = self.items[at], self.source.catalogue.source
        if item.file is None:
            raise DataError(
                f"pictures need the meshes of {source}; without them, use obs='features'"
            )
        mesh, found = read(item.file)
        if found.feature_key != self.feature_keys[at]:
            if self._is_in_use(at):
                raise DataError(f"{item.file} changed while it was in use: start again")
            self._set_keys(at, found)
            self._unsaved[item.key] = found
            if mesh.missing:
                self._untextured.append(f"{item.key} ({mesh.missing[0]})")
            if mesh.warnings:
                self._mesh_warnings.append(f"{item.key}: {mesh.warnings[0]}")
        self._meshes[at, False] = mesh

    def _is_in_use(self, at: int) -> bool:
        """Whether something that was made from the mesh has been handed out."""
        return False

    def _save_fingerprints(self) -> None:
        """The writer's thread may call this while more are added."""
        if prints := {key: self._unsaved.pop(key) for key in list(self._unsaved)}:
            self._cache.remember_fingerprints(self.source.dataset, prints)

    def _warn_of_flat_colours(self) -> None:
        if self._untextured:
            log.warning(
                "%d object(s) lack a texture or material file and have flat colours, such as %s",
                *(len(self._untextured), self._untextured[0]),
            )
            self._untextured.clear()
        if self._mesh_warnings:
            log.warning(
                "%d object(s) may be drawn wrongly, such as %s",
                *(len(self._mesh_warnings), self._mesh_warnings[0]),
            )
            self._mesh_warnings.clear()
