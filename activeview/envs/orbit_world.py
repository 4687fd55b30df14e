"""Targets in homes, seen from rings of viewpoints."""

from functools import cached_property

import numpy as np
from gymnasium import spaces

from activeview.envs.indoor_world import IndoorWorld
from activeview.envs.settings import EnvSettings
from activeview.envs.world import Starts
from activeview.perception.homes import ORBIT_PLACES
from activeview.perception.targets import EncodedTargets
from activeview.perception.viewpoints import BOX, POSE, VISIBLE

_OBJECT, _VIEW, _MOVED = range(3)


class OrbitWorld(IndoorWorld):
    """A place is a target, a view, and how many places the last move went."""

    def __init__(self, settings: EnvSettings, split: str) -> None:
        super().__init__(settings, split)
        self.strides = np.arange(-settings.max_move, settings.max_move + 1)
        self.moves = (self.strides[:, None] / settings.max_move).astype(np.float32)
        self.move_names = [f"{stride:+d}" if stride else "stay" for stride in self.strides]
        orbit, place = np.divmod(np.arange(settings.orbits * ORBIT_PLACES)[:, None], ORBIT_PLACES)
        self.next = orbit * ORBIT_PLACES + (place + self.strides) % ORBIT_PLACES
        self.extra_spaces["action_mask"] = spaces.MultiBinary(len(self.moves))

    @cached_property
    def objects(self) -> EncodedTargets:
        return EncodedTargets(self.source, self.items)

    def start(self, rng: np.random.Generator, count: int, starts: Starts) -> np.ndarray:
        return np.column_stack([*self._start_views(rng, count, starts), np.zeros(count, int)])

    def move(self, places: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """A masked move stays where it is."""
        objects, views, _ = places.T
        allowed = self.objects.valid[objects, self.next[views, actions]]
        reached = np.where(allowed, self.next[views, actions], views)
        return np.column_stack([objects, reached, allowed * self.strides[actions]])

    def at_every_view(self, place: np.ndarray) -> np.ndarray:
        places = np.tile(place, (len(self.next), 1))
        places[:, _VIEW] = np.arange(len(places))
        return places

    def proprioception(self, places: np.ndarray, actions: np.ndarray | None) -> np.ndarray:
        return places[:, _MOVED, None] / self.settings.max_move

    def features(self, places: np.ndarray) -> np.ndarray:
        blocks = self.objects.slots[places[:, _OBJECT]]
        return self.objects.rows.take(blocks * len(self.next) + places[:, _VIEW], axis=0)

    def images(self, places: np.ndarray) -> np.ndarray:
        return self.objects.images(places[:, _OBJECT], self._viewpoints(places)[:, POSE])

    def extras(self, places: np.ndarray) -> dict[str, np.ndarray]:
        allowed = self.objects.valid[places[:, _OBJECT, None], self.next[places[:, _VIEW]]]
        boxes = self._unit_boxes(self._viewpoints(places)[:, BOX])
        return {"box": boxes, "action_mask": allowed.view(np.int8)}

    def describe(self, places: np.ndarray) -> dict[str, np.ndarray]:
        viewpoints = self._viewpoints(places)
        return {
            "object": places[:, _OBJECT].copy(),
            "view": places[:, _VIEW].copy(),
            "pose": viewpoints[:, POSE],
            "visible": viewpoints[:, VISIBLE],
        }

    def _viewpoints(self, places: np.ndarray) -> np.ndarray:
        return self.objects.viewpoints[places[:, _OBJECT], places[:, _VIEW]]
