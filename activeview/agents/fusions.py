"""Ways to answer from several views that learn nothing.

Each weights the views by the softmax of a score that depends on one view alone, so running sums
give the answers for all prefixes in linear time.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from activeview.agents.answers import (
    PrefixAnswers,
    PrefixFusion,
    call_fusion,
    compute_prefix_answers,
)
from activeview.agents.episodes import Answer, Fusion, compute_class_logits
from activeview.agents.running_softmax import (
    compute_prefix_means,
    compute_prefix_softmax_weights,
    compute_softmax_weights,
)
from activeview.envs.walks import Observation
from activeview.perception.encoders import less_centre
from activeview.perception.logits import compute_class_probabilities

# In nats: the best of 0.01 to 1 on the val split of the starter data, and of its homes.
ENTROPY_TEMPERATURE, INDOOR_ENTROPY_TEMPERATURE = 0.01, 0.5
# The share of the mean training feature that the centred baselines take off, and the grid's
# temperature then: together the best on val.
CENTRE_SHARE, CENTRED_TEMPERATURE = 0.6, 0.1
# A softmax of scores times this is an argmax, with equal weights for ties.
_ARGMAX_SCALE = 2.0**60

# From observations (episodes, views, ...) and text features to (episodes, views, ...).
ViewFunction = Callable[[Observation, np.ndarray], np.ndarray]


def centred(fusion: Fusion, centre: np.ndarray) -> Fusion:
    """`fusion` on features less `centre`. What all renderings share favours some names."""

    def subtract_center(observations: Observation) -> Observation:
        keys = {"feature", "turned"} & observations.keys()
        return observations | {key: less_centre(observations[key], centre) for key in keys}

    def fuse(observations: Observation, texts: np.ndarray) -> Answer:
        return call_fusion(fusion, subtract_center(observations), texts)

    def fuse_prefixes(observations: Observation, texts: np.ndarray) -> PrefixAnswers:
        return compute_prefix_answers(fusion, subtract_center(observations), texts)

    return PrefixFusion(fuse, fuse_prefixes)


def turned180(fusion: Fusion) -> Fusion:
    """`fusion` on twice the views: each also turned by 180 degrees, and counted with its own."""

    def interleave_turned(observations: Observation) -> Observation:
        doubled = {key: values.repeat(2, axis=1) for key, values in observations.items()}
        doubled["feature"][:, 1::2] = observations["turned"]
        return doubled

    def sum_pairs(weights: np.ndarray) -> np.ndarray:
        return weights[..., ::2] + weights[..., 1::2]

    def fuse(observations: Observation, texts: np.ndarray) -> Answer:
        weights, logits = call_fusion(fusion, interleave_turned(observations), texts)
        return Answer(sum_pairs(weights), logits)

    def fuse_prefixes(observations: Observation, texts: np.ndarray) -> PrefixAnswers:
        logits, get_weights = compute_prefix_answers(fusion, interleave_turned(observations), texts)
        return PrefixAnswers(logits[:, 1::2], lambda: sum_pairs(get_weights()[:, 1::2]))

    return PrefixFusion(fuse, fuse_prefixes)


def _make_fusion(
    score_views: ViewFunction, compute_distributions: ViewFunction | None = None
) -> Fusion:
    """Return the fusion that averages the views in sight, by the softmax of `score_views`.

    It averages their features, or their class distributions if `compute_distributions` is given.
    """

    def compute_inputs(
        observations: Observation, texts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        scores = score_views(observations, texts)
        if "box" in observations:
            scores = np.where(observations["box"].any(axis=-1), scores, -np.inf)
        if compute_distributions is None:
            return scores, observations["feature"]
        return scores, compute_distributions(observations, texts).astype(np.float64)

    def compute_logits(means: np.ndarray, texts: np.ndarray) -> np.ndarray:
        if compute_distributions is None:
            return compute_class_logits(means, texts)
        return np.log(means.clip(1e-300))

    def fuse(observations: Observation, texts: np.ndarray) -> Answer:
        scores, values = compute_inputs(observations, texts)
        weights = compute_softmax_weights(scores)
        return Answer(weights, compute_logits((weights[:, None] @ values)[:, 0], texts))

    def fuse_prefixes(observations: Observation, texts: np.ndarray) -> PrefixAnswers:
        scores, values = compute_inputs(observations, texts)
        logits = compute_logits(compute_prefix_means(scores, values), texts)
        return PrefixAnswers(logits, partial(compute_prefix_softmax_weights, scores))

    return PrefixFusion(fuse, fuse_prefixes)


def _score_first(observations: Observation, texts: np.ndarray) -> np.ndarray:
    return np.where(observations["step"] == 0, np.float32(0), -np.inf)


def _score_last(observations: Observation, texts: np.ndarray) -> np.ndarray:
    return _ARGMAX_SCALE * observations["step"].astype(np.float32)


def _score_equally(observations: Observation, texts: np.ndarray) -> np.ndarray:
    return np.zeros(observations["step"].shape, np.float32)


def _score_confidence(observations: Observation, texts: np.ndarray) -> np.ndarray:
    return _ARGMAX_SCALE * _compute_probabilities(observations, texts).max(axis=-1)


def _score_entropy(
    observations: Observation, texts: np.ndarray, grid_temperature: float = ENTROPY_TEMPERATURE
) -> np.ndarray:
    """Return minus the entropy of each view's own prediction, over the temperature."""
    probabilities = _compute_probabilities(observations, texts)
    temperature = INDOOR_ENTROPY_TEMPERATURE if "box" in observations else grid_temperature
    return (probabilities * np.log(probabilities.clip(1e-30))).sum(axis=-1) / temperature


def _compute_probabilities(observations: Observation, texts: np.ndarray) -> np.ndarray:
    return compute_class_probabilities(observations["feature"], texts)


def _compute_votes(observations: Observation, texts: np.ndarray) -> np.ndarray:
    """Return each view's vote for its top classes, plus a term that breaks ties by probability."""
    probabilities = _compute_probabilities(observations, texts)
    top_mask = probabilities == probabilities.max(axis=-1, keepdims=True)
    return top_mask / top_mask.sum(axis=-1, keepdims=True) + 1e-3 * probabilities


FUSIONS: dict[str, Fusion] = {
    "first": _make_fusion(_score_first),
    "last": _make_fusion(_score_last),
    "mean": _make_fusion(_score_equally),
    "mean-probability": _make_fusion(_score_equally, _compute_probabilities),
    "most-confident": _make_fusion(_score_confidence),
    "vote": _make_fusion(_score_equally, _compute_votes),
    "entropy": _make_fusion(_score_entropy),
}
CENTRED_FUSIONS = FUSIONS | {
    "entropy": _make_fusion(partial(_score_entropy, grid_temperature=CENTRED_TEMPERATURE))
}
