"""Unknown scores. Each takes any leading axes, and in each a higher score means known."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from activeview.errors import DataError, require_range


class Outputs(NamedTuple):
    """What a model says of each sample."""

    logits: np.ndarray  # (..., classes)
    attributes: np.ndarray | None = None  # (..., attributes), probabilities

    @property
    def probabilities(self) -> np.ndarray:
        return softmax(self.logits)


class Scored(NamedTuple):
    score: np.ndarray
    label: np.ndarray


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Groups of similar classes, in which only the attributes that tell them apart count."""

    prototypes: np.ndarray  # bool (classes, attributes)
    groups: np.ndarray  # each class's group
    shared: float = 0.75  # an attribute that more than this share of a group has is masked

    @classmethod
    def build(cls, prototypes: np.ndarray, groups: int = 5, shared: float = 0.75) -> "Hierarchy":
        """K-means on the prototypes. There are no more groups than distinct prototypes."""
        from sklearn.cluster import KMeans

        require_range("groups", groups, 1, 10**6)
        require_range("shared", shared, 0.0, 1.0)
        prototypes = np.asarray(prototypes, bool)
        k_means = KMeans(min(groups, len(np.unique(prototypes, axis=0))), n_init=10, random_state=0)
        return cls(prototypes, k_means.fit_predict(prototypes.astype(float)), shared)

    @property
    def counted(self) -> np.ndarray:
        """bool (classes, attributes): those that each class's masked cosine is taken over.

        A class that masking would leave without any, such as one alone in its group, keeps all:
        with a cosine of 0 its every sample would pass for unknown.
        """
        counted = np.ones_like(self.prototypes)
        for group in np.unique(self.groups):
            members = self.groups == group
            counted[members] = self.prototypes[members].mean(axis=0) <= self.shared
        return counted | ~(counted & self.prototypes).any(axis=1, keepdims=True)


def softmax(logits: np.ndarray) -> np.ndarray:
    # In float32 every confident sample would tie at 1.
    logits = np.asarray(logits, np.float64)
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def mcas(probabilities: np.ndarray, attributes: np.ndarray, hierarchy: Hierarchy) -> Scored:
    """The maximum category-attribute score, max_c (p_c + h_c), and its class (Xu and Xiang, 2025).

    h_c is the masked cosine between `attributes` and the prototype of c within the group of
    argmax_c [p_c + cos(a, A_c)], and 0 outside it.
    """
    p, a = np.asarray(probabilities, np.float64), np.asarray(attributes, np.float64)
    prototypes, groups = hierarchy.prototypes, hierarchy.groups
    if p.shape[-1:] + a.shape[-1:] != prototypes.shape:
        raise DataError(
            f"probabilities {p.shape} and attributes {a.shape} must end in the numbers of classes "
            f"and of attributes that the hierarchy has, {prototypes.shape}"
        )
    nearest = (p + _cosines(a, prototypes, np.ones_like(prototypes))).argmax(axis=-1)
    in_group = groups[nearest][..., None] == groups
    totals = p + in_group * _cosines(a, prototypes, hierarchy.counted)
    return Scored(totals.max(axis=-1), totals.argmax(axis=-1))


def _cosines(attributes: np.ndarray, prototypes: np.ndarray, counted: np.ndarray) -> np.ndarray:
    kept = prototypes & counted
    lengths = np.sqrt(np.square(attributes) @ counted.T * kept.sum(axis=1))
    return attributes @ kept.T / lengths.clip(1e-12)


def msp(logits: np.ndarray) -> np.ndarray:
    """The maximum softmax probability (Hendrycks and Gimpel, 2017)."""
    return softmax(logits).max(axis=-1)


def mls(logits: np.ndarray) -> np.ndarray:
    """The maximum logit (Vaze et al., 2022)."""
    return np.max(logits, axis=-1)


def energy(logits: np.ndarray) -> np.ndarray:
    """log Σ exp(logit), which is minus the energy of Liu et al. (2020)."""
    return mls(logits) - np.log(msp(logits))


def mcm(cosines: np.ndarray) -> np.ndarray:
    """Maximum concept matching: the MSP of raw image-text cosines (Ming et al., 2022)."""
    return msp(cosines)


LOGIT_SCORES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "msp": msp,
    "mls": mls,
    "energy": energy,
}


def all_scores(
    outputs: Outputs | None = None,
    hierarchy: Hierarchy | None = None,
    cosines: np.ndarray | None = None,
) -> dict[str, Scored]:
    """Every score that can be had from what is given, by name. The first is the one to use."""
    scores = {}
    if outputs is not None:
        if hierarchy is not None and outputs.attributes is not None:
            scores["mcas"] = mcas(outputs.probabilities, outputs.attributes, hierarchy)
        label = outputs.logits.argmax(axis=-1)
        scores |= {name: Scored(of(outputs.logits), label) for name, of in LOGIT_SCORES.items()}
    if cosines is not None:
        scores["mcm"] = Scored(mcm(cosines), cosines.argmax(axis=-1))
    return scores
