"""Samples of a split's objects that are balanced over the classes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from activeview.assets.catalogue import Item


def sample_objects(
    items: Sequence[Item], candidates: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """Return the sorted indices of up to `count` of `candidates`, which index `items`.

    The sample takes one random object of every class, then a second, and so on. So for one
    `seed`, a larger sample contains every smaller one.
    """
    shuffled = np.random.default_rng(seed).permutation(candidates)
    class_counts: Counter[str] = Counter()
    ranks_in_class = []
    for index in shuffled:
        ranks_in_class.append(class_counts[items[index].class_name])
        class_counts[items[index].class_name] += 1
    return np.sort(shuffled[np.argsort(ranks_in_class, kind="stable")[:count]])
