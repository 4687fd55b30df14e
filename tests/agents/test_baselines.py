import numpy as np
import torch

from activeview.agents import baselines, fusions
from activeview.agents.episodes import play
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_world
from activeview.envs.walks import Walks


def test_entropy_weights_agree_with_torch():
    rng = np.random.default_rng(0)
    features, texts = rng.normal(0, 0.1, (5, 6, 8)), rng.normal(0, 0.1, (300, 8))
    entropies = torch.distributions.Categorical(logits=torch.tensor(100 * features @ texts.T))
    expected = (-entropies.entropy() / fusions.ENTROPY_TEMPERATURE).softmax(1)
    weights = fusions.FUSIONS["entropy"]({"feature": features}, texts).weights
    np.testing.assert_allclose(weights, expected, atol=1e-9)


def test_largest_step_crosses_the_grid_and_sees_only_observations(world):
    grid, given = world(), set()
    walks, stride = Walks(grid, 1, "features"), baselines.largest_step(grid)
    walks.start(np.random.default_rng(0), {"view": 4 * 12 + 1})
    episodes = play(walks, lambda seen: given.update(seen) or stride(seen))
    cells = [divmod(view, 12) for view in episodes.info["view"][0]]
    assert cells == [(4, 1), (6, 3), (8, 5), (10, 7), (0, 9), (2, 11)]
    assert given == {"move", "step", "feature", "concept", "frames"}


def test_baselines_in_orbit_take_only_allowed_moves(rooms):
    orbit = make_world(EnvSettings(env="orbit", **rooms), "test")
    masks = np.int8([[1, 1, 1, 1, 1], [1, 1, 1, 1, 1], [1, 1, 1, 1, 0], [0, 1, 1, 0, 0]])
    seen = {"action_mask": masks, "move": np.float32([[0], [-1], [1], [1]])}
    assert baselines.largest_step(orbit)(seen).tolist() == [4, 0, 3, 1]
    actions = baselines.random_moves(orbit, 0)({"action_mask": masks[[3] * 400]})
    np.testing.assert_allclose(np.bincount(actions, minlength=5), [0, 200, 200, 0, 0], rtol=0.15)


def test_views_without_the_target_get_no_weight():
    seen = {"step": np.zeros((2, 4)), "box": np.zeros((2, 4, 4)), "feature": np.ones((2, 4, 3))}
    seen["box"][0, [0, 3], 2:] = 0.5
    weights = fusions.FUSIONS["mean"](seen, np.eye(3)).weights
    assert weights.tolist() == [[0.5, 0, 0, 0.5], [0, 0, 0, 0]]
