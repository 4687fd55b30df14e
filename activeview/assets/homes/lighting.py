"""Light baked into corner colours: a ceiling lamp, daylight, dark corners and soft shadows.

Shadows come from a room's furniture, blurred into a grid of densities.
"""

import math

import numpy as np
from numba import njit

from activeview.assets.homes.pieces import CEILING, Room

_VOXEL = 0.05
_RAYS = 24
_AMBIENT = np.array((0.50, 0.49, 0.47), np.float32)
_LAMP, _DAYLIGHT = (0.50, 0.45, 0.37), (0.36, 0.40, 0.45)


class RoomLight:
    def __init__(self, room: Room, triangles: list[np.ndarray]) -> None:
        """`triangles` are the arrays (F, 3, 3) that cast shadows."""
        x0, z0, x1, z1, _, _ = room.box
        self._origin = np.array((x0, 0, z0), np.float32)
        self._size = np.array((x1 - x0, CEILING, z1 - z0), np.float32)
        density = np.zeros((self._size / _VOXEL).astype(int) + 2, np.float32)
        for corners in triangles:
            _fill(density, np.asarray(corners - self._origin, np.float32))
        for axis in range(3):
            view = np.moveaxis(density, axis, 0)
            view[1:-1] = (view[:-2] + 2 * view[1:-1] + view[2:]) / 4
        self._density = density
        windows = [p for p in room.pieces if p.thing and p.thing.role == "window"]
        lights: list[tuple[float, ...]] = [((x0 + x1) / 2, CEILING - 0.45, (z0 + z1) / 2, *_LAMP)]
        for window in windows:
            x, z, _ = window.pose.then(0, window.size[2] / 2 + 0.35)
            lights.append((x, 1.6, z, *(value / len(windows) ** 0.8 for value in _DAYLIGHT)))
        self._lights = np.array(lights, np.float32)
        self._lights[:, :3] -= self._origin

    def on_shell(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """uint8 RGBA (V, 4) for surfaces whose normals are known to face the room."""
        local, normals = np.asarray(points - self._origin, np.float32), normals.astype(np.float32)
        return _light_shell(local, normals, self._density, self._lights, self._size)

    def on_object(self, corners: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """uint8 RGBA (F, 3, 4). Either side of a face may show, so both get the same light."""
        local = (corners - self._origin).reshape(-1, 3)
        colours = _light_object(local, normals.reshape(-1, 3), self._density, self._lights)
        return colours.reshape(-1, 3, 4)


@njit(cache=True, nogil=True)
def _fill(density: np.ndarray, triangles: np.ndarray) -> None:
    for t in triangles:
        longest = 0.0
        for axis in range(3):
            a, b, c = t[0, axis], t[1, axis], t[2, axis]
            longest = max(longest, max(a, b, c) - min(a, b, c))
        steps = 1 + int(1.5 * longest / _VOXEL)
        for first in range(steps + 1):
            for second in range(steps + 1 - first):
                u, v, w = first / steps, second / steps, (steps - first - second) / steps
                i = math.floor((u * t[0, 0] + v * t[1, 0] + w * t[2, 0]) / _VOXEL + 0.5)
                j = math.floor((u * t[0, 1] + v * t[1, 1] + w * t[2, 1]) / _VOXEL + 0.5)
                k = math.floor((u * t[0, 2] + v * t[1, 2] + w * t[2, 2]) / _VOXEL + 0.5)
                nx, ny, nz = density.shape
                if 0 <= i < nx and 0 <= j < ny and 0 <= k < nz:
                    density[i, j, k] = 1


@njit(cache=True, nogil=True, inline="always")
def _density_at(density: np.ndarray, x: float, y: float, z: float) -> float:
    x, y, z = x / _VOXEL + 0.5, y / _VOXEL + 0.5, z / _VOXEL + 0.5
    nx, ny, nz = density.shape
    inside = 0 <= x < nx and 0 <= y < ny and 0 <= z < nz
    return density[int(x), int(y), int(z)] if inside else 0.0


@njit(cache=True, nogil=True, inline="always")
def _clear(density: np.ndarray, start: tuple, direction: tuple, length: float) -> float:
    """The share of light that comes along a ray."""
    (x, y, z), (dx, dy, dz) = start, direction
    share, distance = 1.0, 0.06
    while distance < length and share > 0.03:
        share *= 1 - 0.8 * _density_at(
            density, x + dx * distance, y + dy * distance, z + dz * distance
        )
        distance += 0.07
    return share


@njit(cache=True, nogil=True, inline="always")
def _towards(light: np.ndarray, x: float, y: float, z: float) -> tuple:
    """The direction of a light, its distance and its strength there."""
    dx, dy, dz = light[0] - x, light[1] - y, light[2] - z
    distance = math.sqrt(dx * dx + dy * dy + dz * dz) + 1e-6
    return dx / distance, dy / distance, dz / distance, distance, 1.5 / (1 + distance**2 / 9)


@njit(cache=True, nogil=True, inline="always")
def _store(colours: np.ndarray, at: int, red: float, green: float, blue: float) -> None:
    """Light adds up in squared sRGB, as it does on the view grid."""
    for channel, light in enumerate((red, green, blue)):
        # Rolling off, where clipping would leave white things without any shape.
        level = light if light < 0.7 else 1 - 0.09 / (light - 0.4)
        colours[at, channel] = int(255 * math.sqrt(level))


@njit(cache=True, nogil=True)
def _light_shell(
    points: np.ndarray,
    normals: np.ndarray,
    density: np.ndarray,
    lights: np.ndarray,
    size: np.ndarray,
) -> np.ndarray:
    colours = np.full((len(points), 4), 255, np.uint8)
    heights = 1 - (np.arange(2 * _RAYS) + 0.5) / _RAYS
    turns, rings = 2.399963 * np.arange(2 * _RAYS), np.sqrt(1 - heights**2)
    rays = np.stack((rings * np.cos(turns), heights, rings * np.sin(turns)), axis=1)
    for at in range(len(points)):
        nx, ny, nz = normals[at, 0], normals[at, 1], normals[at, 2]
        # What casts shadows would shade itself, so rays start further out from it.
        x, y, z = points[at, 0], points[at, 1], points[at, 2]
        raised = y > 0.02 and _density_at(density, x, y, z) > 0.2
        lift = 0.08 if raised else 0.0
        start = x + nx * lift, y + ny * lift, z + nz * lift
        seen, total = 0.0, 0.0
        for ray in range(len(rays)):
            dx, dy, dz = rays[ray, 0], rays[ray, 1], rays[ray, 2]
            cosine = dx * nx + dy * ny + dz * nz
            if cosine > 0:
                seen += cosine * _clear(density, start, (dx, dy, dz), 0.9)
                total += cosine
        ambient = 0.14 + 0.86 * (seen / total) ** 1.7
        for axis in range(3):
            gap = max(0.0, min(points[at, axis], size[axis] - points[at, axis]))
            ambient *= 1 - 0.38 * (1 - abs(normals[at, axis])) * math.exp(-gap / 0.35)
        ambient *= 1.25 if ny < -0.5 else 1.1
        red, green, blue = _AMBIENT[0] * ambient, _AMBIENT[1] * ambient, _AMBIENT[2] * ambient
        for light in lights:
            dx, dy, dz, distance, power = _towards(light, x, y, z)
            power *= max(0.0, dx * nx + dy * ny + dz * nz) * (0.35 if ny < -0.5 else 0.75)
            shares = 0.0
            for ray in range(0, len(rays) if power > 0 else 0, 8):
                ex, ey, ez = rays[ray + 4, 0], rays[ray + 4, 1], rays[ray + 4, 2]
                direction = dx + 0.13 * ex, dy + 0.13 * ey, dz + 0.13 * ez
                shares += _clear(density, start, direction, distance - 0.5)
            power *= shares * 8 / len(rays)
            red, green, blue = (
                red + power * light[3],
                green + power * light[4],
                blue + power * light[5],
            )
        _store(colours, at, red, green, blue)
    return colours


@njit(cache=True, nogil=True)
def _light_object(
    points: np.ndarray, normals: np.ndarray, density: np.ndarray, lights: np.ndarray
) -> np.ndarray:
    colours = np.full((len(points), 4), 255, np.uint8)
    for at in range(len(points)):
        x, y, z = points[at, 0], points[at, 1], points[at, 2]
        nx, ny, nz = normals[at, 0], normals[at, 1], normals[at, 2]
        front, back = 0.0, 0.0
        for reach in (0.1, 0.17, 0.26):
            front += _density_at(density, x + nx * reach, y + ny * reach, z + nz * reach)
            back += _density_at(density, x - nx * reach, y - ny * reach, z - nz * reach)
        shelter = (1 - 0.3 * min(1.5, front, back)) * (0.72 + 0.28 * min(1.0, y / 0.7))
        ambient = 0.58 + 0.35 * abs(ny) + 0.12 * abs(nx)
        red, green, blue = _AMBIENT[0] * ambient, _AMBIENT[1] * ambient, _AMBIENT[2] * ambient
        for light in lights:
            dx, dy, dz, _, power = _towards(light, x, y, z)
            power *= abs(dx * nx + dy * ny + dz * nz)
            red, green, blue = (
                red + power * light[3],
                green + power * light[4],
                blue + power * light[5],
            )
        _store(colours, at, red * shelter, green * shelter, blue * shelter)
    return colours
