"""The CUDA kernels against the CPU's pictures: on a GPU if there is one, and in the simulator.

Numba picks the simulator on import, so one test runs the others again in a new process.
"""

import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import numpy as np
import pytest
import torch
import trimesh

from activeview.assets import Material
from activeview.render import GRID_POSES, GRID_TWINS, device_views, render_views
from activeview.render.device_meshes import DeviceMeshes
from activeview.render.device_renderer import CudaRenderer
from tests.render.scenes import SQUARE, SQUARE_UVS, mesh_of, opaque, panes, soup

pytest.importorskip("numba_cuda")

from numba import cuda, typeof

from activeview.render import cuda_kernels, cuda_rasteriser
from tests.render.driverless import without_driver

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
SIZE = 13 if SIMULATED else 320
RED, GREEN, BLUE = (0.7, 0, 0), (0, 0.7, 0), (0, 0, 0.7)
FRONT, SLANTED, BEHIND = 36, 49, 54
on_a_gpu = pytest.mark.skipif(SIMULATED or not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(autouse=True)
def forbid_cpu_fallback():
    """The fallback would make every comparison with the CPU pass."""
    yield
    assert not CudaRenderer.has_failed


@pytest.fixture
def device(monkeypatch):
    if not SIMULATED:
        if not torch.cuda.is_available():
            pytest.skip("needs a GPU; the simulator runs it in another process")
        return "cuda"
    without_driver(monkeypatch)
    # A simulated thread is a real one. These sizes give tiny pictures work for every team.
    monkeypatch.setattr(cuda_kernels, "TEAMS", (1, 2, 4))
    monkeypatch.setattr(cuda_kernels, "_SPECK", 6)
    monkeypatch.setattr(cuda_kernels, "_PATCH", 16)
    monkeypatch.setattr(cuda_rasteriser, "BUSY_BLOCKS", 2)
    # The simulator checks the kernels' own indices. This checks those of the shared functions.
    checked = patch("numba.core.config.BOUNDSCHECK", 1)(cuda_rasteriser.CudaRasteriser.views)
    monkeypatch.setattr(cuda_rasteriser.CudaRasteriser, "views", checked)
    return "cpu"


@pytest.mark.skipif(SIMULATED, reason="this is the simulator")
def test_in_the_simulator(tmp_path):
    words = [sys.executable, "-m", "pytest", __file__, "-q", f"--basetemp={tmp_path}"]
    variables = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    done = subprocess.run(words, env=variables, capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr


def assert_alike(images, expected):
    """Rounding moves a byte by one, and may rarely tip a sample over an edge or a mip level."""
    assert images.dtype == torch.uint8 and images.shape == expected.shape
    assert (np.abs(images.cpu().numpy() - expected.astype(int)) > 1).mean() < 1e-3


def ball():
    """Smooth and shiny, with a colour at each corner and faces smaller than a pixel."""
    sphere = trimesh.creation.icosphere(2 if SIMULATED else 7)
    colours = np.dstack([sphere.triangles * 127 + 128, np.full((len(sphere.faces), 3), 255)])
    arrays = {"normals": sphere.triangles, "colours": colours.astype(np.uint8)}
    return mesh_of(sphere.triangles * 0.5, [Material(roughness=0.6)], **arrays)


def textured():
    """Two materials, of which the second repeats a texture fine enough to need its mip maps."""
    random = np.random.default_rng(0)
    coarse, fine = (opaque(random.integers(0, 256, (side, side + 1, 3))) for side in (3, 3 * SIZE))
    triangles = np.concatenate([SQUARE * 0.4 - [0.4, 0, 0], SQUARE * 0.4 + [0.4, 0.1, 0.2]])
    materials = [Material(texture=coarse), Material((1, 0.5, 0.8), texture=fine)]
    return mesh_of(triangles, materials, [0, 0, 1, 1], uvs=np.r_[SQUARE_UVS, SQUARE_UVS * 2 - 0.3])


def coincident():
    """In one plane, cut differently: red, then green, which wins, then blue, which faces away."""
    other_way = SQUARE[..., [1, 0, 2]] * [-1, 1, 1]
    triangles = np.concatenate([SQUARE * 0.7, other_way * 0.61, SQUARE[:, ::-1] * 0.53])
    return mesh_of(triangles, [*map(Material, (RED, GREEN, BLUE))], [0, 0, 1, 1, 2, 2])


def one_sided():
    return replace(soup(1), one_sided=np.arange(30) % 3 > 0)


def glass():
    """Too many panes, out of order, two of them nearly one, with a solid before the last."""
    depths = (0.3, 0.0, 0.5, 0.1, 0.4, 0.4002, 0.2, -0.3)
    layers = [(z, Material((RED, GREEN, BLUE)[round(z * 10) % 3], 0.3)) for z in depths]
    return panes(*layers, (-0.2, Material()))


def cut_out():
    """Holes, glass and solid parts in one texture, between a pane of glass and another."""
    texels = opaque(np.full((8, 12, 3), 255))
    texels[:, :4, 3], texels[:, 4:8, 3] = 0, 120
    leaf = Material(GREEN, texture=texels)
    return panes((0, leaf), (-0.3, Material(BLUE, 0.5)), (0.3, Material(RED, 0.2)))


def around_the_camera():
    """Faces that leave the frame, cross the near plane or have no area."""
    mesh = soup(2, 24)
    vertices = mesh.vertices * 7
    vertices[1], vertices[3:6] = vertices[0], 0
    close = [(-0.06, -0.06, 0.01, 1), (0.1, 0, -0.1, 1), (0, 0.1, -0.1, 1)]
    vertices[6:9] = close @ GRID_POSES[SLANTED, :3].T  # the near plane cuts it across the frame
    return replace(mesh, vertices=vertices)


@pytest.mark.parametrize(
    "scene", [ball, textured, coincident, one_sided, glass, cut_out, around_the_camera]
)
def test_the_picture_is_the_cpus(device, scene):
    mesh, views = scene(), [SLANTED, BEHIND]
    expected = render_views(mesh, views, SIZE, background="#204060")
    assert (expected != (0x20, 0x40, 0x60)).any(axis=3).mean() > 0.1
    assert_alike(device_views(mesh, views, SIZE, "#204060", device), expected)


def test_turned_views_are_exact_turns(device):
    views = [0, 3, 6, 9, GRID_TWINS[SLANTED], SLANTED, 3]
    images = device_views(soup(0), views, SIZE, "white", device)
    assert_alike(images, render_views(soup(0), views, SIZE, background="white"))
    assert torch.equal(images[4], images[5].flip(0, 1)) and torch.equal(images[1], images[6])


@pytest.mark.parametrize("memory", [1 << 30, 1, 300 * SIZE**2], ids=["all", "singly", "parts"])
def test_many_meshes_at_once(device, monkeypatch, memory):
    monkeypatch.setattr(cuda_rasteriser, "WORK_MEMORY", memory * 2)
    meshes, held = [textured(), cut_out(), soup(3, 8)], DeviceMeshes(device)
    numbers = np.array([held.add(mesh) for mesh in meshes])
    pairs = [(2, FRONT), (0, SLANTED), (1, FRONT), (2, GRID_TWINS[BEHIND]), (0, SLANTED)]
    expected = np.concatenate([render_views(meshes[at], [view], SIZE) for at, view in pairs])
    owners, views = np.transpose(pairs)
    assert_alike(held.views(numbers[owners], views, SIZE), expected)


@pytest.mark.parametrize("scale", [1e-30, 1e6, 1e19, 1e37])
def test_no_index_leaves_its_array_however_large_the_coordinates(device, scale):
    mesh = soup(4, 6)
    mesh = replace(mesh, vertices=mesh.vertices * np.float32([scale, 1, scale]))
    assert device_views(mesh, [SLANTED], 5, "black", device).cpu().shape == (1, 5, 5, 3)


@pytest.mark.skipif(SIMULATED, reason="the simulator has no compiler")
@pytest.mark.parametrize("capability", [(8, 9), (9, 0)], ids=["RTX 4090", "H100"])
def test_every_kernel_compiles_for_the_arguments_that_it_is_given(monkeypatch, capability):
    compiled = {}

    def to_ptx(kernel, *arguments):
        signature = tuple(map(typeof, arguments))
        compiled[kernel.__name__] = cuda.compile_ptx(kernel, signature, cc=capability)[0]
        return MagicMock()

    without_driver(monkeypatch)
    card = SimpleNamespace(compute_capability=capability)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: card)
    monkeypatch.setattr(cuda_kernels, "compiled", to_ptx)
    device_views(glass(), [FRONT], 8)
    assert len(compiled) == 5
    for name, code in compiled.items():
        assert ".target sm_{}{}".format(*capability) in code
        assert ".local" not in code, f"{name} keeps an array in slow memory"
    # Only a face's planes need float64, which a GeForce card runs 64 times slower.
    assert ".f64" not in compiled["project_vertices"] + compiled["shade_pixels"]
    doubles = [compiled[name].count(".f64") for name in ("cover_opaque", "cover_see_through")]
    assert max(doubles) < 100


@on_a_gpu
@pytest.mark.parametrize("scene", [ball, glass, coincident])
def test_every_run_gives_the_same_bytes(scene):
    mesh = scene()
    first, *others = (device_views(mesh, range(144), SIZE, "black", "cuda") for _ in range(4))
    assert first.is_cuda and all(torch.equal(first, other) for other in others)


@on_a_gpu
def test_device_views_with_failing_launch_renders_on_cpu(monkeypatch, caplog):
    expected = render_views(ball(), [FRONT], 64)
    device_views(ball(), [FRONT], 64, "black", "cuda")  # compile with the valid constants
    with monkeypatch.context() as patches:
        patches.setattr(CudaRenderer, "has_failed", False)
        patches.setattr(cuda_kernels, "TEAMS", (1, 16, 2048))  # over CUDA's limit for a block
        actual = device_views(ball(), [FRONT], 64, "black", "cuda")
    assert actual.is_cuda and np.array_equal(actual.cpu(), expected)
    (message,) = caplog.messages
    assert "CUDA_ERROR_INVALID_VALUE" in message


@on_a_gpu
def test_it_draws_on_the_current_stream_of_any_gpu_without_waiting():
    device = torch.device("cuda", torch.cuda.device_count() - 1)
    expected = device_views(glass(), range(144), SIZE, "black", device).cpu()
    with torch.cuda.stream(torch.cuda.Stream(device)):
        torch.cuda.set_sync_debug_mode("error")
        try:
            images = device_views(glass(), range(144), SIZE, "black", device).clone()
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert images.device == device and torch.equal(images.cpu(), expected)
