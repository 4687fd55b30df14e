"""A ray cast against the boxes of the `rooms` fixture, which shares no code with the renderer."""

import numpy as np

from tests.assets.scans import BOXES, SCREEN


def cast(pose, target, width=100, height=80):
    """Where a box shows from 1 m above a pose, and where it would with nothing else there."""
    x, y, z, yaw, pitch = pose
    right = np.array([np.cos(yaw), 0, -np.sin(yaw)])
    ahead = np.array([-np.sin(yaw) * np.cos(pitch), np.sin(pitch), -np.cos(yaw) * np.cos(pitch)])
    columns, rows = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    across, up = 2 * columns[..., None] / width - 1, (height - 2 * rows[..., None]) / width
    rays = ahead + across * right + up * np.cross(right, ahead) + 1e-12
    distances = []
    for box in (*BOXES, SCREEN):
        crossings = (np.array([box.low, box.high]) - (x, y + 1, z))[:, None, None] / rays
        enter, leave = crossings.min(axis=0).max(axis=-1), crossings.max(axis=0).min(axis=-1)
        distances.append(np.where((enter < leave) & (enter > 0), enter, np.inf))
    alone = np.isfinite(distances[target])
    return alone & (np.argmin(distances, axis=0) == target), alone


def true_box(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
