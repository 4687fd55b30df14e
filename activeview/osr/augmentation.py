"""RandAugment on the scale of the Semantic Shift Benchmark, whose protocol the paper follows.

torchvision's and timm's mean something far harsher by the same m: at n = 6 and m = 30 they black
out or push out of frame much of what is to be learnt.
"""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

_TOP_MAGNITUDE = 30
_GREY = (128, 128, 128)
# At the top magnitude. Lengths are shares of the side, from the benchmark's pixels at 448.
_DEGREES, _SHEAR, _SHIFT, _HOLE, _LIFT = 30, 0.3, 100 / 448, 40 / 448, 110


def rand_augment(
    photo: Image.Image, count: int, magnitude: int, rng: np.random.Generator
) -> Image.Image:
    """`count` changes to a square RGB photo, drawn with replacement from 16."""
    level, side = magnitude / _TOP_MAGNITUDE, photo.width

    def signed(most: float) -> float:
        return level * most * rng.choice((-1, 1))

    def enhanced(kind: type) -> Callable[[Image.Image], Image.Image]:
        return lambda image: kind(image).enhance(0.1 + 1.8 * level)

    def warped(entry: int, most: float) -> Callable[[Image.Image], Image.Image]:
        matrix = np.eye(2, 3).ravel()
        step = np.eye(6)[entry]
        return lambda image: image.transform(
            image.size, Image.Transform.AFFINE, tuple(matrix + step * signed(most)), fillcolor=_GREY
        )

    def holed(image: Image.Image) -> Image.Image:
        image, length = image.copy(), round(level * _HOLE * side)
        left, top = rng.integers(side - length + 1, size=2).tolist()
        image.paste(_GREY, (left, top, left + length, top + length))
        return image

    changes: list[Callable[[Image.Image], Image.Image]] = [
        ImageOps.autocontrast,
        ImageOps.equalize,
        ImageOps.invert,
        lambda image: ImageOps.posterize(image, max(1, int(4 * level))),
        lambda image: ImageOps.solarize(image, round(256 * level)),
        lambda image: ImageOps.solarize(image.point(lambda value: value + round(_LIFT * level))),
        *map(enhanced, (ImageEnhance.Color, ImageEnhance.Contrast)),
        *map(enhanced, (ImageEnhance.Brightness, ImageEnhance.Sharpness)),
        lambda image: image.rotate(signed(_DEGREES), fillcolor=_GREY),
        *(warped(entry, _SHEAR) for entry in (1, 3)),
        *(warped(entry, _SHIFT * side) for entry in (2, 5)),
        holed,
    ]
    for at in rng.integers(len(changes), size=count):
        photo = changes[at](photo)
    return photo
