"""Crashes, full disks, damage, other processes and other machines."""

import json
import os
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from activeview.errors import CacheError, DataError
from tests.perception import tiny_clip
from tests.perception.helpers import (
    BLOCK_BYTES,
    Counting,
    Wide,
    features,
    prepared,
    start_child,
    world,
)

GRID = "ActiveView/ViewGrid-v0"


@pytest.fixture
def clean_run(cubes, tmp_path, monkeypatch):
    def run(split="train", **changes):
        with monkeypatch.context() as patch:
            patch.setenv("ACTIVEVIEW_CACHE", str(tmp_path / "clean"))
            return features(prepared(cubes, split, **changes))

    return run


def test_an_encode_resumes_after_kill_9(cubes, clean_run):
    with start_child("die_in_the_third_block", cubes) as child:
        assert child.wait() == -signal.SIGKILL
    resumed = prepared(cubes)
    assert resumed.source.encoder.grids == 4
    assert np.array_equal(features(resumed), clean_run())
    assert (resumed.source.cache.folder / "features.f16").stat().st_size == 6 * BLOCK_BYTES


@pytest.mark.parametrize(
    ("limit", "kept"), [(BLOCK_BYTES * 350, 3), (100, 1)], ids=["features", "index"]
)
def test_a_full_disk_is_explained_and_loses_nothing(cubes, clean_run, limit, kept):
    said, _ = start_child("fill_a_small_disk", cubes, limit).communicate()
    assert "free some space" in said
    resumed = prepared(cubes, encoder=Wide())
    assert resumed.source.encoder.grids == 6 - kept
    assert np.array_equal(features(resumed), clean_run(encoder=Wide()))


def test_processes_share_the_work(cubes, clean_run, tmp_path):
    children = [start_child("fill_together", cubes, str(tmp_path), 3) for _ in range(3)]
    grids, found = zip(*(json.loads(child.communicate()[0]) for child in children), strict=True)
    assert sum(grids) == 16
    expected = clean_run("all")
    assert all(np.array_equal(each, expected) for each in found)


def test_an_object_that_another_is_encoding_is_left_until_last(cubes):
    other = world(cubes)
    other.images(np.zeros((1, 3), int))
    held = other.source.cache.encoding_lock(other.objects.digests[0], 0)

    class ReleasesLate(Counting):
        def encode_images(self, images):
            if self.grids == 2:
                held.__exit__(None, None, None)
            return super().encode_images(images)

    held.__enter__()
    assert prepared(cubes, encoder=ReleasesLate()).objects.slots[0, 0] >= 3


def test_finished_objects_serve_after_an_interrupt(cubes, clean_run):
    class Interrupted(Counting):
        def encode_images(self, images):
            if self.grids == 2:
                raise KeyboardInterrupt
            return super().encode_images(images)

    made = world(cubes, encoder=Interrupted())
    with pytest.raises(KeyboardInterrupt):
        made.prepare()
    places = made.start(np.random.default_rng(0), 1, {"object": 1, "view": 7})
    assert np.array_equal(made.features(places)[0], clean_run()[1, 0, 7])


@pytest.mark.parametrize("blocks", [0, 2.5, None])
def test_only_what_a_cut_data_file_lost_is_encoded_again(cubes, blocks):
    first = prepared(cubes)
    before, path = features(first), first.source.cache.folder / "features.f16"
    if blocks is None:
        path.unlink()
    else:
        os.truncate(path, int(blocks * BLOCK_BYTES))
    prepared(cubes, "test")  # other objects take the lost slots
    again = prepared(cubes)
    assert again.source.encoder.grids == 6 - int(blocks or 0)
    assert np.array_equal(features(again), before)


@pytest.mark.parametrize(
    "damage", [lambda data: b"junk" * 2000, lambda data: data[:6000]], ids=["junk", "cut"]
)
def test_a_damaged_index_is_explained(cubes, damage):
    first = prepared(cubes)
    before, path = features(first), first.source.cache.folder / "index.sqlite"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(CacheError, match=r"is damaged.*delete it"):
        prepared(cubes)
    path.unlink()
    prepared(cubes, "test")
    assert np.array_equal(features(prepared(cubes)), before)


def zero(path, start, count):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(count))


@pytest.mark.parametrize("part", ["features.f16", "outlines-1/features.f16"])
def test_bytes_zeroed_in_the_middle_are_made_again(cubes, caplog, part):
    def contents():
        made = prepared(cubes)
        return made, (features(made).tolist(), made.outlines.clear(np.arange(6)).tolist())

    first, before = contents()
    path = first.source.cache.folder / part
    zero(path, path.stat().st_size // 2 + 40, 24)
    again, after = contents()
    assert after == before
    assert again.source.encoder.grids == (part == "features.f16")
    assert f"1 block(s) of {path} are damaged" in caplog.text
    caplog.clear()
    assert contents()[1] == before and not caplog.text


def test_a_cache_from_before_checksums_serves_grows_and_shows_zeroed_features(cubes, tmp_path):
    keywords = cubes | {"split": "val", "encoder": tiny_clip.write(tmp_path)[0]}
    first = prepared(cubes, **keywords)
    before, folder = features(first), first.source.cache.folder
    with closing(sqlite3.connect(folder / "index.sqlite")) as index:
        index.execute("DROP TABLE checksums")
    assert prepared(cubes, **keywords).objects.encoded_views == 0
    zero(folder / "features.f16", 10_000, 512)
    again = prepared(cubes, **keywords)
    assert again.objects.encoded_views == 144
    assert np.array_equal(features(again), before)


def test_bytes_zeroed_anywhere_in_the_index_give_the_same_features_or_an_error(cubes, cache):
    first = prepared(cubes, "val")
    before, folder = (features(first).tolist(), first.texts.tolist()), first.source.cache.folder
    whole = {name: (folder / name).read_bytes() for name in ("index.sqlite", "features.f16")}
    used, outcomes = np.flatnonzero(np.frombuffer(whole["index.sqlite"], np.uint8)), set()
    rng = np.random.default_rng(0)
    text = whole["index.sqlite"].index(first.texts[0].tobytes())
    for start in [text, *rng.choice(used, 40).tolist()]:
        for name, data in whole.items():
            (folder / name).write_bytes(data)
        zero(folder / "index.sqlite", start, rng.choice([4, 64, 512]) if start != text else 4)
        try:
            again = prepared(cubes, "val")
            assert (features(again).tolist(), again.texts.tolist()) == before
            outcomes.add("same")
        except CacheError as error:
            assert "is damaged" in str(error) and "\n" not in str(error)
            outcomes.add("error")
    assert outcomes == {"same", "error"}


def test_a_newer_format_is_refused_and_left_alone(cubes):
    path = prepared(cubes).source.cache.folder / "index.sqlite"
    with closing(sqlite3.connect(path)) as index:
        index.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    with pytest.raises(CacheError, match="format 2: upgrade"):
        world(cubes)
    assert path.read_bytes() == before


def test_format_1_reads_with_sqlite_and_numpy_alone(cubes):
    made = prepared(cubes, occlusion=0.2)
    folder = made.source.cache.folder
    with closing(sqlite3.connect(folder / "index.sqlite")) as index:
        assert index.execute("PRAGMA user_version").fetchone() == (1,)
        recipe = json.loads(index.execute("SELECT json FROM recipe").fetchone()[0])
        query = "SELECT json FROM objects WHERE key = ?"
        _, _, digest, _ = json.loads(index.execute(query, [b"red/train/1.ply"]).fetchone()[0])
        query = "SELECT variant, slot FROM blocks WHERE digest = ? AND precision = 'own'"
        slots = dict(index.execute(query, [digest]))
        (text,) = index.execute("SELECT feature FROM texts WHERE prompt = 'a red'").fetchone()
    blocks = np.fromfile(folder / "features.f16", "<f2").reshape(-1, recipe["views"], recipe["dim"])
    assert np.array_equal(blocks[[slots["clear"], slots["square 0.3333"]]], features(made)[5])
    assert np.frombuffer(text, "<f4") == pytest.approx(np.array([2, -1, -1, 0, 0, 0]) / 6**0.5)


def test_a_cache_path_that_is_a_file_is_explained(cubes, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ACTIVEVIEW_CACHE", str(tmp_path / "file"))
    with pytest.raises(CacheError, match="ACTIVEVIEW_CACHE"):
        world(cubes)


def episodes(keywords, **changes):
    envs = gym.make_vec(GRID, 32, **keywords | {"obs": "features", "occlusion": 0.5} | changes)
    steps = [envs.reset(seed=0), *(envs.step(np.arange(32) % 25) for _ in range(7))]
    return [
        [{k: v.tolist() for k, v in part.items()} for part in (step[0], step[-1])] for step in steps
    ]


@contextmanager
def read_only(folder):
    paths = [folder, *folder.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    user = os.geteuid()
    os.seteuid(user or 65534)  # root ignores permissions
    try:
        yield
    finally:
        os.seteuid(user)
        for path in paths:
            path.chmod(0o755)


@pytest.fixture
def laptop():
    """A folder that any user may enter, unlike pytest's."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def test_a_read_only_copy_serves_features_without_meshes(cubes, cache, laptop, monkeypatch, caplog):
    Path(cubes["data"], "red/train/0.ply").write_bytes(b"")
    prepared(cubes, occlusion=0.2)
    shutil.copytree(cache, laptop / "cache")
    expected, encoder = episodes(cubes), Counting()
    shutil.rmtree(cubes["data"])
    monkeypatch.setenv("ACTIVEVIEW_CACHE", str(laptop / "cache"))
    with read_only(laptop):
        assert episodes(cubes, data=laptop / "cubes", encoder=encoder) == expected
    assert encoder.calls == 0
    assert "stand in" in caplog.text


def test_a_read_only_cache_serves_moved_meshes_but_takes_no_more(cubes, cache, laptop, monkeypatch):
    expected = features(prepared(cubes))
    monkeypatch.setenv("ACTIVEVIEW_CACHE", str(shutil.copytree(cache, laptop / "cache")))
    data = shutil.copytree(cubes["data"], laptop / "meshes")
    with read_only(laptop):
        assert np.array_equal(features(prepared(cubes, data=data, extra_classes="cyan")), expected)
        with pytest.raises(CacheError, match="writable folder"):
            prepared(cubes, "test", data=data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"obs": "pixels"}, "use obs='features'"),
        ({"split": "test"}, "run activeview prepare"),
        ({"occlusion": 0.2}, "--occlusion"),
        ({"data": "mistyped"}, "does not exist.*cached with these settings: .*cubes"),
        ({"size": 44}, "cached with these settings: none"),
    ],
)
def test_what_needs_the_absent_meshes_says_so(cubes, change, message):
    prepared(cubes)
    shutil.rmtree(cubes["data"])
    with pytest.raises(DataError, match=message):
        gym.make(GRID, **cubes | {"obs": "features"} | change).reset(seed=0)


def test_two_cached_sets_of_one_name_need_the_whole_path(cubes, tmp_path):
    twin = shutil.copytree(cubes["data"], tmp_path / "twin/cubes")
    for data in (cubes["data"], twin):
        prepared(cubes, data=data)
        shutil.rmtree(data)
    assert prepared(cubes, data=twin).source.catalogue.source == str(twin)
    with pytest.raises(DataError, match="twin"):
        world(cubes, data=tmp_path / "third/cubes")
