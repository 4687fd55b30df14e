from dataclasses import replace

import numpy as np
import pytest
import torch

from activeview.agents import thumbnails
from activeview.agents.agent import Actor
from activeview.agents.baselines import random_moves
from activeview.agents.batches import advantages
from activeview.agents.episodes import play
from activeview.agents.fusions import FUSIONS
from activeview.agents.networks import shrink
from activeview.agents.ppo import Trainer
from activeview.agents.settings import PLAIN, PRESETS, AgentSettings
from activeview.analysis.scoring import Method, score_methods
from activeview.envs.settings import EnvSettings
from activeview.envs.tasks import make_world
from activeview.envs.walks import Walks


def test_gae_matches_numbers_worked_by_hand():
    # deltas: 1 + 0.9 * 1 - 0.5 = 1.4;  0 + 0.9 * 1.5 - 1 = 0.35;  2 - 1.5 = 0.5
    # backwards, by 0.9 * 0.8 = 0.72:  0.5;  0.35 + 0.36 = 0.71;  1.4 + 0.5112 = 1.9112
    rewards = torch.tensor([[1.0, 0, 2], [0, 0, 1]])
    values = torch.tensor([[0.5, 1, 1.5], [0, 0, 0]])
    expected = [[1.9112, 0.71, 0.5], [0.5184, 0.72, 1]]
    np.testing.assert_allclose(advantages(rewards, values, 0.9, 0.8), expected, rtol=1e-6)


class DelayedChoice:
    """The first view shows left or right. Only the third move is paid, for going that way."""

    settings = EnvSettings(views=4, top_k=2, reward="correct")
    vocabulary, base_count, labels = ("won", "lost"), 2, np.array([0, 0])
    moves = np.array([[-1], [1]], np.float32)
    image_shape, dim, pose_count = (8, 8, 3), 3, 1
    extra_spaces, optional_sizes, first_rows = {}, {}, 0
    texts = np.eye(2, 3, dtype=np.float32)

    def start(self, rng, count, starts):
        return np.column_stack([rng.integers(2, size=count), np.zeros((count, 2), int)])

    def move(self, places, actions):
        side, step, _ = places.T
        return np.column_stack([side, step + 1, (step == 2) & (actions == side)])

    def proprioception(self, places, actions):
        """Past moves are hidden, or the agent could use them as its memory."""
        return (places[:, :1] * 2 - 1) * (places[:, 1:2] == 0)

    def features(self, places):
        return self.texts[1 - places[:, 2]].astype(np.float16)

    def describe(self, places):
        return {"object": places[:, 0]}

    def poses(self, info):
        return np.zeros_like(info["object"])


def trained(world, settings):
    trainer = Trainer(world, settings)
    for number in range(settings.updates):
        trainer.update(number)
    return trainer.agent


def test_agent_learns_a_task_that_needs_memory():
    world = DelayedChoice()
    settings = AgentSettings(updates=40, batch=64, hidden=16, learning_rate=0.01)
    agent = trained(world, replace(settings, objective="reward"))
    walks = Walks(world, 200, "features")
    walks.start(np.random.default_rng(1))
    episodes = play(walks, agent.actor())
    assert episodes.rewards[:, -1].mean() == 1
    at_the_choice = [values[:, 2] for values in episodes.observations.values()]
    assert all((values == values[0]).all() for values in at_the_choice)


class UnpaidChoice(DelayedChoice):
    """The right move brings the answer nearer, but never far enough to be paid."""

    def features(self, places):
        return np.where(places[:, 2:], [0.255, 0.26, 0.93], [0.24, 0.26, 0.935]).astype(np.float16)


def test_seeking_the_answer_learns_what_the_reward_does_not_show():
    world, settings = UnpaidChoice(), AgentSettings(updates=80, batch=64, learning_rate=0.01)
    agent = trained(world, replace(settings, hidden=16, objective="answer"))
    walks = Walks(world, 200, "features")
    walks.start(np.random.default_rng(1))
    episodes = play(walks, agent.actor())
    assert not episodes.rewards.any()
    assert (episodes.actions[:, 2] == episodes.info["object"][:, 0]).all()


class OneGoodView(DelayedChoice):
    """One view in four, at random, is right. The rest are wrong, and less like any text."""

    def start(self, rng, count, starts):
        return np.column_stack([rng.integers(4, size=count), np.zeros((count, 2), int)])

    def features(self, places):
        good = places[:, :1] == places[:, 1:2]
        return np.where(good, [0.3, 0.26, 0.918], [0.2, 0.26, 0.945]).astype(np.float16)

    def describe(self, places):
        return {"object": np.zeros(len(places), int)}

    def check_objects(self, object_indices):
        return np.ones(len(object_indices), bool)


def test_integration_learns_which_view_to_trust():
    world = OneGoodView()
    agent = trained(world, AgentSettings(updates=30, batch=32, hidden=8))
    wander = random_moves(world, 0)
    methods = [Method("mean", wander, FUSIONS["mean"]), Method("attention", wander, agent.fusion())]
    mean, attention = score_methods(world, methods, np.array([0]), starts=100)
    assert (mean.top1[0, -1], attention.top1[0, -1], attention.hit[0]) == (0, 1, 1)
    assert mean.hit[0] == 0.25


def test_agent_finds_the_painted_side_of_cubes_that_it_never_saw(world):
    agent = trained(
        world(views=3), AgentSettings(updates=80, batch=128, objective="reward", **PLAIN)
    )
    test = world("test", views=3)
    methods = [
        Method("random", random_moves(test, 0), agent.fusion(), agent.obs),
        Method("agent", agent.actor(), agent.fusion(), agent.obs),
    ]
    wandering, seeking = score_methods(test, methods, test.prepare(), starts=100)
    assert seeking.top1[:, -1].mean() > wandering.top1[:, -1].mean() + 0.1


def test_paper_agent_has_the_supplements_networks_and_optimisers(world):
    trainer = Trainer(world(), PRESETS["paper"])
    adam, sgd = trainer.optimisers
    assert (type(adam), type(sgd)) == (torch.optim.Adam, torch.optim.SGD)
    assert (adam.defaults["lr"], adam.defaults["eps"]) == (2.5e-5, 5e-5)
    assert [sgd.defaults[key] for key in ("lr", "momentum", "weight_decay")] == [1e-5, 0.9, 5e-4]
    assert (trainer.settings.gamma, trainer.settings.batch) == (0.99, 16)
    policy = trainer.agent.policy
    assert sum(isinstance(layer, torch.nn.Conv2d) for layer in policy.modules()) == 3
    assert (policy.image_encoder.side, policy.memory.num_layers) == (224, 1)
    assert trainer.agent.probe is None


def test_one_update_trains_the_cnn_the_gru_and_the_integration_together(world):
    trainer = Trainer(world(), replace(PRESETS["paper"], batch=2, epochs=1, integration_rate=0.1))
    before = {name: value.clone() for name, value in trainer.agent.named_parameters()}
    trainer.update(0)
    unchanged = [n for n, value in trainer.agent.named_parameters() if value.equal(before[n])]
    assert unchanged == []


@pytest.mark.parametrize("image_size", [0, 36])
def test_acting_step_by_step_is_what_training_replays(world, image_size):
    settings = AgentSettings(updates=3, batch=4, epochs=1, minibatches=1, image_size=image_size)
    trainer = Trainer(world(), replace(settings, learning_rate=0.05))
    for number in range(3):
        assert trainer.update(number)["kl"] < 1e-6


def test_an_agent_in_orbit_never_takes_a_masked_move(rooms):
    orbit = make_world(EnvSettings(env="orbit", **rooms), "train")
    walks = Walks(orbit, 300, "features")
    walks.start(np.random.default_rng(0))
    agent = trained(orbit, AgentSettings(updates=2, batch=16))
    episodes = play(walks, Actor(agent, np.random.default_rng(0)))
    masks = episodes.observations["action_mask"][:, :-1]
    assert not masks.all()
    assert np.take_along_axis(masks, episodes.actions[..., None], -1).all()


@pytest.mark.parametrize("room", [1000, 7])
def test_kept_thumbnails_are_the_pictures_shrunk(world, monkeypatch, room):
    monkeypatch.setattr(thumbnails, "_MEMORY", room * 36 * 36 * 3)
    grid, rng = world(occlusion=0.5), np.random.default_rng(0)
    kept, places = thumbnails.Thumbnails(grid), grid.start(rng, 30, {})
    expected = shrink(torch.from_numpy(grid.images(places)), 36).numpy()
    for chosen in rng.integers(30, size=(6, 12)):
        np.testing.assert_array_equal(kept.of(places[chosen], 36), expected[chosen])
