"""Coverage, depth and clipping, against the ray caster and plain geometry."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

from activeview.assets import Material
from activeview.errors import MeshError, SettingError
from activeview.render import Cameras, render_frames
from tests.render.scenes import SQUARE, cast, look_at, mesh_of, panes, random_pose, rays, soup


def assert_depth_matches(mesh, cameras):
    frames, (expected, _, _) = render_frames(mesh, cameras), cast(mesh, cameras)
    assert expected.any()
    # A pixel's centre can fall within rounding of an edge.
    assert (~np.isclose(frames.depth[0], expected, rtol=1e-3, atol=0)).sum() <= 1
    assert (frames.mask[0] != (expected > 0)).sum() <= 1
    assert frames.rgb[0].any(axis=2)[frames.mask[0]].mean() > 0.97


@pytest.mark.parametrize("seed", range(12))
def test_depth_and_mask_from_anywhere(seed):
    width, height, fov = np.random.default_rng(seed).integers(25, 90, 3).tolist()
    assert_depth_matches(soup(seed), Cameras(random_pose(seed, 2.0), width, height, fov))


@pytest.mark.parametrize("seed", range(12))
def test_a_camera_among_the_triangles_clips_at_the_near_plane(seed):
    cameras = Cameras(random_pose(seed, 0.1), 61, 47, fov=100, near=[0.01, 0.15][seed % 2])
    assert_depth_matches(soup(seed, 60), cameras)


@pytest.mark.parametrize("seed", range(8))
def test_a_closed_room_has_no_cracks(seed):
    room = trimesh.creation.box((3, 2, 4)).subdivide().subdivide()
    cameras = Cameras(random_pose(seed, 0.8), 96, 64, fov=110, background="red")
    frames = render_frames(mesh_of(room.triangles), cameras)
    points = cameras.poses[0, :3, 3] + rays(cameras) * frames.depth[0, ..., None]
    assert np.allclose(np.abs(points / (1.5, 1, 2)).max(axis=2), 1, atol=1e-3)
    assert np.ptp(frames.rgb, axis=3).max() <= 1


def test_a_floor_that_runs_behind_the_camera():
    floor = mesh_of(SQUARE[..., [0, 2, 1]] * 1000)
    cameras = Cameras(look_at((0, 1, 0), (0, 1, -1)), 40, 40, fov=90, near=2)
    frames = render_frames(floor, cameras)
    expected = 20 / (np.arange(40) - 19.5)
    expected[expected < 2] = 0
    assert np.allclose(frames.depth[0], expected[:, None], rtol=1e-3)
    assert (frames.rgb[0].any(axis=2) == (expected > 0)[:, None]).all()


def test_nothing_behind_the_camera_is_drawn():
    frames = render_frames(
        soup(0), Cameras(look_at((0, 0, 3), (0, 0, 4)), 32, 32, background="#123456")
    )
    assert not frames.mask.any() and (frames.rgb == (0x12, 0x34, 0x56)).all()


def test_a_ball_s_outline_and_depth():
    cameras = Cameras(look_at((0, 0, 3)), 100, 100, fov=60)
    frames = render_frames(mesh_of(trimesh.creation.icosphere(4).triangles), cameras)
    radius = 50 * np.tan(np.arcsin(1 / 3)) / np.tan(np.radians(30))
    assert frames.mask.sum() == pytest.approx(np.pi * radius**2, rel=0.01)
    assert frames.depth[0, 50, 50] == pytest.approx(2, abs=0.003)


def coverage(mesh, cameras):
    """How much of the background each pixel hides."""
    on_white = render_frames(mesh, replace(cameras, background="white")).rgb[0, ..., 0]
    return 1 - (on_white - render_frames(mesh, cameras).rgb[0, ..., 0].astype(int)) / 255


@pytest.mark.parametrize("seed", range(4))
def test_edges_are_anti_aliased(seed):
    mesh, cameras = soup(seed, 8), Cameras(random_pose(seed, 2.5), 49, 45)
    places = (np.argwhere(np.ones((8, 8))) + 0.5) / 8
    exact = np.mean([cast(mesh, cameras, within)[0] > 0 for within in places], axis=0)
    edge = (exact > 0) & (exact < 1)
    ours, jagged = coverage(mesh, cameras), cast(mesh, cameras)[0] > 0
    assert np.abs(ours - exact)[edge].mean() < 0.45 * np.abs(jagged - exact)[edge].mean()
    assert ours.sum() == pytest.approx(exact.sum(), rel=0.02)


def test_a_wire_thinner_than_a_pixel_is_unbroken():
    wire = mesh_of(SQUARE * (0.3 / 16, 2, 1))
    assert (coverage(wire, Cameras(look_at((0, 0, 1)), 32, 32, fov=90)).sum(axis=1) > 0.2).all()


def test_close_surfaces_keep_their_order():
    red, blue = Material((1, 0, 0)), Material((0, 0, 1))
    for order in (1, -1):
        mesh = panes(*[(0.001, red), (0, blue)][::order])
        rgb = render_frames(mesh, Cameras(look_at((1, 1, 3)), 32, 32, fov=15)).rgb
        assert (rgb[..., 0] > rgb[..., 2]).all()


@pytest.mark.parametrize("seed", range(3))
def test_nothing_that_shows_is_skipped_as_hidden(seed):
    assert_depth_matches(soup(seed, 300), Cameras(random_pose(seed, 2.0), 70, 50))


@pytest.mark.parametrize("tilt", [-1.5, 1.5])
def test_the_later_of_two_faces_in_one_place_shows_whichever_is_drawn_first(tilt):
    """Specks out of sight pull one square's packet towards the camera, and the other's away."""
    specks = np.repeat(SQUARE * 0.01 + (9, 0, 0), 7, axis=0)
    groups = [np.r_[SQUARE, specks + np.array([0, 0, z])] for z in (tilt, -tilt)]
    red, blue = Material((1, 0, 0)), Material((0, 0, 1))
    mesh = mesh_of(np.concatenate(groups), [red, blue], np.repeat([0, 1], 16))
    rgb = render_frames(mesh, Cameras(look_at((1, 1, 3)), 32, 32, fov=15)).rgb
    assert (rgb[..., 2] > rgb[..., 0]).all()


def test_a_frame_owes_nothing_to_the_one_before():
    poses = np.concatenate([random_pose(seed, 2.5) for seed in range(6)])
    mesh = soup(0)
    mesh = replace(
        mesh, materials=[replace(m, opacity=at % 3 / 2) for at, m in enumerate(mesh.materials)]
    )
    forwards = render_frames(mesh, Cameras(poses, 33, 31))
    backwards = render_frames(mesh, Cameras(poses[::-1], 33, 31))
    assert forwards.mask.any()
    for first, second in zip(forwards, backwards, strict=True):
        assert np.array_equal(first, second[::-1])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"width": 0}, "image side"),
        ({"height": 32.5}, "image side"),
        ({"width": 5000}, "image side"),
        ({"poses": np.eye(4)}, "shape"),
        ({"poses": np.full((1, 4, 4), np.nan)}, "finite"),
        ({"poses": np.zeros((1, 4, 4))}, "inverse"),
        ({"fov": 180}, "fov"),
        ({"near": 0}, "near"),
        ({"background": "blak"}, "blak"),
    ],
)
def test_impossible_cameras(settings, cause):
    with pytest.raises(SettingError, match=cause):
        Cameras(**{"poses": look_at((0, 0, 3))} | settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("faces", np.array([(0, 1, 2), (3, 4, 6)])),
        ("face_material", np.array([0, -1])),
        ("vertices", np.full((6, 3), np.nan)),
        ("uvs", np.zeros((1, 3, 2))),
    ],
)
def test_a_mesh_that_the_kernels_would_overrun_is_refused(name, value):
    with pytest.raises(MeshError, match=f"mesh.{name}"):
        render_frames(replace(mesh_of(SQUARE), **{name: value}), Cameras(look_at((0, 0, 3))))
