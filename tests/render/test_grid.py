"""The 12 x 12 grid, and its occluders."""

import numpy as np
import pytest
import trimesh

from activeview.assets import Material
from activeview.errors import SettingError
from activeview.render import GRID_POSES, Cameras, render_frames, render_grid, render_views
from activeview.render.occlusion import draw_occluders
from tests.render.scenes import mesh_of, soup

SIDES = {
    "right": (1, 0, 0),
    "top": (0, 1, 0),
    "front": (0, 0, 1),
    "left": (0, 1, 1),
    "bottom": (1, 0, 1),
    "back": (1, 1, 0),
}
ALL_VIEWS = np.arange(144)


@pytest.fixture(scope="module")
def die():
    """The grid of a cube with a colour for each side."""
    box = trimesh.creation.box()
    side = np.c_[box.face_normals, -box.face_normals].argmax(axis=1)
    return render_grid(mesh_of(box.triangles, list(map(Material, SIDES.values())), side), 64)


def side_at(image, y=32, x=32):
    return next(name for name, rgb in SIDES.items() if tuple(image[y, x] > 70) == rgb)


def test_shape_and_background(die):
    assert (die.shape, die.dtype) == ((12, 12, 64, 64, 3), np.uint8)
    assert not die[:, :, 0, 0].any()


def test_row_0_looks_from_below_and_row_6_from_above(die):
    assert {side_at(image) for image in die[0]} == {"bottom"}
    assert {side_at(image) for image in die[6]} == {"top"}


def test_row_3_is_level_and_starts_at_the_front(die):
    assert [side_at(image) for image in die[3, ::3]] == ["front", "right", "back", "left"]
    assert side_at(die[3, 1], x=46) == "right"


def test_rows_1_to_5_are_upright_and_7_to_11_upside_down(die):
    def upper_and_lower(row):
        return side_at(die[row, 0], y=18), side_at(die[row, 0], y=46)

    for rows, sides in {
        (1, 2): ("front", "bottom"),
        (4, 5): ("top", "front"),
        (7, 8): ("back", "top"),
        (10, 11): ("bottom", "back"),
    }.items():
        assert [upper_and_lower(row) for row in rows] == [sides, sides]


def test_neighbours_are_30_degrees_apart_and_wrap():
    rotations = GRID_POSES[:, :3, :3].reshape(12, 12, 3, 3)
    for axis in (0, 1):
        trace = (rotations * np.roll(rotations, 1, axis)).sum(axis=(2, 3))
        assert np.allclose(np.degrees(np.arccos((trace - 1) / 2)), 30)


def test_the_unit_sphere_just_fits_every_view():
    ball = mesh_of(trimesh.creation.icosphere(3).triangles)
    masks = render_frames(ball, Cameras(GRID_POSES, 48, 48)).mask
    assert np.allclose(masks.mean(axis=(1, 2)), np.pi / 4, atol=0.015)


@pytest.mark.parametrize("size", [48, 37])
def test_turned_views_equal_drawn_ones(size):
    mesh = soup(0)
    grid = render_grid(mesh, size, background="teal").reshape(144, size, size, 3)
    drawn = render_frames(mesh, Cameras(GRID_POSES, size, size, background="teal")).rgb
    differs = np.abs(grid.astype(int) - drawn).max(axis=3) > 1
    assert differs.sum(axis=(1, 2)).max() <= 2  # a sample within rounding of an edge


def test_chosen_views_are_exactly_the_grid_s():
    mesh = soup(1)
    grid = render_grid(mesh, 32).reshape(144, 32, 32, 3)
    for views in ([143], [110, 40, 110, 40], np.random.default_rng(0).permutation(144)[:50]):
        assert np.array_equal(render_views(mesh, views, 32), grid[views])


@pytest.mark.parametrize("views", [[144], [-1], [1.5], [[1]], 3])
def test_views_out_of_range(views):
    with pytest.raises(SettingError, match="0 to 143"):
        render_views(soup(0), views)


def test_unknown_renderer():
    with pytest.raises(SettingError, match="numba, pyrender"):
        render_grid(soup(0), renderer="blender")


def occluded(views=ALL_VIEWS, seed=7, share=1 / 3):
    images = np.zeros((len(views), 30, 30, 3), np.uint8)
    draw_occluders(images, np.array(views), seed, share)
    return images


@pytest.mark.parametrize(("share", "side"), [(1 / 3, 10), (0.5, 15), (1, 30)])
def test_an_occluder_is_a_whole_square_of_one_colour(share, side):
    for image in occluded(share=share):
        covered = image.any(axis=2)
        assert covered.sum() == side**2
        assert np.ptp(np.argwhere(covered), axis=0).tolist() == [side - 1] * 2
        assert len(np.unique(image[covered], axis=0)) == 1


def test_occluders_reach_every_part_of_the_frame():
    images = np.concatenate([occluded(seed=seed) for seed in range(30)])
    assert images.any(axis=(0, 3)).all()


def test_an_occluder_is_fixed_by_the_object_and_the_view():
    images = occluded()
    assert np.array_equal(occluded([90, 3, 90]), images[[90, 3, 90]])
    assert len(np.unique(images, axis=0)) == 144
    assert (occluded(seed=2**127) != images).any(axis=(1, 2, 3)).all()
