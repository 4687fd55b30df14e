"""Objects that must not be scored, since a run or the open-set judge was fitted to them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from activeview.agents.runs import trained_objects
from activeview.envs.data_world import DataWorld
from activeview.errors import DataError

TRAINED = "trained"
CALIBRATION = "calibration"
_DESCRIPTIONS = {
    TRAINED: "that a run was trained on",
    CALIBRATION: "identical to one that calibrates the judge of unknown objects",
}


class Exclusions:
    """Identifies objects of `world` by content. `reasons` has each excluded object's index.

    The train split is not held out, so it keeps the objects that `runs` were trained on.
    """

    def __init__(self, world: DataWorld, split: str, runs: Sequence[Path]) -> None:
        self.reasons: dict[int, str] = {}
        self._world = world
        self._split = split
        self._checked_mask = np.zeros(len(world.items), bool)
        self._reasons_by_digest: dict[str, str] = {}
        if split != "train":
            lines = (line for run in runs for line in trained_objects(run))
            self.add_digests((line.split()[0] for line in lines), TRAINED)

    def add_digests(self, digests: Iterable[str], reason: str) -> None:
        """Exclude the objects with these digests too. An earlier reason takes precedence."""
        self._reasons_by_digest = dict.fromkeys(digests, reason) | self._reasons_by_digest
        self._checked_mask[:] = False

    def check_objects(self, object_indices: np.ndarray) -> np.ndarray:
        """Return the mask of the objects that are usable and not excluded."""
        usable_mask = self._world.check_objects(object_indices)
        if not self._reasons_by_digest:
            return usable_mask
        unchecked = object_indices[usable_mask & ~self._checked_mask[object_indices]].tolist()
        content_digests = self._world.compute_content_digests(unchecked)
        for index, digests in zip(unchecked, content_digests, strict=True):
            if matches := digests & self._reasons_by_digest.keys():
                self.reasons.setdefault(index, self._reasons_by_digest[min(matches)])
        self._checked_mask[unchecked] = True
        return usable_mask & [index not in self.reasons for index in object_indices.tolist()]

    def get_remaining_objects(self) -> np.ndarray:
        """Return the indices of the objects that have neither failed nor been excluded."""
        removed = [*self._world.objects.failures, *self.reasons]
        remaining = np.setdiff1d(np.arange(len(self._world.items)), removed)
        if self.reasons and not (self._world.labels[remaining] >= 0).any():
            raise DataError(
                f"no held-out object of a known class is left in the {self._split} split. "
                f"{describe_exclusions(self.count_reasons())} Use other data, or another split"
            )
        return remaining

    def count_reasons(self) -> dict[str, int]:
        """Return the number of excluded objects for every reason."""
        counts = Counter(self.reasons.values())
        return {reason: counts[reason] for reason in _DESCRIPTIONS}


def describe_exclusions(counts: Mapping[str, int]) -> str:
    """Return a sentence for `Exclusions.count_reasons`, which is empty if all counts are 0."""
    parts = [f"{count:,} object(s) {_DESCRIPTIONS[key]}" for key, count in counts.items() if count]
    return f"Excluded: {', and '.join(parts)}." if parts else ""
