"""habitat-sim as a `Simulator`. It lives in a worker process, since its failures are fatal."""

import json
import math
import os
import tempfile
import threading
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np

from activeview.assets.hm3d import ScanHome
from activeview.assets.navmesh import point_rows
from activeview.assets.scene import Home, Scene
from activeview.errors import DataError, SettingError
from activeview.render.camera import Cameras
from activeview.render.habitat_export import SceneFiles, export_scene
from activeview.render.habitat_process import WorkerProcess
from activeview.render.scenes import SceneFrame, render_instances

_CHECKED_VIEWS = 4
_simulators: "weakref.WeakSet[HabitatSimulator]" = weakref.WeakSet()


class HabitatSimulator:
    """`python` is an interpreter that has habitat-sim; None is this one.

    Generated homes are written under `exports`, or without it afresh at every load. The worker
    starts at the first call, and again after a failure, a fork or `close`.
    """

    def __init__(self, python: str | None = None, exports: Path | None = None) -> None:
        self.python, self.exports = python, exports
        self._lock = threading.Lock()
        self._worker: WorkerProcess | None = None
        self._loaded: tuple = ()
        self._checked = False
        _simulators.add(self)

    def __reduce__(self) -> tuple:
        return type(self), (self.python, self.exports)

    def frames(self, home: Home, scene: Scene, cameras: Cameras) -> SceneFrame:
        poses = np.asarray(cameras.poses, float)
        turns = poses[:, :3, :3]
        if not np.allclose(turns.mT @ turns, np.eye(3), atol=1e-4) or any(np.linalg.det(turns) < 0):
            raise SettingError("habitat-sim needs poses that are a rotation and a translation")
        shape = (len(poses), cameras.height, cameras.width)
        rgb = np.empty((*shape, 3), np.uint8)
        ids, depth = np.empty(shape, np.uint16), np.empty(shape, np.float32)
        # habitat-sim makes up ids for colours that the scene does not list.
        known = np.zeros(max(scene.instances, default=0) + 2, np.uint16)
        known[list(scene.instances)] = list(scene.instances)
        with self._lock:
            worker = self._load(home, scene, cameras)
            for view, pose in enumerate(poses.tolist()):
                rgba, numbers, metres = worker.ask("frame", pose=pose)
                rgb[view] = np.frombuffer(rgba, np.uint8).reshape(*shape[1:], 4)[..., :3]
                ids[view].flat = known.take(np.frombuffer(numbers, np.uint32), mode="clip")
                depth[view].flat = np.frombuffer(metres, np.float32)
            self._checked = self._checked or _check_ids(home, scene, cameras, ids)
        if any(cameras.background_rgb()):
            rgb[depth == 0] = cameras.background_rgb()
        return SceneFrame(rgb, ids, depth)

    def step(
        self, home: Home, scene: Scene, starts: np.ndarray, goals: np.ndarray, slide: bool
    ) -> np.ndarray:
        if not isinstance(home, ScanHome):
            return scene.navmesh.step(starts, goals, slide)
        starts, goals = point_rows(starts, goals)
        navmesh = {"navmesh": str(home.navmesh_file.absolute()), "stamp": home.stamp()}
        with self._lock:
            (ends,) = self._running().ask(
                "step", **navmesh, starts=starts.tolist(), goals=goals.tolist(), slide=bool(slide)
            )
        return np.frombuffer(ends, np.float32).reshape(-1, 3).copy()

    def close(self) -> None:
        if self._worker:
            self._worker.close()

    def _running(self) -> WorkerProcess:
        if not (self._worker and self._worker.open):
            self._worker, self._loaded = WorkerProcess(self.python), ()
        return self._worker

    def _load(self, home: Home, scene: Scene, cameras: Cameras) -> WorkerProcess:
        worker = self._running()
        half_width = math.tan(math.radians(cameras.fov / 2)) * cameras.width / cameras.height
        lens = {
            "size": [int(cameras.height), int(cameras.width)],
            "hfov": math.degrees(2 * math.atan(half_width)),
            "near": float(cameras.near),
        }
        wanted = (home.key, home.stamp(), lens)
        if wanted != self._loaded:
            with tempfile.TemporaryDirectory(prefix="activeview-") as folder:
                if isinstance(home, ScanHome):
                    files = SceneFiles(home.colour_file, home.semantic_file, home.semantic_text)
                else:
                    files = export_scene(scene, home.digest(), Path(self.exports or folder))
                textures = bool(scene.labels.textures) or not isinstance(home, ScanHome)
                worker.ask("load", **one_scene_dataset(Path(folder), files, textures), **lens)
            self._loaded, self._checked = wanted, False
        return worker


def one_scene_dataset(folder: Path, files: SceneFiles, label_textures: bool) -> dict[str, str]:
    """A data set of one scene. Without one that fits its labels, every id is 0.

    Links put the files side by side, under names that habitat-sim's globbing cannot trip on.
    """
    names = ("scene.glb", "scene.semantic.glb", "scene.semantic.txt")
    for name, path in zip(names, files, strict=True):
        (folder / name).symlink_to(path.absolute())
    stage = {
        "shader_type": "flat",
        "up": [0, 0, 1],
        "front": [0, 1, 0],
        "origin": [0, 0, 0],
        "semantic_asset": "%%CONFIG_NAME_AS_ASSET_FILENAME%%.semantic.glb",
        "semantic_descriptor_filename": "%%CONFIG_NAME_AS_ASSET_FILENAME%%.semantic.txt",
        "has_semantic_textures": label_textures,
    }
    dataset = {
        "stages": {"paths": {".glb": [names[0]]}, "default_attributes": stage},
        "scene_instances": {"default_attributes": {"default_lighting": "no_lights"}},
    }
    config = folder / "one.scene_dataset_config.json"
    config.write_text(json.dumps(dataset))
    # Flat shading needs no environment map, and filtering one takes a CPU many seconds a load.
    lighting = {"enable_ibl": False, "ibl_envmap_filename": "left-out-on-purpose"}
    (folder / "data").mkdir()
    (folder / "data" / "default.pbr_config.json").write_text(json.dumps(lighting))
    return {"config": str(config), "scene": str(folder / names[0])}


def _check_ids(home: Home, scene: Scene, cameras: Cameras, ids: np.ndarray) -> bool:
    """Refuse ids unlike our own. False if these views show too few labels to tell."""
    if not len(cameras):
        return False
    ours, _ = render_instances(scene, replace(cameras, poses=cameras.poses[:_CHECKED_VIEWS]))
    theirs, labelled = ids[:_CHECKED_VIEWS], ours > 0
    if labelled.mean() < 0.01:
        return False
    if (agreement := (theirs == ours)[labelled].mean()) < 0.5:
        fault = f"only {agreement:.0%} of the labels" if theirs.any() else "id 0 everywhere"
        raise DataError(
            f"habitat-sim draws {fault} in {home.key}: use habitat-sim 0.3 with HM3D's own "
            'semantic files, or leave out simulator="habitat" to use the built-in renderer'
        )
    return True


def _after_fork() -> None:
    """A child's copy of the pipe would mix up replies, and keep the worker past its parent."""
    for simulator in _simulators:
        simulator._lock = threading.Lock()
        if simulator._worker:
            simulator._worker.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
