"""The rasteriser against OpenGL, where there is a driver."""

import multiprocessing
import subprocess
import sys

import numpy as np
import pytest

from activeview.assets import Material, load_catalogue
from activeview.assets.files import MeshSource
from activeview.assets.loading import read_mesh
from activeview.errors import ActiveViewError
from activeview.render import GRID_POSES, Cameras, render_frames, render_views
from activeview.render.pyrender_backend import Pyrender
from activeview.render.pyrender_subprocess import PyrenderSubprocess
from activeview.render.views import get_renderer
from tests.render.opengl import skip_without_opengl
from tests.render.scenes import look_at, opaque, panes, random_pose, soup

VIEWS = [5, 36, 49, 100]


@pytest.fixture(autouse=True, scope="module")
def opengl():
    skip_without_opengl()


def both(mesh, cameras):
    return render_frames(mesh, cameras), render_frames(mesh, cameras, "pyrender")


def colour_gap(ours, theirs):
    return np.abs(ours.rgb.astype(int) - theirs.rgb)[ours.mask].mean()


@pytest.mark.parametrize("name", ["cartoon_biplane", "chair", "fireExtinguisher"])
def test_starter_objects_look_alike(name):
    (item,) = (item for item in load_catalogue().items if item.key == f"BlendSwap-CC-0/{name}")
    ours, theirs = both(read_mesh(MeshSource(item.file)), Cameras(GRID_POSES[VIEWS], 160, 160))
    shared = ours.mask & theirs.mask
    assert shared.sum() / (ours.mask | theirs.mask).sum() > 0.99
    assert np.quantile(np.abs(ours.depth - theirs.depth)[shared], 0.98) < 2e-3
    assert colour_gap(ours, theirs) < 8


def test_clipping_and_a_wide_frame():
    ours, theirs = both(soup(0, 60), Cameras(random_pose(0, 0.1), 90, 50, fov=100, near=0.15))
    assert ours.mask.mean() > 0.3
    assert np.isclose(ours.depth, theirs.depth, rtol=5e-3).mean() > 0.99


def test_glass_over_a_texture():
    texels = opaque(np.random.default_rng(0).integers(60, 220, (4, 4, 3)))
    mesh = panes((0.2, Material((0.7, 0.2, 0.2), 0.3)), (0, Material((1, 1, 1), texture=texels)))
    assert colour_gap(*both(mesh, Cameras(look_at((1, 1, 3)), 64, 64, background="navy"))) < 8


def test_pyrender_textured_mesh():
    # One primary or secondary color per quadrant, so that a flipped texture fails.
    quadrant_colors = np.array([[[1, 0, 0], [0, 1, 0]], [[0, 0, 1], [1, 1, 0]]])
    texels = opaque(255 * quadrant_colors.repeat(8, axis=0).repeat(8, axis=1))
    mesh = panes((0, Material((1, 1, 1), texture=texels)))
    expected, actual = both(mesh, Cameras(look_at((0, 0, 3)), 64, 64))
    channel_masks = actual.rgb[actual.mask] > 128
    for color in quadrant_colors.reshape(-1, 3):
        assert (channel_masks == color).all(axis=1).mean() > 0.15
    assert colour_gap(expected, actual) < 8


def render_two_meshes():
    cameras = Cameras(GRID_POSES[VIEWS], 32, 32)
    return [render_frames(soup(seed), cameras, "pyrender") for seed in (0, 1)]


def test_pyrender_forked_after_rendering():
    expected = render_two_meshes()
    receiver, sender = multiprocessing.Pipe(duplex=False)
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: sender.send(render_two_meshes()), daemon=True
    )
    worker.start()
    sender.close()
    try:
        assert receiver.poll(timeout=120)
        actual = receiver.recv()
        worker.join(timeout=30)
        assert worker.exitcode == 0
    finally:
        worker.kill()
    np.testing.assert_equal(actual, expected)
    np.testing.assert_equal(render_two_meshes(), expected)


def test_pyrender_subprocess_killed():
    mesh = soup(0)
    cameras = Cameras(GRID_POSES[VIEWS], 32, 32)
    expected = get_renderer("pyrender").colour(mesh, cameras)
    renderer = PyrenderSubprocess()
    np.testing.assert_equal(renderer.colour(mesh, cameras), expected)
    renderer._process.kill()
    with pytest.raises(ActiveViewError, match="exited with code -9"):
        renderer.colour(mesh, cameras)
    np.testing.assert_equal(renderer.colour(mesh, cameras), expected)
    renderer._connection.close()
    assert renderer._process.wait(timeout=30) == 0


def test_pyrender_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyrender", None)
    with pytest.raises(ActiveViewError, match=r"pyrender is not installed.*--no-deps pyrender"):
        Pyrender()


def test_the_back_ends_agree_on_the_grid():
    ours, theirs = (
        render_views(soup(0), VIEWS, 64, name, "white") for name in ("numba", "pyrender")
    )
    assert np.abs(ours.astype(int) - theirs).mean() < 2


def test_torch_s_compiler_can_be_imported_after_opengl_starts():
    pytest.importorskip("triton")
    script = "from activeview.render import views; views.get_renderer('pyrender'); import triton"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
