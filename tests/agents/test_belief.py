import itertools

import numpy as np
import pytest
import torch
import trimesh

from activeview.agents.agent import Actor
from activeview.agents.baselines import random_moves
from activeview.agents.episodes import play
from activeview.agents.motion import MotionModel, point_outlines
from activeview.agents.ppo import Trainer
from activeview.agents.settings import AgentSettings
from activeview.assets import load_mesh
from activeview.envs.walks import Walks
from activeview.perception.outlines import outlines
from activeview.render import render_grid
from tests import toys


def wander(world, count):
    walks = Walks(world, count, "features+outline")
    walks.start(np.random.default_rng(0))
    return play(walks, random_moves(world, 0))


def test_an_outline_is_the_furthest_reach_of_the_drawn_pixels():
    rng = np.random.default_rng(0)
    images = np.full((5, 20, 20, 3), (10, 20, 30), np.uint8)
    drawn = rng.random((5, 20, 20)) < np.array([0, 0.005, 0.02, 0.1, 1])[:, None, None]
    images[drawn, 1] = 21
    angles = np.radians(np.arange(24) * 15)
    for found, mask in zip(outlines(images, (10, 20, 30)), drawn, strict=True):
        reaches = [
            (column - 9.5) / 10 * np.cos(angles) + (9.5 - row) / 10 * np.sin(angles)
            for row, column in np.argwhere(mask)
        ]
        np.testing.assert_allclose(found, np.max(reaches or [angles * 0], axis=0), atol=1e-6)


@pytest.mark.parametrize("more", [{}, {"occlusion": 0.5}, {"occlusion": 0.5, "occluder": "solid"}])
def test_the_observed_outline_is_that_of_the_observed_picture(world, more):
    walks = Walks(world("test", background="white", **more), 40, "both+outline")
    walks.start(np.random.default_rng(0))
    seen = walks.observe()
    np.testing.assert_allclose(seen["outline"], outlines(seen["image"], (255,) * 3), atol=1e-3)


def test_made_up_shapes_have_the_outlines_that_the_renderer_draws(tmp_path):
    toys.write_cube(tmp_path / "box.ply", (255, 0, 0), height=0.4)
    drawn = outlines(
        render_grid(load_mesh(tmp_path / "box.ply"), 128).reshape(144, 128, 128, 3), (0,) * 3
    )
    corners = torch.tensor([*itertools.product([-1, 1], [-0.4, 0.4], [-1, 1])]) / 2.16**0.5
    np.testing.assert_allclose(point_outlines(corners[None])[0], drawn, atol=0.025)


def test_the_motion_models_two_routes_agree():
    model, (before, after) = MotionModel(9), torch.rand(2, 9, 4, 24)
    each = model(before.flatten(0, 1), after.flatten(0, 1), torch.arange(9).repeat_interleave(4))
    torch.testing.assert_close(
        each, model.for_every_move(before, after).flatten(0, 1), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("more", [{}, {"upright": True}, {"wrap": False, "max_move": 3}])
def test_the_belief_is_bayes_rule_over_every_first_row(world, more):
    grid = world(**more)
    agent, episodes = Trainer(grid, AgentSettings(updates=1)).agent, wander(grid, 3)
    seen = agent.tensors(episodes.observations)
    belief, guesses = agent.read(seen).belief, agent.probe(seen["feature"]).detach()
    for at, actions in enumerate(episodes.actions):
        expected = np.zeros((6, 12))
        for first in range(7 if more.get("upright") else 12):
            views = [first * 12]
            for action in actions:
                views.append(grid.next[views[-1], action])
            rows, outline = np.array(views) // 12, seen["outline"][at]
            motion = agent.filter.motion(outline[:-1], outline[1:], torch.tensor(actions)).detach()
            total = guesses[at, range(6), rows].sum() + motion[range(5), rows[:-1]].sum()
            expected[range(6), rows] += total.double().exp().item()
        expected /= expected.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(belief.smoothed(6)[at], expected, atol=1e-4)
        np.testing.assert_allclose(belief.filtered()[at, -1], expected[-1], atol=1e-4)


def test_motion_alone_finds_the_row_of_a_shape_that_training_never_saw(world, cubes):
    cone = trimesh.creation.cone(0.5, 1.2, sections=5)
    cone.export(f"{cubes['data']}/yellow/test/0.ply")
    agent = Trainer(world(), AgentSettings(updates=24, pose_probe=False)).agent
    test = world("test", size=96)
    walks = Walks(test, 200, agent.obs)
    at = next(at for at, item in enumerate(test.items) if item.key == "yellow/test/0.ply")
    walks.start(np.random.default_rng(0), {"object": at})
    episodes = play(walks, Actor(agent, np.random.default_rng(0)))
    believed = agent.read(agent.tensors(episodes.observations)).belief.smoothed(6).argmax(-1)
    assert (believed.numpy() == episodes.info["view"] // 12).mean() > 0.25  # chance is 1 in 12
