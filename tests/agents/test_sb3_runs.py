"""Runs that Stable-Baselines3 trains, and models that a user brings."""

import json
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import FlattenObservation
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from activeview.agents import training
from activeview.agents.runs import load_agent
from activeview.agents.settings import preset
from activeview.analysis.evaluation import evaluate
from activeview.analysis.methods import Methods, sb3_method
from activeview.analysis.scoring import play_methods
from activeview.cli import main
from activeview.envs.sb3 import make_sb3_vec_env
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_world
from activeview.errors import ActiveViewError, RunError, SettingError
from tests import toys

GRID, ORBIT = "ActiveView/ViewGrid-v0", "ActiveView/Orbit-v0"


def quick(agent="sb3-ppo", env="grid", **more):
    return replace(preset(agent, env), **{"updates": 4, "batch": 8, "hidden": 8} | more)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def episodes_of(world, method, starts=4):
    return next(play_methods(world, [method], world.prepare(), starts)).episodes


@pytest.mark.parametrize("agent", ["sb3-ppo", "sb3-recurrent"])
def test_a_saved_run_has_learnt_to_find_the_paint(world, tmp_path, agent):
    grid = world()
    training.train(
        grid, quick(agent, updates=25, batch=128, hidden=32, learning_rate=0.01), tmp_path
    )
    methods = Methods(grid, [load_agent(tmp_path, grid)])
    learnt, random = (episodes_of(grid, methods.named(name)[0], 50) for name in ("agent", "single"))
    assert learnt.rewards.mean() > random.rewards.mean() + 0.15


@pytest.mark.parametrize(
    ("agent", "env", "stop"),
    [
        ("sb3-ppo", "navigate", False),
        ("sb3-recurrent", "grid", True),
        ("sb3-maskable", "orbit", True),
    ],
)
def test_an_interrupted_run_resumes_to_the_same_bytes(
    cubes, rooms, tmp_path, monkeypatch, agent, env, stop
):
    def interrupt(_, metrics):
        if metrics["update"] == 2:
            raise KeyboardInterrupt

    keywords = cubes if env == "grid" else rooms
    world = make_world(EnvSettings(env=env, stop=stop, **keywords), "train")
    settings, updates = quick(agent, env), []
    training.train(world, settings, tmp_path / "whole")
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        training.train(world, settings, tmp_path / "cut", interrupt)
    training.train(world, settings, tmp_path / "cut", lambda _, row: updates.append(row["update"]))
    assert updates == [3, 4]
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


def test_the_commands_train_score_and_draw_a_run(cubes, tmp_path):
    run, encoder = str(tmp_path / "run"), ["--encoder", toys.ENCODER]
    train = ["train", "--data", cubes["data"], *encoder, "--size", "40", "--out", run]
    main([*train, "--agent", "sb3-recurrent", "--updates", "2", "--batch", "4"])
    suffixes = {path.suffix for path in (tmp_path / "run").iterdir()}
    assert suffixes <= {".json", ".csv", ".txt", ".safetensors", ""}
    main(["evaluate", run, *encoder, "--json", str(tmp_path / "report.json")])
    assert "agent - single" in json.loads((tmp_path / "report.json").read_text())["differences"]
    main(["rollout", run, *encoder, "--episodes", "1", "--out", str(tmp_path / "rollout.gif")])
    with pytest.raises(SystemExit, match=r"holds a run with agent 'sb3-recurrent'"):
        main(train)
    with pytest.raises(SystemExit, match="trained on hue"):
        main(["evaluate", run])


def test_a_run_answers_as_the_best_baseline_does(world, tmp_path):
    grid = world()
    agent = training.train(grid, quick(), tmp_path)
    methods = Methods(grid, [agent])
    methods.mean_feature = agent.mean_feature.numpy()
    (ours,), (plain,) = methods.named("agent"), methods.named("agent+entropy+centred")
    seen = episodes_of(grid, ours).observations
    found, expected = ours.fusion(seen, grid.texts), plain.fusion(seen, grid.texts)
    np.testing.assert_allclose(found.logits, expected.logits, atol=0.01)


def test_a_folder_cannot_name_an_algorithm(world, tmp_path):
    training.train(world(), quick(updates=1), tmp_path)
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace("sb3-ppo", "sb3-own"))
    with pytest.raises(RunError, match="agent must be one of"):
        load_agent(tmp_path, world())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (quick(belief=True), "belief is for our own PPO"),
        (quick(minibatches=3), "minibatches divides"),
        (quick("sb3-maskable"), "grid masks no actions"),
    ],
)
def test_what_sb3_cannot_do_is_refused_before_any_writing(world, tmp_path, settings, message):
    with pytest.raises(SettingError, match=message):
        training.train(world(), settings, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_missing_package_names_the_extra(world, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sb3_contrib", None)
    with pytest.raises(ActiveViewError, match=r"\[sb3\]"):
        training.train(world(), quick("sb3-recurrent"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("command", ["evaluate", "rollout"])
def test_a_zip_file_is_left_to_the_user(tmp_path, command):
    (tmp_path / "model.zip").touch()
    with pytest.raises(SystemExit, match=r"^[^\n]*pickles[^\n]*methods=\[model\][^\n]*$"):
        main([command, str(tmp_path / "model.zip")])


def test_a_normalised_recurrent_model_is_scored_as_it_plays_under_sb3(cubes, world):
    envs = make_sb3_vec_env(GRID, 16, obs="both+outline", split="test", **cubes)
    envs = VecNormalize(envs, norm_obs_keys=["concept", "feature"])
    options = {"n_steps": 5, "n_epochs": 1, "policy_kwargs": {"lstm_hidden_size": 8}, "seed": 0}
    model = RecurrentPPO("MultiInputLstmPolicy", envs, **options).learn(1)
    envs.training = False
    episodes = episodes_of(world("test"), sb3_method(model))
    starts = zip(episodes.info["object"][:, 0], episodes.info["view"][:, 0], strict=True)
    envs.set_options([{"object": at, "view": view} for at, view in starts])
    seen, state = envs.reset(), None
    for expected in episodes.actions.T:
        actions, state = model.predict(seen, state, deterministic=True)
        np.testing.assert_array_equal(actions, expected)
        seen = envs.step(actions)[0]
    assert len({*episodes.actions.flat}) > 1


def test_no_masked_move_is_taken(rooms, tmp_path):
    world = make_world(EnvSettings(env="orbit", **rooms), "train")
    envs = make_sb3_vec_env(ORBIT, 2, obs="features", **rooms)
    model = MaskablePPO("MultiInputPolicy", envs, seed=0)
    agent = training.train(world, quick("sb3-maskable", "orbit", updates=1), tmp_path / "run")
    for policy in (model.policy, agent.policy):
        policy.action_net.bias.data[4] = 100  # two places onwards, whenever it may
    for method in (sb3_method(model), Methods(world, [agent]).named("agent")[0]):
        episodes = episodes_of(world, method, 30)
        allowed = episodes.observations["action_mask"][:, :-1, 4] == 1
        assert ((episodes.actions == 4) == allowed).all() and not allowed.all()


def test_a_model_that_does_not_fit_is_refused(cubes):
    env = gym.make(GRID, obs="features", **cubes)
    with pytest.raises(SettingError, match="the model's concept is Box"):
        evaluate(EnvSettings(**cubes, top_k=3), methods=[PPO("MultiInputPolicy", env)])
    with pytest.raises(SettingError, match="reads a Dict"):
        evaluate(EnvSettings(**cubes), methods=[PPO("MlpPolicy", FlattenObservation(env))])
