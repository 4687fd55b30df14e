"""Chosen targets of a data set of homes, with their viewpoints and those views' features."""

import hashlib
import logging
import sys
from collections.abc import Iterator, Sequence

import numpy as np
from tqdm import tqdm

from activeview.assets.catalogue import Item
from activeview.errors import MeshError
from activeview.perception.cache import Block
from activeview.perception.homes import ORBIT_PLACES, HomeSource
from activeview.perception.sightings import crops
from activeview.perception.source import encode_each
from activeview.perception.viewpoints import BOX, COLUMNS, POSE, VIEW, VISIBLE, find_viewpoints

log = logging.getLogger(__name__)

# Frames in memory at once.
FRAME_BATCH = 24
_VARIANT = "box"


class Targets:
    """`viewpoints[target, view]` is all zeros for a view that was dropped."""

    def __init__(self, source: HomeSource, items: Sequence[Item]) -> None:
        self.source, self.items = source, items
        homes, _, instances = zip(*(item.key.rpartition("/") for item in items), strict=True)
        self.homes, self.instances = np.array(homes), np.array(instances, int)
        self.viewpoints = np.zeros((len(items), source.settings.orbits * ORBIT_PLACES, COLUMNS))
        self.valid: np.ndarray = np.zeros(self.viewpoints.shape[:2], bool)
        self.digests = [""] * len(items)
        self.failures: dict[int, str] = {}
        self.encoded_views = 0

    def ensure(self, objects: np.ndarray) -> np.ndarray:
        """Find these targets' viewpoints, and say which targets have any."""
        usable = self.valid[objects].any(axis=1)
        new = [at for at in np.unique(objects[~usable]).tolist() if at not in self.failures]
        if not new:
            return usable
        for at in tqdm(new, "Finding viewpoints", unit="object", leave=False, delay=2):
            try:
                if at not in self.failures:  # its home may have failed meanwhile
                    self._find(at)
            except MeshError as error:
                self._leave_out_home(at, error)
        return self.valid[objects].any(axis=1)

    def batches(self, objects: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Indices into `objects`, a few at a time, with the home that they share."""
        homes = self.homes[objects]
        for home in np.unique(homes).tolist():
            members = np.flatnonzero(homes == home)
            for first in range(0, len(members), FRAME_BATCH):
                yield home, members[first : first + FRAME_BATCH]

    def orbit(self, at: int, view: int) -> np.ndarray:
        """(count, 3): the places of the orbit that a view belongs to."""
        ring = view - view % ORBIT_PLACES + np.arange(ORBIT_PLACES)
        return self.viewpoints[at, ring[self.valid[at, ring]], POSE][:, :3]

    def images(self, objects: np.ndarray, poses: np.ndarray) -> np.ndarray:
        source = self.source
        images = np.empty(
            (len(objects), source.settings.height, source.settings.width, 3), np.uint8
        )
        for home, chosen in self.batches(objects):
            images[chosen] = source.frames(home, source.cameras(poses[chosen])).rgb
        return images

    def _find(self, at: int) -> None:
        source, home, instance = self.source, self.homes[at].item(), self.instances[at].item()
        digest = hashlib.sha256(f"{source.digest(home)} {instance}".encode()).hexdigest()[:32]
        if (noted := source.cache.viewpoints(digest)) is None:
            source.require_drawable(home)  # so cached viewpoints vouch for their scene
            noted = find_viewpoints(source, home, instance, int(digest, 16)).tolist()
            source.cache.remember_viewpoints(digest, noted)
        rows = np.reshape(noted, (-1, COLUMNS))
        self.digests[at], self.viewpoints[at, rows[:, VIEW].astype(int)] = digest, rows
        self.valid[at] = self.viewpoints[at, :, VISIBLE] > 0
        if not len(rows):
            distance = source.settings.start_distance
            self.failures[at] = f"{self.items[at].key}: no orbit within {distance:g} m shows it"

    def _leave_out_home(self, at: int, error: MeshError) -> None:
        log.warning("left out %s", error)
        for target in np.flatnonzero(self.homes == self.homes[at]).tolist():
            self.failures[target], self.valid[target] = str(error), False


class EncodedTargets(Targets):
    """`slots[target]` is its block in `rows`, or -1."""

    def __init__(self, source: HomeSource, items: Sequence[Item]) -> None:
        super().__init__(source, items)
        self.slots = np.full(len(items), -1)
        self.rows = np.zeros((0, source.encoder.dim), np.float16)

    def ensure(self, objects: np.ndarray) -> np.ndarray:
        """Find or encode these targets' features, and say which targets are usable."""
        source, usable = self.source, super().ensure(objects)
        if wanted := np.unique(objects[usable & (self.slots[objects] < 0)]).tolist():
            self.slots[wanted] = source.find_blocks([self.digests[at] for at in wanted], _VARIANT)
            lacking = [at for at in wanted if self.slots[at] < 0]
            if len(lacking) > 1:
                source.scene(self.homes[lacking[0]])  # absent scenes need no encoder to say so
                forecast = source.forecast(int(self.valid[lacking].sum()), len(lacking))
                print(f"{forecast}, besides drawing them.", file=sys.stderr)
            try:
                encode_each(lacking, self._encode, leave=len(objects) == len(self.items))
            finally:  # after Ctrl-C or a full disk, what was found or finished stays usable
                if self.slots.max() * self.valid.shape[1] >= len(self.rows):
                    self.rows = source.cache.rows()
        return usable

    def _encode(self, at: int, patience: float) -> None:
        source, digest, views = self.source, self.digests[at], np.flatnonzero(self.valid[at])
        with source.cache.encoding_lock(digest, patience):
            (slot,) = source.find_blocks([digest], _VARIANT)
            if slot < 0:
                block = np.zeros((self.valid.shape[1], source.encoder.dim), np.float16)
                for home, chosen in self.batches(np.full(len(views), at)):
                    seen = self.viewpoints[at, views[chosen]]
                    images = source.frames(home, source.cameras(seen[:, POSE])).rgb
                    squares = crops(images, seen[:, BOX].astype(int), source.settings.size)
                    block[views[chosen]] = source.image_features(squares)
                (slot,) = source.add_blocks([Block(digest, _VARIANT, block)])
                self.encoded_views += len(views)
            self.slots[at] = slot
