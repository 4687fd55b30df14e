"""Where a target is in a frame. A box is left, top, right and bottom in pixels; zeros if unseen."""

import numpy as np
from numba import njit
from PIL import Image

from activeview.assets.scene import Scene
from activeview.render.camera import Cameras
from activeview.render.scenes import silhouette_pixels

TRACKED_POINTS = 128
# Metres. A label's pixels further than this outside its object's bounds are stray specks.
_SPECK_MARGIN = 0.15
# Metres. A tracked point this far behind what its pixel shows is hidden.
_HIDDEN_DEPTH = 0.1
_PADDING = 118


def sight(
    scene: Scene,
    instances: np.ndarray,
    cameras: Cameras,
    ids: np.ndarray,
    depth: np.ndarray,
    least: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each camera's target's true box, and what share of its silhouette in the frame shows."""
    boxes, counts = np.zeros((len(cameras), 4), np.int64), np.zeros(len(cameras))
    eyes, rays = cameras.poses[:, :3, 3], cameras.matrices()[..., 4:]
    for at, instance in enumerate(instances):
        pixels = _target_pixels(scene, instance, eyes[at], rays[at], ids[at], depth[at])
        if len(pixels) >= least:
            boxes[at], counts[at] = _bounds(pixels), len(pixels)
    for instance in np.unique(instances[counts > 0]).tolist():
        seen = (instances == instance) & (counts > 0)
        counts[seen] /= np.maximum(silhouette_pixels(scene, cameras[seen], instance), counts[seen])
    return boxes, counts


def anchor_points(
    scene: Scene, instance: int, camera: Cameras, ids: np.ndarray, depth: np.ndarray
) -> np.ndarray:
    """(TRACKED_POINTS, 3): the target's pixels in one frame, carried into the world by depth."""
    eye, rays = camera.poses[0, :3, 3], camera.matrices()[0, :, 4:]
    pixels = _target_pixels(scene, instance, eye, rays, ids, depth)
    if not len(pixels):
        return np.full((TRACKED_POINTS, 3), np.nan)
    # The outermost pixels in eight directions hold the box, and the rest fill it.
    reach = pixels @ np.array([[1, 0, 1, 1], [0, 1, 1, -1]])
    filling = np.random.default_rng(0).integers(len(pixels), size=TRACKED_POINTS - 8)
    x, y = pixels[np.r_[reach.argmin(axis=0), reach.argmax(axis=0), filling]].T
    return eye + np.column_stack([x + 0.5, y + 0.5, np.ones(len(x))]) @ rays.T * depth[y, x, None]


def tracked_box(points: np.ndarray, matrix: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The box of those points that this frame's depth does not hide. It uses no labels."""
    projected = points @ matrix[:, :3].T + matrix[:, 3]
    projected = projected[projected[:, 2] > 0]
    pixels, size = np.floor(projected[:, :2] / projected[:, 2:]), np.array(depth.shape[::-1])
    pixels, inside = pixels.clip(0, size - 1).astype(int), ((pixels >= 0) & (pixels < size)).all(1)
    surface = depth[pixels[:, 1], pixels[:, 0]]
    shown = (surface == 0) | (projected[:, 2] < surface + _HIDDEN_DEPTH)
    if not (shown & inside).any():
        return np.zeros(4, np.int64)
    # Points that left the frame stretch the box to its edge.
    return _bounds(pixels[shown | ~inside])


def crops(images: np.ndarray, boxes: np.ndarray, size: int) -> np.ndarray:
    """uint8 (N, size, size, 3): each box fitted into a grey square, as stretching misleads."""
    squares = np.full((len(boxes), size, size, 3), _PADDING, np.uint8)
    for square, image, (left, top, right, bottom) in zip(squares, images, boxes, strict=True):
        if right > left:
            crop = Image.fromarray(image[top:bottom, left:right])
            width, height = (max(1, round(side * size / max(crop.size))) for side in crop.size)
            x, y = (size - width) // 2, (size - height) // 2
            square[y : y + height, x : x + width] = np.asarray(crop.resize((width, height)))
    return squares


def _bounds(pixels: np.ndarray) -> np.ndarray:
    x, y = pixels.T
    return np.array([x.min(), y.min(), x.max() + 1, y.max() + 1])


def _target_pixels(
    scene: Scene,
    instance: int,
    eye: np.ndarray,
    rays: np.ndarray,
    ids: np.ndarray,
    depth: np.ndarray,
) -> np.ndarray:
    target = scene.instances[instance]
    reach = np.asarray(target.extent / 2 + _SPECK_MARGIN, np.float64)
    return _pixels_within(ids == instance, depth, rays, eye - target.centre, reach)


@njit(cache=True, nogil=True)
def _pixels_within(
    labelled: np.ndarray, depth: np.ndarray, rays: np.ndarray, eye: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """(count, 2): x and y of the labelled pixels whose points lie within `reach` of the origin."""
    pixels, count = np.empty((labelled.sum(), 2), np.int32), 0
    for y in range(labelled.shape[0]):
        for x in range(labelled.shape[1]):
            if labelled[y, x]:
                within = True
                for axis in range(3):
                    ray = rays[axis, 0] * (x + 0.5) + rays[axis, 1] * (y + 0.5) + rays[axis, 2]
                    within &= abs(eye[axis] + ray * depth[y, x]) <= reach[axis]
                pixels[count, 0], pixels[count, 1] = x, y
                count += within
    return pixels[:count]
