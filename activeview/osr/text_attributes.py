"""Attributes read straight from CLIP's text tower, for classes that have no training images."""

from collections.abc import Callable, Sequence
from importlib.resources import files

import numpy as np
from scipy.special import expit, logsumexp

from activeview.osr.attribute_set import AttributeSet
from activeview.osr.scores import Scored
from activeview.perception.encoders import unit
from activeview.perception.logits import get_logit_scale

# Prompts to unit features (prompts, dim).
TextEncoder = Callable[[Sequence[str]], np.ndarray]

# Both lists are model-labelled.
COMMON = tuple((files(__package__) / "common_attributes.txt").read_text().splitlines())
_LINES = (files(__package__) / "common_classes.txt").read_text().splitlines()
LISTED = {name: owned.split("; ") for name, owned in (line.split(": ") for line in _LINES)}
# An unlisted class has the attributes whose shares stand out by this many standard deviations.
_STANDS_OUT, _RIDGE = 2.5, 2.0
# An attribute is seen from this many standard deviations above the picture's usual cosine.
_SEEN_FROM = 1.2


def attribute_prompts(names: Sequence[str]) -> list[str]:
    return [f"an object that {name}" for name in names]


class TextAttributes:
    """The common attributes, and any more `names` after them."""

    def __init__(self, encode: TextEncoder, names: Sequence[str] = ()) -> None:
        self.names = tuple(dict.fromkeys([*COMMON, *names]))
        features = encode(attribute_prompts(self.names))
        self._common = features[: len(COMMON)]
        # What all the prompts share says nothing of any one attribute.
        self._shared = unit(self._common.mean(axis=0))
        self._own = self._less_shared(features)

    def prototypes(self, classes: Sequence[str], texts: np.ndarray) -> AttributeSet:
        """A class's listed attributes, or else those that best add up to its name's feature."""
        own = self._own[: len(COMMON)]
        overlaps = own @ own.T + _RIDGE * np.eye(len(own))
        shares = np.linalg.solve(overlaps, own @ self._less_shared(texts).T).T
        least = np.minimum(_STANDS_OUT * shares.std(axis=1), shares.max(axis=1))
        prototypes = shares >= least[:, None]
        for at, name in enumerate(classes):
            if name in LISTED:
                prototypes[at] = np.isin(COMMON, LISTED[name])
        return AttributeSet(tuple(classes), COMMON, prototypes, {"source": "built in"})

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """(..., names). They rank a picture's attributes, and are not calibrated."""
        cosines = features @ self._own.T
        spread = cosines.std(axis=-1, keepdims=True).clip(1e-9)
        return expit(2 * ((cosines - cosines.mean(axis=-1, keepdims=True)) / spread - _SEEN_FROM))

    def score(self, features: np.ndarray, texts: np.ndarray) -> Scored:
        """The log odds of the best name against the common attributes.

        An object's own name describes it better than loose attributes do. Another's name does not.
        """
        logit_scale = get_logit_scale(texts)
        names = logit_scale * features @ texts.T
        rivals = logsumexp(logit_scale * features @ self._common.T, axis=-1)
        return Scored(names.max(axis=-1) - rivals, names.argmax(axis=-1))

    def _less_shared(self, features: np.ndarray) -> np.ndarray:
        return unit(features - np.outer(features @ self._shared, self._shared))
