"""Procedural textures. Those without colour of their own are tinted by their material."""

from functools import cache, lru_cache

import numpy as np
from numpy.random import RandomState  # whose streams, unlike Generator's, never change
from PIL import Image, ImageDraw

_INKS = np.array(
    [
        [(0.55, 0.16, 0.14), (0.87, 0.78, 0.62), (0.16, 0.20, 0.33)],
        [(0.22, 0.32, 0.47), (0.88, 0.86, 0.80), (0.72, 0.55, 0.30)],
        [(0.78, 0.73, 0.64), (0.42, 0.40, 0.38), (0.93, 0.91, 0.86)],
        [(0.27, 0.42, 0.37), (0.89, 0.84, 0.70), (0.70, 0.38, 0.24)],
        [(0.76, 0.47, 0.30), (0.93, 0.87, 0.76), (0.33, 0.27, 0.25)],
    ]
)


def _noise(random: RandomState, size: int, rows: int, columns: int) -> np.ndarray:
    """Smooth and tileable, within -1 to 1, with that many knots each way."""
    values = random.uniform(-1, 1, (rows, columns))
    for knots in (rows, columns):
        before, share = np.divmod(np.arange(size) * knots, size)
        ease = (share / size) ** 2 * (3 - 2 * share / size)
        values = values[before].T * (1 - ease) + values[(before + 1) % knots].T * ease
    return values


def _texels(values: np.ndarray) -> np.ndarray:
    texels = np.full((*values.shape[:2], 4), 255, np.uint8)
    texels[..., :3] = np.rint(np.atleast_3d(values).clip(0, 1) * 255)
    return texels


@cache
def boards() -> np.ndarray:
    """Sixteen boards across, each in two lengths."""
    random, (row, column) = RandomState(1), np.mgrid[:512, :512]
    board = row // 32
    along = (column + random.randint(512, size=16)[board]) % 512
    tone = random.uniform(0.78, 0.96, (16, 2))[board, along // 256]
    grain = 0.05 * _noise(random, 512, 200, 7) + 0.035 * _noise(random, 512, 48, 4)
    joints = (row % 32 == 0) | (along % 256 == 0)
    return _texels((tone + grain[row, along]) * np.where(joints, 0.66, 1))


@cache
def tiles() -> np.ndarray:
    """Four by four."""
    random, (row, column) = RandomState(2), np.mgrid[:256, :256]
    tone = random.uniform(0.91, 0.98, (4, 4))[row // 64, column // 64]
    grout = (row % 64 == 0) | (column % 64 == 0)
    return _texels(np.where(grout, 0.66, tone + 0.02 * _noise(random, 256, 24, 24)))


@cache
def mottle(strength: float) -> np.ndarray:
    """Paint when faint, carpet when strong."""
    random = RandomState(3)
    grain = _noise(random, 256, 128, 128) + 0.4 * _noise(random, 256, 12, 12)
    return _texels(1 + strength * (grain - 1))


@cache
def wood() -> np.ndarray:
    random = RandomState(4)
    return _texels(0.9 + 0.06 * _noise(random, 128, 64, 3) + 0.04 * _noise(random, 128, 12, 2))


@lru_cache(maxsize=32)
def rug(style: int) -> np.ndarray:
    random = RandomState(style)
    ground, light, accent = _INKS[random.randint(len(_INKS))]
    v, u = np.abs(np.mgrid[:256, :256] - 127.5) / 128
    edge, repeats = np.maximum(u, v), random.randint(2, 6)
    diamonds = np.abs(u * repeats % 1 - 0.5) + np.abs(v * repeats % 1 - 0.5)
    figure = (diamonds, u * repeats * 2 % 1, (u + v) * repeats % 1, u * 0 + 1)[random.randint(4)]
    colours = np.tile(ground, (256, 256, 1))
    colours[figure < 0.36] = (ground + light) / 2
    colours[figure < 0.18] = accent
    colours[edge > 0.8] = light
    colours[(edge > 0.83) & (edge < 0.93)] = accent
    colours[edge > 0.96] = ground
    return _texels(colours * (0.95 + 0.07 * _noise(random, 256, 128, 128))[..., None])


def _landscape(random: RandomState, sky: np.ndarray, land: np.ndarray, top: float) -> np.ndarray:
    down = np.linspace(0, 1, 128)[:, None]
    colours = np.tile((sky + (1 - sky) * (down / top).clip(0, 1) * 0.8)[:, None], (1, 128, 1))
    colours += (1 - colours) * _noise(random, 128, 12, 4).clip(0)[..., None] * 0.8
    leaves = 1 + 0.07 * _noise(random, 128, 40, 40)[..., None]
    for ridge, haze in enumerate((0.6, 0.3, 0.0)):
        line = top + 0.12 * ridge + 0.06 * _noise(random, 128, 2, 3 + 2 * ridge)[0]
        cover = ((down - line) * 80).clip(0, 1)[..., None]
        colours += cover * ((land + (1 - land) * haze) * leaves - colours)
    return colours


@cache
def outdoors() -> np.ndarray:
    sky, grass = np.array((0.68, 0.82, 1.0)), np.array((0.55, 0.70, 0.45))
    return _texels(_landscape(RandomState(5), sky, grass, 0.52))


@lru_cache(maxsize=64)
def painting(style: int) -> np.ndarray:
    """A landscape or an abstract, in a pale mount."""
    random = RandomState(style)
    inks = _INKS[random.randint(len(_INKS))]
    picture = Image.fromarray(_texels(_landscape(random, inks[2], inks[0], 0.42)))
    draw = ImageDraw.Draw(picture)
    if random.rand() < 0.45:
        draw.rectangle((0, 0, 128, 128), "#e6dfd0")
        for _ in range(9):
            (x, y), (width, height) = random.randint(5, 85, 2), random.randint(16, 50, 2)
            ink = tuple(int(255 * value) for value in inks[random.randint(3)])
            shape = draw.ellipse if random.rand() < 0.5 else draw.rectangle
            shape((x, y, x + width, y + height), ink)
    draw.rectangle((0, 0, 127, 127), outline="#f4f1ea", width=9)
    return np.asarray(picture)
