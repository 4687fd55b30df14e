"""What Orbit and Navigate have in common. The oracle is a ray cast against the room's boxes."""

import shutil
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_for_sb3

from activeview.errors import DataError, MeshError, SettingError
from tests import toys
from tests.assets.scans import BOXES, Box, write_scan
from tests.envs.rays import cast, true_box

ORBIT, NAVIGATE = "ActiveView/Orbit-v0", "ActiveView/Navigate-v0"
both = pytest.mark.parametrize("name", [ORBIT, NAVIGATE])


def walk(env, seed):
    """Each observation and info of a random episode."""
    rng, steps, ended = np.random.default_rng(seed), [env.reset(seed=seed)], False
    while not ended:
        seen, _, ended, _, info = env.step(rng.integers(5))
        steps.append((seen, info))
    return steps


@both
@pytest.mark.parametrize("obs", ["pixels", "features", "both"])
def test_the_checkers_pass_without_warnings(rooms, name, obs):
    env = gym.make(name, **rooms, obs=obs, render_mode="rgb_array").unwrapped
    with warnings.catch_warnings(action="error"):
        check_env(env)
        check_for_sb3(env)


@both
def test_box_feature_and_visible_fraction_match_a_ray_cast(rooms, name):
    env, fractions = gym.make(name, **rooms, obs="both", split="test"), []
    for seen, info in (step for seed in range(12) for step in walk(env, seed)):
        shown, alone = cast(info["pose"], info["object"])
        if shown.sum() < 8:
            continue
        box = np.rint(seen["box"] * [100, 80, 100, 80]).astype(int)
        np.testing.assert_allclose(box, true_box(shown), atol=1)
        assert info["visible"] == pytest.approx(shown.sum() / alone.sum(), abs=0.06)
        crop = seen["image"][None, box[1] : box[3], box[0] : box[2]]
        feature = toys.HueEncoder().encode_images(np.concatenate([crop, crop], axis=1))[0]
        hue = feature[:3] * min(crop.shape[1:3]) / max(crop.shape[1:3])  # the rest is grey
        np.testing.assert_allclose(seen["feature"][:3] / seen["feature"][5], hue, atol=0.04)
        fractions.append(info["visible"])
    assert min(fractions) < 0.7 < 0.99 < max(fractions)


@both
def test_starts_are_near_the_target_on_its_floor_and_show_it(rooms, name):
    envs = gym.make_vec(name, 60, **rooms, obs="features", split="test")
    _, info = envs.reset(seed=0)
    centres = np.array([np.add(box.low, box.high) / 2 for box in BOXES])[info["object"]]
    assert np.hypot(*(info["pose"][:, :3] - centres).T[::2]).max() <= 3.02
    assert (np.abs(info["pose"][:, 1]) < 0.01).all()
    assert (info["visible"] > 0).all()
    assert [envs.unwrapped.vocabulary[at] for at in np.unique(info["label"])] == [
        *("chair", "table", "sofa")
    ]


@both
def test_a_seed_gives_the_same_episode_cold_and_warm(rooms, name):
    first, second = (walk(gym.make(name, **rooms, obs="both"), 3) for _ in range(2))
    np.testing.assert_equal(first, second)


@both
def test_observations_hold_no_label_or_pose(rooms, name):
    seen, _ = gym.make(name, **rooms, obs="both").reset(seed=0)
    allowed = {"move", "step", "box", "action_mask", "feature", "concept", "frames", "image"}
    assert set(seen) <= allowed
    assert not seen["move"].any()


@both
@pytest.mark.parametrize("file", ["d.semantic.glb", "d.glb"])
def test_a_walled_in_target_is_left_out_and_a_damaged_home_too(rooms, caplog, name, file):
    root = Path(rooms["data"])
    crate = Box("crate", (-1.75, 0, -1.75), (-0.75, 1.25, -0.5), (9, 9, 9))
    write_scan(root / "val/00801-c", (BOXES[0], crate))
    (write_scan(root / "val/00802-d") / file).write_bytes(b"glTF and no more")
    env = gym.make(name, **rooms, split="test", obs="features").unwrapped
    assert env.world.prepare().tolist() == [0, 1, 2]
    assert caplog.text.count("left out") == 1
    assert {env.reset(seed=seed)[1]["object"] for seed in range(20)} == {0, 1, 2}
    with pytest.raises(MeshError, match="no orbit within 3 m shows it"):
        env.reset(options={"object": 3})


def test_orbits_are_encoded_once_until_the_scene_changes(rooms):
    def encoded():
        world = gym.make(ORBIT, **rooms, split="test").unwrapped.world
        world.prepare()
        return world.objects.encoded_views

    assert encoded() > 12
    assert encoded() == 0
    write_scan(Path(rooms["data"], "val/00800-b"))
    assert encoded() > 12


def test_cached_orbits_serve_without_the_scenes(rooms):
    env = gym.make(ORBIT, **rooms, obs="features")
    env.unwrapped.world.prepare()
    expected = walk(env, 0)
    shutil.rmtree(rooms["data"])
    np.testing.assert_equal(walk(gym.make(ORBIT, **rooms, obs="features"), 0), expected)
    for name, more in [(ORBIT, {}), (ORBIT, {"split": "test", "obs": "features"}), (NAVIGATE, {})]:
        with pytest.raises(DataError, match="are not here"):
            gym.make(name, **rooms, **more).reset()


def test_scenes_load_lazily_and_within_the_budget(rooms):
    def loads(memory):
        env = gym.make(NAVIGATE, **rooms, split="all", scene_memory=memory).unwrapped
        source, scenes = env.world.source, []
        for at in (0, 3, 0, 3):
            env.reset(options={"object": at})
            scenes.append(source.scene(env.world.objects.homes[at]))
        return len(set(scenes))

    assert (loads(4), loads(0)) == (2, 4)


def test_a_batch_keeps_to_few_homes_and_still_draws_targets_evenly(rooms):
    write_scan(Path(rooms["data"], "val/00801-c"), BOXES[:1])
    envs = gym.make_vec(ORBIT, 8, **rooms, split="test", obs="features", homes_per_batch=1)
    drawn = np.array([envs.reset(seed=seed)[1]["object"] for seed in range(300)])
    assert ((drawn == 3).all(axis=1) | (drawn < 3).all(axis=1)).all()
    np.testing.assert_allclose(np.bincount(drawn.ravel()) / drawn.size, 0.25, atol=0.07)


@pytest.mark.parametrize(
    ("name", "keyword", "value"),
    [
        (ORBIT, "occlusion", 0.35),
        (ORBIT, "box", "tracked"),
        (ORBIT, "simulator", "unity"),
        (ORBIT, "habitat_python", "python3.9"),
        (NAVIGATE, "max_move", 3),
        (NAVIGATE, "box", "guess"),
        (NAVIGATE, "width", 0),
        ("ActiveView/ViewGrid-v0", "simulator", "habitat"),
    ],
)
def test_a_setting_that_is_wrong_or_would_be_ignored_is_named(name, keyword, value):
    with pytest.raises(SettingError, match=keyword):
        gym.make(name, **{keyword: value})


@both
def test_the_starter_homes_are_the_default(name):
    env = gym.make(name, encoder=toys.ENCODER, orbits=1)
    seen, info = env.reset(seed=0)
    assert seen["image"].shape == (640, 800, 3)
    assert seen["image"].std() > 10
    assert info["visible"] > 0
    world = env.unwrapped.world
    classes = dict(zip(world.models(), world.labels, strict=True))
    assert 50 < len(classes) <= 126 < len(world.labels)
    assert [classes[model] for model in world.models()] == world.labels.tolist()
