import shutil

import numpy as np
import pytest

from activeview.cli.prepare import main, prepare
from activeview.envs.settings import EnvSettings
from activeview.errors import DataError, SettingError
from activeview.render import GRID_TWINS, render_views
from tests.perception import helpers
from tests.render.scenes import soup

SQUARE, SOLID = {"occlusion": 0.5}, {"occlusion": 0.5, "occluder": "solid"}


class Thumbnails(helpers.Counting):
    """Unlike hues, these tell a turn from a flip."""

    dim = 16

    def encode_images(self, images):
        super().encode_images(images)
        return 1 + images.reshape(len(images), 4, 10, 4, -1).mean(axis=(2, 4)).reshape(-1, 16)

    def encode_texts(self, texts):
        return np.eye(len(texts), 16)


def some_places(world):
    return world.start(np.random.default_rng(0), 300, {})


@pytest.mark.parametrize("size", [48, 37])
def test_a_twin_is_the_view_turned_pixel_for_pixel(size):
    grid = render_views(soup(0), np.arange(144), size)
    assert np.array_equal(grid[GRID_TWINS], np.rot90(grid, 2, axes=(1, 2)))


@pytest.mark.parametrize("changes", [{}, SQUARE, SQUARE | {"upright": True}, SOLID])
def test_turned_features_are_those_of_the_picture_seen(cubes, changes):
    world = helpers.world(cubes, encoder=Thumbnails(), **changes)
    places = some_places(world)
    raw = Thumbnails().encode_images(np.rot90(world.images(places), 2, axes=(1, 2)))
    turned = world.turned_features(places)
    assert turned.dtype == np.float16
    assert turned == pytest.approx(raw / np.linalg.norm(raw, axis=1)[:, None], abs=5e-4)
    assert np.abs(turned - world.features(places)).max() > 0.1


@pytest.mark.parametrize(("changes", "grids"), [({}, 0), (SOLID, 0), (SQUARE, 6)])
def test_only_squares_are_encoded_again_and_only_when_asked(cubes, changes, grids):
    helpers.prepared(cubes, **changes)
    for expected in (grids, 0):
        world = helpers.world(cubes, **changes)
        world.turned_features(some_places(world))
        assert world.source.encoder.grids == expected


def test_prepared_turns_serve_without_meshes(cubes, capsys):
    options = [f"--{name}={cubes[name]}" for name in ("data", "encoder", "size")]
    main([*options, "--occlusion=0.2", "--split=test", "--turned"])
    assert f"{3 * 4 * 144:,} views were encoded" in capsys.readouterr().out
    helpers.prepared(cubes, occlusion=1)
    shutil.rmtree(cubes["data"])
    world = helpers.world(cubes, "test", occlusion=1)
    assert world.turned_features(some_places(world)).any(axis=1).all()
    world = helpers.world(cubes, occlusion=1)
    with pytest.raises(DataError, match="prepare --turned"):
        world.turned_features(some_places(world))


def test_indoor_views_have_no_turns():
    with pytest.raises(SettingError, match="turned is for grid"):
        prepare(EnvSettings(env="orbit"), "all", turned=True)
