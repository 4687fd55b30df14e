"""Known or unknown, and why, from the CLIP feature that an episode's views add up to."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from activeview.osr.attribute_set import AttributeSet
from activeview.osr.reasons import Reasons, reasons
from activeview.osr.scores import Hierarchy, Scored, all_scores
from activeview.osr.settings import HeadSettings
from activeview.osr.text_attributes import TextAttributes, TextEncoder
from activeview.perception.encoders import less_centre

if TYPE_CHECKING:
    from activeview.osr.heads import Heads

# Chosen on the starter data's train and val splits.
_CENTRE_SHARE, _TEXT_WEIGHT, _EPOCHS = 0.5, 0.07, 12
_CLASSES_IN_A_GROUP = 10


class Verdict(NamedTuple):
    nearest: int
    score: float
    threshold: float
    reasons: Reasons

    @property
    def known(self) -> bool:
        return self.score >= self.threshold

    def why(self, most: int = 3) -> dict[str, str]:
        """The clearest attributes that speak for the answer; if none does, those against it."""
        supported = self.known and self.reasons.matching
        kinds = ("matching",) if supported else ("missing", "unexpected")
        found = {kind: list(getattr(self.reasons, kind))[:most] for kind in kinds}
        return {kind: ", ".join(names) for kind, names in found.items() if names}


class Judge:
    """It needs only text. After `learn`, it has the attribute paper's two heads as well."""

    def __init__(
        self,
        vocabulary: Sequence[str],
        texts: np.ndarray,
        encode: TextEncoder,
        mean_feature: np.ndarray,
        attributes: AttributeSet | None = None,
    ) -> None:
        self._texts, self._centre = texts, _CENTRE_SHARE * mean_feature
        self._text = text = TextAttributes(encode, attributes.names if attributes else ())
        given = attributes.select(vocabulary) if attributes else text.prototypes(vocabulary, texts)
        prototypes = np.zeros((len(vocabulary), len(text.names)), bool)
        prototypes[:, [text.names.index(name) for name in given.names]] = given.prototypes
        self.attributes = AttributeSet(tuple(vocabulary), text.names, prototypes)
        self._learnt = prototypes.any(axis=0)
        self._heads: Heads | None = None
        self._hierarchy: Hierarchy | None = None

    def learn(
        self, train: tuple[np.ndarray, np.ndarray], val: tuple[np.ndarray, np.ndarray], seed: int
    ) -> None:
        """From the features and labels of known objects."""
        from activeview.osr.fitting import train_heads

        prototypes = self.attributes.prototypes[:, self._learnt]
        self._heads = train_heads(*train, *val, prototypes, HeadSettings(seed, epochs=_EPOCHS))
        self._hierarchy = Hierarchy.build(
            prototypes, max(1, len(prototypes) // _CLASSES_IN_A_GROUP)
        )

    def scores(self, features: np.ndarray) -> dict[str, Scored]:
        """For features (..., dim), by name. The first is the one to use."""
        outputs = self._heads.outputs(features) if self._heads else None
        plain = all_scores(outputs, self._hierarchy, features @ self._texts.T)
        text = self._text.score(less_centre(features, self._centre), self._texts)
        if outputs is None:
            return {"text": text} | plain
        both = Scored(plain["mcas"].score + _TEXT_WEIGHT * text.score, plain["mcas"].label)
        return {"mcas+text": both, "text": text} | {k: plain[k] for k in ("mcas", "msp", "mcm")}

    def verdict(self, feature: np.ndarray, threshold: float, label: int | None = None) -> Verdict:
        """The reasons are against the class at `label`, or else the one that scores best."""
        score, best = next(iter(self.scores(feature).values()))
        label = int(best) if label is None else label
        seen = self._text.probabilities(less_centre(feature, self._centre))
        if self._heads:
            seen[self._learnt] = self._heads.outputs(feature).attributes
        return Verdict(label, float(score), threshold, reasons(seen, label, self.attributes))
