"""The colour of a face at a pixel, for any kernel.

The only lamp sits at the camera, so shading says nothing about the absolute pose, and a view turned
about its axis is the same picture turned. Light is added in squared sRGB, which is nearly linear.
"""

import numpy as np

from activeview.render.drawable import Drawable
from activeview.render.geometry import Point, corner_areas, face_points, pixel_ray
from activeview.render.jit import HALF, ONE, ZERO, shared, single
from activeview.render.lane_memory import fetch, gather
from activeview.render.lanes import as_int, as_single, bits, exponent, floor, sqrt, where

Colour = tuple[float, float, float, float]
Level = tuple[int, int, int]  # a texture's first texel, width and height
TexelQuad = tuple[int, int, int, int]  # upper left, upper right, lower left, lower right
Surface = tuple[Colour, Point, float, float]  # colour, normal, depth, roughness ** 4

AMBIENT = single(0.2)
# Divided by the squared distance: about 0.75 on the near side of an object on the grid.
LAMP = single(4.7)
# A dielectric reflects 4%, over the 4 in the microfacet formula. It keeps black things visible.
_SHEEN = single(0.01)
_PER_BYTE = single(1 / 255)
_TINY = single(1e-20)
_BYTE = single(255)


@shared
def corner_uvs(uvs: np.ndarray, face: int) -> tuple[Point, Point]:
    u0, v0, u1, v1, u2, v2 = gather(uvs, face, 6)
    return (u0, u1, u2), (v0, v1, v2)


@shared
def weighted(values: Point, weights: Point) -> float:
    return weights[0] * values[0] + weights[1] * values[1] + weights[2] * values[2]


@shared
def _weights(areas: Point) -> Point:
    scale = ONE / (areas[0] + areas[1] + areas[2])
    return areas[0] * scale, areas[1] * scale, areas[2] * scale


@shared
def clamped_weights(areas: Point) -> Point:
    """A pixel's centre may lie outside a face that covers one of its samples."""
    sign = where(areas[0] + areas[1] + areas[2] < 0, -ONE, ONE)
    a, b, c = areas[0] * sign, areas[1] * sign, areas[2] * sign
    return _weights((max(_TINY, a), max(_TINY, b), max(_TINY, c)))


@shared
def _neighbours(coordinate: float, size: int) -> tuple[int, int, float]:
    """The texels on either side of a coordinate, wrapped, and the second one's share."""
    position = (coordinate - floor(coordinate)) * as_single(size) + HALF
    after = as_int(max(ZERO, min(as_single(size), position)))
    return (
        where(after == 0, size, after) - 1,
        where(after == size, 0, after),
        position - as_single(after),
    )


@shared
def unpacked(rgba: int) -> Colour:
    red, green = as_single(rgba & 255), as_single(rgba >> 8 & 255)
    return red, green, as_single(rgba >> 16 & 255), as_single(rgba >> 24 & 255)


@shared
def _byte(value: float) -> int:
    return as_int(max(ZERO, min(ONE, value)) * _BYTE + HALF)


@shared
def packed(colour: Colour) -> int:
    """From 0-1 to RGBA in an int32, red lowest."""
    return (
        _byte(colour[0]) | _byte(colour[1]) << 8 | _byte(colour[2]) << 16 | _byte(colour[3]) << 24
    )


@shared
def blend(below: Colour, above: Colour, share: float) -> Colour:
    return (
        below[0] + share * (above[0] - below[0]),
        below[1] + share * (above[1] - below[1]),
        below[2] + share * (above[2] - below[2]),
        below[3] + share * (above[3] - below[3]),
    )


@shared
def get_texel_indices(level: Level, u: float, v: float) -> tuple[TexelQuad, tuple[float, float]]:
    """Return the indices of a bilinear sample's four texels, and its x and y fractions."""
    start, width, height = level
    left, right, x_fraction = _neighbours(u, width)
    upper_row, lower_row, y_fraction = _neighbours(ZERO - v, height)
    upper = start + upper_row * width
    lower = start + lower_row * width
    return (upper + left, upper + right, lower + left, lower + right), (x_fraction, y_fraction)


@shared
def blend_texels(texels: TexelQuad, fractions: tuple[float, float]) -> Colour:
    """Interpolate four packed RGBA texels bilinearly. The result is in 0-255."""
    upper = blend(unpacked(texels[0]), unpacked(texels[1]), fractions[0])
    lower = blend(unpacked(texels[2]), unpacked(texels[3]), fractions[0])
    return blend(upper, lower, fractions[1])


@shared
def sample_texture(texels: np.ndarray, level: Level, u: float, v: float) -> Colour:
    """Bilinear, in 0-255."""
    (a, b, c, d), fractions = get_texel_indices(level, u, v)
    quad = (fetch(texels, a), fetch(texels, b), fetch(texels, c), fetch(texels, d))
    return blend_texels(quad, fractions)


@shared
def _stride(us: Point, vs: Point, level: Level, here: Point, there: Point) -> float:
    """The squared distance in texels between two points of a face."""
    step = (there[0] - here[0], there[1] - here[1], there[2] - here[2])
    across = weighted(us, step) * as_single(level[1])
    down = weighted(vs, step) * as_single(level[2])
    return across * across + down * down


@shared
def mip_steps(
    corners: tuple[Point, Point, Point], us: Point, vs: Point, level: Level, x: float, y: float
) -> int:
    """How many levels above `level` a texel is nearest in size to a pixel's longer side."""
    a, b, c = corners
    here = _weights(corner_areas(a, b, c, x, y))
    footprint = max(
        _stride(us, vs, level, here, _weights(corner_areas(a, b, c, x + ONE, y))),
        _stride(us, vs, level, here, _weights(corner_areas(a, b, c, x, y + ONE))),
    )
    return (exponent(max(ONE, footprint)) + 1) >> 1


@shared
def tinted(colour: Colour, tint: Colour) -> Colour:
    return (
        colour[0] * (tint[0] * _PER_BYTE),
        colour[1] * (tint[1] * _PER_BYTE),
        colour[2] * (tint[2] * _PER_BYTE),
        colour[3] * (tint[3] * _PER_BYTE),
    )


@shared
def corner_tint(colours: tuple[int, int, int], weights: Point) -> Colour:
    p, q, r = unpacked(colours[0]), unpacked(colours[1]), unpacked(colours[2])
    red, green = weighted((p[0], q[0], r[0]), weights), weighted((p[1], q[1], r[1]), weights)
    blue, alpha = weighted((p[2], q[2], r[2]), weights), weighted((p[3], q[3], r[3]), weights)
    return red, green, blue, alpha


@shared
def interpolate_vector(corners: tuple[Point, Point, Point], barycentrics: Point) -> Point:
    """Interpolate one vector for each corner of a face. The result is not normalized."""
    a, b, c = corners
    return (
        weighted((a[0], b[0], c[0]), barycentrics),
        weighted((a[1], b[1], c[1]), barycentrics),
        weighted((a[2], b[2], c[2]), barycentrics),
    )


@shared
def surface_at(mesh: Drawable, points: np.ndarray, face: int, x: float, y: float) -> Surface:
    """A face before lighting. `points` are the mesh's projected vertices."""
    a, b, c = face_points(points, mesh.faces, face)
    weights = clamped_weights(corner_areas(a, b, c, x, y))
    material = fetch(mesh.face_material, face)
    red, green, blue, opacity, roughness = gather(mesh.materials, material, 5)
    colour = (red, green, blue, opacity)

    if len(mesh.mips):
        mip, mip_count = gather(mesh.material_mips, material, 2)
        if bits(mip_count > 0):
            us, vs = corner_uvs(mesh.uvs, face)
            steps = mip_steps((a, b, c), us, vs, gather(mesh.mips, mip, 3), x, y)
            level = gather(mesh.mips, mip + max(0, min(mip_count - 1, steps)), 3)
            texel = sample_texture(mesh.texels, level, weighted(us, weights), weighted(vs, weights))
            colour = where(mip_count > 0, tinted(colour, texel), colour)
    if len(mesh.colours):
        colour = tinted(colour, corner_tint(gather(mesh.colours, face, 3), weights))

    n = gather(mesh.normals, face, 9)
    normal = interpolate_vector(
        ((n[0], n[1], n[2]), (n[3], n[4], n[5]), (n[6], n[7], n[8])), weights
    )
    return colour, normal, weighted((a[2], b[2], c[2]), weights), roughness


@shared
def light(surface: Surface, ray: Point) -> Colour:
    """Lit sRGB and opacity, in 0-1."""
    colour, (nx, ny, nz), depth, roughness = surface
    rx, ry, rz = ray
    ray_squared, along = rx * rx + ry * ry + rz * rz, nx * rx + ny * ry + nz * rz
    # Squared, so that both sides of a face are lit alike.
    cosine_squared = along * along / (ray_squared * (nx * nx + ny * ny + nz * nz) + _TINY)
    lamp = LAMP / (ray_squared * depth * depth + _TINY)
    diffuse = AMBIENT + lamp * sqrt(cosine_squared)
    spread = cosine_squared * (roughness - ONE) + ONE
    sheen = lamp * _SHEEN * roughness / (spread * spread)
    return (
        sqrt(min(ONE, colour[0] * colour[0] * diffuse + sheen)),
        sqrt(min(ONE, colour[1] * colour[1] * diffuse + sheen)),
        sqrt(min(ONE, colour[2] * colour[2] * diffuse + sheen)),
        colour[3],
    )


@shared
def shade(
    mesh: Drawable, camera: np.ndarray, points: np.ndarray, face: int, x: float, y: float
) -> Colour:
    return light(surface_at(mesh, points, face, x, y), pixel_ray(camera, x, y))
