"""Mip chains, compared with Pillow's box filter."""

import numpy as np
import pytest
from PIL import Image

from activeview.render.mipmaps import get_mip_sizes, write_mip_chain


def test_get_mip_sizes_non_square():
    actual = get_mip_sizes(np.zeros((3, 10, 4), np.uint8))
    assert actual == [(10, 3), (5, 1), (2, 1), (1, 1)]


@pytest.mark.parametrize("transparent", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (64, 64), (4, 128), (24, 100), (37, 6)])
def test_write_mip_chain_matches_pillow(shape, transparent):
    texture = np.random.default_rng(0).integers(256, size=(*shape, 4), dtype=np.uint8)
    texture[..., 3] = 255
    if transparent:
        texture[-1, -1, 3] = 254
    image = Image.fromarray(texture)
    levels = []
    for size in get_mip_sizes(texture):
        image = image.resize(size, Image.Resampling.BOX)
        levels.append(np.asarray(image).reshape(-1, 4))
    expected = np.concatenate(levels)

    actual = np.zeros_like(expected)
    has_transparency = write_mip_chain(np.asfortranarray(texture), actual)

    assert has_transparency == transparent
    np.testing.assert_array_equal(actual, expected)
