"""The orbits of one target: rings of places on its floor from which it can be seen.

They come from the labels and the navmesh alone, so every simulator has the same episodes.
"""

import numpy as np

from activeview.assets.navmesh import NavMesh
from activeview.assets.scene import Instance, Scene
from activeview.perception.homes import ORBIT_PLACES, HomeSource
from activeview.perception.sightings import sight
from activeview.render.scenes import render_instances

# The columns of a viewpoint.
VIEW, POSE, BOX, VISIBLE, COLUMNS = 0, slice(1, 6), slice(6, 10), 10, 11

NEAREST_START = 0.75
_CANDIDATES, _BLIND_STARTS = 256, 24
# Metres. A navmesh floats up to 0.2 above its floor, and beds and tables are higher than this.
_SAME_FLOOR = 0.25
_ON_THE_MESH = 0.02
# Metres from a target's underside: down past a ceiling lamp's height, up past the navmesh's float.
_FLOOR_BELOW, _FLOOR_ABOVE = 2.2, 0.45


def find_viewpoints(source: HomeSource, home: str, instance: int, seed: int) -> np.ndarray:
    """(count, COLUMNS), where a view is `orbit * 12 + place`. Every orbit has two or more."""
    scene, settings = source.scene(home), source.settings
    orbits: list[np.ndarray] = []
    blind = 0
    for poses, places in _walkable_rings(source, scene, instance, np.random.default_rng(seed)):
        start = _sighted(source, scene, instance, poses[:1], places[:1])
        rest = _sighted(source, scene, instance, poses[1:], places[1:]) if len(start) else start
        if len(rest):
            orbits.append(np.concatenate([start, rest]))
            orbits[-1][:, VIEW] += (len(orbits) - 1) * ORBIT_PLACES
        else:
            blind += 1
        if len(orbits) == settings.orbits or blind == _BLIND_STARTS:
            break
    return np.concatenate([np.zeros((0, COLUMNS)), *orbits])


def floor_height(navmesh: NavMesh, target: Instance, distance: float) -> float | None:
    """The height with the most walkable area near the target, roofs and other storeys aside."""
    corners, underside = navmesh.triangles, target.centre[1] - target.extent[1] / 2
    gaps = np.maximum(corners.min(axis=1) - target.centre, target.centre - corners.max(axis=1))
    heights = corners[..., 1].mean(axis=1)
    near = np.hypot(*gaps.clip(0).T[::2]) < distance
    near &= (underside - _FLOOR_BELOW < heights) & (heights < underside + _FLOOR_ABOVE)
    if not near.any():
        return None
    first, second, third = corners[near].transpose(1, 0, 2)
    areas = np.abs(np.cross(second - first, third - first)[:, 1])
    levels = np.unique(heights[near].round(1))
    alike = np.abs(levels[:, None] - heights[near]) < _SAME_FLOOR
    best = alike[(alike @ areas).argmax()]
    return float(np.average(heights[near][best], weights=areas[best] + 1e-9))


def _walkable_rings(
    source: HomeSource, scene: Scene, instance: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For random starts, the poses that can be walked to and their places; the start is first."""
    settings, target = source.settings, scene.instances.get(instance)
    height = target and floor_height(scene.navmesh, target, settings.start_distance)
    if target is None or height is None:
        return []
    # Squared, so that starts are uniform over the floor.
    radii = np.sqrt(rng.uniform(NEAREST_START**2, settings.start_distance**2, (_CANDIDATES, 1)))
    turns = rng.random((_CANDIDATES, 1)) + np.arange(ORBIT_PLACES) / ORBIT_PLACES
    yaws = 2 * np.pi * turns
    x, z = target.centre[0] + radii * np.sin(yaws), target.centre[2] + radii * np.cos(yaws)
    wanted = np.stack([x, np.full_like(x, height), z], axis=-1)
    points, islands = scene.navmesh.snap(wanted.reshape(-1, 3))
    points, islands = points.reshape(wanted.shape), islands.reshape(x.shape)
    walkable = (np.abs(points - wanted) < [_ON_THE_MESH, _SAME_FLOOR, _ON_THE_MESH]).all(axis=-1)
    walkable &= islands == islands[:, :1]
    pitches = np.arctan2(target.centre[1] - points[..., 1] - settings.camera_height, radii)
    poses = np.dstack([points, yaws, pitches])
    return [
        (ring[reached], np.flatnonzero(reached))
        for ring, reached in zip(poses, walkable, strict=True)
        if reached[0] and reached.sum() > 1
    ]


def _sighted(
    source: HomeSource, scene: Scene, instance: int, poses: np.ndarray, places: np.ndarray
) -> np.ndarray:
    cameras = source.cameras(poses)
    ids, depth = render_instances(scene, cameras)
    instances = np.full(len(poses), instance)
    boxes, visible = sight(scene, instances, cameras, ids, depth, source.settings.min_pixels)
    return np.column_stack([places, poses, boxes, visible])[visible > 0]
