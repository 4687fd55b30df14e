"""The solid occluder, against rays cast in float64."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from activeview.analysis.methods import Methods
from activeview.analysis.rollouts import record
from activeview.assets.files import MeshSource
from activeview.assets.loading import read_mesh
from activeview.envs.settings import EnvSettings
from activeview.errors import DataError, SettingError
from activeview.render import GRID_POSES, Cameras
from activeview.render.solid import solid_beside
from tests import toys
from tests.perception import helpers
from tests.render.opengl import skip_without_opengl
from tests.render.scenes import cast, rays, soup

SOLID = {"occluder": "solid", "occlusion": 1}


def every_view(world, at=0):
    return world.start(np.random.default_rng(0), 144, {"object": at, "view": np.arange(144)})


def cast_views(target, solid, size):
    """bool (144, size, size) twice: the target's pixels, and those with the solid in the way."""
    corners = solid.vertices[solid.faces].astype(float)
    seen, hidden = np.zeros((2, 144, size, size), bool)
    for view, pose in enumerate(GRID_POSES):
        camera = Cameras(pose[None], size, size)
        depth = cast(target, camera)[0]
        seen[view] = depth > 0
        # The solid is outside the unit sphere, so only faces on the camera's side can be first.
        cones = corners[(corners @ pose[:3, 2]).max(axis=1) > -0.3] - pose[:3, 3]
        cones = cones[np.abs(np.linalg.det(cones)) > 1e-12]
        a, b, c = np.linalg.inv(cones).transpose(2, 0, 1) @ rays(camera)[seen[view]].T
        hits = (a >= 0) & (b >= 0) & (c >= 0) & ((a + b + c) * depth[seen[view]] > 1)
        hidden[view][seen[view]] = hits.any(axis=0)
    return seen, hidden


@pytest.mark.parametrize("renderer", ["numba", "pyrender"])
def test_flags_and_pixels_agree_with_cast_rays(world, renderer):
    if renderer == "pyrender":
        skip_without_opengl()
    look = {"renderer": renderer, "size": 24}
    grid, clear = world("test", **SOLID, **look), world("test", **look)
    places = every_view(grid)
    target = read_mesh(MeshSource(grid.items[0].file))
    seen, hidden = cast_views(
        target, solid_beside(target, int(grid.objects.digests[0], 16), 1 / 3), 24
    )

    info, counts = grid.describe(places), hidden.sum(axis=(1, 2))
    assert info["hidden"] * seen.sum(axis=(1, 2)) == pytest.approx(counts, abs=2.5)
    assert info["occluded"][counts > 2].all() and (info["occluded"] != (counts > 0)).sum() <= 2
    assert 20 < info["occluded"].sum() < 60 and info["hidden"].max() > 0.9

    def inside(mask):  # away from the edges, which are smoothed
        shifts = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1)]
        return np.all([np.roll(mask, shift, axis=(1, 2)) for shift in shifts], axis=0)

    change = np.abs(grid.images(places).astype(int) - clear.images(places)).max(axis=3)
    assert change[inside(seen & ~hidden)].max() == 0  # so the framing is the same too
    assert (change[inside(hidden)] > 0).mean() > 0.98


def test_blocked_views_are_one_patch_that_differs_between_objects(world):
    grid, directions, patches = world("all", **SOLID), GRID_POSES[:, :3, 2], set()
    for at in range(8):
        blocked = grid.describe(every_view(grid, at))["occluded"]
        adjacent = directions[blocked] @ directions[blocked].T > np.cos(np.radians(31))
        assert connected_components(adjacent)[0] == 1
        assert not blocked[:12].any() and not blocked[72:84].any()  # from below and above
        patches.add(blocked.tobytes())
    assert len(patches) > 5


@pytest.mark.parametrize("share", [0.01, 1 / 3, 1])
def test_it_stands_on_the_floor_clear_of_any_target(share):
    for seed in range(5):
        target = soup(seed)
        solid = solid_beside(target, seed, share)
        assert solid.vertices[:, 1].min() == pytest.approx(target.vertices[:, 1].min())
        assert np.hypot(*solid.vertices[solid.faces].mean(axis=1)[:, ::2].T).min() > 1
        other = solid_beside(soup(seed + 1), seed, share)
        assert np.array_equal(solid.vertices[:, ::2], other.vertices[:, ::2])


def test_its_size_and_colour_follow_the_settings(world):
    def grid(**changes):
        made = world("test", **SOLID, **changes)
        places = every_view(made)
        return made.describe(places)["hidden"], made.images(places)

    (narrow, _), (usual, on_black) = grid(occluder_size=0.1), grid()
    wide, on_white = grid(occluder_size=0.7, background="white")
    assert 0 < np.count_nonzero(narrow) < np.count_nonzero(usual) < np.count_nonzero(wide)
    assert np.median(on_black[usual.argmax()]) < 80 < 180 < np.median(on_white[wide.argmax()])


def test_an_episode_has_it_throughout_or_not_at_all(make_vec):
    envs = make_vec(20_000, occluder="solid", occlusion=0.35)
    first = envs.reset(seed=0)[1]
    later = envs.step(np.full(envs.num_envs, 24))[-1]
    assert first["solid"].mean() == pytest.approx(0.35, abs=0.012)
    assert np.array_equal(first["solid"], later["solid"])
    assert not later["occluded"][~later["solid"]].any()
    assert (first["occluded"] & ~later["occluded"]).any()
    clear = make_vec(20_000).reset(seed=0)[1]
    assert all(np.array_equal(clear[key], first[key]) for key in ("object", "view"))
    higher = make_vec(20_000, occluder="solid", occlusion=0.5).reset(seed=0)[1]
    assert (first["solid"] <= higher["solid"]).all()


def test_pixels_and_features_show_the_same_solid(make_vec):
    clear, _ = make_vec(60, obs="both").reset(seed=0)
    obs, info = make_vec(60, obs="both", occluder="solid", occlusion=0.5).reset(seed=0)
    changed = (obs["image"] != clear["image"]).any(axis=(1, 2, 3))
    assert np.array_equal(changed, info["solid"]) and 15 < changed.sum() < 45
    raw = toys.HueEncoder().encode_images(obs["image"])
    assert obs["feature"] == pytest.approx(raw / np.linalg.norm(raw, axis=1)[:, None], abs=5e-4)


def test_one_block_serves_every_level_and_a_machine_without_meshes(cubes):
    def seen():
        grid = helpers.prepared(cubes, "test", **SOLID)
        places = every_view(grid)
        return grid.features(places).tolist(), grid.describe(places)["hidden"].tolist()

    assert helpers.grids_encoded(cubes, "test", occlusion=0.2) == 8
    assert helpers.grids_encoded(cubes, "test", occluder="solid", occlusion=0.2) == 4
    assert helpers.grids_encoded(cubes, "test", **SOLID) == 0
    expected = seen()
    helpers.prepared(cubes, "test", **SOLID, occluder_size=0.5)
    shutil.rmtree(cubes["data"])
    assert seen() == expected
    with pytest.raises(DataError, match="--occluder"):
        helpers.prepared(cubes, "test", **SOLID, occluder_size=0.2)


def test_a_cache_from_before_the_indoor_table_takes_it(world):
    clear = world("test")
    clear.prepare()
    with closing(sqlite3.connect(clear.source.cache.folder / "index.sqlite")) as index:
        index.execute("DROP TABLE viewpoints")
    grid = world("test", **SOLID)
    assert grid.describe(every_view(grid))["occluded"].any()


def test_a_broken_mesh_is_left_out(cubes, world, tmp_path):
    (tmp_path / "cubes/red/test/3.ply").write_bytes(b"")
    assert len(world("test", **SOLID).prepare()) == 3


def test_a_rollout_shows_it(world):
    grid = world("test", **SOLID)
    (method,) = Methods(grid).named("largest-step+entropy")
    rollout = record(grid, method, np.random.default_rng(0), {"object": 0, "view": 40})
    assert np.array_equal(rollout.images[0], grid.images(every_view(grid))[40])


def test_settings_that_cannot_give_it_say_so(world, caplog):
    with pytest.raises(SettingError, match="square, solid"):
        EnvSettings(occluder="wall")
    with pytest.raises(SettingError, match="occluder is for grid"):
        EnvSettings(env="orbit", occluder="solid")
    world(occluder="solid")
    assert "no episode has the solid" in caplog.text
