"""Light, textures and glass, against the ray caster."""

import itertools

import numpy as np
import pytest
import trimesh

from activeview.assets import Material
from activeview.render import Cameras, render_frames
from tests.render.scenes import (
    SQUARE,
    SQUARE_UVS,
    cast,
    interior,
    interpolate,
    lit,
    look_at,
    mesh_of,
    opaque,
    panes,
    random_pose,
    soup,
)

WHITE, RED, GREEN, BLUE = (1, 1, 1), (0.7, 0, 0), (0, 0.7, 0), (0, 0, 0.7)
SLANTED = Cameras(look_at((0.5, -2.2, 1.2)), 80, 64, fov=50)
HEAD_ON = Cameras(look_at((0, 0, 3)), 32, 32, fov=20)


def colour(mesh, cameras):
    return render_frames(mesh, cameras).rgb[0].astype(float)


def error(mesh, cameras, paint):
    """From the ray caster's picture, off the edges. `paint` takes the faces and weights hit."""
    depth, faces, weights = cast(mesh, cameras)
    expected = lit(paint(faces, weights), interpolate(mesh.normals, faces, weights), cameras, depth)
    inside = interior(mesh, cameras)
    assert inside.sum() > 100
    return np.abs(colour(mesh, cameras) - expected)[inside]


def textured(texels, uvs=SQUARE_UVS, tint=WHITE):
    return mesh_of(SQUARE, [Material(tint, texture=texels)], uvs=uvs)


@pytest.mark.parametrize("seed", range(5))
def test_flat_faces_are_lit_on_both_sides(seed):
    mesh = soup(seed, 12)
    colours = np.array([material.colour for material in mesh.materials])
    errors = error(mesh, Cameras(random_pose(seed, 2.5), 96, 96), lambda faces, _: colours[faces])
    assert np.quantile(errors, 0.98) < 1  # a sliver can pass between a pixel's corners


def test_normals_are_interpolated():
    ball = trimesh.creation.icosphere(1, radius=0.8)
    mesh = mesh_of(ball.triangles, normals=ball.triangles)
    assert error(mesh, Cameras(random_pose(0, 3), 64, 64), lambda *_: 0.8).max() < 1


def test_vertex_colours_are_perspective_correct():
    colours = np.random.default_rng(0).integers(0, 256, (2, 3, 4), np.uint8)
    colours[..., 3] = 255
    mesh = mesh_of(SQUARE, [Material(WHITE)], colours=colours)
    assert error(mesh, SLANTED, lambda *hit: interpolate(colours[..., :3] / 255, *hit)).max() < 1


@pytest.mark.parametrize(
    "cameras", [SLANTED, Cameras(look_at((0, -0.5, 0.9), (0, 1, 0)), 80, 64, fov=80, near=0.8)]
)
@pytest.mark.parametrize("repeats", [1, -2])
def test_textures_are_perspective_correct_bilinear_and_wrapped(cameras, repeats):
    texels = np.random.default_rng(0).integers(0, 200, (3, 4, 3))
    mesh = textured(opaque(texels), SQUARE_UVS * repeats + 0.3, tint=(1, 0.5, 0.8))

    def paint(faces, weights):
        uvs = interpolate(mesh.uvs, faces, weights)
        tents = []
        for place, size in ((-uvs[..., 1], 3), (uvs[..., 0], 4)):
            gap = (place[..., None] * size - 0.5 - np.arange(size)) % size
            tents.append((1 - np.minimum(gap, size - gap)).clip(0))
        return np.einsum("hwr,hwc,rcn->hwn", *tents, texels / 255) * (1, 0.5, 0.8)

    assert error(mesh, cameras, paint).max() < 1


@pytest.mark.parametrize("side", [256, 250])
def test_a_fine_pattern_far_away_is_its_mean(side):
    checks = np.indices((side, side, 3))[:2].sum(axis=0) % 2 * 200
    assert error(textured(opaque(checks)), SLANTED, lambda *_: 100 / 255).max() < 3


def test_filtering_keeps_a_pattern_that_the_pixels_can_show():
    stripes = np.indices((256, 256, 3))[1] // 32 % 2 * 200
    row = colour(textured(opaque(stripes)), Cameras(look_at((0, 0, 3)), 32, 32, fov=36.87))[
        16, :, 0
    ]
    assert (row.reshape(4, 8)[:, 1:3] < 25).all() and (row.reshape(4, 8)[:, 5:7] > 150).all()


def test_a_smooth_surface_has_a_highlight():
    rough, smooth = (colour(panes((0, Material(BLUE, roughness=r))), HEAD_ON) for r in (1, 0.6))
    assert smooth[16, 16, 0] > rough[16, 16, 0] + 20


GLASS = [(0.3, RED, 0.3), (0.1, GREEN, 0.6), (-0.1, BLUE, 1.0), (-0.3, WHITE, 0.5)]


def composite(layers, background):
    """Each pane drawn alone and solid, then blended from the back."""
    image = np.full((32, 32, 3), background, float)
    for z, rgb, opacity in sorted(layers):
        image += opacity * (colour(panes((z, Material(rgb))), HEAD_ON) - image)
    return image


def through(layers, cameras=HEAD_ON):
    return colour(panes(*((z, Material(rgb, opacity)) for z, rgb, opacity in layers)), cameras)


def test_glass_blends_by_depth_in_any_order():
    expected = composite(GLASS, 0)
    for layers in itertools.permutations(GLASS):
        assert np.abs(through(layers) - expected).max() <= 1.5


def test_glass_over_the_background_has_no_seam_between_its_faces():
    cameras = Cameras(HEAD_ON.poses, 32, 32, fov=20, background="white")
    assert np.abs(through(GLASS[:2], cameras) - composite(GLASS[:2], 255)).max() <= 1.5


def test_the_nearest_four_layers_of_glass_are_kept():
    layers = [(at / 20, (RED, GREEN, BLUE)[at % 3], 0.3) for at in (3, 0, 6, 1, 5, 2, 4)]
    assert np.abs(through(layers) - composite(sorted(layers)[-4:], 0)).max() <= 1.5


def test_vertex_alpha_is_glass():
    mesh = mesh_of(
        SQUARE, [Material(RED)], colours=np.tile(np.uint8([255, 255, 255, 102]), (2, 3, 1))
    )
    assert np.abs(colour(mesh, HEAD_ON) - composite([(0, RED, 0.4)], 0)).max() <= 1.5


def test_depth_stops_at_glass_and_passes_through_holes():
    texels = opaque(np.full((64, 64, 3), 255))
    texels[:, :32, 3] = 0
    mesh = panes((0.5, Material(RED, 0.3, texture=texels)), (0, Material(BLUE)))
    depth = render_frames(mesh, HEAD_ON).depth[0]
    assert np.allclose(depth[:, :15], 3) and np.allclose(depth[:, 17:], 2.5)
