"""Answers for all prefixes, against plain loops that answer from one prefix at a time."""

import numpy as np
import pytest
import torch
from scipy.special import entr, softmax
from torch import nn

from activeview.agents import batches
from activeview.agents.answers import compute_answers, compute_final_answer, compute_prefix_answers
from activeview.agents.baselines import random_moves
from activeview.agents.draws import Draws
from activeview.agents.episodes import Answer, Episodes, play
from activeview.agents.fusions import FUSIONS, centred, turned180
from activeview.agents.ppo import Trainer
from activeview.agents.settings import AgentSettings
from activeview.envs.walks import Walks

EXACT_LENGTHS = [*range(1, 13), 24]
VIEW_COUNT = 27


def normalize(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def make_observations(indoors):
    """Return 5 episodes of 9 views with repeated views, and indoors with views out of sight."""
    rng = np.random.default_rng(0)
    features, turned = normalize(rng.normal(1, 0.03, (2, 5, 9, 8)))
    features[:, 5] = features[:, 2]
    observations = {"feature": features, "turned": turned, "step": np.tile(np.arange(9), (5, 1))}
    if indoors:
        visible_mask = rng.random((5, 9, 1)) < 0.6
        visible_mask[0] = False
        visible_mask[1, :3] = False
        observations["feature"] = features * visible_mask
        observations["turned"] = turned * visible_mask
        observations["box"] = np.ones((5, 9, 4)) * visible_mask
    return observations, normalize(rng.normal(size=(4, 8)))


def compute_reference_answer(name, features, steps, texts, temperature):
    """Return a built-in fusion's answer for one episode's (views, dim) `features`."""
    probabilities = softmax(100 * features @ texts.T, axis=1)
    confidences = probabilities.max(axis=1)
    visible_mask = features.any(axis=1)
    weights = visible_mask * {
        "first": steps == 0,
        "last": steps == steps[visible_mask].max(initial=0),
        "most-confident": confidences > confidences.max() - 1e-12,
        "entropy": softmax(-entr(probabilities).sum(axis=1) / temperature),
    }.get(name, 1.0)
    weights = weights / max(weights.sum(), 1e-300)
    votes = np.eye(len(texts))[probabilities.argmax(axis=1)] + 1e-3 * probabilities
    distributions = {"mean-probability": probabilities, "vote": votes}
    if name in distributions:
        return weights, np.log((weights @ distributions[name]).clip(1e-300))
    return weights, 100 * normalize(weights @ features) @ texts.T


@pytest.mark.parametrize("name", FUSIONS)
@pytest.mark.parametrize("indoors", [False, True])
@pytest.mark.parametrize("modified", [False, True])
def test_builtin_fusion_matches_reference_on_every_prefix(name, indoors, modified):
    observations, texts = make_observations(indoors)
    fusion = FUSIONS[name]
    features = observations["feature"][None]
    if modified:
        center = np.full(8, 0.1)
        fusion = centred(turned180(fusion), center)
        features = np.stack([observations["feature"], observations["turned"]])
        features = normalize(features - center) * features.any(axis=-1, keepdims=True)
    prefixes = compute_prefix_answers(fusion, observations, texts)
    for length in range(1, 10):
        direct = fusion({key: values[:, :length] for key, values in observations.items()}, texts)
        steps = np.tile(np.arange(length), len(features))
        for index in range(5):
            views = np.concatenate(features[:, index, :length])
            weights, logits = compute_reference_answer(
                name, views, steps, texts, temperature=0.5 if indoors else 0.01
            )
            weights = weights.reshape(-1, length).sum(axis=0)
            np.testing.assert_allclose(direct.weights[index], weights, atol=1e-6)
            np.testing.assert_allclose(direct.logits[index], logits, atol=1e-4)
            actual_weights = prefixes.get_weights()[index, length - 1]
            np.testing.assert_allclose(actual_weights, np.pad(weights, (0, 9 - length)), atol=1e-6)
            np.testing.assert_allclose(prefixes.logits[index, length - 1], logits, atol=1e-4)


def test_custom_fusion_gets_each_prefix_once_and_stopped_episodes_keep_their_answer():
    observations, texts = make_observations(indoors=False)
    lengths = np.array([9, 1, 4, 4, 8])
    episodes = Episodes(observations, None, None, {}, lengths, None)
    shapes = []

    def count_views(prefix, texts):
        shapes.append(shape := prefix["step"].shape)
        return Answer(np.ones(shape), np.full((shape[0], len(texts)), shape[1]))

    actual = compute_answers(count_views, episodes, texts)
    assert shapes == [(5, length) for length in range(1, 10)]
    expected = np.minimum(np.arange(1, 10), lengths[:, None])
    np.testing.assert_array_equal(actual.prefixes.logits[..., 0], expected)
    np.testing.assert_array_equal(actual.prefixes.get_weights().sum(axis=-1), expected)

    shapes.clear()
    final = compute_final_answer(count_views, episodes, texts)
    assert shapes == [(1, 1), (2, 4), (1, 8), (1, 9)]
    np.testing.assert_array_equal(final.weights, actual.final.weights)
    np.testing.assert_array_equal(final.logits, actual.final.logits)


def make_agent(world):
    """Return an agent whose weights vary strongly with the context and the belief."""
    agent = Trainer(world, AgentSettings(updates=1, batch=2, outlines=False)).agent
    generator = torch.Generator().manual_seed(0)
    for parameter in agent.integration.parameters():
        nn.init.normal_(parameter, std=0.15, generator=generator)
    return agent.requires_grad_(False)


def play_random_episodes(world):
    walks = Walks(world, 24, "features")
    walks.start(np.random.default_rng(0))
    return play(walks, random_moves(world, 0))


def compute_reference_attention(agent, observations, texts, length):
    """Return the agent's answer from the first `length` views, by `nn.MultiheadAttention`."""
    tensors = agent.tensors({key: values[:, :length] for key, values in observations.items()})
    model = agent.integration
    tokens = model.embedding(agent.read(tensors).for_answer(length)).transpose(0, 1)
    scores = model.score(tokens + model.attention(tokens, tokens, tokens)[0])[..., 0].T
    features = normalize((tensors["feature"] - 0.8 * agent.mean_feature).cpu().numpy())
    entropies = entr(softmax(100 * features @ texts.T, axis=-1)).sum(axis=-1)
    weights = softmax(scores.cpu().numpy() - entropies, axis=1)
    return Answer(weights, 100 * normalize(np.einsum("nv,nvd->nd", weights, features)) @ texts.T)


def test_attention_prefixes_match_reference_at_exact_lengths(world):
    grid = world(views=VIEW_COUNT)
    agent = make_agent(grid)
    observations = play_random_episodes(grid).observations
    actual = compute_prefix_answers(agent.fusion(), observations, grid.texts)
    for length in EXACT_LENGTHS:
        expected = compute_reference_attention(agent, observations, grid.texts, length)
        actual_weights = actual.get_weights()[:, length - 1, :length]
        np.testing.assert_allclose(actual_weights, expected.weights, atol=1e-4)
        np.testing.assert_allclose(actual.logits[:, length - 1], expected.logits, atol=5e-3)


@pytest.mark.parametrize("length", [1, 5, 12, 13, 22, 25])
def test_attention_prefixes_ignore_later_views(world, length):
    grid = world(views=VIEW_COUNT)
    fusion = make_agent(grid).fusion()
    observations = play_random_episodes(grid).observations
    swapped = {
        key: np.concatenate([values[:, :length], values[::-1, length:]], axis=1)
        for key, values in observations.items()
    }
    expected = compute_prefix_answers(fusion, observations, grid.texts).get_weights()
    actual = compute_prefix_answers(fusion, swapped, grid.texts).get_weights()
    np.testing.assert_allclose(actual[:, :length], expected[:, :length], atol=1e-6)
    assert np.abs(actual[:, length] - expected[:, length]).max() > 1e-3


@pytest.mark.parametrize("stop", [False, True])
def test_attention_final_answer_matches_reference_at_any_length(world, stop):
    grid = world(views=VIEW_COUNT)
    agent = make_agent(grid)
    episodes = play_random_episodes(grid)
    if stop:
        episodes = episodes._replace(lengths=np.arange(4, VIEW_COUNT + 1))
    actual = compute_answers(agent.fusion(), episodes, grid.texts)
    for index, length in enumerate(episodes.lengths):
        expected = compute_reference_attention(agent, episodes.observations, grid.texts, length)
        weights = np.pad(expected.weights[index], (0, VIEW_COUNT - length))
        np.testing.assert_allclose(actual.final.weights[index], weights, atol=1e-4)
        for logits in actual.prefixes.logits[index, length - 1 :]:
            np.testing.assert_allclose(logits, expected.logits[index], atol=5e-3)


def collect_batch(world, agent, monkeypatch, seed):
    """Return a training batch, the observations behind it, and the gains that GAE was given."""
    steps = []
    gains = []
    observe = Walks.observe
    compute_gae = batches.advantages

    def record_observation(walks):
        steps.append(observe(walks) | {"step": np.full(walks.count, len(steps))})
        return steps[-1]

    def record_gains(rewards, *arguments):
        gains.append(rewards.numpy())
        return compute_gae(rewards, *arguments)

    monkeypatch.setattr(Walks, "observe", record_observation)
    monkeypatch.setattr(batches, "advantages", record_gains)
    batch = batches.Batches(agent, world, 24).collect(Draws(np.random.default_rng(seed)))
    observations = {key: np.stack([step[key] for step in steps], axis=1) for key in steps[0]}
    return batch, observations, gains[0]


@pytest.mark.parametrize("more", [{}, {"stop": True, "view_cost": 0.0}])
def test_training_gains_sum_to_reference_probabilities(world, monkeypatch, more):
    grid = world(views=VIEW_COUNT, device="cpu", **more)
    agent = make_agent(grid)
    batch, observations, gains = collect_batch(grid, agent, monkeypatch, seed=0)
    lengths = 1 + batch["moved"].sum(dim=1).long().numpy()
    assert set(lengths) - set(EXACT_LENGTHS)

    def compute_probabilities(length):
        logits = compute_reference_attention(agent, observations, grid.texts, length).logits
        return softmax(logits, axis=1)[range(24), batch["labels"]]

    for length in range(2, VIEW_COUNT + 1):
        exact_mask = (lengths >= length) if length in EXACT_LENGTHS else (lengths == length)
        expected = compute_probabilities(length) - compute_probabilities(1)
        actual = gains[:, : length - 1].sum(axis=1)
        np.testing.assert_allclose(actual[exact_mask], expected[exact_mask], atol=1e-3)


def test_training_evidence_with_padding_matches_reference(world, monkeypatch):
    grid = world(views=VIEW_COUNT, device="cpu", stop=True)
    agent = make_agent(grid)
    batch, observations, _ = collect_batch(grid, agent, monkeypatch, seed=1)
    length = int(batch["answer_lengths"][0])
    assert length < batch["doubts"].shape[1]
    expected = compute_reference_attention(agent, observations, grid.texts, length)
    np.testing.assert_allclose(batches.answer_logits(agent, batch), expected.logits, atol=5e-3)
