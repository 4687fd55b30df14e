"""Seeded damage to files that compiled code reads, with every index checked."""

import warnings
from pathlib import Path

import numpy as np

from activeview.assets import load_mesh
from activeview.assets.detour import read_navmesh
from activeview.assets.navmesh import NavMesh
from activeview.errors import MeshError
from tests.assets.navmeshes import write_navmesh
from tests.assets.samples import SQUARE_FACE, SQUARE_OBJ, obj_text
from tests.bounds import run_with_bounds_checks

ODD_NUMBERS = np.array([0, 1, -1, 7, 255, 0x8000, 0x8004, 2**16 - 1, 2**31 - 1, -(2**31)], "<i4")
ODD_FLOATS = np.array([np.nan, np.inf, 1e-40, 9e5, -9e5, 1, 2, 0.5], "<f4")
WORDS = (ODD_NUMBERS.tobytes() + ODD_FLOATS.tobytes()) * 2
OBJ_WORDS = b"f v vt vn usemtl / // - -1 0 99999999999999999999 1e999 1e-400 nan . e # \\ \0 \xff"


def damaged(data: bytes, random: np.random.Generator) -> bytes:
    """A few fields get a telling value, a flipped bit or another field's value."""
    copy = bytearray(data)
    for _ in range(random.integers(1, 5)):
        at, other = 2 * random.integers(len(copy) // 2 - 2, size=2)
        word = 4 * random.integers(len(WORDS) // 4)
        flipped = bytes([copy[at] ^ 1 << random.integers(8)])
        choices = (WORDS[word : word + 4], WORDS[word : word + 2], flipped, copy[other : other + 4])
        new = choices[random.integers(4)]
        copy[at : at + len(new)] = new
    return bytes(copy)


def walk(navmesh: NavMesh, random: np.random.Generator) -> None:
    points = np.r_[random.uniform(-1, 5, (24, 3)), navmesh.triangles.reshape(-1, 3)[:24]]
    wild = np.r_[points, np.diag([np.nan, np.inf, 1e38])]
    snapped, islands = navmesh.snap(wild)
    assert (np.isfinite(snapped).all(axis=1) == (islands >= 0)).all()
    assert islands.max() < len(navmesh.island_areas)
    for slide in (True, False):
        assert np.isfinite(navmesh.step(points, random.permutation(wild)[3:], slide)).all()


def damage_navmeshes() -> None:
    warnings.simplefilter("error")
    random, refused = np.random.default_rng(0), 0
    floor = [(x, z, x + 1, z + 1, 0) for x in range(4) for z in range(3) if (x, z) != (1, 1)]
    files = (write_navmesh(floor, tile=2, index=True), write_navmesh(floor, 1, bump=0.1))
    for turn in range(1000):
        try:
            navmesh = read_navmesh(damaged(files[turn % 2], random))
        except MeshError:
            refused += 1
        else:
            walk(navmesh, random)
    assert 100 < refused < 900
    for _ in range(50):
        free = random.random(random.integers(1, 9, 2)) < random.random()
        walk(NavMesh.from_cells(free, (0, 0), 0.5), random)


def damage_meshes(folder: str) -> None:
    random, refused, path = np.random.default_rng(0), 0, Path(folder) / "a.obj"
    text = f"{SQUARE_OBJ}vn 0 0 1\nusemtl m\n{SQUARE_FACE}f -1//1 -2//1 -3//1\n{obj_text()}"
    words = [*OBJ_WORDS.split(), b"\n", b" ", b"\r", b""]
    for _ in range(1500):
        data = bytearray(text.encode())
        for at in random.integers(len(data), size=random.integers(1, 4)):
            data[at : at + random.integers(3)] = words[random.integers(len(words))]
        path.write_bytes(data[: len(data) - random.integers(8)])
        try:
            mesh = load_mesh(path)
        except MeshError as error:
            assert "IndexError" not in str(error), bytes(data)
            refused += 1
        else:
            assert 0 <= mesh.faces.min() <= mesh.faces.max() < len(mesh.vertices)
            assert np.linalg.norm(mesh.vertices, axis=1).max() < 1.001
            assert np.isfinite(mesh.normals).all(), bytes(data)
    assert 100 < refused < 1400


def test_a_damaged_navmesh_is_refused_or_safe_to_walk_on():
    run_with_bounds_checks(damage_navmeshes)


def test_a_damaged_obj_is_refused_or_safe_to_draw(tmp_path):
    run_with_bounds_checks(damage_meshes, tmp_path)
