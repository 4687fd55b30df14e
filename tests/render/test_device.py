"""Pictures as tensors, where the CPU draws them."""

import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

from activeview.errors import MeshError, SettingError
from activeview.render import device_renderer, device_views, render_views
from activeview.render.device_meshes import DeviceMeshes
from activeview.render.occlusion import draw_occluders
from tests.render.scenes import soup


def test_each_view_is_of_its_own_mesh():
    meshes, held = [soup(0), soup(1)], DeviceMeshes("cpu")
    first, second = map(held.add, meshes)
    images = held.views([second, first, second], np.uint8([140, 3, 50]), 16, "white")
    for image, (at, view) in zip(images, [(1, 140), (0, 3), (1, 50)], strict=True):
        assert np.array_equal(image, render_views(meshes[at], [view], 16, background="white")[0])


def test_the_longest_unused_meshes_go_but_never_one_just_drawn():
    size = device_renderer.device_renderer("cpu").hold(soup(0)).nbytes
    held = DeviceMeshes("cpu", memory=2 * size)
    numbers = [held.add(soup(0)) for _ in range(4)]
    held.views(numbers, [0] * 4, 4)
    assert all(number in held for number in numbers)
    held.views(numbers[:1], [0], 4)
    assert [number in held for number in numbers] == [True, False, False, True]
    with pytest.raises(SettingError, match="add it again"):
        held.views(numbers[:2], [0, 0], 4)


@pytest.mark.parametrize(
    ("meshes", "views"), [([0], [144]), ([0], [-1]), ([0], [1, 2]), ([1], [1])]
)
def test_bad_numbers_are_refused(meshes, views):
    held = DeviceMeshes("cpu")
    held.add(soup(0))
    with pytest.raises(SettingError):
        held.views(meshes, views, 4)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("share", [0, 1 / 3, 1])
def test_a_tensor_gets_the_squares_that_each_image_would_get_alone(device, share):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    views, seeds = np.array([5, 143, 0, 5]), [7, None, 2**200, 8]
    expected = np.random.default_rng(0).integers(0, 256, (4, 20, 20, 3), np.uint8)
    images = torch.tensor(expected, device=device)
    for at in (0, 2, 3):
        draw_occluders(expected[at, None], views[at, None], seeds[at], share)
    draw_occluders(images, views, seeds, share)
    assert np.array_equal(images.cpu(), expected)


@pytest.fixture
def fake_gpu(monkeypatch):
    """Tensors for `cuda:0` stay on the CPU, and no earlier CUDA failure is remembered."""
    monkeypatch.setattr(device_renderer.CudaRenderer, "has_failed", False)
    monkeypatch.setattr(device_renderer, "to_device", lambda images, _: torch.from_numpy(images))
    return "cuda:0"


def test_device_views_without_cuda_extra_warns_once(monkeypatch, caplog, fake_gpu):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    for _ in range(2):
        actual = device_views(soup(0), [40], 16, "black", fake_gpu)
        assert np.array_equal(actual, render_views(soup(0), [40], 16))
    (message,) = caplog.messages
    assert ".[cuda]" in message


@pytest.mark.parametrize("method", ["hold", "views"])
def test_device_meshes_after_cuda_error_renders_on_cpu(monkeypatch, caplog, fake_gpu, method):
    rasterizer = MagicMock(**{"hold.return_value.nbytes": 1})
    monkeypatch.setattr(device_renderer, "_load_rasterizer", lambda _: rasterizer)
    meshes = DeviceMeshes(fake_gpu)
    first = meshes.add(soup(0))
    getattr(rasterizer, method).side_effect = AttributeError("numpy has\nno row_stack")
    second = meshes.add(soup(1))
    expected = np.concatenate([render_views(soup(seed), [40], 16) for seed in (0, 1)])
    for _ in range(2):
        assert np.array_equal(meshes.views([first, second], [40, 40], 16), expected)
    (message,) = caplog.messages
    assert "AttributeError: numpy has no row_stack" in message


def test_device_views_with_invalid_input_keeps_cuda(monkeypatch, caplog, fake_gpu):
    rasterizer = MagicMock(**{"hold.side_effect": MeshError("no faces")})
    monkeypatch.setattr(device_renderer, "_load_rasterizer", lambda _: rasterizer)
    with pytest.raises(MeshError, match="no faces"):
        device_views(soup(0), [40], 16, "black", fake_gpu)
    assert not device_renderer.CudaRenderer.has_failed and not caplog.messages
