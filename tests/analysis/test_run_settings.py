import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from activeview.agents.settings import AgentSettings
from activeview.agents.training import train
from activeview.analysis.evaluation import evaluate
from activeview.analysis.results import table
from activeview.analysis.studies.scope import Scope
from activeview.analysis.studies.settings import StudySettings
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_world
from activeview.perception.source import Source
from tests import toys

QUICK = AgentSettings(updates=1, batch=4, hidden=8)


@pytest.mark.parametrize("is_moved", [False, True])
def test_evaluate_base_class_count_uses_stored_names(cubes, tmp_path, is_moved):
    settings = EnvSettings(**cubes | {"base_classes": 2}, extra_classes="cyan")
    train_world = make_world(settings, "train")
    train(train_world, QUICK, tmp_path / "run")
    expected = train_world.vocabulary[:2]
    if is_moved:
        settings = replace(settings, data=shutil.move(cubes["data"], tmp_path / "moved"))
    for index in range(3):
        path = Path(settings.data, f"yellow/train/new{index}.ply")
        toys.write_cube(path, toys.COLOURS["yellow"], 2 + index)
    assert make_world(settings, "test").vocabulary[0] == "yellow"

    report = evaluate(settings, [tmp_path / "run"], with_baselines=False, starts=1)
    assert report["settings"]["base_classes"] == expected
    assert report["cautions"] == []
    scope = Scope(settings, StudySettings(), [tmp_path / "run"])
    assert scope.world_of(scope.experiments[0]).vocabulary[:2] == expected


def test_evaluate_class_added_after_training_is_novel(cubes, tmp_path):
    settings = EnvSettings(**cubes | {"base_classes": None})
    train(make_world(settings, "train"), QUICK, tmp_path / "run")
    for index, split in enumerate(["train", "test"]):
        toys.write_cube(Path(cubes["data"], "cyan", split, "0.ply"), (0, 255, 255), 1 + index)
    actual = evaluate(settings, [tmp_path / "run"], with_baselines=False, starts=1)
    assert actual["objects"] == {"base": 4, "novel": 1, "open": 5}


def test_evaluate_records_changed_render_settings(world, cubes, tmp_path):
    train(world(), QUICK, tmp_path / "run")
    settings = EnvSettings(**cubes | {"size": 32}, background="#000000")
    actual = evaluate(settings, [tmp_path / "run"], with_baselines=False, starts=1)
    assert actual["changed_settings"] == {"size": {"training": 40, "evaluation": 32}}
    assert "Evaluated with size 32, but trained with 40." in table(actual)


def test_evaluate_records_precisions_of_blocks_and_partial_views(world, cubes, monkeypatch):
    def evaluate_on(precision, seed):
        monkeypatch.setattr(Source, "get_precision", lambda source: precision)
        return evaluate(EnvSettings(**cubes), (), "test", False, 1, seed, ["single"])

    monkeypatch.setattr(Source, "get_precision", lambda source: "fp32")
    test_world = world("test")
    test_world.restrict_objects([0])
    test_world.prepare()
    assert evaluate_on("int8", seed=0)["precisions"] == ["fp32", "int8"]
    assert evaluate_on("bf16", seed=0)["precisions"] == ["fp32", "int8"]
    assert "image features: bf16, fp32" in table(evaluate_on("bf16", seed=1))
