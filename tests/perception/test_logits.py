"""The encoder's logit scale reaches everything that makes probabilities."""

import pickle

import numpy as np
import pytest
import torch
from scipy.special import entr, softmax

from activeview.agents.agent import Agent, Sizes
from activeview.agents.batches import Batches
from activeview.agents.draws import Draws
from activeview.agents.episodes import play
from activeview.agents.fusions import FUSIONS
from activeview.agents.settings import AgentSettings
from activeview.analysis.scoring import Method, play_methods
from activeview.envs.tensor_walks import DeviceWalks
from activeview.envs.walks import Walks
from activeview.errors import SettingError
from activeview.osr.text_attributes import COMMON, TextAttributes
from activeview.perception import load_encoder
from activeview.perception.logits import TextFeatures, compute_class_probabilities
from tests import toys

SCALE = 7.0


class ScaledEncoder(toys.HueEncoder):
    logit_scale = SCALE


@pytest.fixture
def grid(world):
    return world(encoder=ScaledEncoder())


def move_first_action(observation):
    return np.zeros(len(observation["step"]), int)


def test_class_probabilities_default_scale():
    features = np.array([[0.3, 0.3 - np.log(3) / 100], [1, -1]], np.float32)
    actual = compute_class_probabilities(features, np.eye(2))
    assert actual == pytest.approx(np.array([[0.75, 0.25], [1, 0]]), abs=1e-5)


def test_text_features_copies_keep_scale():
    texts = TextFeatures(np.eye(3), SCALE)
    for copy in (texts[:2], texts.copy(), texts.view(), pickle.loads(pickle.dumps(texts))):
        assert copy.logit_scale == SCALE
    assert type(np.eye(3) @ texts.T) is np.ndarray


@pytest.mark.parametrize("scale", [0, -1.0, float("nan"), float("inf"), "100", None])
def test_load_encoder_invalid_scale(scale):
    encoder = toys.HueEncoder()
    encoder.logit_scale = scale
    with pytest.raises(SettingError, match="logit_scale must be"):
        load_encoder(encoder)


def test_reward_encoder_scale(grid):
    walks = Walks(grid, 8, "features")
    walks.start(np.random.default_rng(0))
    episodes = play(walks, move_first_action)
    probabilities = softmax(SCALE * episodes.observations["feature"][:, 1] @ grid.texts.T, axis=1)
    expected = probabilities[np.arange(8), episodes.info["label"][:, 0]]
    np.testing.assert_allclose(episodes.rewards[:, 0], expected, atol=1e-4)

    device_walks = DeviceWalks(grid, 8, "features", torch.device("cpu"))
    device_walks.start(device_walks.draw(np.random.default_rng(0)))
    _, actual = device_walks.move(torch.zeros(8, dtype=torch.long))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["first", "mean-probability"])
def test_evaluation_encoder_scale(grid, name):
    methods = [Method(name, move_first_action, FUSIONS[name])]
    result = next(play_methods(grid, methods, grid.prepare(), 2))
    features = result.episodes.observations["feature"][:, 0]
    expected = softmax(SCALE * features @ grid.texts.T, axis=1)
    actual = softmax(result.answers.prefixes.logits[:, 0], axis=1)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_agent_encoder_scale(grid):
    agent = Agent(AgentSettings(centre=0, outlines=False), Sizes.of(grid))
    batch = Batches(agent, grid, 8).collect(Draws(np.random.default_rng(0)))
    assert batch["logits"].abs().max() <= SCALE

    walks = Walks(grid, 8, agent.obs)
    walks.start(np.random.default_rng(0))
    observations = play(walks, move_first_action).observations
    entropies = entr(softmax(SCALE * observations["feature"] @ grid.texts.T, axis=-1)).sum(axis=-1)
    _, actual = agent._encode_evidence(observations, grid.texts, ())
    np.testing.assert_allclose(actual, agent.settings.doubt * entropies, atol=1e-4)


def test_text_score_encoder_scale():
    axes = np.eye(len(COMMON) + 1)
    attributes = TextAttributes(lambda prompts: axes[: len(prompts)])
    actual = attributes.score(axes[-1:], TextFeatures(axes[-1:], SCALE)).score
    assert actual == pytest.approx([SCALE - np.log(len(COMMON))])
