"""The native vector env against Gymnasium's own, made of single envs."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from activeview.errors import SettingError


class Follower(gym.Wrapper):
    """A single env that starts where it is told, as the two kinds draw starts differently."""

    start = None

    def reset(self, *, seed=None, options=None):
        return self.env.reset(options=self.start)


def assert_same(ours, theirs):
    """Entries of info count only where their mask is set."""
    assert ours.keys() == theirs.keys()
    for key, value in ours.items():
        valid = ours.get(f"_{key}", slice(None))
        if isinstance(value, dict):
            assert_same(value, theirs[key])
        else:
            assert value.dtype == theirs[key].dtype, key
            assert data_equivalence(list(value[valid]), list(theirs[key][valid]), exact=True), key


@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_plays_as_single_envs_do(make, make_vec, mode, limit):
    keywords = {"obs": "both", "views": 4, "max_episode_steps": limit}
    ours = make_vec(3, autoreset_mode=mode.value, **keywords)
    theirs = SyncVectorEnv([lambda: Follower(make(**keywords))] * 3, autoreset_mode=mode)
    assert ours.autoreset_mode is ours.metadata["autoreset_mode"] is mode
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space

    def on_both(call):
        found = call(ours)
        for at, env in enumerate(theirs.envs):
            env.start = {key: found[-1][key][at] for key in ("object", "view")}
        expected = call(theirs)
        assert found[0] in ours.observation_space
        assert_same(found[0], expected[0])
        assert_same(found[-1], expected[-1])
        assert data_equivalence(found[1:-1], expected[1:-1], exact=True)
        return found

    def reset(mask):
        on_both(lambda envs: envs.reset(options={"reset_mask": mask.copy()}))

    on_both(lambda envs: envs.reset(seed=0))
    ends = 0
    for at, actions in enumerate(np.random.default_rng(0).integers(25, size=(14, 3))):
        _, _, terminated, truncated, _ = on_both(lambda envs, actions=actions: envs.step(actions))
        done = terminated | truncated
        ends += done.sum()
        if at == 0:  # from here on the envs are out of step
            reset(np.array([False, True, False]))
        elif done.any() and (mode is AutoresetMode.DISABLED or at in (4, 6)):
            reset(done)
    assert ends >= 9


def test_without_autoreset_an_ended_env_must_be_reset(make_vec):
    envs = make_vec(2, views=2, autoreset_mode=AutoresetMode.DISABLED)
    with pytest.raises(ResetNeeded):
        envs.reset(options={"reset_mask": np.array([True, False])})
    envs.reset(seed=0)
    envs.step([0, 0])
    with pytest.raises(ResetNeeded):
        envs.step([0, 0])


def test_seeds_repeat_episodes_across_autoresets(make_vec):
    def play(seed, again=None):
        envs = make_vec(4, occlusion=0.5)
        envs.reset(seed=seed)
        return [envs.reset(seed=again), *(envs.step([at] * 4) for at in range(14))]

    for seed, other in [(0, 1), ([1, 2, 3, 4], [1, 2, 3, 5])]:
        assert data_equivalence(play(seed), play(seed, [None] * 4), exact=True)
        assert not data_equivalence(play(seed), play(other))


def test_a_step_limit_of_minus_one_is_none(make_vec):
    envs = make_vec(2, max_episode_steps=-1)
    envs.reset(seed=0)
    assert not envs.step([0, 0])[3].any()


def test_gymnasiums_statistics_wrapper_counts_episodes(make_vec):
    envs = gym.wrappers.vector.RecordEpisodeStatistics(make_vec(2))
    envs.reset(seed=0)
    steps = [envs.step([17, 3]) for _ in range(11)]
    assert steps[-1][-1]["episode"]["l"].tolist() == [5, 5]
    assert steps[-1][-1]["episode"]["r"] == pytest.approx(sum(step[1] for step in steps[6:]))


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_worker_processes_fill_one_cache_and_agree_with_this_one(make, make_vec, context):
    make(obs="both", split="test").reset(seed=0)  # the parent has rendered before it forks

    def play(mode, **vector_kwargs):
        envs = make_vec(2, obs="both", vectorization_mode=mode, vector_kwargs=vector_kwargs)
        try:
            return [envs.reset(seed=0), *(envs.step([at, 24 - at]) for at in range(14))]
        finally:
            envs.close()

    assert data_equivalence(play("async", context=context), play("sync"), exact=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda envs: envs.step([0, 1]), "takes 3 actions"),
        (lambda envs: envs.step([0, 1, 25]), "0 to 24"),
        (lambda envs: envs.step([0.0, 1.0, 2.0]), "whole number"),
        (lambda envs: envs.reset(options={"view": [1, 2]}), "one value or 3"),
        (lambda envs: envs.reset(options={"reset_mask": [True]}), "3 booleans"),
    ],
)
def test_a_bad_call_is_explained_and_moves_nothing(make_vec, call, message):
    envs = make_vec(3)
    views = envs.reset(seed=0)[1]["view"]
    with pytest.raises(SettingError, match=message):
        call(envs)
    obs, *_, info = envs.step([12] * 3)
    assert obs["step"].tolist() == [1] * 3 and np.array_equal(info["view"], views)


@pytest.mark.parametrize(
    ("count", "keywords", "message"),
    [
        (0, {}, "num_envs"),
        (2, {"autoreset_mode": "next"}, "NextStep, SameStep, Disabled"),
        (2, {"max_episode_steps": 0}, "max_episode_steps"),
        (2, {"render_mode": "human"}, "rgb_array"),
    ],
)
def test_a_bad_keyword_is_explained(make_vec, count, keywords, message):
    with pytest.raises(SettingError, match=message):
        make_vec(count, **keywords)
