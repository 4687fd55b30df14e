from dataclasses import replace

import imageio.v3 as imageio
import numpy as np
import pytest
from PIL import Image

from activeview.analysis.methods import Methods
from activeview.analysis.rollout_picture import draw_step
from activeview.analysis.rollouts import record, write_rollouts
from activeview.errors import SettingError
from activeview.outputs import IMAGE, write_output


def best_baseline(world):
    return Methods(world).named("largest-step+entropy")[0]


@pytest.fixture
def rollout(world):
    grid = world("test")
    return record(grid, best_baseline(grid), np.random.default_rng(0), {"object": 1, "view": 131})


def test_a_rollout_holds_what_was_seen_and_done(rollout):
    assert rollout.map.cells.tolist() == [[10, 11], [0, 1], [2, 3], [4, 5], [6, 7], [8, 9]]
    assert rollout.moves == ["row +2, column +2"] * 5
    tile = rollout.map.mosaic.reshape(12, 28, 12, 28, 3)[4, :, 5]
    assert (tile == np.asarray(Image.fromarray(rollout.images[3]).resize((28, 28)))).all()
    assert [len(weights) for weights in rollout.weights] == [1, 2, 3, 4, 5, 6]
    np.testing.assert_allclose(rollout.fused[0], rollout.alone[0], atol=0.01)
    assert rollout.vocabulary[rollout.fused[-1].argmax()] == "green"


@pytest.mark.parametrize("part", ["images", "map", "moves", "weights", "fused", "alone"])
def test_the_picture_shows_each_part(rollout, part):
    altered = {
        "images": 255 - rollout.images,
        "map": replace(rollout.map, cells=(rollout.map.cells + 1) % 12),
        "moves": ["stay"] * 5,
        "weights": [weights[::-1] for weights in rollout.weights],
        "fused": rollout.fused[:, ::-1],
        "alone": rollout.alone[:, ::-1],
    }
    assert draw_step(rollout, 3) != draw_step(replace(rollout, **{part: altered[part]}), 3)


def test_class_names_are_not_read_as_formulas(rollout):
    names = tuple(rf"$\{name}$" for name in rollout.vocabulary)
    assert draw_step(replace(rollout, vocabulary=names), 0) != draw_step(rollout, 0)


def test_gif_and_mp4_show_the_same_episode(world, tmp_path):
    grid = world("test", views=3)
    for name in ("it.gif", "it.mp4"):
        write_rollouts(grid, best_baseline(grid), tmp_path / "new" / name, objects=["Green"])
    film = imageio.imread(tmp_path / "new/it.mp4", plugin="FFMPEG", index=None)
    with Image.open(tmp_path / "new/it.gif") as gif:
        assert (gif.n_frames, len(film)) == (3, 4)
        gif.seek(2)
        assert gif.info["duration"] == 2000
        assert np.abs(np.asarray(gif.convert("RGB"), float) - film[-1]).mean() < 4


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("it.avi", {}, r"\.gif or an \.mp4"),
        ("it.gif", {"objects": ["teal"]}, "its classes are blue, green, red, yellow"),
        ("it.gif", {"objects": ["4"]}, "from 0 to 3"),
        ("it.gif", {"episodes": 0}, "episodes"),
    ],
)
def test_a_bad_request_keeps_the_old_file(world, tmp_path, name, more, message):
    grid = world("test")
    write_output(tmp_path / name, "previous rollout", IMAGE)
    with pytest.raises(SettingError, match=message):
        write_rollouts(grid, best_baseline(grid), tmp_path / name, **more)
    assert (tmp_path / name).read_text() == "previous rollout"


@pytest.mark.filterwarnings("error")
def test_names_of_any_script_or_none_are_drawn(rollout):
    names = ("椅子", "стул", "a\nb\x00", "caf\udce9")
    assert draw_step(replace(rollout, vocabulary=names, truth=names[3]), 5) != draw_step(rollout, 5)


@pytest.mark.parametrize(
    ("wrap", "arrows"),
    [
        (True, {(11, 10, 2, 2), (-1, 10, 2, 2), (11, -2, 2, 2), (-1, -2, 2, 2)}),
        (False, {(11, 10, 0, 1)}),
    ],
)
def test_an_arrow_wraps_round_the_grid_or_ends_at_its_edge(world, wrap, arrows):
    grid = world("test", wrap=wrap, views=2)
    (method,) = Methods(grid).named("largest-step+mean")
    path = record(grid, method, np.random.default_rng(0), {"view": 131}).map
    assert {*path.arrows(0)} == arrows
