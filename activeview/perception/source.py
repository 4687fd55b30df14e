"""An encoder with its cache: what the grid and the indoor environments have in common."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from filelock import Timeout
from tqdm import tqdm

from activeview import ranks
from activeview.assets.catalogue import Catalogue
from activeview.perception.cache import Block, FeatureCache
from activeview.perception.clip import Clip
from activeview.perception.encoders import load_encoder, unit_features
from activeview.perception.logits import TextFeatures, get_logit_scale
from activeview.perception.settings import ViewSettings
from activeview.perception.vocabulary import prompt

_TIMED_VIEWS = 24
_LOGIT_SCALE_KEY = "<logit scale>"  # among the cached prompts


class Source:
    """`look` is all that decides the pictures, of which an object has `views`."""

    catalogue: Catalogue
    dataset: str  # the name under which the cache knows the catalogue's objects

    def __init__(self, settings: ViewSettings, look: Mapping[str, Any], views: int) -> None:
        self.settings, self.look = settings, look
        self.encoder = load_encoder(settings.encoder, settings.precision, settings.device)
        recipe = {"encoder": self.encoder.name, **look}
        self.cache = FeatureCache(recipe, views, int(self.encoder.dim))
        self.clip = self.encoder if isinstance(self.encoder, Clip) else None
        self.asked_precision = self.clip.asked_precision if self.clip else "auto"
        self._used_slots: set[int] = set()
        self._has_encoded_images = False

    def text_features(self, names: Sequence[str]) -> TextFeatures:
        """float32 (classes, dim), at unit length."""
        features = self.prompt_features([prompt(name) for name in names])
        return TextFeatures(features, self._load_logit_scale())

    def _load_logit_scale(self) -> float:
        """Return the encoder's logit scale, through the cache if it has to be read from weights."""
        if self.clip is None or self.clip.has_default_logit_scale:
            return float(get_logit_scale(self.encoder))
        vectors = self.cache.vectors([_LOGIT_SCALE_KEY])
        if not vectors:
            vectors = {_LOGIT_SCALE_KEY: np.array([self.clip.logit_scale], np.float32)}
            self.cache.remember_vectors(vectors)
        return vectors[_LOGIT_SCALE_KEY].item()

    def prompt_features(self, prompts: Sequence[str]) -> np.ndarray:
        known = self.cache.vectors(prompts)
        if new := [text for text in dict.fromkeys(prompts) if text not in known]:
            features = unit_features(self.encoder.encode_texts(new), len(new), self.encoder)
            self.cache.remember_vectors(dict(zip(new, features, strict=True)))
            known |= zip(new, features, strict=True)
        return np.stack([known[text] for text in prompts])

    def image_features(self, images: np.ndarray) -> np.ndarray:
        self._has_encoded_images = True
        return unit_features(self.encoder.encode_images(images), len(images), self.encoder)

    def find_blocks(self, digests: Sequence[str], variant: str) -> list[int]:
        slots = self.cache.find_blocks(digests, variant, self.asked_precision)
        self._used_slots.update(slots)
        return slots

    def add_blocks(self, blocks: Sequence[Block]) -> list[int]:
        self._has_encoded_images = True
        return self.cache.add_blocks(blocks, self.get_precision())

    def get_used_precisions(self) -> set[str]:
        """Return the precisions of the image features that this source has read or encoded."""
        precisions = self.cache.read_precisions(self._used_slots)
        if self._has_encoded_images:
            precisions.add(self.get_precision())
        return precisions

    def get_precision(self) -> str:
        """Return the precision that new features are stored under. This loads CLIP."""
        return self.clip.precision if self.clip else "own"

    def forecast(self, views: int, objects: int) -> str:
        return (
            f"Encoding {views:,} views of {objects:,} objects with "
            f"{self.encoder.name.partition(' (')[0]} will take about "
            f"{tqdm.format_interval(views * self._seconds_per_view)}"
        )

    @cached_property
    def _seconds_per_view(self) -> float:
        blank = np.zeros((_TIMED_VIEWS, self.settings.size, self.settings.size, 3), np.uint8)
        self.encoder.encode_images(blank[:1])  # loads the model
        start = time.perf_counter()
        self.encoder.encode_images(blank)
        return (time.perf_counter() - start) / _TIMED_VIEWS


def encode_each(objects: list[int], encode: Callable[[int, float], None], leave: bool) -> None:
    """`encode` takes an object, and how long to wait for a process that is busy with it."""
    waiting = dict.fromkeys(objects)
    quiet = len(objects) <= 1 or ranks.rank() > 0
    with tqdm(
        total=len(objects), desc="Encoding", unit="object", leave=leave, disable=quiet
    ) as bar:
        for patience in (0, -1):
            for at in list(waiting):
                with suppress(Timeout):
                    encode(at, patience)
                    del waiting[at]
                    bar.update()
