"""Whole episodes, played by a policy and answered by a fusion."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from activeview.agents.method_arrays import (
    check_weights,
    convert_to_array,
    copy_observation_read_only,
)
from activeview.envs.walks import Observation, Walks
from activeview.errors import SettingError
from activeview.perception.encoders import unit
from activeview.perception.logits import get_logit_scale


class Answer(NamedTuple):
    weights: np.ndarray  # (N, views): how much each view counted
    logits: np.ndarray  # (N, classes)


# Observations (N, ...) to actions (N,). All N episodes begin together, when `step` is 0.
Policy = Callable[[Observation], np.ndarray]
# Each takes the observations so far (N, views, ...) and the text features (classes, dim).
Fusion = Callable[[Observation, np.ndarray], Answer]
Weighing = Callable[[Observation, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Sized:
    """A policy that was made for so many actions, whose numbers mean other moves elsewhere."""

    act: Policy
    actions: int

    def __call__(self, observation: Observation) -> np.ndarray:
        return self.act(observation)


class Episodes(NamedTuple):
    """One that was stopped early repeats its last view to the full length."""

    observations: Observation  # (N, views, ...)
    actions: np.ndarray  # (N, views - 1)
    rewards: np.ndarray  # (N, views - 1)
    info: dict[str, np.ndarray]  # (N, views)
    lengths: np.ndarray  # (N,): the views that each really had
    places: np.ndarray  # (N, views, size): from which the world can draw each view again


def play(
    walks: Walks, policy: Policy, keep_images: bool = True, privileged: bool = False
) -> Episodes:
    """Play walks that have just started. Only a privileged policy gets `info` and the `place`."""
    fitting = (len(walks.world.moves), walks.action_space.n)
    if isinstance(policy, Sized) and policy.actions not in fitting:
        raise SettingError(
            f"the policy has {policy.actions} actions and this environment {fitting[1]}: give the "
            "env, max_move and stop that it was trained with"
        )
    observations, infos, places = [], [], []
    rewards = np.zeros((walks.count, walks.world.settings.views - 1))
    actions = np.zeros(rewards.shape, np.int64)
    for step in range(walks.world.settings.views):
        observation = walks.observe() | {"step": np.full(walks.count, step)}
        observations.append({k: v for k, v in observation.items() if keep_images or k != "image"})
        infos.append(walks.info())
        places.append(walks.places.copy())
        if step < actions.shape[1]:
            secrets = infos[-1] | {"place": walks.places} if privileged else {}
            output = policy(copy_observation_read_only(observation | secrets))
            chosen = walks.checked(convert_to_array(output, "a policy's actions"))
            going = np.flatnonzero(~walks.ended)
            actions[:, step], rewards[going, step] = chosen, walks.move(chosen[going], going)
    seen, info = stacked(observations), stacked(infos)
    return Episodes(seen, actions, rewards, info, walks.steps + 1, np.stack(places, axis=1))


def weighted(weighing: Weighing) -> Fusion:
    """The fusion that names the weighted sum of the features."""

    def fuse(seen: Observation, texts: np.ndarray) -> Answer:
        weights = check_weights(weighing(seen, texts), seen["feature"].shape[:2])
        weights = in_sight_only(weights, seen)
        return Answer(weights, compute_class_logits(fused_feature(seen["feature"], weights), texts))

    return fuse


def in_sight_only(weights: np.ndarray, seen: Observation) -> np.ndarray:
    """Renormalize `weights` (..., N, views) over the views that had the object in sight."""
    if "box" not in seen:
        return weights
    weights = weights * seen["box"].any(axis=-1)
    return weights / weights.sum(axis=-1, keepdims=True).clip(1e-30)


def fused_feature(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (N, dim) unit features, from `features` (N, views, dim) and `weights` (N, views)."""
    return fuse_prefix_features(features, weights[:, None])[:, 0]


def fuse_prefix_features(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (N, prefixes, dim) unit features, from `weights` (N, prefixes, views)."""
    return unit(weights.astype(np.float32) @ features)


def compute_class_logits(features: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Return CLIP's logits (..., classes) for `features` (..., dim) of any norm."""
    return get_logit_scale(texts) * np.tensordot(unit(features), texts.T, 1)


def stacked(steps: list[Observation]) -> Observation:
    return {key: np.stack([step[key] for step in steps], axis=1) for key in steps[0]}
