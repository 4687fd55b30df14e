"""From meshes to the cache: tensors, outlines, worker processes and torchrun."""

import multiprocessing
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import torch

from activeview.errors import CacheError
from activeview.perception import loaders, views
from activeview.perception.clip import Clip
from activeview.perception.frames import DeviceFrames
from activeview.perception.outlines import outlines, tensor_outlines
from activeview.perception.writer import GroupWriter
from tests import toys
from tests.perception import tiny_clip
from tests.perception.helpers import features, prepared, world

ROOT = Path(__file__).parents[2]


def every_picture(made, at, occluded):
    return made.objects.images(np.full(144, at), np.arange(144), np.full(144, occluded))


def furthest_pixels(image, background):
    y, x = np.nonzero((image != background).any(axis=2))
    right, up = (2 * x + 1) / len(image) - 1, 1 - (2 * y + 1) / len(image)
    angles = np.radians(15 * np.arange(24))[:, None]
    return (np.cos(angles) * right + np.sin(angles) * up).max(axis=1) if len(x) else np.zeros(24)


@pytest.mark.parametrize("background", [(0, 0, 0), (9, 200, 0)])
def test_outlines_reach_as_far_as_the_furthest_pixel(background):
    rng, images = np.random.default_rng(0), np.full((40, 23, 23, 3), background, np.uint8)
    for count, image in enumerate(images):
        image[*rng.integers([23, 23, 3], size=(count, 3)).T] ^= 1
    expected = np.array([furthest_pixels(image, background) for image in images])
    assert outlines(images, background) == pytest.approx(expected, abs=1e-6)
    found = tensor_outlines(torch.from_numpy(images), background).numpy()
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("occluder", ["square", "solid"])
def test_the_way_of_a_gpu_stores_what_the_pictures_show(cubes, tmp_path, monkeypatch, occluder):
    class AsOnGpu(DeviceFrames):
        def __init__(self, source):
            super().__init__(source, source.encoder)
            self.on_gpu = True

    monkeypatch.setattr(views, "frames_for", AsOnGpu)
    clip = Clip(tiny_clip.write(tmp_path)[0], "fp32", "cpu")
    made = prepared(cubes, "val", encoder=clip, occlusion=0.5, occluder=occluder)
    monkeypatch.delattr("activeview.perception.outlines.Outlines._trace")  # no second pass

    def encoded(images):
        return torch.nn.functional.normalize(torch.from_numpy(clip.encode_images(images))).numpy()

    for occluded in (0, 1):
        images = every_picture(made, 2, bool(occluded))
        assert features(made)[2, occluded] == pytest.approx(encoded(images), abs=5e-4)
        traced = made.outlines.of(np.full(144, 2), np.arange(144), np.full(144, bool(occluded)))
        expected = np.array([furthest_pixels(image, (0, 0, 0)) for image in images])
        assert traced == pytest.approx(expected, abs=1e-3)
    if occluder == "square":
        turned = made.turned_squares.features(np.full(144, 2), np.arange(144))
        assert turned == pytest.approx(encoded(np.rot90(images, 2, (1, 2))), abs=5e-4)


@pytest.mark.parametrize("occluder", ["square", "solid"])
def test_device_images_are_the_images(cubes, occluder):
    objects = prepared(cubes, "val", occlusion=0.5, occluder=occluder).objects
    rng = np.random.default_rng(0)
    for count in (1, 30, 30):
        asked = (*rng.integers([4, 144], size=(count, 2)).T, rng.random(count) < 0.5)
        singly = [objects.images(*(part[at, None] for part in asked))[0] for at in range(count)]
        assert np.array_equal(objects.images(*asked), singly)
        assert np.array_equal(objects.device_images(*asked, "cpu").numpy(), singly)


def test_a_slow_disk_holds_up_nothing_until_two_groups_wait():
    disk, groups, released = threading.Event(), [], []

    def write(group):
        assert disk.wait(60)
        groups.append(group)

    with GroupWriter(write) as writer:
        for work in range(32):
            with ExitStack() as locks:
                locks.callback(released.append, work)
                writer.add(work, locks)
        assert not released
        disk.set()
    assert groups == [[0], list(range(1, 32))]
    assert sorted(released) == list(range(32))


def test_a_failed_write_is_raised_and_frees_every_lock():
    def write(group):
        raise CacheError("full")

    released = []
    with pytest.raises(CacheError), GroupWriter(write) as writer, ExitStack() as locks:
        locks.callback(released.append, 0)
        writer.add(0, locks)
    assert released == [0]


def test_workers_serve_a_script_with_no_main_guard(cubes, tmp_path, monkeypatch):
    Path(cubes["data"], "red/train/0.ply").write_bytes(b"")
    (script := tmp_path / "script.py").write_text(
        "from activeview.perception import loaders, views\n"
        "from tests.perception.helpers import prepared\n"
        "views.worker_count = lambda *_: 1\n"
        "del loaders.read_mesh  # only a worker can read one\n"
        f"print(list(prepared({cubes!r}).objects.failures))\n"
    )
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    assert subprocess.check_output([sys.executable, script], env=variables) == b"[4]\n"
    by_workers = prepared(cubes)
    assert by_workers.source.encoder.grids == 0
    monkeypatch.setenv("ACTIVEVIEW_CACHE", str(tmp_path / "alone"))
    usable = [0, 1, 2, 3, 5]
    assert np.array_equal(features(by_workers)[usable], features(prepared(cubes))[usable])


def test_workers_are_started_only_where_they_pay_and_may_exist(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    cases = [(1000, True), (1000, False), (3, True)]
    assert [loaders.worker_count(*case) for case in cases] == [7, 2, 0]
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert loaders.worker_count(1000, True) == 0


def test_two_processes_under_torchrun_fill_the_cache_as_one_does(cubes, tmp_path, monkeypatch):
    monkeypatch.setenv("TINY_CLIP", tiny_clip.write(tmp_path)[0])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} "
        f"--no-python {Path(sys.executable).with_name('activeview')} prepare --size 40 "
        f"--occlusion 0.2 --encoder {tiny_clip.FROM_ENVIRONMENT} --data {cubes['data']}"
    )
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    said = subprocess.check_output([sys.executable, *command.split()], env=variables, text=True)
    shares = [int(n.replace(",", "")) for n in re.findall(r"([\d,]+) views were encoded", said)]
    assert len(shares) == 2 and sum(shares) == 16 * 2 * 144
    assert said.count("16 objects are ready") == 1

    def contents():
        made = prepared(cubes, "all", encoder=tiny_clip.FROM_ENVIRONMENT, occlusion=0.2)
        traced = made.outlines.clear(np.arange(16))
        return made.objects.encoded_views, (features(made), traced, made.texts)

    encoded, together = contents()
    monkeypatch.setenv("ACTIVEVIEW_CACHE", str(tmp_path / "alone"))
    assert encoded == 0
    for shared, alone in zip(together[:2], (single := contents()[1])[:2], strict=True):
        assert np.array_equal(shared, alone)
    assert together[2] == pytest.approx(single[2], abs=1e-6)


def test_a_process_encodes_its_own_share_first(cubes, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("RANK", "1")
    made = world(cubes, encoder=toys.ENCODER)
    made.prepare()
    assert made.objects.slots[:, 0].argsort().tolist() == [1, 4, 0, 2, 3, 5]
