"""The walk from tables, on CPU tensors and on any GPU, against the one that the envs use."""

import numpy as np
import pytest
import torch

from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_world
from activeview.envs.tensor_walks import DeviceWalks, HostWalks
from tests.agents.devices import CPU, DEVICES

GRIDS = [
    {},
    {"occlusion": 0.35, "stop": True},
    {"occlusion": 0.5, "occluder": "solid", "reward": "correct", "padding": "zero"},
    {"upright": True, "top_k": 2, "views": 9},
    {"wrap": False, "max_move": 3, "proprioception": "pose", "stop": True, "view_cost": 0.1},
]


def assert_same_walks(world, obs, device):
    ours, theirs = DeviceWalks(world, 200, obs, device), HostWalks(world, 200, obs, CPU)
    actions = len(world.moves) + 3 * world.settings.stop  # so that many stop
    for seed in range(2):
        starts = [walks.draw(np.random.default_rng(seed)) for walks in (ours, theirs)]
        found, expected = ours.start(starts[0]), theirs.start(starts[1])
        for step in range(world.settings.views):
            torch.testing.assert_close(found, expected, atol=1e-4, rtol=0, check_device=False)
            if step < world.settings.views - 1:
                chosen = np.random.default_rng([seed, step]).integers(actions, size=200)
                chosen = torch.from_numpy(chosen.clip(max=len(world.moves)))
                found, expected = ours.move(chosen.to(device)), theirs.move(chosen)
        assert expected[1].any()
        np.testing.assert_array_equal(ours.places[:, :2], theirs.places[:, :2])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("more", GRIDS)
def test_the_grid_from_tables_is_the_grid(world, more, device):
    assert_same_walks(world(**more), "features+outline", device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("stop", [False, True])
def test_an_orbit_from_tables_is_the_orbit(rooms, stop, device):
    orbit = make_world(EnvSettings(env="orbit", stop=stop, **rooms), "train")
    assert_same_walks(orbit, "features", device)


def test_a_broken_mesh_leaves_the_others_their_features(world, cubes, tmp_path):
    (tmp_path / "cubes/green/train/0.ply").write_text("ply")
    assert_same_walks(world(), "features+outline", CPU)
