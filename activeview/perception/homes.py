"""A data set of homes: its targets as a catalogue, and its scenes within a memory budget."""

from collections import OrderedDict
from pathlib import Path

import numpy as np

from activeview.assets.catalogue import Catalogue, Item
from activeview.assets.datasets import data_source
from activeview.assets.hm3d import hm3d_homes
from activeview.assets.homes import starter_homes
from activeview.assets.scene import Home, Scene
from activeview.assets.starter import FULL, SMALL
from activeview.errors import DataError, SettingError
from activeview.perception.cache import Fingerprint, cache_folder
from activeview.perception.settings import SceneSettings
from activeview.perception.source import Source
from activeview.perception.stored_catalogue import open_catalogue
from activeview.render.camera import Cameras
from activeview.render.habitat import HabitatSimulator
from activeview.render.scenes import SceneFrame, scene_bytes, scene_cameras
from activeview.render.simulator import BuiltInSimulator, Simulator

ORBIT_PLACES = 12
# Part of every feature's key. Raise it when scenes, viewpoints or crops change.
LOOK_VERSION = 1
_LOOK = (
    *("simulator", "width", "height", "hfov", "camera_height"),
    *("orbits", "start_distance", "min_pixels", "size"),
)


class HomeSource(Source):
    """An item's key is its home's key and its instance id. A home is named by its key."""

    settings: SceneSettings

    def __init__(self, settings: SceneSettings) -> None:
        look = {name: getattr(settings, name) for name in _LOOK}
        look = {
            name: value if name == "simulator" else float(value) for name, value in look.items()
        }
        super().__init__(settings, look | {"indoors": LOOK_VERSION}, settings.orbits * ORBIT_PLACES)
        self.homes: dict[str, Home] = {}  # empty where only cached features are at hand
        table = settings.class_table and Path(settings.class_table).name
        self.catalogue, self.dataset = open_catalogue(
            settings.data, [table], self._list, self.cache
        )
        self._simulator: Simulator = BuiltInSimulator()
        if settings.simulator == "habitat":
            self._simulator = HabitatSimulator(settings.habitat_python, cache_folder() / "exports")
        self._scenes: OrderedDict[str, Scene] = OrderedDict()
        self._digests: dict[str, str] = {}

    def digest(self, home: str) -> str:
        """Empty if the home is absent and was never read."""
        if home not in self._digests:
            (history,) = self.cache.fingerprints([home])
            found = history.get(self.dataset, Fingerprint())
            if self.homes and (stamp := self.homes[home].stamp()) != found.stamp:
                found = Fingerprint((), stamp, self.homes[home].digest())
                self.cache.remember_fingerprints(self.dataset, {home: found})
            self._digests[home] = found.digest
        return self._digests[home]

    def scene(self, home: str) -> Scene:
        if not self.homes:
            raise DataError(
                f"the scenes of {self.catalogue.source} are not here. Without them there is only "
                "Orbit with obs='features', after activeview prepare has run where they are"
            )
        if home not in self._scenes:
            sizes = [scene_bytes(scene) for scene in self._scenes.values()]
            # The newcomer is guessed to be as large as the largest.
            while sizes and sum(sizes) + max(sizes) > self.settings.scene_memory * 2**30:
                self._scenes.popitem(last=False)
                sizes.pop(0)
            self._scenes[home] = self.homes[home].load()
        self._scenes.move_to_end(home)
        return self._scenes[home]

    def require_drawable(self, home: str) -> None:
        if isinstance(self._simulator, BuiltInSimulator):
            _ = self.scene(home).mesh

    def cameras(self, poses: np.ndarray) -> Cameras:
        """From (N, 5): where agents stand, and their yaw (left) and pitch (up) in radians."""
        (sin_yaw, sin_pitch), (cos_yaw, cos_pitch) = (
            np.sin(poses.T[3:] / 2),
            np.cos(poses.T[3:] / 2),
        )
        rotations = np.column_stack(
            [cos_yaw * sin_pitch, sin_yaw * cos_pitch, -sin_yaw * sin_pitch, cos_yaw * cos_pitch]
        )
        look = self.settings
        eyes = poses[:, :3] + [0, look.camera_height, 0]
        return scene_cameras(eyes, rotations, look.width, look.height, look.hfov)

    def frames(self, home: str, cameras: Cameras) -> SceneFrame:
        scene = self.scene(home)
        return self._simulator.frames(self.homes[home], scene, cameras)

    def step(self, home: str, starts: np.ndarray, goals: np.ndarray, slide: bool) -> np.ndarray:
        scene = self.scene(home)
        return self._simulator.step(self.homes[home], scene, starts, goals, slide)

    def _list(self) -> Catalogue:
        source, table = data_source(self.settings.data), self.settings.class_table
        if source not in (FULL, SMALL):
            listed = hm3d_homes(Path(source), Path(table).expanduser() if table else None)
        elif table:
            raise SettingError("class_table is for HM3D: the starter homes have their own classes")
        else:
            listed = starter_homes(source)
        self.homes = {home.key: home for home in listed.homes}
        items = tuple(
            Item(f"{home.key}/{instance}", name, home.split, None)
            for home in listed.homes
            for instance, name in sorted(home.targets.items())
        )
        return Catalogue(source, items, listed.ranking, listed.base_count)
