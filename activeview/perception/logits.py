"""The encoder's logit scale, which turns cosines into class logits.

A model's logit bias, such as SigLIP's, is the same for every class, so it cancels in the softmax.
"""

from typing import Any, Self

import numpy as np

# OpenAI's CLIP models have this scale, and so has an encoder without a `logit_scale`.
DEFAULT_LOGIT_SCALE = 100.0


class TextFeatures(np.ndarray):
    """Unit text features (classes, dim) with the `logit_scale` of the encoder that made them.

    A fusion receives only observations and this array, so the array carries the scale. Views and
    copies keep it, and arithmetic returns plain arrays.
    """

    logit_scale: float

    def __new__(cls, features: np.ndarray, logit_scale: float) -> Self:
        texts = np.asarray(features).view(cls)
        texts.logit_scale = logit_scale
        return texts

    def __array_finalize__(self, parent: Any) -> None:
        self.logit_scale = get_logit_scale(parent)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __reduce__(self) -> tuple[Any, ...]:
        return TextFeatures, (np.asarray(self), self.logit_scale)


def get_logit_scale(owner: object) -> float:
    """Return the logit scale of an encoder or of its text features."""
    return getattr(owner, "logit_scale", DEFAULT_LOGIT_SCALE)


def compute_class_probabilities(features: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Return the softmax (..., classes) of the logits of unit `features` (..., dim)."""
    cosines = np.tensordot(features, texts.T, 1)
    odds = np.exp(get_logit_scale(texts) * (cosines - cosines.max(axis=-1, keepdims=True)))
    return odds / odds.sum(axis=-1, keepdims=True)
