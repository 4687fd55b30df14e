"""What an evaluation encodes and reads, and its sample of objects."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from activeview.agents.settings import AgentSettings
from activeview.agents.training import train
from activeview.analysis import scoring
from activeview.analysis.evaluation import evaluate
from activeview.analysis.methods import Methods
from activeview.analysis.report import heatmaps
from activeview.analysis.report.gathering import Gatherer
from activeview.analysis.report.page import write_page
from activeview.analysis.results import table
from activeview.analysis.rollouts import write_rollouts
from activeview.analysis.sampling import sample_objects
from activeview.assets.catalogue import Item
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_evaluation_world
from activeview.errors import DataError, SettingError
from activeview.osr.judge_settings import JudgeSettings
from activeview.perception import loaders, mesh_cache
from tests import toys
from tests.analysis.pages import activeview, options
from tests.perception.helpers import Counting, prepared


def evaluate_counting(keywords, **arguments):
    """Return the report, and the encoder that counted its images."""
    encoder = Counting()
    return evaluate(EnvSettings(**keywords | {"encoder": encoder}), **arguments), encoder


@pytest.fixture
def parse_counts(monkeypatch):
    """The number of times that each mesh file was parsed."""
    counts = Counter()
    read_mesh = loaders.read_mesh

    def count_and_read(source):
        counts[source.file.name] += 1
        return read_mesh(source)

    monkeypatch.setattr(loaders, "read_mesh", count_and_read)
    return counts


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"occlusion": 0.4},
        {"occlusion": 0.4, "occluder": "solid"},
        {"unknown_classes": "novel"},
    ],
    ids=["clear", "square", "solid", "unknown"],
)
def test_evaluate_report_is_independent_of_cache_state(cubes, tmp_path, monkeypatch, changes):
    keywords = cubes | changes | {"size": 16}
    Path(cubes["data"], "green/test/broken.obj").write_text("")
    arguments = {"starts": 2, "methods": ["random+mean+turned180"]}
    if "unknown_classes" in changes:
        arguments["judging"] = JudgeSettings(heads=False)
    expected, _ = evaluate_counting(keywords, **arguments)
    repeated, encoder = evaluate_counting(keywords, **arguments)
    assert encoder.calls == 0

    monkeypatch.setenv("ACTIVEVIEW_CACHE", str(tmp_path / "other"))
    evaluate_counting(keywords, **arguments, seed=1)
    partial, _ = evaluate_counting(keywords, **arguments)
    prepared(keywords, "all").prepare_turned()
    complete, encoder = evaluate_counting(keywords, **arguments)
    assert encoder.calls == 0
    assert repeated == partial == complete == expected
    assert list(expected["left_out"]) == ["green/test/broken.obj"]


def test_evaluate_with_agent_and_limit_encodes_at_most_36_views_per_object(
    cubes, world, tmp_path, monkeypatch, capsys, parse_counts
):
    train(world(), AgentSettings(updates=1, batch=8, hidden=8), tmp_path / "run")
    monkeypatch.setenv("ACTIVEVIEW_CACHE", str(tmp_path / "cold"))
    parse_counts.clear()
    report, encoder = evaluate_counting(cubes, runs=[tmp_path / "run"], starts=1, limit=3)
    assert "largest-step+entropy+centred+turned180" in report["results"]
    assert 3 * 17 < sum(encoder.batch_sizes) <= 3 * 36
    assert len(encoder.batch_sizes) <= 1 + 22  # the mean feature, then one call for each step
    assert Counter(name.split("/")[1] for name in parse_counts.elements()) == {
        "test": 3,
        "train": 3,
    }
    assert "views of the scored objects" in capsys.readouterr().err


def test_evaluate_with_many_starts_encodes_complete_grids(cubes):
    assert evaluate_counting(cubes)[1].grids == 4


def test_evaluate_best_view_encodes_complete_grids(cubes):
    _, encoder = evaluate_counting(cubes, starts=1, methods=["best-view+last"])
    assert encoder.grids == 4


@pytest.mark.parametrize("starts", [1, 2])
def test_play_methods_skips_broken_meshes_and_parses_each_mesh_once(
    cubes, world, monkeypatch, parse_counts, starts
):
    def play_episodes(grid, object_indices):
        by_name = Methods(grid)
        methods = [*by_name.named("random+mean"), *by_name.named("largest-step+mean")]
        batches = scoring.play_methods(grid, methods, object_indices, starts)
        return [played.episodes.places.tolist() for played in batches]

    for name in ("blue/test/3.ply", "green/train/0.ply", "green/train/1.ply", "yellow/val/2.ply"):
        Path(cubes["data"], name).write_bytes(b"")
    monkeypatch.setattr(scoring, "_GRID_BATCH", 5)
    monkeypatch.setattr(mesh_cache, "_LRU_BYTES", 2000)  # one cube
    monkeypatch.setattr(mesh_cache, "_PINNED_BYTES", 2000)
    actual = play_episodes(make_evaluation_world(EnvSettings(**cubes), "all"), np.arange(16))
    assert list(parse_counts.values()) == [1] * 16
    complete = world("all")
    assert actual == play_episodes(complete, complete.prepare())


def test_report_page_encodes_no_additional_view(cubes, tmp_path):
    gatherer = Gatherer(4)
    report, encoder = evaluate_counting(cubes, starts=1, onlooker=gatherer)
    expected_calls = encoder.calls
    write_page(report, gatherer, tmp_path / "report.html")
    assert encoder.calls == expected_calls
    top1 = heatmaps.view_maps(gatherer)["red"][0].values
    assert 12 <= (top1 == 1).sum() == np.isfinite(top1).sum() <= 17


def test_rollout_encodes_one_batch_for_each_step(cubes, tmp_path):
    encoder = Counting()
    grid = make_evaluation_world(EnvSettings(**cubes | {"encoder": encoder, "views": 2}), "test")
    (method,) = Methods(grid).named("largest-step+entropy")
    write_rollouts(grid, method, tmp_path / "rollout.gif", objects=["red", "green", "blue"])
    assert encoder.batch_sizes == [3, 3]


def test_sample_objects_is_balanced_seeded_and_nested():
    items = [Item(str(index), name, "test", None) for index, name in enumerate("a" * 30 + "bbbbc")]

    def sample(count, seed=0):
        return sample_objects(items, np.arange(len(items)), count, seed).tolist()

    assert Counter(items[index].class_name for index in sample(7)) == {"a": 3, "b": 3, "c": 1}
    assert sample(7) == sample(7) != sample(7, seed=1)
    assert set(sample(4)) < set(sample(7))
    assert sample(100) == list(range(35))


@pytest.mark.parametrize("command", ["evaluate", "report"])
def test_limit_option_is_recorded_and_keeps_the_vocabulary(cubes, tmp_path, capsys, command):
    output_options = ["--json", tmp_path / "report.json"]
    if command == "report":
        output_options += ["--out", tmp_path / "report.html"]
    activeview(command, *options(cubes), "--limit", 2, "--starts", 1, *output_options)
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["settings"]["limit"] == report["objects"]["open"] == 2
    assert report["vocabulary"] == list(toys.COLOURS)
    assert "a sample of at most 2" in capsys.readouterr().out


def test_limit_applies_indoors(rooms):
    report = evaluate(EnvSettings(env="orbit", **rooms), starts=1, limit=2)
    assert report["objects"]["open"] == 2


@pytest.mark.parametrize("limit", [0, -3, 1.5, "2"])
def test_invalid_limit_is_refused(cubes, limit):
    with pytest.raises(SettingError, match="limit must be a whole number from 1"):
        evaluate(EnvSettings(**cubes), limit=limit)


def test_limit_too_small_for_unknown_classes_is_refused(cubes):
    with pytest.raises(DataError, match="raise limit"):
        evaluate(EnvSettings(**cubes, unknown_classes="novel"), limit=1)


def test_report_explains_omitted_centered_baselines_without_train_split(cubes, tmp_path):
    for directory in Path(cubes["data"]).glob("*/train"):
        shutil.rmtree(directory)
    gatherer = Gatherer(0)
    report = evaluate(EnvSettings(**cubes), starts=1, onlooker=gatherer)
    write_page(report, gatherer, tmp_path / "report.html")
    (note,) = report["notes"]
    assert not [name for name in report["results"] if "centred" in name]
    assert "no objects for split=train" in note
    assert note in table(report)
    assert "<p>The +centred methods are omitted" in (tmp_path / "report.html").read_text()
