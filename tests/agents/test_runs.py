import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file

from activeview.agents import training
from activeview.agents.runs import load_agent
from activeview.agents.settings import PLAIN, AgentSettings
from activeview.agents.training import train
from activeview.analysis.evaluation import evaluate
from activeview.envs.settings import EnvSettings
from activeview.errors import RunError
from tests import toys

QUICK = AgentSettings(updates=6, batch=8, hidden=8)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def interrupt(world, settings, folder, monkeypatch):
    def watcher(agent, metrics):
        if metrics["update"] == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(world, settings, folder, watcher)


def test_the_seed_alone_decides_a_run(world, tmp_path):
    for name, seed in [("cold", 0), ("warm", 0), ("other", 1)]:
        train(world(occlusion=0.35), replace(QUICK, seed=seed), tmp_path / name)
    cold, warm, other = (contents(tmp_path / name) for name in ("cold", "warm", "other"))
    assert cold == warm
    assert cold["weights.safetensors"] != other["weights.safetensors"]
    rows = list(csv.DictReader(cold["metrics.csv"].decode().splitlines()))
    assert [int(row["steps"]) for row in rows] == [40, 80, 120, 160, 200, 240]


@pytest.mark.parametrize("more", [{}, {"integration_optimiser": "sgd", "image_size": 36}])
def test_an_interrupted_run_resumes_to_the_same_bytes(world, tmp_path, monkeypatch, more):
    settings, updates = replace(QUICK, **more), []
    train(world(), settings, tmp_path / "whole")
    interrupt(world(), settings, tmp_path / "cut", monkeypatch)
    with pytest.raises(RunError, match="has not finished"):
        load_agent(tmp_path / "cut", world())
    train(world(), settings, tmp_path / "cut", lambda _, metrics: updates.append(metrics["update"]))
    assert updates == [4, 5, 6]
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


def test_a_run_resumes_after_its_data_moved(world, cubes, tmp_path, monkeypatch):
    train(world(), QUICK, tmp_path / "whole")
    interrupt(world(), QUICK, tmp_path / "cut", monkeypatch)
    train(world(data=str(shutil.move(cubes["data"], tmp_path / "moved"))), QUICK, tmp_path / "cut")
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


def test_a_folder_with_another_run_is_refused_and_kept(world, cubes, tmp_path):
    run = tmp_path / "run"
    train(world(), QUICK, run)
    before = contents(run)
    train(world(), QUICK, run, lambda *_: pytest.fail("a finished run was trained again"))
    with pytest.raises(RunError, match="seed 0, not 1"):
        train(world(), replace(QUICK, seed=1), run)
    with pytest.raises(RunError, match=r"occlusion 0\.0, not 0\.2"):
        train(world(occlusion=0.2), QUICK, run)
    toys.write_cube(Path(cubes["data"], "red/train/0.ply"), (200, 0, 0))
    with pytest.raises(RunError, match="other objects"):
        train(world(), QUICK, run)
    assert contents(run) == before


def test_relabelled_objects_make_another_run(world, cubes, tmp_path):
    train(world(), QUICK, tmp_path)
    Path(cubes["data"], "red/train/0.ply").rename(Path(cubes["data"], "blue/train/9.ply"))
    with pytest.raises(RunError, match="other objects or labels"):
        train(world(), QUICK, tmp_path)


def test_someone_elses_metrics_are_not_overwritten(world, tmp_path):
    (tmp_path / "metrics.csv").write_text("mine")
    with pytest.raises(RunError, match="would overwrite"):
        train(world(), QUICK, tmp_path)
    assert (tmp_path / "metrics.csv").read_text() == "mine"


def test_two_trainers_cannot_share_a_folder(world, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(RunError, match="another process"):
        train(world(), QUICK, tmp_path)


@pytest.mark.parametrize("name", ["config.json", "checkpoint.safetensors"])
def test_a_file_cut_short_is_named(world, tmp_path, monkeypatch, name):
    interrupt(world(), QUICK, tmp_path, monkeypatch)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-50])
    with pytest.raises(RunError, match=f"{name} is damaged"):
        train(world(), QUICK, tmp_path)


def test_a_run_refuses_a_world_that_it_cannot_read(world, tmp_path):
    class Other(toys.HueEncoder):
        name = "other"

    train(world(), QUICK, tmp_path)
    load_agent(tmp_path, world("test", extra_classes=[f"name {n}" for n in range(30)]))
    with pytest.raises(RunError, match="trained on hue, not other"):
        load_agent(tmp_path, world(encoder=Other()))
    with pytest.raises(RunError, match="views 6, and cannot use 4"):
        load_agent(tmp_path, world(views=4))
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format": 3}))
    with pytest.raises(RunError, match="upgrade activeview"):
        load_agent(tmp_path, world())


def test_an_encoder_that_cannot_be_copied_trains(world, tmp_path):
    encoder = toys.HueEncoder()
    encoder.handle = (line for line in ())
    train(world(encoder=encoder), QUICK, tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["encoder_name"] == "hue"


# Written by the first release from the cubes: a finished run, and its last checkpoint but one.
FORMAT_1 = Path(__file__).with_name("format1")


def test_a_run_of_format_1_scores_as_it_did(cubes):
    report = evaluate(EnvSettings(**cubes), [FORMAT_1], with_baselines=False, starts=50)
    by_step = report["results"]["agent"]["open"]["top1_by_step"]
    assert by_step == pytest.approx([0.555, 0.63, 0.715, 0.815, 0.945, 1.0], abs=0.011)


def test_a_checkpoint_of_format_1_resumes_to_the_weights_that_it_would_have(world, tmp_path):
    for name in ("config.json", "checkpoint.safetensors"):
        shutil.copy(FORMAT_1 / name, tmp_path)
    settings = AgentSettings(updates=30, batch=32, hidden=8, learning_rate=0.01)
    agent = train(world(), replace(settings, objective="reward", **PLAIN), tmp_path)
    expected = load_file(FORMAT_1 / "weights.safetensors")
    torch.testing.assert_close(dict(agent.state_dict()), expected, atol=2e-5, rtol=0)
