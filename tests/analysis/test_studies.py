"""The studies of single views, the subset and the folder."""

import csv
import json
import shutil
from pathlib import Path

import gymnasium as gym
import matplotlib
import numpy as np
import pytest

from activeview.analysis.studies import figures
from activeview.analysis.studies.running import STUDIES, run_studies
from activeview.analysis.studies.scope import Group, Scope
from activeview.analysis.studies.settings import StudySettings
from activeview.cli import main
from activeview.envs.settings import EnvSettings
from activeview.errors import SettingError
from tests import toys

OTHER, FUSSY = (f"import:{__name__}:{name}" for name in ("Recorder", "Fussy"))


class Recorder(toys.HueEncoder):
    """It leans to blue, and counts the pictures that it gets."""

    name, pictures = "recorder", 0

    def encode_images(self, images):
        Recorder.pictures += int(images.any(axis=(1, 2, 3)).sum())  # blank ones only time it
        return super().encode_images(images) + np.array([-0.01, 0, 0.03, 0, 0, 0])


class Fussy(toys.HueEncoder):
    """It takes a picture for green unless its left side is the brighter."""

    name = "fussy"

    def encode_images(self, images):
        features = super().encode_images(images)
        features[:, 1] += images[:, :, :8].mean(axis=(1, 2, 3)) < images.mean(axis=(1, 2, 3)) + 3
        return features


def study(name, keywords, **settings):
    with matplotlib.rc_context(figures.STYLE):
        return STUDIES[name].make(Scope(EnvSettings(**keywords), StudySettings(**settings)))


def heights(axes):
    """(classes, series), as they are drawn."""
    return np.transpose([[bar.get_height() for bar in bars] for bars in axes.containers])


def from_pixels(keywords, encoder=toys.HueEncoder, split="test"):
    """{class: (objects, views)}: 1 where the encoder names the environment's picture rightly."""
    env, found = gym.make("ActiveView/ViewGrid-v0", split=split, **keywords), {}
    world = env.unwrapped.world
    texts = encoder().encode_texts([f"a {name}" for name in world.vocabulary])
    texts = texts / np.linalg.norm(texts, axis=1, keepdims=True)
    for at, item in enumerate(world.items):
        starts = ({"object": at, "view": view} for view in range(144))
        images = np.array([env.reset(options=start)[0]["image"] for start in starts])
        named = (encoder().encode_images(images) @ texts.T).argmax(axis=1)
        found.setdefault(item.class_name, []).append(np.take(world.vocabulary, named))
    return {name: (np.array(names) == name) * 1.0 for name, names in found.items()}


def test_counts_are_those_of_the_files(cubes):
    toys.write_cube(Path(cubes["data"], "green/test/more.ply"), toys.COLOURS["green"])
    shutil.rmtree(Path(cubes["data"], "yellow/test"))
    rows, figure, _ = study("counts", cubes, per_class=1)
    assert [list(row.values()) for row in rows] == [
        ["green", "base", 5, 2, 1, 2, 0, 1],
        ["blue", "base", 4, 2, 1, 1, 0, 1],
        ["red", "base", 4, 2, 1, 1, 0, 1],
        ["yellow", "novel", 3, 2, 1, 0, 0, 0],
    ]
    assert heights(figure.axes[0]).tolist() == [[2, 1, 2], [2, 1, 1], [2, 1, 1], [2, 1, 0]]


def test_heatmaps_and_viewpoints_match_the_encoder_on_the_pictures(cubes):
    for name in toys.COLOURS:  # a second test object, with the paint on another side
        path = Path(cubes["data"], name, "test/turned.ply")
        toys.write_cube(path, toys.COLOURS[name])
        turn = toys.trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0])
        toys.trimesh.load(path).apply_transform(turn).export(path)
    hue, other = (from_pixels(cubes, encoder) for encoder in (toys.HueEncoder, Recorder))
    order = ["blue", "green", "red", "yellow"]

    rows, figure, _ = study("heatmaps", cubes)
    expected = np.array([hue[name].mean(axis=0) for name in order]).reshape(4, 12, 12)
    assert {0, 0.5, 1} == set(expected[0].ravel())
    for row in rows:
        assert row["top1"] == expected[order.index(row["class"]), row["row"], row["column"]]
    assert len(rows) == expected.size
    np.testing.assert_array_equal([a.images[0].get_array() for a in figure.axes[1:8:2]], expected)
    from_above = figure.axes[0].images[0].get_array()[6 * 32 + 16, 16]
    assert from_above.argmax() == 2 and from_above[0] < from_above[2] / 2

    rows, figure, _ = study("viewpoints", cubes, encoders=f"{toys.ENCODER}, {OTHER}")
    for at, right in enumerate([hue, other]):
        views = [right[name].mean(axis=0) for name in order]
        expected = [[top1.mean(), np.median(top1), top1.max()] for top1 in views]
        found = [[row["mean"], row["median"], row["best"]] for row in rows[4 * at : 4 * at + 4]]
        np.testing.assert_allclose(found, expected)
        np.testing.assert_allclose(heights(figure.axes[at]), expected)
    assert rows[0]["mean"] != rows[4]["mean"]

    upright = study("heatmaps", cubes | {"upright": True}, classes="Blue").rows
    assert [row["top1"] for row in upright] == hue["blue"].mean(axis=0)[:84].tolist()


@pytest.mark.parametrize("occluder", ["square", "solid"])
def test_occlusion_mixes_clear_and_covered_views(cubes, occluder, caplog):
    cubes |= {"background": "white"}
    kind = {"occluder": occluder, "occluder_size": 0.5, "encoder": FUSSY}
    rows, figure, _ = study("occlusion", cubes | kind)
    assert not caplog.records
    clear = from_pixels(cubes, Fussy)
    covered = from_pixels(cubes | kind | {"occlusion": 1.0}, Fussy)
    ends = [(clear[row["class"]].mean(), covered[row["class"]].mean()) for row in rows]
    assert any(first != last for first, last in ends)
    expected = [np.interp([0, 0.2, 0.35, 0.5], [0, 1], end) for end in ends]
    found = [[row[f"occlusion_{level}"] for level in (0, 20, 35, 50)] for row in rows]
    np.testing.assert_allclose(found, expected, atol=0.004)  # features are kept as float16
    np.testing.assert_allclose(heights(figure.axes[0]), found)
    at_35 = study("viewpoints", cubes | kind | {"occlusion": 0.35}).rows
    np.testing.assert_allclose([row["mean"] for row in at_35], np.array(found)[:, 2])


def test_best_view_is_the_best_of_the_orbit_that_a_start_is_on(rooms):
    rooms |= {"encoder": FUSSY}
    rows, figure, _ = study("best-view", rooms | {"env": "orbit"})
    env, expected = gym.make("ActiveView/Orbit-v0", split="test", obs="features", **rooms), {}
    world = env.unwrapped.world
    for at, item in enumerate(world.items):
        right = {}
        for view in range(24):
            try:
                seen, info = env.reset(options={"object": at, "view": view})
            except SettingError:
                continue
            right[view] = (world.texts @ seen["feature"]).argmax() == info["label"]
        best = [any(right[v] for v in right if v // 12 == view // 12) for view in right]
        expected[item.class_name] = [np.mean([*right.values()]), np.mean(best)]
    assert any(0 < random < best for random, best in expected.values())
    expected = [expected[row["class"]] for row in rows]
    np.testing.assert_allclose([[row["random"], row["best"]] for row in rows], expected)
    np.testing.assert_allclose(heights(figure.axes[0]), expected)


def test_a_subset_is_all_that_is_encoded_and_keeps_the_vocabulary(cubes, capsys):
    def keys(**settings):
        scope = Scope(EnvSettings(**cubes), StudySettings(split="all", **settings))
        assert len(scope.world().vocabulary) == 4
        return {item.key for item in scope.world().items}

    assert len(keys(per_class=1)) == 4 and keys(per_class=1) < keys(per_class=3) < keys()
    assert keys(per_class=3, classes=" Blue,yellow,") < keys(per_class=3)
    Recorder.pictures = 0
    rows = study("viewpoints", cubes, split="all", classes="blue", per_class=2, encoders=OTHER).rows
    assert [(row["class"], row["objects"]) for row in rows] == [("blue", 2)]
    assert Recorder.pictures == 2 * 144
    assert "288 views of 2 objects with recorder will take about" in capsys.readouterr().err
    with pytest.raises(SettingError, match=r"no objects of classes \['cyan'\].*blue, green"):
        keys(classes="cyan")
    with pytest.raises(SettingError, match="per_class must be"):
        keys(per_class=0)


def test_broken_and_unknown_objects_are_left_out(cubes, tmp_path, capsys):
    Path(cubes["data"], "blue/test/0-empty.obj").write_text("")
    settings = EnvSettings(**cubes, unknown_classes="green")
    rows = run_studies(settings, tmp_path / "out", ["viewpoints"])["viewpoints"]
    assert {row["class"]: row["objects"] for row in rows} == {"blue": 1, "red": 1, "yellow": 1}
    assert "Studied 3 object(s)" in capsys.readouterr().out
    record = json.loads((tmp_path / "out/study.json").read_text())
    assert "empty" in str(record["studies"]["viewpoints"]["left_out"])


def test_cached_features_give_the_heatmaps_without_the_meshes(cubes):
    rows = study("heatmaps", cubes).rows
    shutil.rmtree(cubes["data"])
    again, figure, _ = study("heatmaps", cubes)
    assert again == rows and len(figure.axes) == 4 + 1  # and the colour bar


def test_the_command_says_what_it_skips_and_keeps_names_as_text(cubes, tmp_path, capsys):
    name, out = r"=1+1 $\bad{$ é", tmp_path / "new/out"
    Path(cubes["data"], "yellow").rename(Path(cubes["data"], name))
    options = ["--data", cubes["data"], "--encoder", toys.ENCODER, "--size", "40"]
    main(["study", *options, "--classes", name, "--starts", "1", "--out", str(out)])
    said = capsys.readouterr().out
    made = {"counts", "heatmaps", "viewpoints", "upright", "occlusion"}
    assert {file.name for file in out.iterdir()} == {
        "study.json",
        ".activeview-outputs",
        *(f"{one}.{suffix}" for one in made for suffix in ("csv", "png")),
    }
    assert all(f"Skipped {one}: it needs --" in said for one in STUDIES.keys() - made)
    with (out / "viewpoints.csv").open(encoding="utf-8") as file:
        assert [row["class"] for row in csv.DictReader(file)] == [f"'{name}"]
    for wrong, cause in [
        (["counts", "steps"], "steps needs --runs"),
        (["best-view"], "needs --env orbit"),
        (["heatmap"], "one of counts, heatmaps"),
        (["--encoders", "import:tests.toys:Absent"], "Absent fails"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            main(["study", *wrong, *options, "--out", str(tmp_path / "never")])
    assert not (tmp_path / "never").exists()


def test_only_a_studys_own_files_are_replaced(cubes, tmp_path, cache):
    settings, out = EnvSettings(**cubes), tmp_path / "out"
    run_studies(settings, out, ["counts"])
    run_studies(settings, out, ["counts"], settings=StudySettings(classes="red"))
    assert len((out / "counts.csv").read_text().splitlines()) == 2
    for name in ["viewpoints.png", "counts.csv", "study.json"]:
        before = (out / name).read_bytes() if (out / name).exists() else None
        (out / name).write_text("mine")
        with pytest.raises(SettingError, match=f"{name} (would be lost|was not written by a)"):
            run_studies(settings, out, ["counts", "viewpoints"])
        assert (out / name).read_text() == "mine"
        (out / name).write_bytes(before) if before else (out / name).unlink()
    assert not list(cache.rglob("features.f16"))  # it was refused before any encoding


@pytest.mark.parametrize("count", [1, 55, 130])
def test_class_names_never_overlap_or_leave_the_figure(count):
    names = [f"class {at} {'with a long name ' * (at % 3)}" for at in range(count)]
    rows = [
        {"class": name, "kind": "base", "objects": at, "a": 0.5} for at, name in enumerate(names)
    ]
    with matplotlib.rc_context(figures.STYLE):
        figure = figures.class_bars("Title", {"Panel": rows}, {"a": "A"})
        figure.draw_without_rendering()
        labels = figure.axes[0].get_xticklabels()
        boxes = [label.get_window_extent() for label in labels]
    assert len(labels) == min(count, figures.MAX_BARS)
    assert labels[-1].get_text().startswith(f"class {count - 1} ")
    assert ("commonest 120 of 130" in figure.get_suptitle()) == (count == 130)
    assert all(box.x0 >= 0 and box.y0 >= 0 for box in boxes)
    places = figure.axes[0].transData.transform([(0, 0), (1, 0)])[:, 0]
    assert np.ptp(places) * np.sin(np.radians(60)) > labels[0].get_size() * figure.dpi / 72


def test_maps_of_many_classes_keep_the_commonest_apart():
    groups = [Group(f"{at} " + "wide " * 20, "novel", np.arange(at + 1)) for at in range(62)]
    with matplotlib.rc_context(figures.STYLE):
        maps = [figures.Map("Top-1", "viridis", lambda group: np.zeros((12, 12)))]
        figure = figures.class_maps("Title", groups, maps)
        titles = [axes._left_title for axes in figure.axes[:-1]]
        boxes = [title.get_window_extent() for title in titles]
    assert [int(title.get_text().split()[0]) for title in titles] == list(range(2, 62))
    boxes.append(figure.texts[0].get_window_extent())
    assert all(box.count_overlaps(boxes) == 1 and box.x1 < figure.bbox.x1 for box in boxes)
