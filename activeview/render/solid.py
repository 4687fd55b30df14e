"""The solid occluder: a curved bank that stands on the target's floor, part of the way round it."""

import numpy as np

from activeview.assets.mesh import Material, Mesh
from activeview.assets.surface import corner_normals
from activeview.render.camera import GRID_POSES, GRID_SOURCES, Cameras
from activeview.render.views import get_renderer

# Part of the solid's cache variant. Raise it when its shape or colour changes a pixel.
SOLID_VERSION = 1

# Outside the unit sphere, so it touches no target and its size says nothing about one.
_RADIUS, _HALF_THICKNESS = 1.15, 0.12
_CREST, _SWELL = 0.7, 0.12  # its height above the target's centre, and that of each wave on it
# How far its colour is from the background's towards grey: it should not draw the encoder's eye.
_CONTRASTS = (0.16, 0.32)
_ALONG, _AROUND = 49, 13


def solid_beside(target: Mesh, seed: int, share: float, background: str = "black") -> Mesh:
    """It spans `share` of the circle round the target. The seed picks its side, crest and shade."""
    # PCG64's raw stream is frozen across NumPy versions, unlike a Generator's methods.
    side, shade, *phases = np.random.PCG64(seed).random_raw(4) / 2.0**64
    floor = target.vertices[:, 1].min()
    along = -np.cos(np.linspace(0, np.pi, _ALONG))[:, None]
    around = np.linspace(0, np.pi, _AROUND)
    azimuth = 2 * np.pi * side + np.pi * share * along
    waves = sum(np.sin(n * azimuth + 2 * np.pi * p) for n, p in zip((3, 7), phases, strict=True))
    taper = (1 - along**6) ** (1 / 3)
    radius = _RADIUS + _HALF_THICKNESS * taper * np.cos(around)
    rise = (_CREST + _SWELL * waves - floor) * taper * np.abs(np.sin(around)) ** 0.5
    points = np.stack([radius * np.sin(azimuth), floor + rise, radius * np.cos(azimuth)], axis=-1)

    # Each ring of points is an arch, whose last point joins its first along the floor.
    ring = np.arange(_ALONG * _AROUND, dtype=np.int32).reshape(_ALONG, _AROUND)
    turned = np.roll(ring, -1, axis=1)
    quads = np.stack([ring[:-1], ring[1:], turned[1:], turned[:-1]], axis=-1).reshape(-1, 4)
    vertices, faces = (
        points.reshape(-1, 3).astype(np.float32),
        np.r_[quads[:, :3], quads[:, [0, 2, 3]]],
    )
    behind = np.divide(Cameras(GRID_POSES, background=background).background_rgb(), 255)
    colour = behind + (0.5 - behind) * np.interp(shade, (0, 1), _CONTRASTS)
    count = len(faces)
    return Mesh(
        vertices=vertices,
        faces=faces,
        normals=corner_normals(vertices, faces, np.zeros((count, 3, 3), np.float32)),
        uvs=np.zeros((count, 3, 2), np.float32),
        colours=np.full((count, 3, 4), 255, np.uint8),
        face_material=np.zeros(count, np.int32),
        one_sided=np.zeros(count, bool),
        materials=(Material(tuple(colour.tolist())),),
    )


def together(target: Mesh, solid: Mesh) -> Mesh:
    """One mesh, not scaled again, so the target keeps its place in every frame."""
    offsets = {"faces": len(target.vertices), "face_material": len(target.materials)}
    arrays = {}
    for name in ("vertices", "faces", "normals", "uvs", "colours", "face_material", "one_sided"):
        added = getattr(solid, name)
        arrays[name] = np.r_[
            getattr(target, name), added + offsets[name] if name in offsets else added
        ]
    return Mesh(**arrays, materials=target.materials + solid.materials, missing=target.missing)


def hidden_shares(target: Mesh, solid: Mesh, size: int, renderer: str) -> np.ndarray:
    """For each view of the grid, the share of the target's pixels that the solid is in front of."""
    sources, source_of = np.unique(GRID_SOURCES, return_inverse=True)
    cameras, back_end = Cameras(GRID_POSES[sources], size, size), get_renderer(renderer)
    behind, before = back_end.depth(target, cameras), back_end.depth(solid, cameras)
    hidden = np.count_nonzero((before > 0) & (before < behind), axis=(1, 2))
    return (hidden / np.count_nonzero(behind, axis=(1, 2)).clip(1))[source_of]
