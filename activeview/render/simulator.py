"""What the indoor environments ask of a simulator, and the built-in one."""

from typing import Protocol

import numpy as np

from activeview.assets.scene import Home, Scene
from activeview.render.camera import Cameras
from activeview.render.scenes import SceneFrame, render_scene_frames


class Simulator(Protocol):
    def frames(self, home: Home, scene: Scene, cameras: Cameras) -> SceneFrame:
        """Each array has a leading axis for the cameras."""

    def step(
        self, home: Home, scene: Scene, starts: np.ndarray, goals: np.ndarray, slide: bool
    ) -> np.ndarray:
        """Where agents end up that try to walk from `starts` to `goals`, both (N, 3)."""


class BuiltInSimulator:
    def frames(self, home: Home, scene: Scene, cameras: Cameras) -> SceneFrame:
        return render_scene_frames(scene, cameras)

    def step(
        self, home: Home, scene: Scene, starts: np.ndarray, goals: np.ndarray, slide: bool
    ) -> np.ndarray:
        return scene.navmesh.step(starts, goals, slide)
