"""Softmax-weighted means over the views of every prefix, by the online softmax recurrence."""

import numpy as np

_MIN_SCORE = np.float32(-1e30)  # keeps the maximum finite where every score is -inf


def compute_softmax_weights(scores: np.ndarray) -> np.ndarray:
    """Return the softmax over the last axis, or zeros where every score is -inf."""
    exponentials = np.exp(scores - scores.max(axis=-1, keepdims=True, initial=_MIN_SCORE))
    return exponentials / exponentials.sum(axis=-1, keepdims=True).clip(min=1)


def compute_prefix_softmax_weights(scores: np.ndarray) -> np.ndarray:
    """Return (episodes, prefixes, views) weights from (episodes, views) `scores`."""
    causal_mask = np.tri(scores.shape[1], dtype=bool)
    return compute_softmax_weights(np.where(causal_mask, scores[:, None], -np.inf))


def compute_prefix_means(scores: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `compute_prefix_softmax_weights(scores) @ values` in time linear in the views.

    Args:
        scores: (episodes, views). A view whose score is -inf has no weight.
        values: (episodes, views, size).
    """
    maxima = np.maximum.accumulate(scores.clip(min=_MIN_SCORE), axis=1)
    exponentials = np.exp(scores - maxima)[..., None]
    rescale_factors = np.exp(maxima[:, :-1] - maxima[:, 1:])[..., None]
    sums = exponentials * values
    totals = exponentials.astype(sums.dtype)
    for view in range(1, scores.shape[1]):
        sums[:, view] += rescale_factors[:, view - 1] * sums[:, view - 1]
        totals[:, view] += rescale_factors[:, view - 1] * totals[:, view - 1]
    sums /= totals.clip(min=1)
    return sums
