"""Targets in homes, approached on foot. Views are rendered and encoded as they come."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from activeview.envs.indoor_world import IndoorWorld
from activeview.envs.settings import EnvSettings
from activeview.envs.world import FORWARD, Starts
from activeview.perception.sightings import (
    TRACKED_POINTS,
    anchor_points,
    crops,
    sight,
    tracked_box,
)
from activeview.perception.targets import Targets
from activeview.perception.viewpoints import POSE

_OBJECT, _POSITION, _YAW, _PITCH, _POSE, _WALKED = 0, slice(1, 4), 4, 5, slice(1, 6), 6
_ANCHORS = slice(7, None)
# A start faces the target to within this share of the field of view.
_START_TURN = 0.25
_REMEMBERED_VIEWS = 50_000


class View(NamedTuple):
    feature: np.ndarray  # zeros if the box is empty
    box: np.ndarray
    visible: float


class NavigateWorld(IndoorWorld):
    """A place is a target, a pose, how far the last move walked, and any tracked points."""

    moves = np.array([(1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)], np.float32)
    move_names = ("forward", "turn left", "turn right", "look up", "look down")
    _usual_homes = 4

    def __init__(self, settings: EnvSettings, split: str) -> None:
        super().__init__(settings, split)
        self._views: LRUCache[tuple[bytes, int], View] = LRUCache(_REMEMBERED_VIEWS)

    @cached_property
    def objects(self) -> Targets:
        return Targets(self.source, self.items)

    def start(self, rng: np.random.Generator, count: int, starts: Starts) -> np.ndarray:
        objects, views = self._start_views(rng, count, starts)
        tracked = self.settings.box == "tracked"
        places = np.zeros((count, _ANCHORS.start + 3 * TRACKED_POINTS * tracked))
        places[:, _OBJECT] = objects
        places[:, _POSE] = self.objects.viewpoints[objects, views][:, POSE]
        # The start that was asked for is always the same one.
        if starts.get("view") is None:
            turns = rng.uniform(-_START_TURN, _START_TURN, count)
            places[:, _YAW] += turns * np.radians(self.settings.hfov)
        if tracked:
            self._anchor(places)
        return places

    def move(self, places: np.ndarray, actions: np.ndarray) -> np.ndarray:
        settings, moved = self.settings, places.copy()
        _, turn, tilt = self.moves[actions].T * np.radians(settings.turn_angle)
        moved[:, _YAW] += turn
        moved[:, _PITCH] = (moved[:, _PITCH] + tilt).clip(-np.pi / 2, np.pi / 2)
        walking = np.flatnonzero(actions == FORWARD)
        for home, chosen in self.objects.batches(_objects(places[walking])):
            here, yaw = places[walking[chosen], _POSITION], places[walking[chosen], _YAW]
            ahead = np.column_stack([-np.sin(yaw), np.zeros(len(yaw)), -np.cos(yaw)])
            goals = here + ahead * settings.forward_step
            moved[walking[chosen], _POSITION] = self.source.step(home, here, goals, settings.slide)
        x, _, z = (moved - places)[:, _POSITION].T
        moved[:, _WALKED] = np.minimum(np.hypot(x, z) / settings.forward_step, 1)
        return moved

    def proprioception(self, places: np.ndarray, actions: np.ndarray | None) -> np.ndarray:
        moves = np.zeros((len(places), 3)) if actions is None else self.moves[actions]
        return np.column_stack([places[:, _WALKED], moves[:, 1:]])

    def features(self, places: np.ndarray) -> np.ndarray:
        features = [view.feature for view in self._look(places)]
        return np.array(features, np.float16).reshape(-1, self.dim)

    def images(self, places: np.ndarray) -> np.ndarray:
        return self.objects.images(_objects(places), places[:, _POSE])

    def extras(self, places: np.ndarray) -> dict[str, np.ndarray]:
        boxes = np.reshape([view.box for view in self._look(places)], (-1, 4))
        return {"box": self._unit_boxes(boxes)}

    def describe(self, places: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "object": _objects(places),
            "pose": places[:, _POSE].copy(),
            "visible": np.array([view.visible for view in self._look(places)]),
        }

    def _anchor(self, places: np.ndarray) -> None:
        for home, chosen in self.objects.batches(_objects(places)):
            scene, cameras = self.source.scene(home), self.source.cameras(places[chosen, _POSE])
            _, ids, depth = self.source.frames(home, cameras)
            for at, instance in enumerate(self.objects.instances[_objects(places[chosen])]):
                points = anchor_points(scene, instance, cameras[[at]], ids[at], depth[at])
                places[chosen[at], _ANCHORS] = points.ravel()

    def _look(self, places: np.ndarray) -> list[View]:
        """Remembered, since one step asks several times and methods share their starts."""
        keys = [(row[:_WALKED].tobytes(), hash(row[_ANCHORS].tobytes())) for row in places]
        views = {key: self._views[key] for key in keys if key in self._views}
        new = np.array(
            [*{key: at for at, key in enumerate(keys) if key not in views}.values()], int
        )
        for home, chosen in self.objects.batches(_objects(places[new])):
            for at, view in zip(new[chosen], self._draw(home, places[new[chosen]]), strict=True):
                views[keys[at]] = self._views[keys[at]] = view
        return [views[key] for key in keys]

    def _draw(self, home: str, places: np.ndarray) -> list[View]:
        source, settings = self.source, self.settings
        scene, cameras = source.scene(home), source.cameras(places[:, _POSE])
        images, ids, depth = source.frames(home, cameras)
        instances = self.objects.instances[_objects(places)]
        boxes, visible = sight(scene, instances, cameras, ids, depth, settings.min_pixels)
        if settings.box == "tracked":
            points = places[:, _ANCHORS].reshape(len(places), -1, 3)
            boxes = np.array(list(map(tracked_box, points, cameras.matrices(), depth)))
        features, seen = np.zeros((len(places), self.dim), np.float16), boxes.any(axis=1)
        if seen.any():
            features[seen] = source.image_features(crops(images, boxes, settings.size)[seen])
            self.objects.encoded_views += int(seen.sum())
        return list(map(View, features, boxes, visible))


def _objects(places: np.ndarray) -> np.ndarray:
    return places[:, _OBJECT].astype(int)
