"""What is encoded, and what is not encoded again."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from activeview.assets import load_mesh
from activeview.errors import DataError
from activeview.perception.clip import Clip
from activeview.perception.views import ObjectViews
from activeview.render import render_grid
from tests import toys
from tests.perception import tiny_clip
from tests.perception.helpers import Counting, features, grids_encoded, prepared, world


def test_features_are_the_encoders_on_the_rendered_grid(cubes):
    made = prepared(cubes)
    for item, found in zip(made.objects.items, features(made), strict=True):
        images = render_grid(load_mesh(Path(cubes["data"], item.key)), size=40)
        raw = toys.HueEncoder().encode_images(images.reshape(144, 40, 40, 3))
        assert found[0] == pytest.approx(raw / np.linalg.norm(raw, axis=1)[:, None], abs=5e-4)


def test_a_second_open_needs_neither_the_encoder_nor_a_parser(cubes, monkeypatch):
    first = prepared(cubes)
    monkeypatch.delattr("activeview.perception.loaders.read_mesh")
    second = prepared(cubes)
    assert np.array_equal(second.texts, first.texts)
    assert np.array_equal(features(second), features(first))
    assert (first.source.encoder.grids, second.source.encoder.calls) == (6, 0)


@pytest.mark.parametrize(
    ("change", "grids"),
    [
        ({"size": 44}, 6),
        ({"background": "white"}, 6),
        ({"up": "z"}, 6),
        ({"encoder": Counting("another")}, 6),
        ({"occlusion": 0.2}, 6),
        ({"background": "#000"}, 0),
        ({"views": 3, "top_k": 2, "extra_classes": "cyan"}, 0),
    ],
)
def test_settings_that_change_a_feature_key_the_cache(cubes, change, grids):
    prepared(cubes)
    assert grids_encoded(cubes, **change) == grids
    assert grids_encoded(cubes) == 0


def test_occlusion_levels_share_features_but_occluder_sizes_do_not(cubes):
    assert grids_encoded(cubes, occlusion=0.2) == 12
    assert grids_encoded(cubes, occlusion=0.5) == 0
    assert grids_encoded(cubes, occlusion=0.5, occluder_size=0.5) == 6


def test_a_new_look_keys_the_cache(cubes, monkeypatch):
    prepared(cubes)
    monkeypatch.setattr("activeview.perception.views.LOOK_VERSION", -1)
    assert grids_encoded(cubes) == 6


def test_precision_keys_the_cache_and_auto_takes_any(cubes, tmp_path):
    name, _ = tiny_clip.write(tmp_path)

    def grids(**changes):
        made = prepared(cubes, "val", **{"encoder": name} | changes)
        return made.objects.encoded_views / 144

    asked = ["bf16", "auto", "fp32", "bf16", "fp32"]
    assert [grids(precision=precision) for precision in asked] == [4, 0, 4, 0, 0]
    assert grids(encoder=Clip(name, "fp16")) == 4


def test_an_edited_mesh_alone_is_encoded_again(cubes):
    before = features(prepared(cubes))
    path = Path(cubes["data"], "blue/train/0.ply")
    status = path.stat()
    toys.write_cube(path, (0, 255, 255), 0.7)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    after = prepared(cubes)
    assert after.source.encoder.grids == 1
    assert (features(after) != before).any(axis=(1, 2, 3)).tolist() == [True] + [False] * 5


def test_a_texture_that_arrives_or_changes_is_encoded_again(tmp_path, caplog):
    folder = tmp_path / "data/red"
    folder.mkdir(parents=True)
    (folder / "a.obj").write_text(
        "mtllib a.mtl\nusemtl m\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nf 1/1 2/2 3/3\n"
    )
    (folder / "a.mtl").write_text("newmtl m\nKd 1 1 1\nmap_Kd a.png\n")
    keywords = {"data": folder.parent, "size": 40}
    assert grids_encoded(keywords) == 1
    assert "lack a texture" in caplog.text
    for channel, colour in enumerate(["red", "lime", "blue"]):
        Image.new("RGB", (4, 4), colour).save(folder / "a.png")
        made = prepared(keywords)
        assert made.source.encoder.grids == 1
        assert features(made)[0, 0, 36, :3].argmax() == channel
    assert grids_encoded(keywords) == 0


@pytest.mark.parametrize("how", ["touch", "copy", "move", "zip", "rename"])
def test_the_same_bytes_elsewhere_are_not_encoded_again(cubes, tmp_path, how):
    before, data = features(prepared(cubes)), Path(cubes["data"])
    for path in list(data.rglob("*.ply")):
        if how == "touch":
            os.utime(path, (1, 1))
        elif how == "rename":
            path.rename(path.with_stem(f"new{path.stem}"))
    if how == "zip":
        data = shutil.make_archive(tmp_path / "packed", "zip", data)
    elif how in ("copy", "move"):
        data = (shutil.copytree if how == "copy" else shutil.move)(data, tmp_path / "other")
    after = prepared(cubes, data=data)
    assert after.source.encoder.grids == 0
    assert np.array_equal(features(after), before)


def test_a_mesh_edited_while_in_use_is_refused(cubes):
    made = prepared(cubes)
    toys.write_cube(Path(cubes["data"], "blue/train/0.ply"), (9, 9, 9))
    with pytest.raises(DataError, match="changed while it was in use"):
        made.images(np.array([[0, 0, 0]]))


def test_broken_meshes_are_listed_left_out_and_tried_again(cubes, caplog):
    paths = [Path(cubes["data"], name) for name in ("blue/train/1.ply", "red/train/0.ply")]
    paths[0].write_bytes(b"")
    paths[1].write_bytes(paths[1].read_bytes()[:-40])
    for grids in (4, 0):
        caplog.clear()
        made = world(cubes)
        assert made.prepare().tolist() == [0, 2, 3, 5]
        assert made.source.encoder.grids == grids
        assert all(f"left out {path}" in caplog.text for path in paths)
    assert made.source.encoder.calls == 0
    toys.write_cube(paths[0], (0, 0, 200))
    assert world(cubes).prepare().tolist() == [0, 1, 2, 3, 5]


def test_prepare_says_first_what_it_will_encode(cubes, capsys):
    prepared(cubes)
    assert capsys.readouterr().err.startswith("Encoding 864 views of 6 objects with hue will take")
    prepared(cubes, "all", occlusion=0.2)
    assert capsys.readouterr().err.startswith(f"Encoding {26 * 144:,} views of 16 objects")
    prepared(cubes, "all")
    assert "Encoding" not in capsys.readouterr().err


def test_encoding_on_demand_is_explained_once_in_a_process(cubes, capsys, monkeypatch):
    prepared(cubes)
    capsys.readouterr()
    monkeypatch.setattr(ObjectViews, "_advised", False)
    rng = np.random.default_rng(0)
    world(cubes).start(rng, 1, {})
    assert not capsys.readouterr().err
    for at in (12, 13, 14):
        made = world(cubes, "all")
        made.start(rng, 1, {"object": at})
        assert made.source.encoder.grids == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "activeview prepare" in line
    assert "1,440 views of 10 objects with hue will take about" in line
