"""Scenes, against the ray caster and against pictures whose pixels are known."""

import gc
import tracemalloc
import weakref
from dataclasses import replace

import numba
import numpy as np
import pytest
import trimesh

from activeview.assets import Material
from activeview.assets.scene import Scene
from activeview.errors import MeshError, SettingError
from activeview.render import Cameras, render_scene
from activeview.render.scenes import (
    render_instances,
    render_scene_frames,
    scene_bytes,
    scene_cameras,
    silhouette_pixels,
)
from tests.render.scenes import (
    SQUARE,
    SQUARE_UVS,
    cast,
    interpolate,
    labels_of,
    look_at,
    mesh_of,
    opaque,
    panes,
    random_pose,
    scene_of,
    soup,
)

AHEAD = (0, 0, 0, 1)
RED, GREEN, BLUE = (Material(tuple(colour)) for colour in np.eye(3))


def unpainted(labels):
    return Scene("test", labels, {}, None, lambda: pytest.fail("the mesh was read"))


def head_on(scene, side=16):
    """The square at z = 0 fills this frame exactly."""
    return render_scene(scene, (0, 0, 1), AHEAD, side, side)


def scattered(seed, count, size):
    random = np.random.default_rng(seed)
    return random.uniform(-1, 1, (count, 1, 3)) + random.normal(0, size, (count, 3, 3))


@pytest.mark.parametrize(("seed", "distance"), [(0, 1.5), (1, 0.3), (2, 0.1)])
def test_colour_ids_and_depth_match_the_ray_caster(seed, distance):
    random, plain = np.random.default_rng(seed), soup(seed)
    colours = random.integers(256, size=(30, 3, 4)).astype(np.uint8)
    colours[..., 3] = 255
    mesh = replace(plain, colours=colours)
    cameras = Cameras(random_pose(seed, distance), 91, 133, 80, 0.08, "#102030")
    rgb, ids, depth = (images[0] for images in render_scene_frames(scene_of(mesh), cameras))
    true_depth, faces, weights = cast(mesh, cameras)
    same = ids == np.where(true_depth > 0, faces + 1, 0)
    assert same.mean() > 0.999
    assert np.allclose(depth[same], true_depth[same], rtol=3e-4)
    paint = np.array([material.colour for material in mesh.materials])[faces]
    expected = paint * interpolate(colours[..., :3], faces, weights)
    expected[true_depth == 0] = (16, 32, 48)
    assert np.abs(rgb - expected)[same].max() < 0.6


@pytest.mark.parametrize("seed", range(2))
def test_culling_hides_nothing_that_shows(seed):
    walls = [SQUARE * 0.5 + (x, 0, z) for x, z in ((-0.52, 0.4), (0.52, 0.4), (0, -0.2))]
    mesh = mesh_of(np.concatenate([scattered(seed, 1500, 0.02), *walls]))
    cameras = Cameras(look_at((0.1 * seed, 0.2, 0.9)), 100, 72, 90, 0.01)
    true_depth, faces, _ = cast(mesh, cameras)
    ids, _ = render_instances(unpainted(labels_of(mesh)), cameras)
    assert 20 < len(np.unique(ids)) < 750
    assert (ids[0] != np.where(true_depth > 0, faces + 1, 0)).sum() <= 2


def test_a_large_tree_draws_the_nearest_of_its_parts():
    triangles = np.concatenate([scattered(0, 70_000, 0.01), scattered(1, 40, 0.3)])
    cameras = Cameras(np.concatenate([random_pose(seed, 0.8) for seed in range(3)]), 200, 160, 90)

    def depths(part):
        depth = render_instances(unpainted(labels_of(mesh_of(part))), cameras)[1]
        return np.where(depth > 0, depth, np.inf)

    apart = np.min([depths(triangles[first::40]) for first in range(40)], axis=0)
    assert np.allclose(depths(triangles), apart, rtol=1e-5)


@pytest.mark.parametrize("subdivisions", [1, 3])
def test_no_pixel_falls_between_faces(subdivisions):
    ball, centre = trimesh.creation.icosphere(subdivisions, 3.0), np.array([7, 1, -9])
    random = np.random.default_rng(0)
    places = centre + random.uniform(-1, 1, (40, 3))
    cameras = scene_cameras(places, random.normal(size=(40, 4)), 400, 320)
    assert render_instances(unpainted(labels_of(mesh_of(ball.triangles + centre))), cameras)[
        0
    ].all()


def test_frames_are_the_same_alone_in_a_batch_and_on_one_core(monkeypatch):
    scene, random = scene_of(soup(3, 200)), np.random.default_rng(0)
    places, turns = random.uniform(-0.5, 0.5, (10, 3)), random.normal(size=(10, 4))
    alone = [render_scene(scene, *pose, 403, 300) for pose in zip(places, turns, strict=True)]
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    batch = render_scene_frames(scene, scene_cameras(places, turns, 403, 300))
    assert [images.dtype for images in batch] == [np.uint8, np.uint16, np.float32]
    for together, apart in zip(batch, zip(*alone, strict=True), strict=True):
        assert np.array_equal(together, apart)


def test_the_camera_follows_habitat():
    # A quarter turn about +Y looks along -X, and then -Z lies to the right.
    speck = SQUARE[..., ::-1] * 0.04 + (-1, 2.5, -4)
    frame = render_scene(scene_of(mesh_of(speck)), (1, 2, -3), (0, 3, 0, 3), 200, 100, hfov=90)
    assert np.argwhere(frame.instance).mean(axis=0) + 0.5 == pytest.approx((25, 150), abs=0.1)
    assert frame.depth[25, 150] == pytest.approx(2, rel=2e-4)
    narrow = scene_cameras([(0, 0, 0)], [AHEAD], 200, 100, 2 * np.degrees(np.arctan(0.5)))
    assert np.tan(np.radians(narrow.fov / 2)) == pytest.approx(0.25)


def test_one_sided_faces_vanish_from_behind():
    mesh = replace(mesh_of(SQUARE), one_sided=np.array([True, False]))
    front, back = (
        render_scene(scene_of(mesh), (0, 0, z), turn, 16, 16).instance
        for z, turn in ((1, AHEAD), (-1, (0, 1, 0, 0)))
    )
    assert set(front.ravel()) == {1, 2}
    assert set(back.ravel()) == {0, 2}


def test_textures_are_upright_tinted_wrapped_and_filtered():
    picture = np.random.default_rng(0).integers(256, size=(16, 16, 3))
    material = Material((1, 0.5, 1), texture=opaque(picture))

    def drawn(uvs, side):
        mesh = mesh_of(SQUARE, [material], uvs=uvs, colours=np.zeros((0, 3, 4), np.uint8))
        return head_on(scene_of(mesh), side).rgb

    tinted = picture * material.colour
    assert np.abs(drawn(SQUARE_UVS * 2 - 3, 32) - np.tile(tinted, (2, 2, 1))).max() < 0.6
    assert np.abs(drawn(SQUARE_UVS, 4) - tinted.reshape(4, 4, 4, 4, 3).mean(axis=(1, 3))).max() < 2
    between = (tinted + np.roll(tinted, -1, axis=1)) / 2
    assert np.abs(drawn(SQUARE_UVS + np.array([1 / 32, 0]), 16) - between).max() < 0.6


def test_each_pixel_of_a_tile_gets_its_own_material():
    textured = [
        Material((1, 1, 1), texture=opaque(np.full((side, 5, 3), 40 * side))) for side in (1, 3)
    ]
    cameras = Cameras(random_pose(0, 3), 64, 64)
    mesh = mesh_of(scattered(0, 900, 0.08), [RED, *textured], np.arange(900) % 3)
    frame = render_scene_frames(scene_of(mesh), cameras)
    seen = frame.instance > 0
    palette = np.array([(120, 120, 120), (255, 0, 0), (40, 40, 40)])
    assert np.array_equal(frame.rgb[seen], palette[frame.instance[seen] % 3])


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (2, 0, 3, 1)])
def test_glass_blends_by_depth_and_holds_the_id(order):
    half = [replace(material, opacity=0.5) for material in (RED, GREEN)]
    layers = [(0, half[0]), (-0.1, half[1]), (-0.2, BLUE), (-0.3, half[0])]
    scene = scene_of(panes(*(layers[at] for at in order)), None)
    frame = render_scene(scene, (0, 0, 0.5), AHEAD, 16, 16)
    assert np.abs(frame.rgb - np.array([127.5, 63.75, 63.75])).max() < 1.1
    assert ((frame.instance - 1) // 2 == order.index(0)).all()
    assert np.allclose(frame.depth, 0.5)
    assert not render_scene(scene, (0, 0, 0.5), (0, 1, 0, 0), 16, 16).rgb.any()


def test_cut_outs_show_what_is_behind_but_are_labelled_whole():
    leaf = opaque(np.full((16, 16, 3), (0, 255, 0)))
    leaf[:, 7:, 3] = 0
    mesh = panes((0, Material((1, 1, 1), texture=leaf)), (-0.001, BLUE))
    scene = scene_of(mesh, labels_of(mesh, [5, 5, 6, 6]))
    frame = head_on(scene)
    assert (frame.rgb[:, :7] == (0, 255, 0)).all()
    assert (frame.rgb[:, 7:] == (0, 0, 255)).all()
    assert (frame.instance == 5).all()


def test_the_nearest_corner_labels_a_pixel():
    triangle = mesh_of([[(-1, -1, 0.5), (1, -1, -2), (0, 1, 0)]])
    cameras = Cameras(look_at((0, 0, 2)), 64, 64, 70)
    depth, _, weights = cast(triangle, cameras)
    expected = np.where(depth > 0, np.array([7, 65535, 9])[weights.argmax(axis=2)], 0)
    scene = unpainted(labels_of(triangle, [[7, 65535, 9]]))
    assert (render_instances(scene, cameras)[0][0] != expected).sum() <= 2
    assert silhouette_pixels(scene, cameras, 9)[0] == pytest.approx((expected == 9).sum(), abs=2)


@pytest.mark.parametrize("repeats", [1, 2])
def test_labels_on_a_mesh_of_their_own_come_from_the_nearest_texel(repeats):
    texture = np.array([[1, 2, 2, 2], [2, 2, 40_000, 2]], np.uint16)
    cells = np.concatenate(
        [SQUARE / 4 + (x / 4, y / 4, 0) for x in (-3, -1, 1, 3) for y in (-3, -1, 1, 3)]
    )
    labels = labels_of(
        mesh_of(cells),
        face_texture=np.ones(32, np.int32),
        uvs=(cells[..., :2] - 1) / 2 * repeats,
        textures=(np.full((3, 3), 77, np.uint16), texture),
    )
    scene = scene_of(mesh_of(SQUARE * 3 - (0, 0, 1), [RED]), labels)
    frame = head_on(scene)
    expected = np.tile(texture, (repeats, repeats)).repeat(8 // repeats, 0).repeat(4 // repeats, 1)
    assert np.array_equal(frame.instance, expected)
    assert (frame.rgb == (255, 0, 0)).all()
    assert np.allclose(frame.depth, 2)
    cameras = scene_cameras([(0, 0, 1)], [AHEAD], 16, 16)
    counts = [silhouette_pixels(scene, cameras, instance)[0] for instance in (1, 2, 40_000, 77)]
    assert counts == [32, 192, 32, 0]


def test_a_silhouette_ignores_everything_else():
    triangles, ids = scattered(0, 200, 0.2), np.arange(200) % 4 + 1
    poses = np.concatenate([random_pose(seed, 1.5) for seed in range(2)])
    cameras, scene = Cameras(poses, 50, 70, 60), unpainted(labels_of(mesh_of(triangles), ids))
    alone = mesh_of(triangles[ids == 2])
    expected = [(cast(alone, replace(cameras, poses=pose[None]))[0] > 0).sum() for pose in poses]
    counts = silhouette_pixels(scene, cameras, 2)
    assert counts == pytest.approx(expected, abs=1)
    assert ((render_instances(scene, cameras)[0] == 2).sum(axis=(1, 2)) < 0.8 * counts).all()
    assert not silhouette_pixels(scene, cameras, 5).any()


def test_no_cameras_and_no_labelled_faces():
    mesh = mesh_of(SQUARE, [RED])
    none = scene_cameras(np.zeros((0, 3)), np.zeros((0, 4)), 8, 6)
    assert render_scene_frames(scene_of(mesh), none).rgb.shape == (0, 6, 8, 3)
    assert silhouette_pixels(scene_of(mesh), none, 1).shape == (0,)
    names = ("faces", "one_sided", "corner_ids", "face_texture")
    empty = labels_of(mesh, **{name: getattr(labels_of(mesh), name)[:0] for name in names})
    frame = head_on(scene_of(mesh, empty))
    assert frame.rgb[..., 0].all()
    assert not frame.instance.any()


def test_scene_bytes_is_what_is_held_and_all_of_it_is_freed():
    head_on(scene_of(mesh_of(SQUARE)))
    tracemalloc.start()
    texture = opaque(np.zeros((512, 512, 3)))
    scene = scene_of(mesh_of(scattered(0, 20_000, 0.01), [Material(texture=texture)]))
    unread = scene_bytes(scene)
    assert "mesh" not in vars(scene)
    head_on(scene)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    assert 2 * unread < scene_bytes(scene) == pytest.approx(held, rel=0.05)
    reference = weakref.ref(scene)
    del scene, texture
    gc.collect()
    left = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert reference() is None
    assert left < held / 20


@pytest.mark.parametrize(
    "change",
    [
        {"position": (0, 0)},
        {"position": (0, np.nan, 0)},
        {"position": (0, 1e30, 0)},
        {"position": "here"},
        {"quaternion_xyzw": (0, 0, 0, 0)},
        {"width": 0},
        {"height": 10.5},
        {"hfov": 180},
    ],
)
def test_a_bad_camera_is_refused(change):
    given = {"position": (0, 0, 1), "quaternion_xyzw": AHEAD} | change
    with pytest.raises(SettingError, match=next(iter(change)).split("_")[0]):
        render_scene(scene_of(mesh_of(SQUARE)), **given)


@pytest.mark.parametrize(
    "change",
    [
        {"faces": np.array([[0, 1, 2], [3, 4, 6]])},
        {"vertices": np.full((6, 3), np.nan)},
        {"face_texture": np.array([0, -1])},
        {"corner_ids": np.zeros((1, 3), np.uint16)},
        {"textures": (np.zeros((0, 4), np.uint16),)},
        {"uvs": np.zeros((0, 3, 2)), "textures": (np.ones((1, 1), np.uint16),)},
    ],
)
def test_bad_labels_are_refused(change):
    mesh = mesh_of(SQUARE)
    with pytest.raises(MeshError, match=f"labels.{next(iter(change))}"):
        head_on(scene_of(mesh, labels_of(mesh, **change)))


def test_a_bad_mesh_is_refused():
    mesh = mesh_of(SQUARE)
    with pytest.raises(MeshError, match="face_material"):
        head_on(scene_of(replace(mesh, face_material=np.array([0, 1]))))
