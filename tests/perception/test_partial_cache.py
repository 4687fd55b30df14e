"""Views that are encoded on demand: their values, their storage and their completion."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from activeview.assets import load_mesh
from activeview.envs.on_demand_world import OnDemandGridWorld
from activeview.envs.settings import EnvSettings
from activeview.errors import CacheError, DataError
from activeview.perception import mesh_cache
from tests import toys
from tests.perception import tiny_clip
from tests.perception.helpers import Counting, features, prepared, start_child, world
from tests.perception.test_cache_safety import laptop, read_only  # noqa: F401

VIEWS = np.array([3, 50, 143])


def open_world(keywords, **changes):
    return OnDemandGridWorld(EnvSettings(**keywords | {"encoder": Counting()} | changes), "val")


def read_views(grid, views=VIEWS):
    """Return the features of `views` of object 0."""
    starts = {"object": 0, "view": views}
    return grid.features(grid.start(np.random.default_rng(0), len(views), starts))


def get_database_path(grid):
    return grid.source.partial_cache.directory / "index.sqlite"


def execute_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize("occluder", ["square", "solid"])
def test_on_demand_observations_equal_those_of_complete_grids(
    cubes, tmp_path, monkeypatch, occluder
):
    def observe(grid):
        states = grid.start(np.random.default_rng(0), 40, {})
        optional = {name: grid.optional(name, states) for name in ("outline", "turned")}
        return {"feature": grid.features(states)} | optional | grid.describe(states)

    keywords = cubes | {"occlusion": 0.5, "occluder": occluder}
    cold = open_world(keywords)
    warm = open_world(keywords)
    actual = [observe(cold), observe(warm)]
    assert sum(cold.source.encoder.batch_sizes) == cold.objects.encoded_views <= 80
    assert warm.source.encoder.calls == 0
    monkeypatch.setenv("ACTIVEVIEW_CACHE", str(tmp_path / "complete"))
    expected = observe(world(keywords, "val"))
    np.testing.assert_equal(actual, [expected, expected])


@pytest.mark.parametrize("stored_count", [3, 144])
@pytest.mark.parametrize("uses_clip", [False, True])
def test_prepare_encodes_only_missing_views(
    cubes, tmp_path, monkeypatch, capsys, uses_clip, stored_count
):
    if uses_clip:
        cubes = cubes | {"encoder": tiny_clip.write(tmp_path)[0], "precision": "fp32"}
    partial = open_world(cubes, encoder=cubes["encoder"])
    views = np.arange(144)[-stored_count:]
    expected_views = read_views(partial, views)
    completed = prepared(cubes, "val", encoder=cubes["encoder"])
    assert completed.objects.encoded_views == 4 * 144 - stored_count
    assert f"Encoding {4 * 144 - stored_count} views" in capsys.readouterr().err
    assert execute_sql(get_database_path(partial), "SELECT count(*) FROM views") == [(0,)]
    np.testing.assert_array_equal(features(completed)[0, 0, views], expected_views)
    np.testing.assert_array_equal(read_views(partial, views), expected_views)
    assert partial.objects.encoded_views == stored_count

    monkeypatch.setenv("ACTIVEVIEW_CACHE", str(tmp_path / "clean"))
    expected = features(prepared(cubes, "val", encoder=cubes["encoder"]))
    np.testing.assert_allclose(features(completed), expected, atol=1e-3 if uses_clip else 0)


def test_partial_views_are_absent_from_the_block_index(cubes):
    grid = open_world(cubes)
    read_views(grid)
    directory = grid.source.cache.folder
    assert execute_sql(directory / "index.sqlite", "SELECT * FROM blocks") == []
    assert execute_sql(directory / "index.sqlite", "PRAGMA user_version") == [(1,)]
    assert not list(directory.rglob("*.f16"))


def test_partial_views_are_keyed_by_precision(cubes, tmp_path):
    keywords = {"encoder": tiny_clip.write(tmp_path)[0]}

    def count_encoded_views(precision):
        grid = open_world(cubes, **keywords, precision=precision)
        read_views(grid)
        return grid.objects.encoded_views

    actual = [count_encoded_views(precision) for precision in ("bf16", "auto", "fp32", "bf16")]
    assert actual == [3, 0, 3, 0]
    assert prepared(cubes, "val", **keywords, precision="fp16").objects.encoded_views == 4 * 144
    assert count_encoded_views("bf16") == 0


@pytest.mark.parametrize("damage", ["record = zeroblob(60)", "record = 'text'", "view = 4"])
def test_damaged_view_is_encoded_again(cubes, caplog, damage):
    views = np.array([3, 4])
    first = open_world(cubes)
    read_views(first, views[:1])
    execute_sql(get_database_path(first), f"UPDATE views SET {damage}")
    second = open_world(cubes)
    actual = read_views(second, views)
    assert second.objects.encoded_views == 2
    assert "1 view(s) in" in caplog.text
    np.testing.assert_array_equal(actual, features(prepared(cubes, "val"))[0, 0, views])


def test_partial_cache_of_newer_version_is_refused(cubes):
    grid = open_world(cubes)
    read_views(grid)
    execute_sql(get_database_path(grid), "PRAGMA user_version = 2")
    with pytest.raises(CacheError, match="format 2: upgrade"):
        read_views(open_world(cubes))


def test_interrupted_request_keeps_committed_batches(cubes):
    class Interrupted(Counting):
        def encode_images(self, images):
            if self.batch_sizes:
                raise KeyboardInterrupt
            return super().encode_images(images)

    states = np.column_stack([*np.divmod(np.arange(200), 50), np.zeros(200, int)])
    interrupted = open_world(cubes, encoder=Interrupted())
    resumed = open_world(cubes)
    interrupted.check_objects(np.arange(4))
    with pytest.raises(KeyboardInterrupt):
        interrupted.features(states)
    resumed.check_objects(np.arange(4))
    resumed.features(states)
    assert resumed.source.encoder.batch_sizes == [100]


def test_full_disk_keeps_committed_views(cubes):
    output, _ = start_child("encode_views_on_small_disk", cubes).communicate()
    assert "free some space" in output
    resumed = open_world(cubes)
    read_views(resumed, np.arange(144))
    assert resumed.objects.encoded_views == 144 - 10


def test_concurrent_processes_store_each_view_once(cubes):
    children = [start_child("encode_views_singly", cubes) for _ in range(2)]
    outputs = [child.communicate()[0] for child in children]
    grid = open_world(cubes)
    expected = f"{read_views(grid, np.arange(144)).tolist()}\n"
    assert outputs == [expected, expected]
    assert grid.objects.encoded_views == 0
    assert execute_sql(get_database_path(grid), "SELECT count(*) FROM views") == [(144,)]


@pytest.mark.parametrize("is_complete", [False, True])
def test_read_only_cache_without_meshes_serves_stored_views(
    cubes,
    cache,
    laptop,  # noqa: F811
    monkeypatch,
    is_complete,
):
    if is_complete:
        prepared(cubes, "val")
    expected = read_views(open_world(cubes))
    monkeypatch.setenv("ACTIVEVIEW_CACHE", str(shutil.copytree(cache, laptop / "cache")))
    shutil.rmtree(cubes["data"])
    with read_only(laptop):
        actual = read_views(open_world(cubes, data=laptop / "cubes"))
    np.testing.assert_array_equal(actual, expected)


def test_missing_view_without_meshes_is_an_error(cubes):
    read_views(open_world(cubes))
    shutil.rmtree(cubes["data"])
    with pytest.raises(DataError, match="run activeview prepare"):
        read_views(open_world(cubes), np.array([0]))


def test_mesh_edited_between_requests_is_an_error(cubes):
    read_views(open_world(cubes))
    grid = open_world(cubes)
    read_views(grid)
    toys.write_cube(Path(cubes["data"], grid.items[0].key), (9, 9, 9))
    with pytest.raises(DataError, match="changed while it was in use"):
        read_views(grid, np.array([0]))


def test_mesh_cache_spills_pinned_meshes_and_drops_unpinned_ones(cubes, monkeypatch):
    meshes = [load_mesh(path) for path in sorted(Path(cubes["data"], "red").rglob("*.ply"))]
    monkeypatch.setattr(mesh_cache, "_PINNED_BYTES", mesh_cache._estimate_bytes(meshes[0]))
    cache = mesh_cache.MeshCache()
    cache.pin_objects(range(4))
    for index, mesh in enumerate(meshes):
        cache[index, False] = mesh
    assert [cache[index, False] is meshes[index] for index in range(4)] == [True] + [False] * 3
    cache.pin_objects([2, 3, 4])
    assert [(index, False) in cache for index in range(4)] == [False, False, True, True]
    for index in (2, 3):
        np.testing.assert_array_equal(cache[index, False].vertices, meshes[index].vertices)
