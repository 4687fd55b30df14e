"""Open-set metrics, as fractions. A higher score means known, and a tie gets half credit."""

import math

import numpy as np
from numpy.typing import ArrayLike

from activeview.errors import DataError, require_range


def accuracy(predicted: ArrayLike, labels: ArrayLike) -> float:
    """The share of known samples that are given their own class."""
    predicted, labels = _numbers("predicted", predicted), _numbers("labels", labels)
    _require_pairs("predicted", predicted, "labels", labels)
    return float(np.mean(predicted == labels))


def auroc(known_scores: ArrayLike, unknown_scores: ArrayLike) -> float:
    """The chance that a known sample scores above an unknown one."""
    known = _numbers("known_scores", known_scores)
    return _mean_share_below(known, _numbers("unknown_scores", unknown_scores), len(known))


def oscr(known_scores: ArrayLike, known_is_correct: ArrayLike, unknown_scores: ArrayLike) -> float:
    """The area under the share of knowns accepted and right, against that of unknowns accepted.

    It is the chance that a known sample both is classified rightly and scores above an unknown one.
    """
    known = _numbers("known_scores", known_scores)
    marks = _numbers("known_is_correct", known_is_correct)
    _require_pairs("known_is_correct", marks, "known_scores", known)
    correct = marks.astype(bool, copy=False)
    if marks is not correct and (marks != correct).any():
        raise DataError("known_is_correct must be true or false: pass predicted == labels")
    unknown = _numbers("unknown_scores", unknown_scores)
    return _mean_share_below(known[correct], unknown, len(known))


def fpr95(known_scores: ArrayLike, unknown_scores: ArrayLike) -> float:
    """The share of unknowns accepted at the highest threshold that accepts 95% of knowns."""
    threshold = _threshold(_numbers("known_scores", known_scores), 0.95)
    unknown = _numbers("unknown_scores", unknown_scores)
    return int(np.count_nonzero(unknown >= threshold)) / len(unknown)


def accept_threshold(known_scores: ArrayLike, share: float = 0.95) -> float:
    """The highest threshold at which `score >= threshold` accepts at least `share` of knowns."""
    require_range("share", share, 0.0, 1.0)
    return float(_threshold(_numbers("known_scores", known_scores), share))


def _threshold(known: np.ndarray, share: float) -> np.generic:
    # Rounded first, since 0.55 * 100 is a little over 55.
    rejected = len(known) - max(1, math.ceil(round(share * len(known), 6)))
    return np.partition(known, rejected)[rejected]


def _mean_share_below(scores: np.ndarray, unknown: np.ndarray, count: int) -> float:
    # Sorted queries walk through memory in order, which on large inputs is many times faster.
    scores, unknown = np.sort(scores), np.sort(unknown)
    below = unknown.searchsorted(scores, "left")
    tied = unknown.take(below, mode="clip") == scores
    ties = unknown.searchsorted(scores[tied], "right") - below[tied]
    return (2 * int(below.sum()) + int(ties.sum())) / (2 * count * len(unknown))


def _numbers(name: str, values: ArrayLike) -> np.ndarray:
    """One number for each sample, in the type given, so that no rounding makes ties."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:  # such as a tensor on a GPU
        raise DataError(f"{name} must be an array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} must be an array of numbers, not of {array.dtype}")
    if array.size == 0:
        raise DataError(f"{name} is empty: a metric needs at least one sample of each kind")
    if array.size != max(array.shape, default=1):
        raise DataError(f"{name} has shape {array.shape}: give one value for each sample")
    if array.dtype.kind == "f" and np.isnan(array.min()):
        raise DataError(f"{name} holds NaN, which has no rank: find what produced it")
    return array.ravel()


def _require_pairs(name: str, values: np.ndarray, other_name: str, other: np.ndarray) -> None:
    if len(values) != len(other):
        raise DataError(f"{name} has {len(values)} values, but {other_name} has {len(other)}")
