"""Outlines on the CPU."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def trace(
    images: np.ndarray, background: np.ndarray, across: np.ndarray, down: np.ndarray
) -> np.ndarray:
    """From (N, side, side * 3) and a row of background to (N, directions).

    A pixel's reach is its column's row of `across` less its row's of `down`.
    """
    found = np.zeros((len(images), across.shape[1]), np.float32)
    for image in range(len(images)):
        empty = True
        for y in range(images.shape[1]):
            row, differences = images[image, y], np.uint8(0)
            for at in range(len(row)):
                differences |= row[at] ^ background[at]
            if not differences:
                continue
            left, right = 0, len(row) - 1
            while row[left] == background[left]:
                left += 1
            while row[right] == background[right]:
                right -= 1
            for way in range(across.shape[1]):
                reach = max(across[left // 3, way], across[right // 3, way]) - down[y, way]
                found[image, way] = reach if empty else max(found[image, way], reach)
            empty = False
    return found
