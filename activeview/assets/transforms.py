"""Affine transforms of mesh parts."""

from dataclasses import replace

import numpy as np

from activeview.assets.mesh import Part


def transform_part(part: Part, transform: np.ndarray) -> Part:
    """Apply the (4, 4) matrix `transform`, which multiplies column vectors."""
    if np.array_equal(transform, np.eye(4)):
        return part
    linear = transform[:3, :3]
    # A reflection reverses the winding.
    order = slice(None, None, -1 if np.linalg.det(linear) < 0 else 1)
    normals = None if part.normals is None else _multiply(part.normals, np.linalg.pinv(linear))
    positions = _multiply(part.positions, linear.T) + transform[:3, 3]
    uvs, normals, colors = (
        None if corners is None else corners[:, order]
        for corners in (part.uvs, normals, part.colours)
    )
    return replace(part, positions=positions[:, order], uvs=uvs, normals=normals, colours=colors)


def _multiply(corners: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Compute `corners @ matrix` as one product, which is far faster than one for each face."""
    return (corners.reshape(-1, corners.shape[-1]) @ matrix).reshape(corners.shape)
