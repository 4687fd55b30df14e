"""Build the mip chains of a mesh's textures in one texel array."""

from itertools import pairwise

import numpy as np
from PIL import Image

from activeview.render.jit import kernel, kernel_helper

_OPAQUE_BLACK = 0xFF000000  # the least opaque texel, as a little-endian uint32


def get_mip_sizes(texture: np.ndarray) -> list[tuple[int, int]]:
    """Return the width and height of each mip level of `texture`, down to 1 x 1."""
    height, width = texture.shape[:2]
    level_count = max(width, height).bit_length()
    return [(max(1, width >> level), max(1, height >> level)) for level in range(level_count)]


def write_mip_chain(texture: np.ndarray, texels: np.ndarray) -> bool:
    """Write every mip level of `texture` with a box filter, and return whether it has transparency.

    Args:
        texture: uint8 RGBA (H, W, 4).
        texels: uint8 (T, 4), contiguous, with exactly the texel count of `get_mip_sizes(texture)`.
    """
    levels = []
    start = 0
    for width, height in get_mip_sizes(texture):
        levels.append(texels[start : start + width * height].reshape(height, width, 4))
        start += width * height
    levels[0][:] = texture
    has_transparency = bool(levels[0].view("<u4").min() < _OPAQUE_BLACK)
    # In RGBA mode Pillow weights colors by alpha, which changes nothing in an opaque texture.
    mode = "RGBA" if has_transparency else "RGBX"
    for source, target in pairwise(levels):
        height, width = source.shape[:2]
        if has_transparency or height % 2 or width % 2:
            image = Image.frombuffer(mode, (width, height), source, "raw", mode, 0, 1)
            target[:] = image.resize((target.shape[1], target.shape[0]), Image.Resampling.BOX)
        else:
            _downsample_by_two(source.view(np.uint32)[..., 0], target.view(np.uint32)[..., 0])
    return has_transparency


@kernel_helper
def _average_bytes(first: int, second: int) -> int:
    """Return (first + second + 1) >> 1 for each of the four bytes of two uint32."""
    return (first | second) - ((first ^ second) >> 1 & 0x7F7F7F7F)


@kernel
def _downsample_by_two(source: np.ndarray, target: np.ndarray) -> None:
    """Average 2 x 2 packed texels. Like Pillow, it rounds once after each axis."""
    for y in range(target.shape[0]):
        for x in range(target.shape[1]):
            upper = _average_bytes(source[2 * y, 2 * x], source[2 * y, 2 * x + 1])
            lower = _average_bytes(source[2 * y + 1, 2 * x], source[2 * y + 1, 2 * x + 1])
            target[y, x] = _average_bytes(upper, lower)
