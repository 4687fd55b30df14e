"""Cameras and renderers."""

from activeview.render.camera import GRID_POSES, GRID_TWINS, Cameras
from activeview.render.scenes import SceneFrame, render_scene
from activeview.render.views import Frames, device_views, render_frames, render_grid, render_views

__all__ = [
    "GRID_POSES",
    "GRID_TWINS",
    "Cameras",
    "Frames",
    "SceneFrame",
    "device_views",
    "render_frames",
    "render_grid",
    "render_scene",
    "render_views",
]
