"""Find inside-out shells, such as cartoon outlines, which rely on glTF's back-face culling.

Other faces are drawn from both sides, so that a face with the wrong winding leaves no hole.
"""

from dataclasses import replace

import numpy as np

from activeview.assets.mesh import Part

_MAX_OPEN_FRACTION = 0.1  # the length of the summed area vectors, over the total area
_MIN_RELATIVE_VOLUME = 1e-6  # over the cube of the bounding box's longest side
_BOUNDS_TOLERANCE = 0.01  # over the bounding box's longest side


def cull_enclosing_shells(parts: list[Part], single_sided_flags: list[bool]) -> list[Part]:
    """Make each single-sided, inside-out part one-sided if it encloses a part that is not."""
    if len(parts) < 2:
        return parts
    inverted_mask = np.array(
        [
            is_single_sided and _is_inside_out(part.positions)
            for part, is_single_sided in zip(parts, single_sided_flags, strict=True)
        ]
    )
    if not inverted_mask.any():
        return parts
    lows = np.array([part.positions.min(axis=(0, 1)) for part in parts])
    highs = np.array([part.positions.max(axis=(0, 1)) for part in parts])
    other_lows = lows[~inverted_mask]
    other_highs = highs[~inverted_mask]
    parts = list(parts)
    for index in np.flatnonzero(inverted_mask):
        margin = _BOUNDS_TOLERANCE * (highs[index] - lows[index]).max()
        is_inside = (other_lows >= lows[index] - margin) & (other_highs <= highs[index] + margin)
        if is_inside.all(axis=1).any():
            parts[index] = replace(parts[index], one_sided=True)
    return parts


def _is_inside_out(positions: np.ndarray) -> bool:
    """Return whether (F, 3, 3) triangles are nearly closed and have a negative signed volume."""
    first_corners = positions[:, 0] - positions[:, 0].mean(axis=0)
    area_vectors = np.cross(positions[:, 1] - positions[:, 0], positions[:, 2] - positions[:, 0])
    volume = np.vdot(first_corners, area_vectors) / 6
    if not volume < 0 or -volume < _MIN_RELATIVE_VOLUME * np.ptp(positions, (0, 1)).max() ** 3:
        return False
    total_area = np.linalg.norm(area_vectors, axis=1).sum()
    return bool(np.linalg.norm(area_vectors.sum(axis=0)) < _MAX_OPEN_FRACTION * total_area)
