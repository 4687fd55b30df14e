"""What a new view says: its similarities to the vocabulary and to the earlier views.

One pass in Numba: NumPy widens float16 slowly, and its BLAS threads would fight with torch's.
"""

from collections.abc import Callable

import numpy as np
from numba import njit

from activeview.perception.logits import get_logit_scale
from activeview.render.threads import on_all_cores

_compiled = njit(
    cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy", forceinline=True
)
_BLOCK, _PART = 4, 1024


class Similarities:
    """For each walk, the features so far and the scores of the latest."""

    def __init__(self, count: int, views: int, dim: int, top_k: int, pad_lowest: bool) -> None:
        self._seen = np.zeros((count, views, dim), np.uint16)  # the bits of float16
        self.concept = np.zeros((count, top_k), np.float32)
        self.frames = np.zeros((count, views - 1), np.float32)
        self.probability = np.zeros(count)
        self.correct = np.zeros(count)
        self._pad_lowest = pad_lowest

    def add(
        self,
        walks: np.ndarray,
        steps: np.ndarray,
        features: np.ndarray,
        texts: np.ndarray,
        labels: np.ndarray,
    ) -> None:
        """`steps`, float16 `features` and `labels` have one entry for each of `walks`."""
        results = (self._seen, self.concept, self.frames, self.probability, self.correct)
        halves = features.view(np.uint16)
        shared_arguments = (texts, get_logit_scale(texts), self._pad_lowest, results)
        _in_parts(_add, shared_arguments, walks, steps, halves, labels)

    def features(self, walks: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """float32 (N, dim): what these walks saw at these steps."""
        features = np.empty((len(walks), self._seen.shape[2]), np.float32)
        _in_parts(_gather, (self._seen,), walks, steps, features)
        return features


def _in_parts(kernel: Callable[..., None], whole: tuple[object, ...], *rows: np.ndarray) -> None:
    """Call `kernel(*whole, *rows)`, on every core if there are rows enough to pay for threads."""
    if len(rows[0]) <= _PART:
        return kernel(*whole, *rows)
    starts = range(0, len(rows[0]), _PART)
    on_all_cores(lambda at: kernel(*whole, *(each[at : at + _PART] for each in rows)), starts)


@_compiled
def _single(half: int) -> float:
    """From the bits of a finite float16, which Numba has no type for."""
    size = np.int32(half & 0x7FFF)
    normal = np.int32((size << 13) + (112 << 23)).view(np.float32)
    value = normal if size >= 0x400 else np.float32(size) * np.float32(2**-24)
    return -value if half >= 0x8000 else value  # type: ignore[return-value]


@_compiled
def _widen(halves: np.ndarray, singles: np.ndarray) -> None:
    for at in range(len(singles)):
        singles[at] = _single(halves[at])


@_compiled
def _gather(seen: np.ndarray, walks: np.ndarray, steps: np.ndarray, features: np.ndarray) -> None:
    for at, walk in enumerate(walks):
        _widen(seen[walk, steps[at]], features[at])


@_compiled
def _cosine(feature: np.ndarray, halves: np.ndarray) -> float:
    total = np.float32(0)
    for at in range(len(feature)):
        total += feature[at] * _single(halves[at])
    return min(max(float(total), -1.0), 1.0)  # rounding can pass 1


@_compiled
def _cosines(features: np.ndarray, texts: np.ndarray, cosines: np.ndarray) -> None:
    """Of four features at once, so that each text is read a quarter as often."""
    for name in range(len(texts)):
        a = b = c = d = np.float32(0)
        for axis in range(texts.shape[1]):
            text = texts[name, axis]
            a += features[0, axis] * text
            b += features[1, axis] * text
            c += features[2, axis] * text
            d += features[3, axis] * text
        for at, total in enumerate((a, b, c, d)):
            cosines[at, name] = min(max(total, -1), 1)


@_compiled
def _keep_largest(values: np.ndarray, largest: np.ndarray, pad_lowest: bool) -> None:
    largest[:] = -np.inf
    for value in values:
        for at in range(len(largest) - 1, 0, -1):
            largest[at] = max(largest[at], min(largest[at - 1], value))
        largest[0] = max(largest[0], value)
    if len(values) < len(largest):
        largest[len(values) :] = values.min() if pad_lowest else 0


@_compiled
def _remember(
    halves: np.ndarray, feature: np.ndarray, seen: np.ndarray, step: int, frames: np.ndarray
) -> None:
    """Keep a walk's new view, and compare it with the earlier ones."""
    for earlier in range(len(frames)):
        frames[earlier] = _cosine(feature, seen[earlier]) if earlier < step else 0
    for axis in range(len(halves)):
        seen[step, axis] = halves[axis]


@_compiled
def _worth(cosines: np.ndarray, label: int, logit_scale: float) -> tuple[float, float]:
    """The true class's probability, and whether it comes first."""
    if label < 0 or not cosines.any():  # the object is unknown, or out of sight
        return 0, 0
    odds = 0.0
    for cosine in cosines:
        odds += np.exp(np.float32(logit_scale * (cosine - cosines[label])))
    return 1 / odds, cosines.argmax() == label


@_compiled
def _add(
    texts: np.ndarray,
    logit_scale: float,
    pad_lowest: bool,
    results: tuple[np.ndarray, ...],
    walks: np.ndarray,
    steps: np.ndarray,
    halves: np.ndarray,
    labels: np.ndarray,
) -> None:
    seen, concept, frames, probability, correct = results
    features = np.zeros((_BLOCK, texts.shape[1]), np.float32)
    cosines = np.empty((_BLOCK, len(texts)), np.float32)
    for first in range(0, len(walks), _BLOCK):
        block = walks[first : first + _BLOCK]
        for at, walk in enumerate(block):
            _widen(halves[first + at], features[at])
            _remember(halves[first + at], features[at], seen[walk], steps[first + at], frames[walk])
        _cosines(features, texts, cosines)
        for at, walk in enumerate(block):
            _keep_largest(cosines[at], concept[walk], pad_lowest)
            probability[walk], correct[walk] = _worth(cosines[at], labels[first + at], logit_scale)
