import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from activeview.agents.settings import AgentSettings
from activeview.agents.training import train
from activeview.analysis.evaluation import evaluate
from activeview.analysis.open_set import Examples
from activeview.analysis.results import table
from activeview.analysis.studies.running import run_studies
from activeview.analysis.studies.settings import StudySettings
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_world
from activeview.errors import DataError
from activeview.osr.judge_settings import JudgeSettings
from tests import toys
from tests.analysis.test_open_set import BEST, Describing

QUICK = AgentSettings(updates=1, batch=4, hidden=8)


@pytest.fixture
def run(world, tmp_path):
    train(world(), QUICK, tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture
def leaked_settings(cubes, run, tmp_path):
    """Settings for a copy of the data, whose test split has a renamed training object."""
    directory = shutil.copytree(cubes["data"], tmp_path / "leaked")
    (directory / "red/train/0.ply").rename(directory / "green/test/renamed.ply")
    return EnvSettings(**cubes | {"data": str(directory)})


@pytest.mark.parametrize(
    ("axes", "starts"), [({}, 1), ({"front": "x"}, 1), ({"up": "-z", "front": "y"}, 24)]
)
def test_evaluate_trained_object_is_excluded(leaked_settings, cubes, run, axes, starts):
    actual = evaluate(replace(leaked_settings, **axes), [run], starts=starts)
    expected = evaluate(EnvSettings(**cubes | axes), [run], starts=starts)
    assert actual["excluded"] == {"trained": 1, "calibration": 0}
    assert expected["excluded"] == {"trained": 0, "calibration": 0}
    assert actual["objects"] == expected["objects"]
    assert actual["left_out"] == {}
    for method in ("single", "random+mean", "agent"):
        assert actual["results"][method] == expected["results"][method]
    assert "Excluded: 1 object(s) that a run was trained on." in table(actual)


def test_evaluate_matches_stored_digest_with_other_axes(cubes, run):
    file_hash = hashlib.sha256(Path(cubes["data"], "blue/test/3.ply").read_bytes()).digest()
    digest = hashlib.sha256(b"z -y" + file_hash).hexdigest()[:32]
    (run / "objects.txt").write_text(f"{digest} 2\n")
    for _ in range(2):  # the second evaluation reads the file hashes from the cache
        assert evaluate(EnvSettings(**cubes), [run], starts=1)["excluded"]["trained"] == 1


def test_evaluate_without_meshes_excludes_trained_objects(world, cubes, run):
    world("all", front="x").prepare()
    shutil.rmtree(cubes["data"])
    actual = evaluate(EnvSettings(**cubes, front="x"), [run], "all", False, starts=1)
    assert actual["excluded"]["trained"] == 6


def test_evaluate_train_split_keeps_trained_objects(cubes, run):
    assert evaluate(EnvSettings(**cubes), [run], "train", False, 1)["objects"]["open"] == 6


def test_evaluate_only_trained_objects_raises(cubes, run):
    for name in toys.COLOURS:
        shutil.rmtree(Path(cubes["data"], name, "test"))
    Path(cubes["data"], "red/train").rename(Path(cubes["data"], "red/test"))
    with pytest.raises(DataError, match=r"no held-out object .* Excluded: 2 object"):
        evaluate(EnvSettings(**cubes), [run], with_baselines=False, starts=1)


def test_evaluate_indoors_excludes_trained_targets(rooms, tmp_path):
    settings = EnvSettings(env="orbit", **rooms)
    train_world = make_world(settings, "train")
    train(train_world, QUICK, tmp_path / "run")
    actual = evaluate(settings, [tmp_path / "run"], "all", False, starts=1)
    assert actual["excluded"]["trained"] == len(train_world.items)


def test_run_studies_trained_object_is_excluded(leaked_settings, run, tmp_path):
    settings = replace(leaked_settings, front="x")
    rows = run_studies(settings, tmp_path / "out", ["steps"], [run], StudySettings(starts=1))
    assert [row["objects"] for row in rows["steps"]] == [1, 1, 1, 1]
    record = json.loads((tmp_path / "out/study.json").read_text())["studies"]["steps"]
    assert record["excluded"]["trained"] == 1
    assert record["precisions"] == ["own"]


@pytest.fixture
def open_set_settings(cubes):
    return EnvSettings(**cubes | {"encoder": Describing()}, unknown_classes="novel")


@pytest.mark.parametrize("heads", [True, False])
def test_examples_val_split_calibrates_on_other_objects(open_set_settings, heads):
    world = make_world(open_set_settings, "val")
    world.prepare()
    examples = Examples(world, "val", JudgeSettings(heads=heads))
    sets = [one for one in (examples._train, examples._val) if one]
    keys = [one.world.items[index].key for one in sets for index in one.object_indices]
    assert len(keys) == len(set(keys)) == 6
    assert examples.get_digests().isdisjoint(world.objects.digests)


def test_evaluate_val_split_has_heads_and_thresholds(open_set_settings):
    actual = evaluate(open_set_settings, (), "val", False, 1, methods=[BEST])
    assert "known_accepted" in actual["unknown"][BEST]["mcas+text"]
    assert actual["objects"]["open"] == 3


def test_evaluate_all_split_has_no_thresholds(open_set_settings):
    actual = evaluate(open_set_settings, (), "all", False, 1, methods=[BEST])
    assert "known_accepted" not in actual["unknown"][BEST]["text"]
    assert "The figures at a threshold are omitted" in table(actual)


def test_evaluate_copy_of_calibration_object_is_excluded(open_set_settings):
    directory = Path(open_set_settings.data)
    shutil.copy(directory / "red/val/2.ply", directory / "red/test/copy.ply")
    judging = JudgeSettings(heads=False)
    actual = evaluate(open_set_settings, (), "test", False, 1, methods=[BEST], judging=judging)
    assert actual["excluded"] == {"trained": 0, "calibration": 1}
    assert actual["objects"]["open"] == 3
