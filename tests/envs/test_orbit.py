import gymnasium as gym
import numpy as np
import pytest

from activeview.assets.detour import read_navmesh
from activeview.assets.scene import Instance
from activeview.errors import SettingError
from activeview.perception.viewpoints import POSE, floor_height
from tests.assets.navmeshes import write_navmesh
from tests.assets.scans import BOXES, ROOM, SCREEN, walkable
from tests.envs.rays import cast


@pytest.fixture
def env(rooms):
    keywords = rooms | {"orbits": 6, "obs": "features", "split": "test"}
    return gym.make("ActiveView/Orbit-v0", **keywords).unwrapped


def test_an_orbit_keeps_exactly_the_walkable_places_that_show_the_target(env):
    env.world.prepare()
    targets, floor, dropped = env.world.objects, walkable((*BOXES, SCREEN), ROOM), set()
    for at, box in enumerate(BOXES):
        centre = np.add(box.low, box.high) / 2
        for kept, viewpoints in zip(
            targets.valid[at].reshape(6, 12), np.split(targets.viewpoints[at], 6), strict=True
        ):
            first = kept.argmax()
            x, _, z, yaw, pitch = viewpoints[first, POSE]
            radius = np.hypot(x - centre[0], z - centre[2])
            assert np.tan(pitch) * radius == pytest.approx(centre[1] - 1, abs=0.03)
            for place in range(12):
                angle = yaw + np.radians(30 * (place - first))
                x, z = centre[::2] + radius * np.array([np.sin(angle), np.cos(angle)])
                gap = min(max(x0 - x, x - x1, z0 - z, z - z1) for x0, z0, x1, z1, _ in floor)
                pixels = cast((x, 0, z, angle, pitch), at)[0].sum()
                if kept[place]:
                    assert gap < 0.05
                    assert pixels > 0
                    assert viewpoints[place, POSE][[0, 2]] == pytest.approx([x, z], abs=0.05)
                else:
                    assert gap > -0.02 or pixels < 10
                    dropped.add("unwalkable" if gap > 0 else "hidden")
    assert dropped == {"unwalkable", "hidden"}


def test_a_masked_move_stays_put_and_the_rest_go_round(env):
    rng, outcomes = np.random.default_rng(0), set()
    for seed in range(60):
        seen, before = env.reset(seed=seed)
        assert seen["action_mask"][2]
        assert env.action_masks().tolist() == seen["action_mask"].tolist()
        action = rng.integers(5)
        after, _, _, _, info = env.step(action)
        stride = (action - 2) * seen["action_mask"][action]
        assert divmod(info["view"], 12) == (before["view"] // 12, (before["view"] + stride) % 12)
        assert after["move"] == stride / 2
        outcomes.add(seen["action_mask"][action])
    assert outcomes == {0, 1}


def test_an_episode_has_four_views(env):
    env.reset(seed=0)
    assert [env.step(2)[2] for _ in range(3)] == [False, False, True]


def test_a_dropped_view_cannot_be_asked_for(env):
    env.reset(options={"object": 0})
    valid = env.world.objects.valid[0]
    assert env.reset(options={"object": 0, "view": valid.argmax()})[1]["view"] == valid.argmax()
    with pytest.raises(SettingError, match="its views are"):
        env.reset(options={"object": 0, "view": valid.argmin()})


@pytest.mark.parametrize(
    ("what", "underside", "tall", "expected"),
    [
        ("a chair downstairs", 0, 1, 0.2),
        ("a cushion on the bed", 0.6, 0.2, 0.2),
        ("a picture just under the ceiling", 2.0, 0.5, 0.2),
        ("a chair upstairs", 2.7, 1, 2.9),
        ("something in the sky", 20, 1, None),
    ],
)
def test_a_targets_floor_is_neither_a_bed_nor_another_storey(what, underside, tall, expected):
    storeys = [(-2, -2, 2, 2, 0.2), (-1, -1, 1, 1, 0.8), (-3, -3, 3, 3, 2.9), (-9, -9, 9, 9, 5.6)]
    target = Instance(what, np.array([0, underside + tall / 2, 0]), np.array([1, tall, 1]))
    assert floor_height(read_navmesh(write_navmesh(storeys)), target, 3) == pytest.approx(expected)
