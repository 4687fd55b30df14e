"""Against habitat-sim itself, under the interpreter that ACTIVEVIEW_HABITAT_PYTHON names."""

import os
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from activeview.assets.hm3d import hm3d_homes
from activeview.assets.hm3d_labels import read_labels
from activeview.assets.hm3d_mesh import read_scan_mesh
from activeview.assets.hm3d_text import read_annotations
from activeview.assets.mesh import Material
from activeview.assets.scene import Scene
from activeview.errors import ActiveViewError, CacheError
from activeview.render.habitat import HabitatSimulator
from activeview.render.habitat_export import export_scene
from activeview.render.scenes import render_scene_frames, scene_cameras
from tests.assets.scans import BOXES, write_scan

PYTHON = os.environ.get("ACTIVEVIEW_HABITAT_PYTHON")
real = pytest.mark.skipif(not PYTHON, reason="ACTIVEVIEW_HABITAT_PYTHON is not set")
POSITIONS = [(0, 1, 0.5), (0.2, 1.4, -2), (2, 1.2, 2), (0, 1, 9)]
QUATERNIONS = [(0, 0, 0, 1), (0, 1, 0.2, 0), (-0.2, 0.4, 0.1, 1), (0, 0, 0, 1)]
CAMERAS = scene_cameras(POSITIONS, QUATERNIONS, 160, 128)


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    simulator = HabitatSimulator(PYTHON, tmp_path_factory.mktemp("exports"))
    yield simulator
    simulator.close()


def scan(root, boxes=BOXES, label_textures=False):
    write_scan(root / "val" / "00800-a", boxes, label_textures=label_textures)
    home = hm3d_homes(root).homes[0]
    return home, home.load()


@pytest.fixture
def generated(tmp_path):
    """Has a texture, a tint, vertex colours, two-sided faces and an id of over 8 bits."""
    _, scene = scan(tmp_path)
    rng, count = np.random.default_rng(0), len(scene.mesh.faces)
    texture = np.uint8([[(255, 0, 0, 255)], [(0, 0, 255, 255)]]).repeat(32, 0).repeat(64, 1)
    one_sided, faces = np.arange(count) >= 12, scene.mesh.faces.copy()
    faces[:12] = faces[:12, ::-1]
    mesh = replace(
        scene.mesh,
        faces=faces,
        uvs=np.float32(scene.mesh.vertices[faces][..., :2] / 9 + 0.45),
        colours=np.insert(rng.integers(100, 256, (count, 3, 3), np.uint8), 3, 255, axis=2),
        face_material=np.int32(np.arange(count) >= 36),
        one_sided=one_sided,
        materials=(Material((0.9, 0.5, 0.2)), Material((1.0, 1.0, 0.5), texture=texture)),
    )
    ids = scene.labels.corner_ids * 300
    labels = replace(scene.labels, faces=faces, one_sided=one_sided, corner_ids=ids)
    instances = {number * 300: instance for number, instance in scene.instances.items()}
    home = SimpleNamespace(key="made", stamp=lambda: "0", digest=lambda: "0" * 32)
    return home, Scene("made", labels, instances, scene.navmesh, lambda: mesh)


def assert_alike(theirs, ours):
    assert [(a.shape, a.dtype) for a in theirs] == [(a.shape, a.dtype) for a in ours]
    assert len(np.unique(ours.instance)) > 2
    assert (theirs.instance == ours.instance).mean() > 0.995
    assert (np.abs(theirs.depth - ours.depth) < 0.01).mean() > 0.995
    assert np.abs(theirs.rgb.astype(int) - ours.rgb).mean() < 2


def test_an_export_reads_back_as_the_same_scene(generated, tmp_path):
    home, scene = generated
    files = export_scene(scene, home.digest(), tmp_path / "exports")
    labels = read_labels(files.semantic, read_annotations(files.text))
    mesh = read_scan_mesh(files.colour, labels.vertices, labels.faces)
    again = replace(scene, labels=labels, read_mesh=lambda: mesh)
    assert_alike(render_scene_frames(again, CAMERAS), render_scene_frames(scene, CAMERAS))


def test_an_export_is_written_once_or_says_why_not(generated, tmp_path):
    _, scene = generated
    files = export_scene(scene, "a", tmp_path)
    files.text.unlink()
    assert export_scene(replace(scene, read_mesh=None), "a", tmp_path) == files
    assert files.text.exists()
    with pytest.raises(CacheError, match="ACTIVEVIEW_CACHE"):
        export_scene(scene, "b", files.text)


def test_a_generated_home_steps_without_a_worker(generated):
    end = HabitatSimulator("absent").step(*generated, [(3.5, 0, 3)], [(4, 0, 3.2)], True)
    assert end[0] == pytest.approx((3.75, 0, 3.2))


@real
def test_frames_match_ours_across_scenes_and_lenses(simulator, generated, tmp_path):
    first, second = scan(tmp_path / "[odd] *name"), scan(tmp_path / "other", BOXES[::-2])
    narrow = replace(scene_cameras(POSITIONS, QUATERNIONS, 70, 110, 55), background="teal", near=1)
    for (home, scene), cameras in (
        (first, CAMERAS),
        (second, CAMERAS),
        (generated, CAMERAS),
        (first, CAMERAS),
        (first, narrow),
    ):
        assert_alike(simulator.frames(home, scene, cameras), render_scene_frames(scene, cameras))


@real
def test_a_scan_s_label_textures_are_drawn(simulator, generated, tmp_path):
    home, _ = scan(tmp_path / "textured")
    files = export_scene(generated[1], "a", tmp_path)
    for source, path in zip(
        files, (home.colour_file, home.semantic_file, home.semantic_text), strict=True
    ):
        shutil.copy(source, path)
    home = hm3d_homes(tmp_path / "textured").homes[0]
    scene = home.load()
    assert_alike(simulator.frames(home, scene, CAMERAS), render_scene_frames(scene, CAMERAS))


@real
@pytest.mark.parametrize("slide", [True, False])
def test_steps_match_ours(simulator, tmp_path, slide):
    home, scene = scan(tmp_path)
    rng = np.random.default_rng(0)
    starts = rng.uniform((-4, 0, -4), (4, 0, 4), (2000, 3))
    starts = starts[np.abs(scene.navmesh.snap(starts)[0] - starts).max(axis=1) < 1e-6]
    goals = starts + rng.uniform(-0.4, 0.4, starts.shape) * (1, 0, 1)
    ends = simulator.step(home, scene, starts, goals, slide)
    assert (np.abs(ends - goals).max(axis=1) > 0.01).sum() > 50
    assert ends == pytest.approx(scene.navmesh.step(starts, goals, slide), abs=1e-3)


@real
def test_a_file_that_habitat_cannot_load_is_an_error(simulator, tmp_path):
    home, scene = scan(tmp_path)
    whole = home.colour_file.read_bytes()
    home.colour_file.write_bytes(whole[:100])
    with pytest.raises(ActiveViewError, match="habitat-sim failed"):
        simulator.frames(home, scene, CAMERAS)
    home.colour_file.write_bytes(whole)
    assert simulator.frames(home, scene, CAMERAS).instance.any()
