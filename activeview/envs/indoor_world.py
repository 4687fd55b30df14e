"""What Orbit and Navigate share: targets in homes, starts on their orbits, and the box."""

from abc import abstractmethod

import numpy as np
from gymnasium import spaces

from activeview.envs.data_world import DataWorld
from activeview.envs.settings import EnvSettings
from activeview.envs.world import Starts
from activeview.errors import SettingError, require_indices
from activeview.perception.homes import HomeSource
from activeview.perception.targets import Targets

_VISIBILITY_LEVELS = 6


class IndoorWorld(DataWorld):
    source: HomeSource
    # The pose probe guesses how much of the target shows.
    pose_count = _VISIBILITY_LEVELS
    _usual_homes = 0  # in a batch; 0 for all

    def __init__(self, settings: EnvSettings, split: str) -> None:
        super().__init__(settings, HomeSource(settings), split)
        self.image_shape = (settings.height, settings.width, 3)
        self.extra_spaces = {"box": spaces.Box(0, 1, (4,), np.float32)}

    @property
    @abstractmethod
    def objects(self) -> Targets: ...

    @property
    def has_pictures(self) -> bool:
        return bool(self.source.homes)

    def models(self) -> list[str]:
        copies = {
            f"{home.key}/{instance}": model
            for home in self.source.homes.values()
            for instance, model in home.models.items()
        }
        return [copies.get(item.key, item.key) for item in self.items]

    def poses(self, info: dict[str, np.ndarray]) -> np.ndarray:
        return (info["visible"] * _VISIBILITY_LEVELS).astype(int).clip(max=_VISIBILITY_LEVELS - 1)

    def _start_views(
        self, rng: np.random.Generator, count: int, starts: Starts
    ) -> tuple[np.ndarray, np.ndarray]:
        """Targets, and for each one of its viewpoints."""
        objects = self._draw_objects(rng, count)
        self._settle_objects(rng, objects, starts)
        valid = self.objects.valid[objects]
        if starts.get("view") is None:
            return objects, (valid * (1 + rng.random(valid.shape))).argmax(axis=1)
        views = require_indices("view", starts["view"], valid.shape[1], count)
        if (dropped := ~valid[np.arange(count), views]).any():
            at = dropped.argmax()
            raise SettingError(
                f"object {objects[at]} has no view {views[at]}; "
                f"its views are {np.flatnonzero(valid[at]).tolist()}"
            )
        return objects, views

    def _draw_objects(self, rng: np.random.Generator, count: int) -> np.ndarray:
        drawn, homes = super()._draw_objects(rng, count), self.objects.homes
        if 0 < (pool := self.settings.homes_per_batch or self._usual_homes) < count:
            # The first few choose the homes, which leaves every target as likely as before.
            for first in range(pool):
                others = drawn[first + pool :: pool]
                others[:] = rng.choice(np.flatnonzero(homes == homes[drawn[first]]), len(others))
        return drawn

    def _unit_boxes(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes / ([self.settings.width, self.settings.height] * 2)).astype(np.float32)
