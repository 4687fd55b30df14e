"""A fusion's answers for a batch of episodes: at their ends, and after every view."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from activeview.agents.episodes import Answer, Episodes, Fusion
from activeview.agents.method_arrays import (
    check_logits,
    check_weights,
    copy_observation_read_only,
    copy_read_only,
)
from activeview.envs.walks import Observation
from activeview.errors import SettingError


class PrefixAnswers(NamedTuple):
    """Index t along the second axis is the answer from the views up to and including t."""

    logits: np.ndarray  # (episodes, prefixes, classes)
    # Returns (episodes, prefixes, views). Lazy, since its size is quadratic in the views.
    get_weights: Callable[[], np.ndarray]


class EpisodeAnswers(NamedTuple):
    """An episode that stopped early keeps its final answer in all later prefixes."""

    final: Answer  # the weights are zero after the episode's last view
    prefixes: PrefixAnswers

    def copy_episode(self, index: int) -> "EpisodeAnswers":
        """Return one episode as a batch of one, without a reference to this batch's arrays."""
        weights = self.prefixes.get_weights()[[index]]
        final = Answer(self.final.weights[[index]], self.final.logits[[index]])
        return EpisodeAnswers(final, PrefixAnswers(self.prefixes.logits[[index]], lambda: weights))


@dataclass(frozen=True)
class PrefixFusion:
    """A `Fusion` that can also answer for all prefixes in one call."""

    fuse: Fusion
    fuse_prefixes: Callable[[Observation, np.ndarray], PrefixAnswers]

    def __call__(self, observations: Observation, texts: np.ndarray) -> Answer:
        return self.fuse(observations, texts)


def call_fusion(fusion: Fusion, observations: Observation, texts: np.ndarray) -> Answer:
    """Call `fusion`. A user's gets read-only copies, and its answer is converted and checked."""
    if isinstance(fusion, PrefixFusion):
        return fusion(observations, texts)
    episode_count, view_count = next(iter(observations.values())).shape[:2]
    answer = fusion(copy_observation_read_only(observations), copy_read_only(texts))
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        raise SettingError(
            f"a fusion must return Answer(weights, logits), not this {type(answer).__name__}: "
            "wrap a function that returns only weights in weighted()"
        )
    weights, logits = answer
    return Answer(
        check_weights(weights, (episode_count, view_count)),
        check_logits(logits, (episode_count, len(texts))),
    )


def compute_prefix_answers(
    fusion: Fusion, observations: Observation, texts: np.ndarray
) -> PrefixAnswers:
    """Answer from every prefix. A plain `Fusion` is called once for each, on the whole batch."""
    if isinstance(fusion, PrefixFusion):
        return fusion.fuse_prefixes(observations, texts)
    episode_count, view_count = observations["step"].shape
    weights = np.zeros((episode_count, view_count, view_count))
    logits = []
    for length in range(1, view_count + 1):
        prefix = {key: values[:, :length] for key, values in observations.items()}
        answer = call_fusion(fusion, prefix, texts)
        weights[:, length - 1, :length] = answer.weights
        logits.append(answer.logits)
    return PrefixAnswers(np.stack(logits, axis=1), lambda: weights)


def compute_final_answer(fusion: Fusion, episodes: Episodes, texts: np.ndarray) -> Answer:
    """Answer from all the views of each episode, with one call for each distinct length."""
    observations = episodes.observations
    episode_count, view_count = observations["step"].shape
    if (episodes.lengths == view_count).all():
        return call_fusion(fusion, observations, texts)
    weights = np.zeros((episode_count, view_count))
    logits = np.zeros((episode_count, len(texts)))
    for length in np.unique(episodes.lengths):
        mask = episodes.lengths == length
        group = {key: values[mask, :length] for key, values in observations.items()}
        weights[mask, :length], logits[mask] = call_fusion(fusion, group, texts)
    return Answer(weights, logits)


def compute_answers(fusion: Fusion, episodes: Episodes, texts: np.ndarray) -> EpisodeAnswers:
    """Answer after every view of `episodes`."""
    prefixes = compute_prefix_answers(fusion, episodes.observations, texts)
    episode_count, view_count = episodes.observations["step"].shape
    if isinstance(fusion, PrefixFusion):  # its long prefixes may be approximate
        final = compute_final_answer(fusion, episodes, texts)
    else:
        last_index = (np.arange(episode_count), episodes.lengths - 1)
        final = Answer(prefixes.get_weights()[last_index], prefixes.logits[last_index])
    ended_mask = (np.arange(1, view_count + 1) >= episodes.lengths[:, None])[..., None]

    @cache
    def get_weights() -> np.ndarray:
        return np.where(ended_mask, final.weights[:, None], prefixes.get_weights())

    logits = np.where(ended_mask, final.logits[:, None], prefixes.logits)
    return EpisodeAnswers(final, PrefixAnswers(logits, get_weights))
