"""What other libraries and a user's slips meet."""

import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from stable_baselines3 import PPO
from stable_baselines3.common import env_checker
from stable_baselines3.common.env_util import make_vec_env

from activeview.envs.settings import EnvSettings
from activeview.errors import ActiveViewError, SettingError

KEYS = {"pixels": {"image"}, "features": {"feature", "concept", "frames"}}
KEYS["both"] = KEYS["pixels"] | KEYS["features"]


@pytest.fixture
def one_thread():
    """Tiny networks only lose by more, above all on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("obs", KEYS)
def test_both_checkers_pass_without_a_warning(make, obs):
    env = make(obs=obs, occlusion=0.35, render_mode="rgb_array")
    assert set(env.observation_space) == KEYS[obs] | {"move", "step"}
    check_env(env.unwrapped)
    env_checker.check_env(env, skip_render_check=False)


def test_sb3_ppo_learns_to_find_the_paint(make, one_thread):
    def mean_reward(act):
        env, rewards = make(), []
        for seed in range(60):
            obs, _ = env.reset(seed=seed)
            for _ in range(5):
                obs, reward, *_ = env.step(act(obs))
                rewards.append(reward)
        return np.mean(rewards)

    rng, envs = np.random.default_rng(0), make_vec_env(make, 8, seed=0)
    model = PPO(
        "MultiInputPolicy", envs, 3e-3, 80, 320, n_epochs=6, gamma=0.5, seed=0, device="cpu"
    )
    model.learn(9600)
    learnt = mean_reward(lambda obs: model.predict(obs, deterministic=True)[0])
    chance = mean_reward(lambda obs: rng.integers(25))
    assert learnt > chance + 0.1


def test_sb3_ppo_trains_its_cnn_on_pixels(make, one_thread):
    model = PPO("MultiInputPolicy", make(obs="pixels"), n_steps=16, batch_size=16, seed=0)
    kernel = model.policy.features_extractor.extractors["image"].cnn[0].weight
    before = kernel.detach().clone()
    model.learn(16)
    assert kernel.isfinite().all() and not torch.equal(kernel, before)


def test_importing_is_light_and_a_warm_cache_needs_no_torch(cubes):
    code = """
import sys, gymnasium as gym, numpy as np, activeview
assert not {"torch", "numba"} & set(sys.modules)
from activeview.perception.clip import Clip
Clip.precision = "fp32"
Clip.encode_images = Clip.encode_texts = lambda self, inputs: np.ones((len(inputs), 512))
keywords = dict(data=sys.argv[1], size=40, obs="features")
gym.make("ActiveView/ViewGrid-v0", **keywords).unwrapped.world.prepare()
"""
    warm = """
import sys, gymnasium as gym
env = gym.make("activeview:ActiveView/ViewGrid-v0", data=sys.argv[1], size=40, obs="features")
assert env.reset(seed=0)[0]["feature"].shape == (512,)
assert "torch" not in sys.modules
"""
    for program in (code, warm):
        subprocess.run([sys.executable, "-c", program, cubes["data"]], check=True)


def test_the_defaults_are_the_papers_task_on_the_starter_data():
    env = gym.make("ActiveView/ViewGrid-v0")
    assert env.observation_space["image"].shape == (320, 320, 3)
    assert (env.action_space.n, env.observation_space["step"].n) == (25, 6)
    assert len(env.unwrapped.vocabulary) == 10


def test_the_spec_and_info_survive_json(make):
    env = make(occlusion=0.5, extra_classes=["cyan"])
    obs, info = env.reset(seed=0)
    again = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert data_equivalence(again.reset(seed=0), (obs, json.loads(json.dumps(info))), exact=True)


def test_settings_take_what_a_command_line_or_a_script_gives(make):
    settings = EnvSettings(data=Path("my/objects"), base_classes="20")
    assert (settings.data, settings.base_classes) == ("my/objects", 20)
    assert EnvSettings(**json.loads(json.dumps(asdict(settings)))) == settings
    assert type(EnvSettings(base_classes=np.int64(2)).base_classes) is int
    assert make(base_classes="2").unwrapped.vocabulary == ("blue", "green")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("obs", "rgb"),
        ("split", "dev"),
        ("data", 3),
        ("data", ""),
        ("occlusion", 35),
        ("occlusion", "0.2"),
        ("occlusion", float("nan")),
        ("occluder_size", 0),
        ("occluder_size", "big"),
        ("base_classes", 2.5),
        ("base_classes", "0"),
        ("base_classes", [1, 2]),
        ("base_classes", {"red", "blue"}),
        ("base_classes", "purple"),
        ("extra_classes", 3),
        ("views", 1),
        ("max_move", 0),
        ("top_k", 2.0),
        ("wrap", "no"),
        ("upright", None),
        ("reward", "fused"),
        ("padding", "none"),
        ("proprioception", "gps"),
        ("precision", "int4"),
        ("renderer", "opengl"),
        ("background", "blurple"),
        ("size", 0),
        ("up", "sideways"),
        ("env", "maze"),
    ],
)
def test_a_bad_value_is_named_when_the_env_is_made(make, name, value):
    with pytest.raises(ActiveViewError, match=name):
        make(**{name: value})


def test_an_unknown_keyword_is_named(make):
    with pytest.raises(TypeError, match="unexpected keyword argument 'oclusion'"):
        make(oclusion=0.2)


def test_bad_actions_and_options_are_explained(make):
    env = make(views=2, upright=True).unwrapped
    with pytest.raises(ResetNeeded):
        env.step(0)
    for options, message in [
        ({"object": 6}, "object must be a whole number from 0 to 5"),
        ({"view": -1}, "view must be"),
        ({"view": 84}, "from 0 to 83"),
        ({"label": 1}, "object and view"),
    ]:
        with pytest.raises(SettingError, match=message):
            env.reset(options=options)
    env.reset(seed=0)
    for action in (-1, 25, 1.5, None, "up", True, [1, 2]):
        with pytest.raises(SettingError, match="action"):
            env.step(action)
    assert env.step(np.array([3], np.uint8))[2]
    with pytest.raises(ResetNeeded, match="has ended"):
        env.step(0)
