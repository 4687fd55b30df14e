import numpy as np
import pytest
import torch

from activeview.agents.episodes import Answer, weighted
from activeview.agents.fusions import FUSIONS, centred, turned180
from activeview.analysis.evaluation import evaluate
from activeview.analysis.scoring import Method
from activeview.envs.settings import EnvSettings
from activeview.errors import SettingError


def move_diagonally(observation):
    return np.full(len(observation["step"]), 24)


def compute_equal_weights(observations, texts):
    return np.ones(observations["step"].shape) / observations["step"].shape[1]


fuse_mean = weighted(compute_equal_weights)


@pytest.fixture
def score(cubes):
    """Scores a user's method, and after it a reference method that shares its episodes."""

    def evaluate_method(fusion=fuse_mean, policy=move_diagonally, obs="features"):
        methods = [Method("user", policy, fusion, obs), Method("mean", policy, FUSIONS["mean"])]
        return evaluate(EnvSettings(**cubes), (), "test", False, 2, methods=methods)["results"]

    return evaluate_method


@pytest.mark.parametrize("key", ["texts", "feature"])
def test_fusion_input_is_read_only(score, key):
    def fuse_in_place(observations, texts):
        (observations | {"texts": texts})[key][:] = 0

    with pytest.raises(ValueError, match="read-only"):
        score(fuse_in_place)


def test_policy_input_is_read_only(score):
    with pytest.raises(ValueError, match="read-only"):
        score(policy=lambda observation: observation["feature"].fill(0))


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize(
    "wrap", [lambda fusion: fusion, turned180, lambda fusion: centred(fusion, np.float32(0))]
)
def test_torch_method_matches_numpy_and_changes_no_other_score(score, wrap):
    def fuse_with_torch(observations, texts):
        answer = fuse_mean(observations, texts)
        torch.from_numpy(texts).zero_()
        torch.from_numpy(observations["feature"]).zero_()
        return Answer(*(torch.tensor(part, requires_grad=True) for part in answer))

    def act_with_torch(observation):
        torch.from_numpy(observation["feature"]).zero_()
        return torch.tensor(move_diagonally(observation))

    actual = score(wrap(fuse_with_torch), act_with_torch, "features+turned")
    expected = score(wrap(fuse_mean), move_diagonally, "features+turned")
    assert actual == expected


def test_weighted_accepts_bfloat16_tensor(score):
    def compute_weights(observations, texts):
        return torch.ones(observations["step"].shape, dtype=torch.bfloat16)

    actual = score(weighted(compute_weights))
    assert actual["user"]["open"]["top1"] == actual["mean"]["open"]["top1"]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda weights, logits: (weights, logits * np.nan), "logits must be finite"),
        (lambda weights, logits: (weights * np.nan, logits), "weights must be finite"),
        (
            lambda weights, logits: (weights, np.pad(logits, ((0, 0), (0, 1)))),
            r"\(episodes, classes\) = \(8, 4\), not \(8, 5\)",
        ),
        (lambda weights, logits: (weights[0], logits), r"\(episodes, views\) = \(8, 1\)"),
        (lambda weights, logits: (None, logits), "weights must be real numbers"),
        (lambda weights, logits: logits, r"must return Answer\(weights, logits\)"),
    ],
)
def test_fusion_invalid_answer_raises(score, corrupt, message):
    with pytest.raises(SettingError, match=message):
        score(lambda observations, texts: corrupt(*fuse_mean(observations, texts)))


@pytest.mark.parametrize("actions", [np.full(8, np.nan), np.zeros((8, 25), int), None])
def test_policy_invalid_actions_raise(score, actions):
    with pytest.raises(SettingError, match="action"):
        score(policy=lambda observation: actions)
