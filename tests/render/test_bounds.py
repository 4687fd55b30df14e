"""Seeded hostile input for the rasterisers, in a process where every index is checked."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from activeview.assets import Material, Mesh
from activeview.errors import MeshError, SettingError
from activeview.render import Cameras, render_frames, render_views
from activeview.render.jit import shared
from activeview.render.lane_memory import fetch, gather, load, store, store_tile
from activeview.render.lanes import lane, lane_numbers
from activeview.render.scenes import render_instances, render_scene_frames, silhouette_pixels
from tests.bounds import run_with_bounds_checks
from tests.render.scenes import labels_of, look_at, random_pose, scene_of, soup

CASES = 200
SIDES = [1, 2, 3, 7, 8, 9, 16, 37, 70]
EXTREMES = [0, 1e-42, 1e-30, 1e-12, 1e-4, 9e3, 1e9, 1e19, 3e38]
NOT_FLOAT32 = [np.nan, np.inf, -np.inf, 1e39]


def test_no_index_leaves_its_array(monkeypatch):
    monkeypatch.setenv("NUMBA_OPT", "0")  # compiling is most of the time
    run_with_bounds_checks(hold_every_property)


def hold_every_property(cases=CASES):
    warnings.simplefilter("error", RuntimeWarning)
    lanes_are_checked()
    for holds in (objects_survive, rooms_survive):
        drawn = 0
        for seed in range(int(cases)):
            try:
                with suppress(SettingError):  # a camera may be refused
                    holds(np.random.default_rng(seed))
                    drawn += 1
            except Exception as error:
                raise AssertionError(f"{holds.__name__}, seed {seed}") from error
        assert drawn > int(cases) / 2


def lanes_are_checked():
    """Each use reaches the very last of 48 words from `at` = 0, and the very first from -1."""

    @shared
    def use(words, which, at, back):
        image, rows = words.view(np.uint8), lane_numbers()
        if which == 0:
            store(words, at + 16 * (1 - back), (rows, rows))
        if which == 1:
            store_tile(image, at + 24 * (1 - back), 12, rows)
        if which == 2:
            return lane(load(words, at + 32 * (1 - back)), 0)
        if which == 3:
            return lane(fetch(words, rows + (at + 32 * (1 - back))), 0)
        if which == 4:
            return lane(gather(words, rows + at, 3)[0], 0)
        return gather(words, at + 15 * (1 - back), 3)[0] if which == 5 else 0

    for which, (beyond, back) in ((n, end) for n in range(6) for end in ((1, 0), (-1, 1))):
        use(np.zeros(48, np.int32), which, 0, back)
        with pytest.raises(IndexError):
            use(np.zeros(48, np.int32), which, beyond, back)


def extreme(random, values, choices=EXTREMES):
    """Some of the values, or none, replaced by very large and very small ones."""
    wild = random.choice(choices, values.shape) * random.choice([-1, 1], values.shape)
    return np.where(random.random(values.shape) < random.choice([0, 0, 0.1, 0.9]), wild, values)


def hostile_mesh(random, choices=EXTREMES):
    """Few vertices, often on a lattice, so faces repeat, collapse, line up and cross the eye."""
    count = random.choice([1, 2, 15, 16, 17, 40, 300])
    vertices = random.normal(size=(random.integers(1, 30), 3))
    vertices = vertices.round() if random.random() < 0.5 else vertices
    materials = []
    for _ in range(random.integers(1, 4)):
        texture = random.integers(256, size=(*random.choice([1, 2, 5, 16], 2), 4), dtype=np.uint8)
        texture[..., 3] |= random.choice([0, 255]).astype(np.uint8)
        *colour, roughness = extreme(random, random.random(4))
        opacity = random.choice([1, 1, 1, 0.5, 0.01, 0, -3, 1e30])
        materials.append(Material(colour, opacity, roughness, [texture, None][random.integers(2)]))
    colours = random.integers(256, size=(count, 3, 4)) | random.choice([0, 255, 255], 4)
    return Mesh(
        vertices=extreme(random, vertices, choices),
        faces=random.integers(len(vertices), size=(count, 3)),
        normals=extreme(random, random.normal(size=(count, 3, 3))),
        uvs=extreme(random, random.normal(size=(count, 3, 2))),
        colours=(colours | random.choice([0, 255])).astype(np.uint8),
        face_material=random.integers(len(materials), size=count),
        one_sided=random.random(count) < 0.3,
        materials=tuple(materials),
    )


def hostile_cameras(random, mesh):
    """Outside, inside, on a vertex, on a face, and far beyond what float32 resolves."""
    corners = mesh.vertices[random.choice(mesh.faces)]
    eyes = [random.normal(size=3) * 3, np.zeros(3), corners[0], corners.mean(axis=0)]
    poses = np.concatenate([random_pose(random.integers(1000), 3), [np.eye(4)] * 2])
    poses[1:, :3, :3] = poses[0, :3, :3] if random.random() < 0.5 else np.eye(3)
    poses[1:, :3, 3] = random.choice(eyes, 2)
    if random.random() < 0.1:
        poses[2] = extreme(random, poses[2])
    fov = random.choice([40, 40, 90, 90, 1e-9, 0.1, 179.999])
    near = random.choice([0.05] * 20 + [1, 1, 1e-4, 1e-4, 1e-9, 1e-50, 1e9, 1e50])
    return Cameras(poses, *random.choice(SIDES, 2).tolist(), fov, near, "teal")


def assert_no_trace(draw, cameras, hostile):
    """A plain picture after the hostile one, on the same working memory, is the one before it."""
    plain = replace(cameras, poses=look_at((0, 0, 2)), fov=60, near=0.05)
    before = draw(PLAIN, plain)
    depth = draw(hostile, cameras).depth
    assert all(map(np.array_equal, before, draw(PLAIN, plain)))
    assert np.isfinite(depth).all()
    assert (depth[depth != 0] >= 0.999 * cameras.near).all()


def objects_survive(random):
    mesh = hostile_mesh(random)
    render_views(mesh, random.integers(144, size=3), int(random.choice(SIDES)))
    assert_no_trace(render_frames, hostile_cameras(random, mesh), mesh)


def rooms_survive(random):
    mesh = hostile_mesh(random, EXTREMES[:6])
    source = mesh if random.random() < 0.5 else hostile_mesh(random, EXTREMES[:6])
    count = len(source.faces)
    textures = [random.integers(4, size=random.choice([1, 3, 200], 2)) for _ in range(2)]
    labels = labels_of(
        source,
        random.choice([0, 1, 2, 65535], (count, 3)),
        face_texture=random.integers(-1, 2, count),
        uvs=source.uvs.clip(-1e6, 1e6),
        textures=tuple(textures),
    )
    scene, cameras = scene_of(mesh, labels), hostile_cameras(random, mesh)
    assert_no_trace(
        lambda one, lens: render_scene_frames(PLAIN_ROOM if one is PLAIN else one, lens),
        cameras,
        scene,
    )
    render_instances(scene, cameras)
    assert (silhouette_pixels(scene, cameras, 1) <= cameras.width * cameras.height).all()


PLAIN = replace(soup(0, 8), materials=[Material(opacity=at % 2 / 2 + 0.5) for at in range(8)])
PLAIN_ROOM = scene_of(PLAIN)
CAMERAS = Cameras(look_at((0, 0, 2)), 40, 40)


@pytest.mark.parametrize("seed", range(10))
def test_faces_without_area_change_no_pixel(seed):
    random, mesh = np.random.default_rng(seed), soup(seed, 40)
    faces = mesh.faces.copy()
    faces[20:] = random.integers(len(mesh.vertices), size=(20, 3))
    faces[np.arange(20, 40), random.integers(1, 3, 20)] = faces[20:, 0]
    cameras = Cameras(random_pose(seed, [2, 0.1][seed % 2]), 64, 64, 90)
    drawn = replace(mesh, faces=faces)
    moved_away = replace(mesh, faces=np.r_[faces[:20], np.zeros((20, 3), int)])
    for draw in (render_frames, lambda one, lens: render_scene_frames(scene_of(one), lens)):
        assert all(map(np.array_equal, draw(drawn, cameras), draw(moved_away, cameras)))


def spoilt(random, array, values):
    value = values[random.integers(len(values))]
    changed = np.array(array, type(value))
    changed.flat[random.integers(changed.size)] = value
    return changed


@pytest.mark.parametrize("seed", range(20))
def test_bad_indices_and_numbers_are_refused(seed):
    random = np.random.default_rng(seed)
    indices = [-1, 24, 2**31, 2**32, -(2**32), 0.5, np.nan]
    faults = {"faces": indices, "face_material": [8, *indices], "vertices": NOT_FLOAT32}
    for name, values in (faults | {"uvs": NOT_FLOAT32}).items():
        mesh = replace(PLAIN, **{name: spoilt(random, getattr(PLAIN, name), values)})
        with pytest.raises(MeshError, match=f"mesh.{name}"):
            render_frames(mesh, CAMERAS)
        with pytest.raises(MeshError, match=f"mesh.{name}"):
            render_scene_frames(scene_of(mesh, PLAIN_ROOM.labels), CAMERAS)
    faults = {"faces": indices, "face_texture": [0, -2, -0.5], "vertices": NOT_FLOAT32}
    for name, values in faults.items():
        changed = spoilt(random, getattr(PLAIN_ROOM.labels, name), values)
        with pytest.raises(MeshError, match=f"labels.{name}"):
            render_instances(scene_of(PLAIN, labels_of(PLAIN, **{name: changed})), CAMERAS)


@pytest.mark.parametrize(
    "material",
    [
        Material((np.nan, 0, 0)),
        Material((1, 1)),
        Material(opacity=np.inf),
        Material(roughness=np.nan),
        Material(texture=np.zeros((0, 4, 4), np.uint8)),
        Material(texture=np.zeros((4, 4), np.uint8)),
        Material(texture=np.zeros((4, 4, 3), np.uint8)),
        Material(texture=np.zeros((4, 4, 4))),
    ],
)
def test_a_bad_material_is_refused(material):
    with pytest.raises(MeshError, match="material"):
        render_frames(replace(PLAIN, materials=[material] * 8), CAMERAS)
