"""A cube's class shows only from above, in rows 4 to 8. From elsewhere it passes for red."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from activeview.agents.episodes import Answer
from activeview.agents.fusions import FUSIONS
from activeview.analysis.evaluation import evaluate
from activeview.analysis.report import charts, heatmaps
from activeview.analysis.report.gathering import Gatherer
from activeview.analysis.report.page import write_page
from activeview.analysis.report.tables import report_tables
from activeview.analysis.scoring import Method
from activeview.envs.settings import EnvSettings
from activeview.osr.judge_settings import JudgeSettings
from tests import toys
from tests.analysis.pages import QUICK, activeview, embedded, options, pixels

ROOT = Path(__file__).parents[2]


def always(action, fusion="first", name="mine"):
    return Method(name, lambda seen: 0 * seen["step"] + action, FUSIONS[fusion])


def gathered(keywords, *methods, episodes=8, **more):
    found = Gatherer(episodes)
    report = evaluate(EnvSettings(**keywords), methods=methods, onlooker=found, **more)
    return report, found


def page_of(report, found, tmp_path):
    write_page(report, found, tmp_path / "it.html")
    return (tmp_path / "it.html").read_text()


def test_the_page_has_the_figures_of_evaluate_for_pooled_runs(cubes, tmp_path):
    runs, page = [tmp_path / "a/run", tmp_path / "b/run"], tmp_path / "new/it.html"
    for seed, run in enumerate(runs):
        activeview("train", *options(cubes), *QUICK, "--views", 3, "--seed", seed, "--out", run)
    shared = [*runs, "--encoder", toys.ENCODER, "--starts", 5]
    activeview("evaluate", *shared, "--json", tmp_path / "it.json")
    activeview("report", *shared, "--out", page)
    figures, text = json.loads((tmp_path / "it.json").read_text()), page.read_text()
    assert embedded(text, "figures") == figures
    shown = re.findall(r'<b>([\d.]+)</b> <span class="faint">\[([\d.]+), ([\d.]+)\]', text)
    assert shown == [
        tuple(f"{100 * value:.1f}" for value in (of[group]["top1"], *of[group]["interval"]))
        for group in ("open", "base", "novel")
        for of in figures["results"].values()
    ]
    for run in runs:
        last = np.genfromtxt(run / "metrics.csv", delimiter=",", names=True)["entropy"][-1]
        assert f"{run}: ends at {last:.3g}" in text


def test_heatmaps_show_what_the_cubes_are_known_to_do(cubes):
    report, found = gathered(cubes, always(22), starts=200, with_baselines=False)
    maps = heatmaps.view_maps(found)
    from_above = np.isin(np.arange(12), [4, 5, 6, 7, 8])
    assert (maps["green"][0].values == from_above[:, None]).all()
    assert (maps["red"][0].values == 1).all()
    assert sum(visits.total() for visits in found.visits.values()) == 4 * 200 * 5

    classes = heatmaps.true_classes(found)
    matrix, right = heatmaps.confusion_matrix(found, classes)
    assert matrix.rows == matrix.columns == ["blue", "green", "red", "yellow"]
    assert (right == np.eye(4)).all()
    np.testing.assert_allclose(np.nansum(matrix.values, axis=1), 1)
    np.testing.assert_allclose(matrix.values[:, 2], [7 / 12, 7 / 12, 1, 7 / 12], atol=0.1)
    assert np.trace(matrix.values) / 4 == pytest.approx(report["results"]["mine"]["open"]["top1"])
    assert (heatmaps.class_accuracy(found, classes).values[:, 0] == matrix.values.diagonal()).all()
    assert {mistake.answer for mistake in heatmaps.mistakes(found)} == {"red"}


def test_visits_are_where_the_moves_ended(cubes):
    _, found = gathered(cubes, "true-pose+last", with_baselines=False)
    moves = heatmaps.view_maps(found)[None][1].values
    assert moves[4].max() == 1
    assert not moves[[9, 10, 11]].any()  # an episode may start there, but moves away


def test_a_tie_is_no_answer_as_in_the_figures(cubes):
    def undecided(seen, texts):
        return Answer(np.ones(seen["step"].shape), np.zeros((len(seen["step"]), len(texts))))

    report, found = gathered(cubes, always(0)._replace(fusion=undecided), with_baselines=False)
    assert report["results"]["mine"]["open"]["top1"] == 0
    assert {mistake.answer for mistake in heatmaps.mistakes(found)} == {"(no answer)"}


def test_many_classes_are_cut_to_the_commonest_and_rows_still_add_up(cubes, monkeypatch):
    monkeypatch.setattr(heatmaps, "_MORE_ANSWERS", 0)
    _, found = gathered(cubes, always(22), with_baselines=False)
    matrix, _ = heatmaps.confusion_matrix(found, heatmaps.true_classes(found, 2))
    assert matrix.columns == ["blue", "green", "(another name)"]
    np.testing.assert_allclose(np.nansum(matrix.values, axis=1), 1)


@pytest.mark.parametrize("occluder", ["square", "solid"])
def test_episodes_show_the_very_views_that_were_scored(cubes, tmp_path, occluder):
    seen = {}

    def watching(observation):
        for place, image in zip(observation["place"], observation["image"], strict=True):
            seen[place.tobytes()] = image
        return 0 * observation["step"] + 23

    keywords = cubes | {"occlusion": 0.5, "occluder": occluder, "views": 3}
    method = Method("mine", watching, FUSIONS["first"], "both", privileged=True)
    report, found = gathered(keywords, method, episodes=6, starts=8, with_baselines=False)
    episodes = embedded(page_of(report, found, tmp_path), "sample")
    assert sorted(episode["right"] for episode in episodes) == [False] * 3 + [True] * 3
    for episode in episodes:
        assert episode["right"] == (episode["answer"] == episode["class"])
        assert episode["steps"][-1]["fused"][0]["name"] == episode["answer"]
        assert [step["weights"] for step in episode["steps"]] == [[1], [1, 0], [1, 0, 0]]
        assert (np.diff(episode["map"]["cells"], axis=0) % 12 == [1, 2]).all()
    items, names = found.world.items, found.world.vocabulary
    kept = {(items[one.at].key, names[one.answer]): one for one in found.sample()}
    assert any(one.episodes.info["occluded"][0, :2].any() for one in kept.values())
    for episode in episodes:
        places = kept[episode["key"], episode["answer"]].episodes.places[0]
        for step, place in zip(episode["steps"][:2], places, strict=False):
            assert np.abs(pixels(step["picture"]) - seen[place.tobytes()]).mean() < 6


def test_an_episode_that_stops_has_only_its_own_views(cubes, tmp_path):
    once = Method("once", lambda seen: np.where(seen["step"], 25, 22), FUSIONS["mean"])
    report, found = gathered(cubes | {"stop": True}, once, starts=3)
    for episode in embedded(page_of(report, found, tmp_path), "sample"):
        assert [step["move"] for step in episode["steps"]] == ["row +2, column +0", "stop"]
    assert sum(visits.total() for visits in found.visits.values()) == 4 * 3


def test_unknown_objects_get_the_verdicts_behind_the_figures(cubes, tmp_path):
    report, found = gathered(cubes | {"unknown_classes": "novel"}, "random+mean")
    used = next(iter(report["unknown"][report["subject"]].values()))
    matrix, right = heatmaps.confusion_matrix(found, heatmaps.true_classes(found))
    assert (matrix.rows[-1], matrix.columns[3], right[-1, 3]) == ("yellow", "(unknown)", True)
    refused = np.nan_to_num(matrix.values[:, 3])
    assert refused[-1] == pytest.approx(used["unknown_rejected"]) and refused[-1] > 0
    assert 1 - refused[:3].mean() == pytest.approx(used["known_accepted"])
    for episode in embedded(page_of(report, found, tmp_path), "sample"):
        verdict = episode["steps"][-1]["verdict"]
        assert episode["answer"] == (verdict["nearest"] if verdict["known"] else "(unknown)")
        assert verdict["right"] == episode["right"]


@pytest.mark.parametrize("env", ["grid", "orbit", "navigate"])
def test_each_environment_with_its_data_and_from_the_cache_alone(cubes, rooms, tmp_path, env):
    keywords = (cubes if env == "grid" else rooms) | {"env": env, "views": 3}
    command = ["report", *options(keywords), "--starts", 2, "--out", tmp_path / "it.html"]
    activeview(*command)
    first = (tmp_path / "it.html").read_text()
    for episode in embedded(first, "sample"):
        assert [bool(step["picture"]) for step in episode["steps"]] == [True] * 3
        assert len(episode["map"]["arrows"]) == 3
        assert ("box" in episode["steps"][0]) == (env != "grid")
    if env != "navigate":  # which draws as it goes
        shutil.rmtree(keywords["data"])
        activeview(*command)
        second = (tmp_path / "it.html").read_text()
        assert embedded(second, "figures")["results"] == embedded(first, "figures")["results"]
        assert "picture" not in embedded(second, "sample")[0]["steps"][0]
        assert "there are no pictures" in second


def test_indoor_views_are_counted_once_each(rooms):
    report, found = gathered(rooms | {"env": "orbit"}, always(2, "last"), starts=6)
    views, right, moves = found.sightings.sum(axis=(0, 1))
    assert (views, moves) == (3 * 6 * 4, 3 * 6 * 3)
    assert right / views == pytest.approx(report["results"]["single"]["open"]["top1"])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such file names")
def test_a_file_name_that_is_not_unicode_is_still_shown(cubes, tmp_path):
    Path(cubes["data"]).rename(moved := tmp_path / os.fsdecode(b"caf\xe9"))
    report, found = gathered(cubes | {"data": str(moved)}, starts=1)
    assert r"caf\udce9, test split" in page_of(report, found, tmp_path)


def test_curves_are_placed_on_their_axes_and_skip_what_is_not_finite(tmp_path):
    (tmp_path / "metrics.csv").write_bytes(
        b"\xef\xbb\xbfupdate,steps,reward,kl\r\n1,0,0,nan\r\n2,50,,inf\r\n\r\n3,100,10,\r\n"
    )
    (reward,) = charts.learning_curves({"run": charts.history(tmp_path)})
    assert (reward.title, reward.lines[0].points.split()[1:]) == ("reward", ["0,100", "100,0"])
    assert (reward.x_ticks[-1], reward.y_ticks[-1]) == ((100, "100"), (100, "10"))
    (flat,) = charts.learning_curves({"run": {"steps": np.array([5.0]), "kl": np.zeros(1)}})
    assert "nan" not in flat.lines[0].points


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("mine.html", [], "would be lost"),
        ("mine.txt", [], r"an \.html file"),
        ("new.html", ["--episodes", 10**6], "episodes must be"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(cubes, cache, tmp_path, name, more, message):
    for mine in ("mine.html", "mine.txt"):
        (tmp_path / mine).write_text("<p>mine</p>")
    with pytest.raises(SystemExit, match=message):
        activeview("report", *options(cubes), "--out", tmp_path / name, *more)
    assert {path.read_text() for path in tmp_path.glob("*.*")} == {"<p>mine</p>"}
    assert not any(cache.iterdir())


def test_damaged_metrics_are_named(cubes, tmp_path):
    activeview("train", *options(cubes), *QUICK, "--out", tmp_path)
    with (tmp_path / "metrics.csv").open("a") as file:
        file.write("4,80,0.")
    with pytest.raises(SystemExit, match=r"metrics\.csv is damaged"):
        activeview("report", tmp_path, "--encoder", toys.ENCODER, "--out", tmp_path / "it.html")


def test_wandb_gets_the_page_its_tables_and_videos_offline(cubes, tmp_path):
    keywords, page = cubes | {"views": 2}, tmp_path / "out/it.html"
    env = {key: value for key, value in os.environ.items() if not key.startswith("WANDB")}
    env |= {"HOME": str(tmp_path), "WANDB_ERROR_REPORTING": "false", "WANDB_MODE": "offline"}
    arguments = ["report", *options(keywords), "--episodes", "2", "--wandb", "--out", str(page)]
    code = f"from activeview.cli import main; main({arguments!r})"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=env, check=True)
    (media,) = page.parent.glob("wandb/offline-run-*/files/media")
    assert next(media.glob("html/page_*.html")).read_text() == page.read_text()
    assert sorted(gif.name.split("_")[0] for gif in media.glob("videos/*.gif")) == [
        "failures",
        "successes",
    ]
    logged = {
        file.name.split("_")[0]: json.loads(file.read_text())
        for file in media.rglob("*.table.json")
    }
    assert {*logged} == {"results", "differences", "steps", "views", "classes", "confusions"}
    figures = embedded(page.read_text(), "figures")["results"]
    assert len(logged["results"]["data"]) == 3 * len(figures)
    for values in logged["results"]["data"]:
        row = dict(zip(logged["results"]["columns"], values, strict=True))
        wanted = figures[row["method"]][row["group"]]
        assert [row["top1"], row["low"], row["high"]] == [wanted["top1"], *wanted["interval"]]


def test_the_tables_count_every_episode_and_name_the_right_classes(cubes):
    keywords = cubes | {"unknown_classes": "blue", "base_classes": 2}
    report, found = gathered(keywords, always(22), judging=JudgeSettings(heads=False))
    tables = report_tables(report, found)
    assert sum(row["episodes"] for row in tables["confusions"]) == 4 * 24
    top1 = {row["class"]: row["mine"] for row in tables["classes"]}
    assert {*top1} == {"green", "red", "yellow"}
    assert top1["red"] == 1 > top1["green"]
    assert {row["method"] for row in tables["unknown"]} == {*report["results"]}
