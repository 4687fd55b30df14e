import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

from activeview.errors import SettingError

GRID, STOP = "ActiveView/ViewGrid-v0", 25


def test_moves_pay_the_gain_less_their_cost_and_stop_pays_nothing(cubes):
    plain = gym.make(GRID, obs="features", **cubes)
    env = gym.make(GRID, obs="features", stop=True, view_cost=0.1, **cubes)
    start = {"object": 2, "view": 40}
    plain.reset(options=start)
    worth = [plain.step(action)[1] for action in (12, 24, 24)]  # the first stays put
    env.reset(options=start)
    (*_, (last, *_)) = steps = [env.step(24) for _ in range(2)]
    assert [step[1] for step in steps] == pytest.approx(np.diff(worth) - 0.1)
    seen, reward, terminated, truncated, _ = env.step(STOP)
    assert (reward, terminated, truncated, steps[-1][2]) == (0, True, False, False)
    assert all(np.array_equal(seen[key], last[key]) for key in seen)
    with pytest.raises(ResetNeeded):
        env.step(0)
    with pytest.raises(SettingError, match="from 0 to 24"):
        plain.step(STOP)


@pytest.mark.parametrize(("mode", "steps"), [("NextStep", [0, 2]), ("SameStep", [1, 2])])
def test_only_the_stopped_envs_restart(cubes, mode, steps):
    envs = gym.make_vec(GRID, 2, obs="features", stop=True, autoreset_mode=mode, **cubes)
    envs.reset(seed=0)
    assert envs.step([STOP, 3])[2].tolist() == [True, False]
    assert envs.step([3, 3])[0]["step"].tolist() == steps


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["ViewGrid", "Orbit", "Navigate"])
def test_every_env_can_stop_and_hold_unknown_objects(cubes, rooms, name):
    grid = name == "ViewGrid"
    keywords = (cubes if grid else rooms) | {"stop": True, "unknown_classes": "novel"}
    obs = "features+outline+turned" if grid else "features"
    env = gym.make(f"ActiveView/{name}-v0", split="test", obs=obs, **keywords).unwrapped
    check_env(env, skip_render_check=True)
    unknown = "yellow" if grid else "sofa"
    assert unknown not in env.vocabulary
    for at, item in enumerate(env.world.items):
        label = env.reset(seed=0, options={"object": at})[1]["label"]
        assert [*env.vocabulary, unknown][label] == item.class_name
        assert env.action_masks()[-1]
        assert env.step(env.action_space.n - 1)[2]


def test_an_unknown_base_class_leaves_training_and_earns_nothing(cubes):
    train = gym.make(GRID, unknown_classes="Green", **cubes).unwrapped
    assert {item.class_name for item in train.world.items} == {"red", "blue"}
    envs = gym.make_vec(GRID, 50, split="test", obs="features", unknown_classes="green", **cubes)
    assert envs.unwrapped.vocabulary == ("red", "blue", "yellow")
    unknown = envs.reset(seed=0)[1]["label"] == -1
    assert ((envs.step(np.full(50, 24))[1] == 0) == unknown).all()
    assert unknown.any()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"unknown_classes": "teal"}, r"\['teal'\] are not in"),
        ({"unknown_classes": "red,green,blue"}, "every base class"),
        ({"unknown_classes": "yellow", "extra_classes": "yellow"}, "choose one"),
        ({"view_cost": 0.1}, "set stop too"),
        ({"obs": "features+depth"}, "can add outline or turned"),
    ],
)
def test_settings_that_contradict_are_refused(cubes, keywords, message):
    with pytest.raises(SettingError, match=message):
        gym.make(GRID, **cubes | keywords)
