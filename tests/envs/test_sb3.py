"""The batched VecEnv, beside SB3's own DummyVecEnv of single envs."""

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

from activeview.envs.sb3 import make_sb3_vec_env
from activeview.errors import SettingError

GRID, ORBIT = "activeview:ActiveView/ViewGrid-v0", "activeview:ActiveView/Orbit-v0"


def pair(id, count, **keywords):
    singles = DummyVecEnv([lambda: Monitor(gym.make(id, **keywords))] * count)
    return make_sb3_vec_env(id, count, seed=0, **keywords), singles


def start_like(singles, ours):
    singles.set_options(
        [{key: info[key] for key in ("object", "view")} for info in ours.reset_infos]
    )
    return singles.reset()


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key in theirs:
        assert (ours[key].dtype, ours[key].shape) == (theirs[key].dtype, theirs[key].shape)
        np.testing.assert_allclose(ours[key], theirs[key], atol=1e-5)


@pytest.mark.parametrize("more", [{"obs": "both"}, {"obs": "features", "max_episode_steps": 3}])
def test_three_episodes_equal_those_of_single_envs(cubes, more):
    (ours, singles), rng = pair(GRID, 4, **cubes, **more), np.random.default_rng(0)
    assert ours.observation_space == singles.observation_space
    assert ours.action_space == singles.action_space
    seen = ours.reset()
    for _ in range(3):
        expected, dones = start_like(singles, ours), np.zeros(4, bool)
        assert ours.reset_infos == singles.reset_infos
        while not dones.any():
            assert_same(seen, expected)
            actions = rng.integers(25, size=4)
            seen, rewards, dones, infos = ours.step(actions)
            expected, their_rewards, their_dones, their_infos = singles.step(actions)
            assert rewards.dtype == their_rewards.dtype
            np.testing.assert_allclose(rewards, their_rewards, atol=1e-4)
            np.testing.assert_array_equal(dones, their_dones)
            for info, theirs, done in zip(infos, their_infos, dones, strict=True):
                if done:
                    assert_same(*(one.pop("terminal_observation") for one in (info, theirs)))
                    episode, their_episode = info.pop("episode"), theirs.pop("episode")
                    assert episode["l"] == their_episode["l"]
                    assert episode["r"] == pytest.approx(their_episode["r"], abs=1e-3)
                assert info == theirs
                assert {type(value) for value in info.values()} <= {int, bool}


def test_only_the_env_that_stops_begins_again(cubes):
    envs = make_sb3_vec_env(GRID, 3, seed=0, obs="features", stop=True, **cubes)
    envs.reset()
    first = list(envs.reset_infos)
    envs.step(np.array([13, 13, 13]))
    seen, _, dones, infos = envs.step(np.array([13, 25, 13]))
    assert dones.tolist() == [False, True, False]
    assert seen["step"].tolist() == [2, 0, 2]
    assert ["episode" in info for info in infos] == dones.tolist()
    assert [info["object"] for info in infos] == [info["object"] for info in first]
    assert infos[1]["terminal_observation"]["step"] == 1
    assert envs.reset_infos[::2] == first[::2] and envs.reset_infos[1] != first[1]


def test_a_seed_and_options_serve_one_reset(cubes):
    envs = make_sb3_vec_env(GRID, 4, seed=7, obs="features", **cubes)

    def starts():
        envs.reset()
        return [(info["object"], info["view"]) for info in envs.reset_infos]

    seeded = starts()
    assert starts() != seeded
    envs.seed(7)
    assert starts() == seeded
    envs.set_options({"object": 2, "view": 40})
    assert starts() == [(2, 40)] * 4 != starts()
    envs.set_options([{"object": 5}, {}, {"view": 3, "object": 1}, {"object": 4, "view": None}])
    mixed = starts()
    assert (mixed[0][0], mixed[2], mixed[3][0]) == (5, (1, 3), 4)
    envs.set_options([{"object": 5}])
    with pytest.raises(SettingError, match="one dict or 4"):
        envs.reset()


def test_masks_and_pictures_are_those_of_single_envs(rooms):
    ours, singles = pair(ORBIT, 6, obs="features", render_mode="rgb_array", **rooms)
    ours.reset()
    start_like(singles, ours)
    assert is_masking_supported(ours) and not ours.has_attr("compute_reward")
    for envs in (ours, singles):
        assert envs.reset_infos[0]["pose"].shape == (5,)  # Minari cannot store a list
    masks = get_action_masks(ours)
    np.testing.assert_array_equal(masks, get_action_masks(singles))
    np.testing.assert_array_equal(ours.env_method("action_masks", indices=[4, 1]), masks[[4, 1]])
    np.testing.assert_array_equal(ours.render(), singles.render())
    for name in ("vocabulary", "render_mode", "action_space", "observation_space"):
        assert ours.get_attr(name, 2) == singles.get_attr(name, 2)
    with pytest.raises(AttributeError, match="set_options"):
        ours.env_method("reset", indices=0)
    with pytest.raises(SettingError, match="for all"):
        ours.set_attr("note", 1, indices=0)
    ours.set_attr("note", 1)
    assert ours.get_attr("note") == [1] * 6


@pytest.mark.filterwarnings("error")
def test_sb3_logs_and_evaluates_through_its_wrappers(cubes, tmp_path):
    envs = make_sb3_vec_env(GRID, 4, obs="both", reward="correct", **cubes)
    envs = VecNormalize(VecMonitor(envs, str(tmp_path)), norm_obs_keys=["concept"])
    model = PPO("MultiInputPolicy", envs, n_steps=10, batch_size=40, n_epochs=1, seed=0).learn(40)
    assert [episode["l"] for episode in model.ep_info_buffer] == [5] * 8
    returns, lengths = evaluate_policy(model, envs, 8, return_episode_rewards=True)
    assert lengths == [5] * 8 and {*returns} <= {0, 1, 2, 3, 4, 5}
    assert "ActiveView/ViewGrid-v0" in (tmp_path / "monitor.csv").read_text()
    envs.close()
