"""Pictures shrunk for the policy's CNN. On the host the latest are kept, to spare rendering."""

import numpy as np
import torch
from cachetools import LRUCache

from activeview.agents.networks import shrink
from activeview.envs.grid_moves import OBJECT, VIEW
from activeview.envs.grid_world import GridWorld
from activeview.envs.walks import Observation, Walks
from activeview.envs.world import World

_MEMORY = 256 << 20  # for each size


def rendered_on_device(
    world: GridWorld, places: np.ndarray, side: int, device: torch.device
) -> torch.Tensor:
    """uint8 (N, side, side, 3), which never leave the device."""
    views = places[:, OBJECT], places[:, VIEW], world.has_occluder(places)
    return shrink(world.objects.device_images(*views, device), side)


class Thumbnails:
    def __init__(self, world: World) -> None:
        self._world = world
        # One array for each size: thousands of small ones would fragment the heap.
        self._kept: dict[int, tuple[np.ndarray, LRUCache[bytes, int]]] = {}

    def walks(self, count: int, obs: str, side: int) -> Walks:
        """With `side` 0, any pictures come at full size."""
        if not side:
            return Walks(self._world, count, obs)
        return _ThumbnailWalks(self._world, count, obs, side, self)

    def of(self, places: np.ndarray, side: int) -> np.ndarray:
        """uint8 (N, side, side, 3)."""
        if side not in self._kept:
            room = _MEMORY // (3 * side**2)
            self._kept[side] = np.empty((room, side, side, 3), np.uint8), LRUCache(room)
        kept, slots = self._kept[side]
        # Unlike a place, `info` holds only what decides the picture.
        keys = [row.tobytes() for row in np.column_stack([*self._world.describe(places).values()])]
        found = {key: kept[slots[key]] for key in keys if key in slots}
        if new := {key: at for at, key in enumerate(keys) if key not in found}:
            images = torch.from_numpy(self._world.images(places[[*new.values()]]))
            found.update(zip(new, shrink(images, side).numpy(), strict=True))
        pictures = np.stack([found[key] for key in keys])
        for key, at in new.items():
            slots[key] = slots.popitem()[1] if len(slots) == len(kept) else len(slots)
            kept[slots[key]] = pictures[at]
        return pictures


class _ThumbnailWalks(Walks):
    def __init__(self, world: World, count: int, obs: str, side: int, kept: Thumbnails) -> None:
        super().__init__(world, count, obs.replace("both", "features"))
        self._side, self._kept = side, kept

    def observe(self, which: np.ndarray | None = None) -> Observation:
        places = self.places if which is None else self.places[which]
        return super().observe(which) | {"image": self._kept.of(places, self._side)}
