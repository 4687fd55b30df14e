"""What every world over a data set does: choose a split's objects, and draw usable ones."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from activeview.envs.settings import EnvSettings
from activeview.envs.world import Starts, World
from activeview.errors import DataError, MeshError, SettingError, require_indices
from activeview.perception.source import Source


class Objects(Protocol):
    digests: list[str]
    failures: dict[int, str]  # why each object that was tried cannot be used
    encoded_views: int

    def ensure(self, objects: np.ndarray) -> np.ndarray:
        """Get these objects ready, and say which are usable."""


class DataWorld(World):
    move_names: Sequence[str]

    def __init__(self, settings: EnvSettings, source: Source, split: str) -> None:
        self.settings, self.source, self.dim = settings, source, source.encoder.dim
        chosen = source.catalogue.select(
            split, settings.base_classes, settings.extra_classes, settings.unknown_classes
        )
        self.vocabulary, self.base_count = chosen.vocabulary, chosen.base_count
        self.items, self.labels = chosen.items, chosen.labels

    @property
    @abstractmethod
    def objects(self) -> Objects: ...

    @property
    @abstractmethod
    def has_pictures(self) -> bool:
        """False where cached features stand in for the data."""

    @cached_property
    def texts(self) -> np.ndarray:
        return self.source.text_features(self.vocabulary)

    def models(self) -> list[str]:
        """A name for each object, which copies of one model share."""
        return [item.key for item in self.items]

    def require_two_names(self) -> None:
        if len(self.vocabulary) < 2:
            raise DataError(
                f"the only class is {self.vocabulary[0]}, so every answer would be right: add "
                "classes, or other names with extra_classes"
            )

    def restrict_objects(self, object_indices: Sequence[int] | np.ndarray) -> None:
        """Keep only these objects, and the whole vocabulary. Call it before any object is used."""
        self.items = tuple(self.items[index] for index in object_indices)
        self.labels = self.labels[object_indices]

    def check_objects(self, object_indices: np.ndarray) -> np.ndarray:
        return self.objects.ensure(object_indices)

    def compute_content_digests(self, object_indices: list[int]) -> list[set[str]]:
        """Return every digest that a run could have stored for each of these checked objects."""
        return [{self.objects.digests[index]} for index in object_indices]

    def prepare(self) -> np.ndarray:
        """Encode whatever is not cached yet, and list the objects that can be used."""
        usable = np.flatnonzero(self.objects.ensure(np.arange(len(self.labels))))
        self._require_a_usable_object()
        _ = self.texts  # with the prompts cached too, the cache serves without CLIP's weights
        return usable

    def _settle_objects(self, rng: np.random.Generator, drawn: np.ndarray, starts: Starts) -> None:
        """Replace drawn objects with those that `starts` names, and unusable ones with others."""
        if unknown := set(starts) - {"object", "view"}:
            raise SettingError(f"the options of reset are object and view, not {sorted(unknown)}")
        if starts.get("object") is not None:
            drawn[:] = require_indices("object", starts["object"], len(self.labels), len(drawn))
        # Drawing again, rather than from the usable ones, gives one episode cold or warm.
        while (broken := ~self.check_objects(drawn)).any():
            if starts.get("object") is not None:
                raise MeshError(self.objects.failures[drawn[broken][0]])
            self._require_a_usable_object()
            drawn[broken] = self._draw_objects(rng, broken.sum())

    def _draw_objects(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.integers(len(self.labels), size=count)

    def _require_a_usable_object(self) -> None:
        if len(self.objects.failures) == len(self.labels):
            raise DataError(f"no object of this split can be drawn: {self.objects.failures[0]}")
