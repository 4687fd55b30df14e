"""Starter homes, checked against the object table and against their own triangles."""

import csv
import hashlib
import subprocess
import sys
from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest

from activeview.assets import homes as package
from activeview.assets.homes import StarterHome, starter_homes
from activeview.assets.homes.furnishing import layout
from activeview.assets.homes.models import model
from activeview.assets.homes.things import things_of
from activeview.assets.homes.walkable import walkable_area
from activeview.assets.starter import STARTER_FOLDER
from activeview.errors import SettingError
from activeview.render.scenes import (
    render_instances,
    render_scene_frames,
    scene_cameras,
    silhouette_pixels,
)

FULL = starter_homes("starter:full")
with (STARTER_FOLDER / "objects.csv").open(encoding="utf-8") as table:
    ROWS = {row["key"]: row for row in csv.DictReader(table)}
BASE = {row["class"] for row in ROWS.values() if row["group"] == "base"}
TOUCH = 0.003


def rooms_of(home):
    return layout(home.split, home.number)


def objects_of(home):
    return [piece for room in rooms_of(home) for piece in room.pieces if piece.thing]


def outline(piece):
    """The four corners of a footprint, as x + iz."""
    width, _, depth = piece.size
    corners = np.array([1, -1, -1, 1]) * width / 2 + 1j * np.array([1, 1, -1, -1]) * depth / 2
    return corners * np.exp(-1j * np.radians(piece.pose.yaw)) + piece.pose.x + 1j * piece.pose.z


def overlap(first, second):
    """How deep two footprints cut into each other, by separating axes."""
    axes = np.exp(1j * np.radians([[p.pose.yaw + t] for p in (first, second) for t in (0, 90)]))
    a, b = (outline(first) * axes).real, (outline(second) * axes).real
    return np.minimum(a.max(1) - b.min(1), b.max(1) - a.min(1)).min()


def heights_at(triangles, x, z):
    """Where a plumb line meets triangles (F, 3, 3)."""
    flat = triangles[..., 0] - x + 1j * (triangles[..., 2] - z)
    areas = (np.roll(flat, -1, 1).conj() * np.roll(flat, -2, 1)).imag
    hit = (areas > 0).all(1) | (areas < 0).all(1)
    return (areas[hit] * triangles[hit, :, 1]).sum(1) / areas[hit].sum(1)


def cameras_at(positions, goal):
    dx, dy, dz = (goal - positions).T
    yaw, pitch = np.arctan2(-dx, -dz) / 2, np.arctan2(dy, np.hypot(dx, dz)) / 2
    sy, cy, sp, cp = np.sin(yaw), np.cos(yaw), np.sin(pitch), np.cos(pitch)
    return scene_cameras(positions, np.c_[cy * sp, sy * cp, -sy * sp, cy * cp], 100, 80)


@pytest.fixture(scope="module")
def home():
    return StarterHome("test", 0)


@pytest.fixture(scope="module")
def scene(home):
    return home.load()


def test_the_sets_have_their_sizes_and_share_homes():
    small = starter_homes("starter:small")
    assert Counter(home.split for home in FULL.homes) == {"train": 24, "val": 8, "test": 16}
    assert Counter(home.split for home in small.homes) == {"train": 2, "val": 1, "test": 1}
    assert {home.digest() for home in small.homes} < {home.digest() for home in FULL.homes}
    assert len({home.key for home in FULL.homes}) == len({h.digest() for h in FULL.homes}) == 48
    assert set(FULL.ranking[: FULL.base_count]) == BASE
    assert all(25 <= len(home.targets) <= 35 for home in FULL.homes)
    with pytest.raises(SettingError, match="starter:full"):
        starter_homes("starter:huge")


def test_listing_reads_no_mesh_and_gives_the_recorded_layouts():
    """A change here empties users' feature caches: make it on purpose."""
    code = (
        "import zipfile; zipfile.ZipFile.open = None\n"
        "from activeview.assets.homes import starter_homes\n"
        "for home in starter_homes('starter:full').homes[::-1]: home.targets, print(home.digest())"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    digests = run.stdout.split()[::-1]
    assert digests == [home.digest() for home in FULL.homes]
    assert hashlib.sha256("".join(digests).encode()).hexdigest()[:16] == "9705494c1408bbbd"


@pytest.mark.parametrize(("name", "value"), [("HOMES_VERSION", 0), ("_pack_digest", str)])
def test_the_digest_follows_the_version_and_the_objects(monkeypatch, home, name, value):
    before = home.digest(), home.stamp()
    monkeypatch.setattr(package, name, value)
    assert home.digest() != before[0]
    assert home.stamp() != before[1]


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_a_split_uses_its_own_objects_and_nearly_all_of_them(split):
    homes = [home for home in FULL.homes if home.split == split]
    used = {piece.thing.key for home in homes for piece in objects_of(home)}
    assert {ROWS[key]["split"] for key in used} == {split}
    assert not {ROWS[key]["class"] for key in used} & {"car", "tree", "horse", "street light"}
    assert len(used) >= 0.95 * len(things_of(split))
    novel = np.mean([name not in BASE for home in homes for name in home.targets.values()])
    assert novel == 0 if split == "train" else 0.4 < novel < 0.7


def test_rooms_differ_and_have_what_makes_them():
    needs = {"bedroom": {"bed"}, "living": {"sofa"}, "dining": {"table", "chair"}}
    needs["bathroom"] = {"bathtub", "toilet", "sink"}
    for home in FULL.homes:
        rooms = rooms_of(home)
        assert 4 <= len(rooms) == len({room.kind for room in rooms}) <= 6
        for room in rooms:
            classes = {piece.thing.class_name for piece in room.pieces if piece.thing}
            assert needs.get(room.kind, set()) | {"window"} <= classes, (home.key, room.kind)


def test_nothing_intersects_floats_or_leaves_its_room():
    for home in FULL.homes:
        for room in rooms_of(home):
            solid = [piece for piece in room.pieces if piece.kind != "rug"]
            for a, b in combinations(solid, 2):
                shared = min(a.y + a.size[1], b.y + b.size[1]) - max(a.y, b.y)
                near = abs(a.pose.x - b.pose.x) + abs(a.pose.z - b.pose.z) < 4
                assert shared < 0.05 or not near or overlap(a, b) < TOUCH, (home.key, a, b)
            for piece in solid:
                x, z = outline(piece).real, outline(piece).imag
                x0, z0, x1, z1, _, ceiling = room.box
                gap = min(x.min() - x0, z.min() - z0, x1 - x.max(), z1 - z.max())
                top = piece.y + piece.size[1]
                if piece.kind == "doorway" or (piece.thing and piece.thing.role in "window door"):
                    assert gap == pytest.approx(-piece.size[2], abs=TOUCH)
                    continue
                assert gap > -TOUCH and piece.y >= 0 and top < ceiling + TOUCH, (home.key, piece)
                on_wall = gap < (0.03 if piece.kind == "curtain" else TOUCH)
                held = piece.y == 0 or top > ceiling - TOUCH or on_wall
                assert held or any(
                    0 <= round(base.y + base.size[1] - piece.y, 3) < 0.05
                    and overlap(base, piece) > 0.03
                    for base in solid
                ), (home.key, piece)
                if piece.thing and piece.thing.class_name in ("bed", "cabinet", "bookshelf"):
                    back = outline(piece)[2:].mean()
                    gaps = (back.real - x0, back.imag - z0, x1 - back.real, z1 - back.imag)
                    assert min(gaps) < 0.05, (home.key, piece)


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_surfaces_are_where_the_layout_believes(split):
    for thing in (thing for thing in things_of(split) if thing.top):
        mesh = model(thing)
        for x, z in np.array([(0.01, 0.02), (-0.27, 0.28), (0.28, -0.27)]) * thing.size[::2]:
            found = heights_at(mesh.vertices[mesh.faces], x, z).max(initial=0)
            assert found == pytest.approx(thing.top, abs=0.005), thing.key


def test_every_room_can_be_reached():
    for home in FULL.homes:
        area = walkable_area(rooms_of(home))
        assert len(area.island_areas) == 1
        assert np.allclose(area.triangles[..., 1], 0.2)
        x, _, z = area.triangles.mean(axis=1).T
        sides = area.triangles[:, 1:] - area.triangles[:, :1]
        sizes = np.abs(np.cross(sides[:, 0], sides[:, 1])[:, 1]) / 2
        for room in rooms_of(home):
            x0, z0, x1, z1, _, _ = room.box
            walkable = sizes[(x0 < x) & (x < x1) & (z0 < z) & (z < z1)].sum()
            assert walkable > 0.25 * (x1 - x0) * (z1 - z0), (home.key, room.kind)


def test_instances_are_labelled_and_have_real_sizes(home, scene):
    labels, mesh = scene.labels, scene.mesh
    assert mesh.vertices is labels.vertices and mesh.faces is labels.faces
    assert len(mesh.faces) < 600_000
    assert set(np.unique(labels.corner_ids)) == {0, *scene.instances}
    for number, piece in enumerate(objects_of(home), 1):
        row, instance = ROWS[piece.thing.key], scene.instances[number]
        points = labels.vertices[labels.faces[labels.corner_ids[:, 0] == number].ravel()]
        assert np.allclose(instance.centre, (points.min(0) + points.max(0)) / 2, atol=1e-4)
        assert np.allclose(instance.extent, np.ptp(points, axis=0), atol=1e-4)
        flat = (points[:, 0] + 1j * points[:, 2]) * np.exp(1j * np.radians(piece.pose.yaw))
        size = [float(row[f"{side}_cm"]) / 100 for side in ("width", "height", "depth")]
        assert np.allclose([*map(np.ptp, (flat.real, points[:, 1], flat.imag))], size, atol=0.015)
        assert points[:, 1].min() == pytest.approx(piece.y, abs=0.007)
        is_target = max(size) >= 0.25 and row["class"] not in ("window", "door")
        assert home.targets.get(number) == (row["class"] if is_target else None)


def test_an_agent_keeps_its_radius_from_every_surface(scene):
    edge = np.unique(scene.navmesh.triangles.reshape(-1, 3), axis=0)[::5]
    points = scene.labels.vertices
    points = points[(points[:, 1] > 0.02) & (points[:, 1] < 1.4)][::5]
    flat = points[:, 0] + 1j * points[:, 2]
    nearest = min(np.abs(flat - complex(x, z)).min() for x, _, z in edge)
    assert 0.08 < nearest < 0.16  # skirting stands a little proud of its wall


def test_the_floor_is_darker_under_furniture(home, scene):
    mesh = scene.mesh
    corners = mesh.vertices[mesh.faces]
    floor = (np.abs(corners[..., 1]) < 0.005).all(axis=1) & (scene.labels.corner_ids[:, 0] == 0)
    light, places = mesh.colours[floor, 0, :3].mean(axis=1), corners[floor, 0]
    bed = next(scene.instances[number] for number, name in home.targets.items() if name == "bed")
    under = (np.abs(places - bed.centre) < bed.extent / 3)[:, ::2].all(axis=1)
    assert light[under].mean() < 0.7 * np.median(light)


def test_rooms_are_closed_and_orbits_meet_occlusion(home, scene):
    shares, places = [], []
    angles = np.radians(np.arange(0, 360, 30))
    for number, radius in product(home.targets, (1.2, 2.2)):
        centre = scene.instances[number].centre
        ring = radius * np.c_[np.sin(angles), np.zeros(12), np.cos(angles)]
        ring += (centre[0], 0.2, centre[2])
        ring = ring[np.linalg.norm(scene.navmesh.snap(ring)[0] - ring, axis=1) < 0.01]
        if len(ring):
            cameras = cameras_at(ring + np.array([0, 1, 0]), centre)
            ids, depth = render_instances(scene, cameras)
            assert (depth == 0).mean() < 1e-4
            share = (ids == number).sum(axis=(1, 2)) / silhouette_pixels(scene, cameras, number)
            shares += list(share[share > 0])
            places.append((share > 0).sum())
    assert 0.2 < np.mean(np.array(shares) < 0.9) < 0.7
    assert np.mean(np.array(places) >= 4) > 0.4
    assert 90 < render_scene_frames(scene, cameras).rgb.mean() < 210
