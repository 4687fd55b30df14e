import gymnasium as gym
import numpy as np
import pytest

from activeview.agents.baselines import fixation
from activeview.agents.episodes import play
from activeview.envs.walks import Walks
from tests.assets.scans import BOXES

FORWARD, LEFT, RIGHT, UP, DOWN = range(5)


@pytest.fixture
def make(rooms):
    keywords = rooms | {"obs": "features", "split": "test"}
    return lambda **more: gym.make("ActiveView/Navigate-v0", **keywords | more).unwrapped


def test_each_action_moves_as_it_says(make):
    env = make()
    _, info = env.reset(seed=1)
    yaw, turn = info["pose"][3], np.radians(10)
    changes = {
        FORWARD: [-0.25 * np.sin(yaw), 0, -0.25 * np.cos(yaw), 0, 0],
        LEFT: [0, 0, 0, turn, 0],
        RIGHT: [0, 0, 0, -turn, 0],
        UP: [0, 0, 0, 0, turn],
        DOWN: [0, 0, 0, 0, -turn],
    }
    for action, change in changes.items():
        before = info["pose"]
        seen, _, _, _, info = env.step(action)
        np.testing.assert_allclose(np.subtract(info["pose"], before), change, atol=1e-5)
        np.testing.assert_allclose(seen["move"], [action == 0, *np.sign(change[3:])], atol=1e-4)
    assert [env.step(LEFT)[2] for _ in range(4)] == [False, False, False, True]


def test_furniture_stops_the_agent_and_it_feels_that(make):
    env, box = make(views=25, slide=False), BOXES[2]
    env.reset(options={"object": 2})
    env.reset(options={"object": 2, "view": env.world.objects.valid[2].argmax()})
    for _ in range(24):
        seen, _, _, _, info = env.step(FORWARD)
        here = np.array(info["pose"][:3])
        assert np.maximum(box.low - here, here - box.high)[::2].max() > 0.24
    assert seen["move"][0] < 0.01


@pytest.mark.parametrize("box", ["true", "tracked"])
def test_out_of_sight_is_all_zeros_and_the_target_is_found_again(make, box):
    env = make(turn_angle=90, box=box)
    first, _ = env.reset(seed=0)
    env.step(LEFT)
    seen, reward, _, _, info = env.step(LEFT)
    assert not any(seen[key].any() for key in ("box", "feature", "concept", "frames"))
    assert (reward, info["visible"]) == (0, 0)
    env.step(LEFT)
    seen, reward, *_ = env.step(LEFT)
    np.testing.assert_allclose(seen["box"], first["box"], atol=0.013)
    assert reward > 0.9


def test_the_tracked_box_follows_the_true_one_without_labels(make, monkeypatch):
    true, tracked, overlaps = make(), make(box="tracked"), []
    frames = tracked.world.source.frames

    def unlabelled(home, cameras):
        frame = frames(home, cameras)
        return frame._replace(instance=np.zeros_like(frame.instance))

    for seed in range(15):
        monkeypatch.setattr(tracked.world.source, "frames", frames)
        starts = [env.reset(seed=seed)[0]["box"] for env in (true, tracked)]
        np.testing.assert_allclose(*starts, atol=1e-6)
        monkeypatch.setattr(tracked.world.source, "frames", unlabelled)
        for action in (FORWARD, LEFT, FORWARD, DOWN):
            boxes = np.array([env.step(action)[0]["box"] for env in (true, tracked)])
        shared = (boxes[:, 2:].min(axis=0) - boxes[:, :2].max(axis=0)).clip(0).prod()
        overlaps.append(shared / ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum() - shared + 1e-9))
    assert np.median(overlaps) > 0.85


def test_fixation_centres_the_target_and_comes_closer(make):
    world = make().world
    walks = Walks(world, 20, "features")
    walks.start(np.random.default_rng(0))
    corner, end = np.split(play(walks, fixation(world)).observations["box"], 2, axis=-1)
    off_centre, area = np.abs(corner + end - 1)[..., 0].mean(axis=0), (end - corner).prod(axis=-1)
    assert off_centre[-1] < off_centre[0] * 0.6
    assert np.median(area[:, -1] / area[:, 0]) > 2
