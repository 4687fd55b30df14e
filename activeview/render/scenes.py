"""Colour, instance ids and depth of a home. Numba is imported on first use."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from activeview.assets.scene import Scene
from activeview.errors import SettingError, require_range
from activeview.render.camera import MAX_COORDINATE, MAX_IMAGE_SIDE, Cameras

NEAR = 0.01  # metres, as in habitat-sim


class SceneFrame(NamedTuple):
    """Depth is in metres along the camera's axis. Where nothing is drawn, it and the id are 0."""

    rgb: np.ndarray  # uint8 (H, W, 3)
    instance: np.ndarray  # uint16 (H, W)
    depth: np.ndarray  # float32 (H, W)


def scene_cameras(
    positions: ArrayLike, quaternions_xyzw: ArrayLike, width: int, height: int, hfov: float = 90.0
) -> Cameras:
    """Cameras at positions (N, 3), turned by quaternions (N, 4). `hfov` is in degrees."""
    from trimesh.transformations import quaternion_matrix

    places, turns = _rows("position", positions, 3), _rows("quaternion", quaternions_xyzw, 4)
    if len(places) != len(turns):
        raise SettingError(f"{len(places)} positions need as many quaternions, not {len(turns)}")
    if (np.linalg.norm(turns, axis=1) < 1e-6).any():
        raise SettingError("a quaternion is zero: no rotation is (0, 0, 0, 1)")
    if (np.abs(places) > MAX_COORDINATE).any():
        raise SettingError(f"a position must lie within {MAX_COORDINATE:,.0f} m of the origin")
    require_range("width", width, 1, MAX_IMAGE_SIDE)
    require_range("height", height, 1, MAX_IMAGE_SIDE)
    require_range("hfov", hfov, 0.1, 179.0)
    poses = np.reshape([quaternion_matrix(turn) for turn in turns[:, [3, 0, 1, 2]]], (-1, 4, 4))
    poses[:, :3, 3] = places
    fov = 2 * math.atan(math.tan(math.radians(hfov / 2)) * height / width)
    return Cameras(poses, int(width), int(height), math.degrees(fov), NEAR)


def render_scene(
    scene: Scene,
    position: ArrayLike,
    quaternion_xyzw: ArrayLike,
    width: int = 800,
    height: int = 640,
    hfov: float = 90.0,
) -> SceneFrame:
    """One frame, in Habitat's world frame. The camera looks along its -Z, with +Y up."""
    cameras = scene_cameras([position], [quaternion_xyzw], width, height, hfov)  # type: ignore[arg-type]
    return SceneFrame(*(images[0] for images in render_scene_frames(scene, cameras)))


def render_scene_frames(scene: Scene, cameras: Cameras) -> SceneFrame:
    """A frame for each camera, along a leading axis."""
    from activeview.render import rooms

    return SceneFrame(*rooms.frames(scene, cameras))


def render_instances(scene: Scene, cameras: Cameras) -> tuple[np.ndarray, np.ndarray]:
    """Ids and depth (N, H, W) of the labels alone. The scene's mesh is not read."""
    from activeview.render import rooms

    ids, depth = rooms.instances(scene, cameras)
    return ids, depth


def silhouette_pixels(scene: Scene, cameras: Cameras, instance: int) -> np.ndarray:
    """For each camera, how many pixels an instance would fill were nothing else there."""
    from activeview.render import rooms

    require_range("instance", instance, 1, 65535)
    return rooms.silhouettes(scene, cameras, int(instance))


def scene_bytes(scene: Scene) -> int:
    """The memory that a scene holds now. It grows when the scene is first drawn."""
    from activeview.render import rooms

    held = [scene.labels, scene.navmesh, vars(scene).get("mesh"), *rooms.copies(scene)]
    return sum({id(array): array.nbytes for array in _arrays(held)}.values())


def _arrays(value: object) -> Iterator[np.ndarray]:
    """The arrays that own the memory inside a value."""
    if isinstance(value, np.ndarray):
        yield value.base if isinstance(value.base, np.ndarray) else value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _arrays(part)
    elif isinstance(value, dict):
        yield from _arrays(list(value.values()))
    elif hasattr(value, "__dict__") and not callable(value):
        yield from _arrays(vars(value))


def _rows(name: str, values: ArrayLike, length: int) -> np.ndarray:
    problem = SettingError(f"each {name} must be {length} finite numbers")
    try:
        rows = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise problem from error
    if rows.shape[1:] != (length,) or not np.isfinite(rows).all():
        raise problem
    return rows
