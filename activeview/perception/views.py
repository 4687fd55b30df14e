"""The views of a data set's objects, as features and outlines that are made once."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from activeview import ranks
from activeview.assets.catalogue import Item
from activeview.assets.datasets import load_catalogue
from activeview.assets.files import MeshFile
from activeview.errors import DataError, require_choice
from activeview.perception.cache import Block
from activeview.perception.frames import ALL_VIEWS, HostFrames, Later, frames_for
from activeview.perception.loaders import Loaded, loading_ahead, worker_count
from activeview.perception.outlines import outline_cache
from activeview.perception.partial_cache import PartialCache, ViewKey
from activeview.perception.pictures import ObjectPictures
from activeview.perception.settings import ViewSettings
from activeview.perception.source import Source, encode_each
from activeview.perception.stored_catalogue import open_catalogue
from activeview.perception.writer import GroupWriter
from activeview.render.camera import GRID_POSES, GRID_VIEWS, Cameras
from activeview.render.views import LOOK_VERSION, RENDERERS, get_renderer


def grid_look(settings: ViewSettings) -> dict[str, object]:
    """All that decides a view's pixels."""
    require_choice("renderer", settings.renderer, RENDERERS)
    cameras = Cameras(GRID_POSES, settings.size, settings.size, background=settings.background)
    return {
        "look": LOOK_VERSION,
        "renderer": settings.renderer,
        "size": int(settings.size),
        "background": cameras.background_rgb(),
    }


def get_square_variant(settings: ViewSettings) -> str:
    """Return the cache's name for views with the square occluder."""
    return f"square {settings.occluder_size:.4f}"


class ViewSource(Source):
    """A data set with its encoder and its cache. Nothing is rendered or encoded until needed."""

    def __init__(self, settings: ViewSettings) -> None:
        super().__init__(settings, grid_look(settings), GRID_VIEWS)
        self.cache.dense = self.clip is not None
        self.partial_cache = PartialCache(self.cache, int(self.encoder.dim))
        axes = [settings.up, settings.front]
        load = partial(
            load_catalogue, settings.data, settings.up, settings.front, settings.split_version
        )
        self.catalogue, self.dataset = open_catalogue(settings.data, axes, load, self.cache)

    def get_used_precisions(self) -> set[str]:
        return super().get_used_precisions() | self.partial_cache.used_precisions


class _Encoded(NamedTuple):
    """An object on its way to the disk. The dictionaries hold its new blocks, by variant."""

    at: int
    slots: list[int]
    features: dict[int, Later]
    outlines: dict[int, Later]


class ObjectViews(ObjectPictures):
    """Chosen objects of a source. `slots[object, occluded]` is the block in `rows`, or -1."""

    source: ViewSource
    _advised = False  # for the whole process, which may hold many environments
    _command = "activeview prepare"
    _has_outlines = True

    def __init__(self, source: ViewSource, items: Sequence[Item], occluded: bool) -> None:
        super().__init__(source, items)
        self.slots = np.full((len(items), 1 + occluded), -1)
        self.rows = np.zeros((0, source.encoder.dim), np.float16)
        self.encoded_views = 0
        self.variants = ["clear", get_square_variant(source.settings)][: 1 + occluded]
        self._checked_mask = np.zeros(len(items), bool)

    def ensure(self, objects: np.ndarray) -> np.ndarray:
        """Find or encode these objects' features, and say which objects are usable."""
        usable = self.slots[objects, -1] >= 0
        if usable.all():
            return usable
        wanted = [at for at in np.unique(objects[~usable]).tolist() if at not in self.failures]
        on_demand = len(np.unique(objects)) < len(self.items)
        # Under torchrun a process does its own share, and then helps with what is left.
        own = {at for at in wanted if on_demand or at % ranks.size() == ranks.rank()}
        for share in filter(None, (sorted(own), sorted({*wanted} - own))):
            self._recognise(share)
            try:
                lacking = [at for at in self._unencoded(share) if at not in self.failures]
                self._encode(lacking, on_demand)
            finally:  # after Ctrl-C or a full disk, what was found or finished stays usable
                if self.slots.max() * GRID_VIEWS >= len(self.rows):
                    self.rows = self._cache.rows()
        return self.slots[objects, -1] >= 0

    def check_meshes(self, object_indices: np.ndarray) -> np.ndarray:
        """Return the mask of the objects whose meshes are readable, without encoding any view.

        Only a mesh that the cache has no fingerprint of is parsed. If any object is new to this
        call, the meshes of `object_indices` replace those that were pinned in the mesh cache.
        """
        unchecked = np.unique(object_indices[~self._checked_mask[object_indices]]).tolist()
        if unchecked := [index for index in unchecked if index not in self.failures]:
            self._meshes.pin_objects(object_indices.tolist())
            self._recognise([index for index in unchecked if not self._is_in_use(index)])
            unchecked = [index for index in unchecked if index not in self.failures]
            if unparsed := [index for index in unchecked if not self.digests[index]]:
                self.require_mesh_file(unparsed[0])
                self._parse_meshes(unparsed)
            self._checked_mask[unchecked] = [index not in self.failures for index in unchecked]
        return self._checked_mask[object_indices]

    def require_mesh_file(self, object_index: int) -> None:
        """Raise `DataError` if the data set is absent, so that the object cannot be encoded."""
        item = self.items[object_index]
        if item.file is None:
            raise DataError(
                f"the meshes of {self.source.catalogue.source} are not here, and the cache lacks "
                f"{item.key}: run {self._command} where they are, with the "
                "same precision, and with --occlusion and --occluder if you use occlusion"
            )

    @cached_property
    def _frames(self) -> HostFrames:
        return frames_for(self.source)

    def _is_in_use(self, at: int) -> bool:
        return self.slots[at, -1] >= 0 or self._checked_mask[at]

    def _unencoded(self, objects: list[int]) -> list[int]:
        keys = [self.feature_keys[at] for at in objects]
        for column, variant in enumerate(self.variants):
            self.slots[objects, column] = self.source.find_blocks(keys, variant)
        lacking = [at for at in objects if self.slots[at].min() < 0]
        self.slots[lacking, -1] = -1
        return lacking

    def _encode(self, objects: list[int], on_demand: bool) -> None:
        if not objects:
            return
        self.require_mesh_file(objects[0])
        get_renderer(self._settings.renderer)  # a missing extra is told before CLIP is loaded
        self._announce(objects, on_demand)
        files = [self.items[at].file for at in objects if (at, False) not in self._meshes]
        workers = worker_count(len(files), self._frames.on_gpu)
        with (
            loading_ahead(filter(None, files), workers) as read,
            GroupWriter(self._store) as writer,
        ):
            encode_each(
                objects,
                lambda at, patience: self._encode_object(at, patience, read, writer),
                leave=not on_demand,
            )
        self._save_fingerprints()
        self._warn_of_flat_colours()

    def _announce(self, objects: list[int], on_demand: bool) -> None:
        if ranks.rank():
            return
        if not on_demand:
            keys = [self.feature_keys[at] for at in objects]
            forecast = self._forecast(keys, self.slots[objects] < 0)
            print(f"{forecast}. They are kept in {self._cache.folder}", file=sys.stderr)
        elif not self._advised:
            type(self)._advised = True
            self._advise(objects)

    def _advise(self, objects: list[int]) -> None:
        # The other objects are judged by their last digests, so that no mesh has to be read.
        histories = self._cache.fingerprints(item.key for item in self.items)
        digests = [
            next((old.feature_key for old in h.values() if old.digest), "") for h in histories
        ]
        precision = self.source.asked_precision
        found = [self._cache.listed_blocks(digests, kind, precision) for kind in self.variants]
        lacking = np.transpose(found) < 0
        lacking[objects] = self.slots[objects] < 0
        lacking[list(self.failures)] = False
        print(
            f"Each object is encoded when an episode first needs it; `{self._command}` does the "
            f"whole split ahead. {self._forecast(digests, lacking)}.",
            file=sys.stderr,
        )

    def _forecast(self, digests: list[str], missing_mask: np.ndarray) -> str:
        """`missing_mask` marks each (object, variant) that has no complete block."""
        source = self.source
        blocks = [(digests[row], self.variants[col]) for row, col in np.argwhere(missing_mask)]
        stored_count = source.partial_cache.count_views(blocks, source.get_precision())
        view_count = len(blocks) * GRID_VIEWS - stored_count
        return source.forecast(view_count, int(missing_mask.any(axis=1).sum()))

    def _encode_object(
        self,
        at: int,
        patience: float,
        read: Callable[[MeshFile], Loaded],
        writer: GroupWriter[_Encoded],
    ) -> None:
        if not self._is_readable(at, read):
            return
        if patience:  # no process may wait for a lock while it holds others
            writer.flush()
        digest, frames = self.feature_keys[at], self._frames
        with ExitStack() as locks:
            locks.enter_context(self._cache.encoding_lock(digest, patience))
            slots = [self.source.find_blocks([digest], kind)[0] for kind in self.variants]
            work = _Encoded(at, slots, {}, {})
            clear = frames.grid(self._mesh(at)) if min(slots) < 0 else None
            for column in (column for column, slot in enumerate(slots) if slot < 0):
                pictures = self._variant(at, column, clear)
                work.features[column] = self._encode_block(digest, self.variants[column], pictures)
                if self._has_outlines:
                    work.outlines[column] = frames.outlines(pictures)
            writer.add(work, locks)
        self._meshes.evict((at, False))

    def _encode_block(self, digest: str, variant: str, images: Any) -> Later:
        """Encode those of a block's 144 `images` that the partial cache does not have."""
        source = self.source
        keys = [ViewKey(digest, variant, view) for view in range(GRID_VIEWS)]
        # A block has one precision, so `auto` does not reuse the views of another.
        records, stored_mask = source.partial_cache.read_records(keys, source.get_precision())
        features = records[:, : source.encoder.dim]
        missing_views = np.flatnonzero(~stored_mask)
        if not len(missing_views):
            return features.view
        if stored_mask.any():
            images = self._frames.select_frames(images, missing_views)
        wait_for_features = self._frames.features(images)
        self.encoded_views += len(missing_views)

        def merge_features() -> np.ndarray:
            features[missing_views] = wait_for_features()
            return features

        return merge_features

    def _variant(self, at: int, column: int, clear: Any) -> Any:
        """One block's pictures, from the clear ones. The last variant may paint over them."""
        self._paint(clear, np.full(GRID_VIEWS, at), ALL_VIEWS, np.full(GRID_VIEWS, column > 0))
        return clear

    def _store(self, group: list[_Encoded]) -> None:
        """In the writer's thread. Features go last, so that their presence vouches for the rest."""

        def blocks(at: int, results: dict[int, Later]) -> list[Block]:
            key = self.feature_keys[at]
            return [Block(key, self.variants[column], results[column]()) for column in results]

        features = [block for work in group for block in blocks(work.at, work.features)]
        self._save_fingerprints()
        if traced := [block for work in group for block in blocks(work.at, work.outlines)]:
            outline_cache(self._cache).add_blocks(traced, "own")
        new = iter(self.source.add_blocks(features) if features else ())
        for work in group:
            self.slots[work.at] = [next(new) if slot < 0 else slot for slot in work.slots]
        if features:
            completed = [(block.digest, block.variant) for block in features]
            self.source.partial_cache.delete_blocks(completed, self.source.get_precision())
