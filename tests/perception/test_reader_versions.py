"""Caches that reader version 0 wrote, opened after a reader is corrected."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from activeview.assets.files import MeshSource
from activeview.assets.mesh import Mesh
from activeview.envs.grid_world import GridWorld
from activeview.perception import loaders
from tests.perception.helpers import features, grids_encoded, prepared


@pytest.fixture
def old_world(cubes: dict, monkeypatch: pytest.MonkeyPatch) -> GridWorld:
    """Write a version 0 cache, then make the first object's reader add `added.png`."""
    world = prepared(cubes)
    with closing(sqlite3.connect(world.source.cache.folder / "index.sqlite")) as index, index:
        index.execute("DROP TABLE readers")
    corrected_name = world.objects.items[0].file.name
    Image.new("RGB", (1, 1), "red").save(Path(cubes["data"], corrected_name).with_name("added.png"))
    read_mesh = loaders.read_mesh

    def read_corrected_mesh(source: MeshSource) -> Mesh:
        if source.file.name == corrected_name:
            source.fetch("added.png", corrected_name, added=True)
        return read_mesh(source)

    monkeypatch.setattr(loaders, "read_mesh", read_corrected_mesh)
    return world


def test_old_cache_encodes_only_corrected_meshes(cubes, old_world, monkeypatch):
    actual = prepared(cubes)
    assert actual.source.encoder.grids == 1
    assert actual.source.cache.folder == old_world.source.cache.folder
    assert actual.objects.digests == old_world.objects.digests
    assert actual.objects.slots[0] not in old_world.objects.slots
    assert np.array_equal(actual.objects.slots[1:], old_world.objects.slots[1:])
    monkeypatch.delattr(loaders, "read_mesh")
    assert np.array_equal(prepared(cubes).objects.slots, actual.objects.slots)


def test_old_cache_serves_without_meshes(cubes, old_world):
    shutil.rmtree(cubes["data"])
    assert np.array_equal(features(prepared(cubes)), features(old_world))


def test_corrected_cache_serves_without_meshes(cubes, old_world):
    expected = prepared(cubes).objects.slots
    shutil.rmtree(cubes["data"])
    assert np.array_equal(prepared(cubes).objects.slots, expected)


def test_old_cache_encodes_corrected_mesh_of_copied_data(cubes, old_world, tmp_path):
    copy = shutil.copytree(cubes["data"], tmp_path / "copy")
    assert grids_encoded(cubes, data=str(copy)) == 1
    assert grids_encoded(cubes) == 0


def test_added_reference_changes_features_but_not_digest(cubes, old_world):
    prepared(cubes)
    (path,) = Path(cubes["data"]).rglob("added.png")
    Image.new("RGB", (1, 1), "blue").save(path)
    actual = prepared(cubes)
    assert actual.source.encoder.grids == 1
    assert actual.objects.digests == old_world.objects.digests
