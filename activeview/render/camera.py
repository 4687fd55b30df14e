"""Pinhole cameras, and the 12 x 12 grid of them around an object."""

import math
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from PIL import ImageColor

from activeview.errors import SettingError

GRID_SIDE = 12
GRID_VIEWS = GRID_SIDE**2
GRID_FOV = 40.0
# The unit sphere just fits the frame.
GRID_DISTANCE = 1 / math.sin(math.radians(GRID_FOV / 2))
MAX_IMAGE_SIDE = 4096
MAX_COORDINATE = 1e4  # metres; float32 resolves a millimetre there
_SMALLEST, _LARGEST = 1e-9, 1e9  # of a camera's numbers, so that their products fit a float32


@dataclass(frozen=True, eq=False)
class Cameras:
    """`poses` (N, 4, 4) take camera to world; a camera looks along its -Z, with +Y up.

    `fov` is vertical, in degrees. Nothing nearer than `near` is drawn. `background` is a colour's
    name or hex code.
    """

    poses: np.ndarray
    width: int = 320
    height: int = 320
    fov: float = GRID_FOV
    near: float = 0.05
    background: str = "black"

    def __post_init__(self) -> None:
        for side in (self.width, self.height):
            if not isinstance(side, Integral) or not 1 <= side <= MAX_IMAGE_SIDE:
                raise SettingError(f"an image side must be 1 to {MAX_IMAGE_SIDE} px, not {side!r}")
        if np.shape(self.poses)[1:] != (4, 4) or not np.isfinite(self.poses).all():
            raise SettingError("poses must be finite, with shape (N, 4, 4)")
        if (np.abs(self.poses) > _LARGEST).any():
            raise SettingError(f"a pose must lie within {_LARGEST:g} of the origin")
        poses = np.asarray(self.poses, float)
        flattened = np.abs(np.linalg.det(poses[:, :3, :3])) < _SMALLEST**2
        if flattened.any() or (np.abs(poses[:, 3] - (0, 0, 0, 1)) > 1e-6).any():
            raise SettingError("a pose must be a rotation and a translation, with an inverse")
        if not _SMALLEST <= self.fov < 180:
            raise SettingError(f"fov must lie between 0 and 180 degrees, not {self.fov}")
        if not _SMALLEST <= self.near <= _LARGEST:
            raise SettingError(f"near must be from {_SMALLEST:g} to {_LARGEST:g}, not {self.near}")
        self.background_rgb()

    def background_rgb(self) -> tuple[int, ...]:
        try:
            return tuple(min(255, part) for part in ImageColor.getrgb(str(self.background))[:3])
        except ValueError as error:
            raise SettingError(
                f"background must be a colour such as white or #808080, not {self.background!r}"
            ) from error

    def background_word(self) -> int:
        """RGB in an integer, red lowest."""
        return int.from_bytes(bytes(self.background_rgb()), "little")

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, chosen: list[int] | np.ndarray) -> "Cameras":
        return replace(self, poses=self.poses[chosen])

    def matrices(self) -> np.ndarray:
        """float32 (N, 3, 7): world to (x * depth, y * depth, depth), then pixel to world ray."""
        focal = self.height / 2 / math.tan(math.radians(self.fov / 2))
        lens = np.array([[focal, 0, -self.width / 2], [0, -focal, -self.height / 2], [0, 0, -1]])
        turns, places = np.split(np.asarray(self.poses, float)[:, :3], [3], axis=2)
        projections = lens @ np.linalg.inv(turns)
        parts = [projections, -projections @ places, turns @ np.linalg.inv(lens)]
        return np.concatenate(parts, axis=2).astype(np.float32, order="C")


def _grid_poses() -> np.ndarray:
    rows, columns = np.divmod(np.arange(GRID_VIEWS), GRID_SIDE)
    elevation, azimuth = np.radians(30 * rows - 90), np.radians(30 * columns)
    level = np.cos(elevation)
    back = np.c_[level * np.sin(azimuth), np.sin(elevation), level * np.cos(azimuth)]
    right = np.c_[np.cos(azimuth), np.zeros(GRID_VIEWS), -np.sin(azimuth)]
    poses = np.tile(np.eye(4), (GRID_VIEWS, 1, 1))
    poses[:, :3] = np.stack([right, np.cross(back, right), back, back * GRID_DISTANCE], axis=2)
    return poses


def _grid_turns() -> tuple[np.ndarray, np.ndarray]:
    sources, turns = np.arange(GRID_VIEWS), np.zeros(GRID_VIEWS, np.int64)
    right, up, back = GRID_POSES[:, :3, :3].transpose(2, 0, 1)
    for quarters, turned_right in enumerate((-up, -right, up), start=1):
        same = (back @ back.T > 0.999) & (right @ turned_right.T > 0.999)
        for view, source in np.argwhere(same):
            if source < sources[view]:
                sources[view], turns[view] = source, quarters
    return sources, turns


def _grid_twins() -> np.ndarray:
    rows, columns = np.divmod(np.arange(GRID_VIEWS), GRID_SIDE)
    return -rows % GRID_SIDE * GRID_SIDE + (columns + GRID_SIDE // 2) % GRID_SIDE


# View = row * 12 + column. Row 0 looks from below, 3 is level, 6 looks from above and 7-11 are
# upside down. Column 0 faces the object's front.
GRID_POSES = _grid_poses()
# View v is view GRID_SOURCES[v] after GRID_TURNS[v] quarter turns anticlockwise.
GRID_SOURCES, GRID_TURNS = _grid_turns()
# View GRID_TWINS[v] is view v turned by 180 degrees: the same spot, reached over the pole.
GRID_TWINS = _grid_twins()
